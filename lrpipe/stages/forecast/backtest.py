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
    horizon, length = history.plan.horizon, history.usual_steps
    count = wanted or int(np.clip(math.ceil(_FORECASTS / history.is_live.sum()), _FEWEST_ORIGINS, _MOST_ORIGINS))
    latest = min(horizon, length // 2)
    # The steps between the earliest origin and the latest. A short history may give up to a third of the rest.
    room = max(int(_SHARE_OF_HISTORY * length) - latest, min(count - 1, (length - latest) // 3), 0)
    spacing = int(np.clip(room // max(count - 1, 1), 1, horizon))
    furthest = length - 2 if wanted else latest + room
    return [back for back in range(latest + (count - 1) * spacing, latest - 1, -spacing) if 0 < back <= furthest]


@dataclass(frozen=True)
class Backtest:
    """Forecasts from past origins. Each array's last axis has the earliest origin's series, then the next one's."""

    series: Array
    backs: Array  # how many steps before the end each origin is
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
    """Return the backtest, given each origin's series, their windows and the fits as of then, the earliest first."""
    plan, steps = history.plan, np.arange(1, history.plan.horizon + 1)[:, None]
    errors: list[Array] = []

    def intervals_at(back: int) -> StepIntervals | None:
        """Return the intervals from the errors that were known by then: the latest ones, where those are enough."""
        if not errors:
            return None
        known: list[Array] = []
        forecasts = 0
        for earlier, each in zip(reversed(backs[: len(errors)]), reversed(errors), strict=True):
            known.append(np.where(earlier - steps >= back, each, np.nan))
            forecasts += int(np.isfinite(known[-1][-1]).sum())  # those whose whole horizon had passed
            if forecasts >= _FORECASTS:
                break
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
