"""A forecasting model against the holder of an alias, on the new run's last backtest."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.errors import DataError
from lrpipe.model.forecaster import Forecaster, Forecasts, long_table
from lrpipe.model.model import Model
from lrpipe.runs.comparison import paired
from lrpipe.runs.promotion import Contender, Verdict
from lrpipe.runs.record import Holder
from lrpipe.series.windows import windows_at
from lrpipe.stages.forecast import Outlook
from lrpipe.stages.forecast.backtest import origins_at
from lrpipe.stages.load.for_model import choice_of_rows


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
        is_alike = (old.series, old.time, old.horizon, old.grid.name) == (
            new.series,
            new.time,
            new.horizon,
            new.grid.name,
        )
        return None if is_alike else "forecasts other series, other steps or another horizon"

    def _has_older_data(self, theirs: Model | Forecaster) -> bool:
        assert isinstance(theirs, Forecaster)
        ours = self.outlook.model
        return bool(
            theirs.plan.grid.times(np.array([theirs.backtested_to]))[0]
            > ours.plan.grid.times(np.array([ours.backtested_to]))[0]
        )

    def _on_held_out_rows(self, holder: Holder, theirs: Model | Forecaster) -> Verdict:
        """Both forecast from the same origin, each with coefficients that it learned from nothing later."""
        assert isinstance(theirs, Forecaster)
        history, tested, loaded = self.outlook.history, self.outlook.backtest, self.checked.loaded
        back = int(tested.backs.min())
        own = tested.backs == back
        columns = {
            "actual": tested.actual,
            "prediction": tested.forecasts.prediction,
            "naive": np.broadcast_to(tested.naive_error, tested.actual.shape),
        }
        series = tested.series[own]
        ours = long_table(
            history, series, history.ends[series] - back, {name: each[:, own] for name, each in columns.items()}
        )

        choice = choice_of_rows(loaded.config, loaded.source, theirs.spec)
        history = theirs.history_in(loaded.source, choice, loaded.config.load.as_of, drops_failures=True)
        series, origins = origins_at(history, back)
        windows = windows_at(history, series, origins)
        working = theirs.backtested.on_working_scale(theirs.plan, windows)
        found = Forecasts.of(windows, theirs.backtested, working, None, theirs.level)
        others = long_table(history, series, history.ends[series] - back, {"lower": found.prediction})

        keys = ours.columns[: len(theirs.plan.series) + 2]
        both = ours.cast(dict.fromkeys(keys, pl.String)).join(
            others.cast(dict.fromkeys(keys, pl.String)), keys, maintain_order="left"
        )
        both = both.drop_nulls().filter(pl.col("naive") > 0)
        if both.is_empty():
            raise DataError(
                "no series that varies was forecast by both.", "Move the alias by hand with lrpipe promote."
            )
        errors = both.select(
            *keys[:-2], *((pl.col(name) - pl.col("actual")).abs() / pl.col("naive") for name in ("prediction", "lower"))
        )
        # A series' errors go together, so each of several series counts once.
        errors = errors.group_by(keys[:-2], maintain_order=True).mean() if keys[:-2] and len(series) > 1 else errors
        new, old = errors["prediction"].to_numpy(), errors["lower"].to_numpy()
        return self._by_loss("mase", holder, paired("mase", [(new, old, np.ones(len(new)))], self.outlook.model.level))
