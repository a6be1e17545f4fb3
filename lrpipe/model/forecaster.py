"""A fitted forecasting model, which makes the next periods from any history of its series."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np
import polars as pl

from lrpipe.config.base import Section
from lrpipe.config.periods import day_or_today
from lrpipe.config.rules import Rule
from lrpipe.config.settings import Load
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.checks import ColumnChecks, checks_for
from lrpipe.inputs.choice import Choice
from lrpipe.inputs.faults import faults_in, reasons
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Source, Workplace, open_source
from lrpipe.inputs.spec import InputSpec
from lrpipe.io.frames import Frame, as_polars
from lrpipe.model.intervals import check_level
from lrpipe.model.step_intervals import StepIntervals
from lrpipe.numeric import Array
from lrpipe.series.history import History, Survey, check_future, history_of
from lrpipe.series.plan import SeriesPlan
from lrpipe.series.windows import Windows, windows_at
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW, column, free_name, label


class StepFits(Section):
    """One regression for each step ahead."""

    changes: list[list[float]]  # steps × terms: the coefficients less the rule's
    variances: list[float]  # of each step's errors, over the square of a series' scale

    def on_working_scale(self, plan: SeriesPlan, windows: Windows) -> Array:
        """Return the forecasts as steps × origins."""
        learned = [np.array(each) @ windows.terms(plan, step) for step, each in enumerate(self.changes, 1)]
        return np.asarray(windows.by_rule + learned)


class Forecasts(NamedTuple):
    """Predictions and the ends of their intervals, each as steps × origins in the target's units."""

    prediction: Array
    lower: Array
    upper: Array

    @staticmethod
    def of(
        windows: Windows, fits: StepFits, working: Array, intervals: StepIntervals | None, level: float
    ) -> "Forecasts":
        """Return the forecasts, given those that the fits make on the working scale."""
        # The square of a forecast of the root falls short of the mean, by that forecast's variance.
        shortfall = np.outer(fits.variances, windows.is_root * windows.scale**2)
        prediction = np.where(windows.scale > 0, windows.from_working(working) + shortfall, windows.naive)
        if intervals is None:
            return Forecasts(prediction, *np.full((2, *prediction.shape), np.nan))
        # A short series that has not changed yet is not known to be constant, so it has no interval.
        scale = np.where(windows.is_short & (windows.scale == 0), np.nan, windows.scale)
        lower, upper = (windows.from_working(working + np.outer(each, scale)) for each in intervals.ends(level))
        return Forecasts(prediction, np.minimum(lower, prediction), np.maximum(upper, prediction))


@dataclass(frozen=True, repr=False)
class Forecaster:
    plan: SeriesPlan
    spec: InputSpec
    rules: Mapping[str, tuple[Rule, ...]]
    fits: StepFits
    intervals: StepIntervals | None
    level: float  # of its intervals, unless another is asked for
    backtested: StepFits  # as they were at the last backtest's origin, for promotion to judge
    backtested_to: int  # the latest step of the grid that those were learned from

    def __repr__(self) -> str:
        return f"Forecaster(target={self.plan.target!r}, horizon={self.plan.horizon}, inputs={self.inputs!r})"

    @property
    def inputs(self) -> list[str]:
        """The columns that `forecast` needs."""
        return list(self.spec.inputs)

    @property
    def target(self) -> str:
        return self.plan.target

    def forecast(self, data: Frame, level: float | None = None, as_of: date | None = None) -> pl.DataFrame:
        """Return the series' columns, the time, `step`, `prediction`, `lower` and `upper`, given their history.

        `level` is by default the run's `evaluate.level`. An `as_of` in the past leaves out the values after it.
        """
        source = open_source(Load(**self.spec.dialect.model_dump()), as_polars(data), Workplace(Path()), self.inputs)
        return self.after(self.history_in(source, None, day_or_today(as_of)), source.name, level)

    def predict(self, *_: object, **__: object) -> NoReturn:
        raise ConfigError("this model forecasts from a history, and does not score rows.", "Call its forecast method.")

    def history_in(self, source: Source, choice: Choice | None, as_of: date, drops_failures: bool = False) -> History:
        """Return the history in some data, whose rows must pass the model's checks."""
        plan, spec = self.plan, self.spec.model_copy(update={"dialect": source.dialect})
        checks = {name: checks_for(name, self.rules.get(name, ()), kind) for name, kind in spec.kinds.items()}
        rows = source.stream(Prepare(spec, as_of=as_of), choice=choice).then(partial(_checked, checks, drops_failures))
        survey = Survey.of(rows, plan.target, plan.time, plan.series, as_of)
        return history_of(plan, survey, rows, rows, as_of, source.name)

    def after(self, history: History, name: str, level: float | None = None) -> pl.DataFrame:
        """Return the forecasts from the end of a history, for each series that has not ended."""
        check_level(level := self.level if level is None else level)
        check_future(history, name)
        series, origins = history.origins_at(0)
        return self.table(history, series, windows_at(history, series, origins), level)

    def table(self, history: History, series: Array, windows: Windows, level: float) -> pl.DataFrame:
        """Return the forecasts of some series as rows, given their windows at the end of the history."""
        working = self.fits.on_working_scale(self.plan, windows)
        found = Forecasts.of(windows, self.fits, working, self.intervals, level)
        return long_table(history, series, history.ends[series], found._asdict())


def long_table(history: History, series: Array, origins: Array, columns: Mapping[str, Array]) -> pl.DataFrame:
    """Return a row for each origin and step, given columns of steps × origins. Origins are steps of the grid."""
    plan = history.plan
    steps = np.tile(np.arange(1, plan.horizon + 1), len(series))
    own = [
        *history.labelled(series.repeat(plan.horizon)),
        plan.grid.times(origins.repeat(plan.horizon) + steps).alias(label(plan.time)),
    ]
    added = [
        pl.Series("step", steps),
        *(pl.Series(name, each.T.ravel(), nan_to_null=True) for name, each in columns.items()),
    ]
    taken = {"origin", "step", "actual", "naive", "prediction", "lower", "upper"}
    return pl.DataFrame([*(each.alias(free_name(each.name, taken, "input_")) for each in own), *added])


def _checked(checks: Mapping[str, ColumnChecks], drops_failures: bool, batch: Batch) -> Batch:
    """Return the batch without the rows that fail a check if those may be dropped, or else refuse the first."""
    found = []
    for name, own in checks.items():
        values = column(batch.frame, name)
        found += [
            faults_in(batch.frame, mask, values, name, each.name, each.complaint) for each, mask in own.failing(values)
        ]
    if not found and not batch.faults.height:
        return batch
    faults = batch.with_faults(found).sort(ROW)
    if drops_failures:
        return batch.only(~batch.frame[ROW].is_in(faults[ROW].implode()))
    problem = f"{batch.place(batch.offsets(faults)[0])}: {reasons(faults)[0]}."
    raise DataError(problem, "Correct it, or leave such rows out with --set load.where=CONDITION.")
