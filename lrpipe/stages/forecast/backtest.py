"""Forecasts from past origins, each with nothing from after it: in its lags, its coefficients or its intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lrpipe.model.forecaster import Forecasts, StepFits
from lrpipe.model.step_intervals import StepIntervals
from lrpipe.numeric import Array, ratio
from lrpipe.series.history import History
from lrpipe.series.windows import Windows

_FEWEST_ORIGINS, _MOST_ORIGINS, _FORECASTS = 3, 24, 300  # by default, as many origins as give that many forecasts
_SHARE_OF_HISTORY = 0.45  # the latest part, in which origins lie unless the horizon is longer


def steps_back(history: History, wanted: int | None) -> list[int]:
    """Return how far each origin is from the end, the earliest first. They are a horizon apart if there is room."""
    horizon, lengths = history.plan.horizon, (history.ends - history.starts + 1)[history.is_live]
    length = int(np.quantile(lengths, 0.75))
    count = wanted or int(np.clip(math.ceil(_FORECASTS / len(lengths)), _FEWEST_ORIGINS, _MOST_ORIGINS))
    latest = min(horizon, length // 2)
    room = max(int(_SHARE_OF_HISTORY * length) - latest, min(count - 1, (length - latest) // 3), 0)
    spacing = int(np.clip(room // max(count - 1, 1), 1, horizon))
    furthest = length - 2 if wanted else latest + room
    return [back for back in range(latest + (count - 1) * spacing, latest - 1, -spacing) if 0 < back <= furthest]


def origins_at(history: History, back: int) -> tuple[Array, Array]:
    """Return the series that were under way so many steps back, and that origin in steps from their starts."""
    goes_on = history.lasts > history.ends - back if back else history.is_live
    series = np.flatnonzero((history.starts <= history.ends - back) & goes_on)
    return series, (history.ends - back - history.starts)[series]


@dataclass(frozen=True)
class Backtest:
    """The last axis of each array runs over every origin's series in turn."""

    series: Array
    backs: Array
    actual: Array
    naive: Array
    naive_error: Array
    forecasts: Forecasts
    intervals: StepIntervals | None  # from all the errors, for the forecasts that follow

    def scaled(self, predictions: Array) -> Array:
        """Return the errors' sizes over each series' usual change in a season, whose mean is the MASE."""
        return ratio(np.abs(self.actual - predictions), self.naive_error)


def backtest(
    history: History,
    backs: Sequence[int],
    series: Sequence[Array],
    windows: Sequence[Windows],
    fits: Sequence[StepFits],
    level: float,
) -> Backtest:
    plan, steps = history.plan, np.arange(1, history.plan.horizon + 1)[:, None]
    errors: list[Array] = []

    def intervals_at(back: int) -> StepIntervals | None:
        """Return the intervals from the errors that were known by then: the latest ones, where those are enough."""
        known: list[Array] = []
        forecasts = 0
        for earlier, each in reversed(list(zip(backs, errors, strict=False))):
            known.append(np.where(earlier - steps >= back, each, np.nan))
            forecasts += int(np.isfinite(known[-1][-1]).sum())
            if forecasts >= _FORECASTS:
                break
        if not known:
            return None
        # Forecasts whose horizons overlap share their errors, so a series gives about three to each horizon.
        per_origin = np.mean([np.isfinite(each).any(axis=0).sum() for each in known])
        return StepIntervals.of(np.hstack(known), max(per_origin, 1) * (1 + 3 * (earlier - back) / plan.horizon))

    found = []
    for back, own, fit in zip(backs, windows, fits, strict=True):
        working = fit.on_working_scale(plan, own)
        found.append(Forecasts.of(own, fit, working, intervals_at(back), level))
        errors.append(ratio(own.to_working(own.actual) - working, own.scale))
    return Backtest(
        np.concatenate(series),
        np.repeat(backs, list(map(len, series))),
        np.hstack([each.actual for each in windows]),
        np.hstack([each.naive for each in windows]),
        np.hstack([each.naive_error for each in windows]),
        Forecasts(*map(np.hstack, zip(*found, strict=True))),
        intervals_at(0),
    )
