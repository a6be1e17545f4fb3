"""A forecasting model against the holder of an alias, on the new run's last backtest."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.errors import DataError
from lrpipe.inputs.cells import as_times
from lrpipe.model.forecaster import Forecaster, Forecasts, long_table
from lrpipe.model.model import Model
from lrpipe.runs.comparison import paired
from lrpipe.runs.promotion import Contender, Verdict
from lrpipe.runs.record import Holder
from lrpipe.series.windows import windows_at
from lrpipe.stages.forecast import Outlook
from lrpipe.stages.load.for_model import choice_of_rows

_HOLDER, _SCALE = "\x1fholder", "\x1fscale"  # names that no column of the data can have


@dataclass(frozen=True)
class ForecastContender(Contender):
    outlook: Outlook

    def _mismatch(self, theirs: Model | Forecaster) -> str | None:
        if not isinstance(theirs, Forecaster):
            return "is not a forecast"
        ours = self.outlook.model
        old, new = theirs.plan, ours.plan
        if old.target != new.target or theirs.spec.formulas(old.target) != ours.spec.formulas(new.target):
            return "forecasts another target"
        if (old.series, old.time, old.horizon, old.grid.name) != (new.series, new.time, new.horizon, new.grid.name):
            return "forecasts other series, other steps or another horizon"
        return None

    def _has_older_data(self, theirs: Model | Forecaster) -> bool:
        assert isinstance(theirs, Forecaster)
        return _last_learned_from(theirs) > _last_learned_from(self.outlook.model)

    def _on_held_out_rows(self, holder: Holder, theirs: Model | Forecaster) -> Verdict:
        """Return the verdict by MASE. Both forecast from one origin, with coefficients learned from nothing later."""
        assert isinstance(theirs, Forecaster)
        back = int(self.outlook.backtest.backs.min())
        ours, holders = self._our_forecasts(back), self._holders_forecasts(theirs, back)
        keys = ours.columns[: len(theirs.plan.series) + 2]  # the series' columns, the time and the step
        names, as_text = keys[:-2], pl.Schema(dict.fromkeys(keys, pl.String))
        both = ours.cast(as_text).join(holders.cast(as_text), keys, maintain_order="left")
        both = both.drop_nulls().filter(pl.col(_SCALE) > 0)
        if both.is_empty():
            raise DataError(
                "no series that varies was forecast by both.", "Move the alias by hand with lrpipe promote."
            )
        errors = both.select(*names, (pl.col("prediction", _HOLDER) - pl.col("actual")).abs() / pl.col(_SCALE))
        if names and holders.height > theirs.plan.horizon:  # a series' errors go together, so each of several is one
            errors = errors.group_by(names, maintain_order=True).mean()
        new, old = errors["prediction"].to_numpy(), errors[_HOLDER].to_numpy()
        return self._by_loss("mase", holder, paired("mase", [(new, old, np.ones(len(new)))], self.outlook.model.level))

    def _our_forecasts(self, back: int) -> pl.DataFrame:
        """Return the backtest's forecasts from so many steps back, with their actuals and what MASE divides by."""
        history, tested = self.outlook.history, self.outlook.backtest
        own = tested.backs == back
        series, actual = tested.series[own], tested.actual[:, own]
        columns = {
            "actual": actual,
            "prediction": tested.forecasts.prediction[:, own],
            _SCALE: np.broadcast_to(tested.naive_error[own], actual.shape),
        }
        return long_table(history, series, history.ends[series] - back, columns)

    def _holders_forecasts(self, theirs: Forecaster, back: int) -> pl.DataFrame:
        """Return the holder's forecasts from so many steps back. It reads its own columns of this run's data."""
        loaded = self.checked.loaded
        choice = choice_of_rows(loaded.config, loaded.source, theirs.spec)
        history = theirs.history_in(loaded.source, choice, loaded.config.load.as_of, drops_failures=True)
        series, origins = history.origins_at(back)
        windows = windows_at(history, series, origins)
        working = theirs.backtested.on_working_scale(theirs.plan, windows)
        found = Forecasts.of(windows, theirs.backtested, working, None, theirs.level)
        return long_table(history, series, history.ends[series] - back, {_HOLDER: found.prediction})


def _last_learned_from(model: Forecaster) -> float:
    """Return the latest time that its backtested fits saw, as a number, since a date and a time do not compare."""
    return float(as_times(model.plan.grid.times(np.array([model.backtested_to])))[0])
