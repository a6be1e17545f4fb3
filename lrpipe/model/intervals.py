"""Prediction intervals, on the fitted scale. Where a row has none, its results are NaN."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrpipe.numeric import Array
from lrpipe.numeric.inference import leverage_forms, t_quantile
from lrpipe.numeric.rows import Rows


@dataclass(frozen=True)
class ClassicalIntervals:
    """fit ± t·sigma·√(1/weight + leverage), which assumes errors that are normal and of one size."""

    sigma: Array  # for each group
    df_resid: Array
    factor: Array  # groups × columns × columns: upper-triangular K, where a row's leverage is ‖x'K‖²
    first_dense: int  # the place of the first column that is not coded

    def bounds(self, rows: Rows, fitted: Array, weights: Array | float, level: float) -> tuple[Array, Array]:
        """Return each row's lower and upper bound."""
        half = self._half_widths(rows, weights, level)
        with np.errstate(invalid="ignore"):
            return fitted - half, fitted + half

    def misses(self, rows: Rows, fitted: Array, targets: Array, weights: Array, level: float) -> Array:
        """Return 1 for each row whose target is outside its interval, and 0 for each whose target is inside."""
        errors, least = np.abs(targets - fitted), rows.pick(self._margins(level))
        result = np.where(np.isnan(errors + least), np.nan, 0.0)
        # Leverage only widens an interval, so it is needed just for the rows that miss without it.
        doubtful = np.flatnonzero(errors * np.sqrt(weights) > least)
        result[doubtful] = errors[doubtful] > self._half_widths(rows.take(doubtful), weights[doubtful], level)
        return result

    def leverage(self, rows: Rows) -> Array:
        """Return x'(X'WX)⁻¹x for each row x."""
        return rows.quadratic(*self._forms)

    def _margins(self, level: float) -> Array:
        """Return, for each group, the half-width for a row with weight 1 and no leverage."""
        return t_quantile(self.df_resid, level) * self.sigma

    def _half_widths(self, rows: Rows, weights: Array | float, level: float) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return rows.pick(self._margins(level)) * np.sqrt(1 / weights + self.leverage(rows))

    @cached_property
    def _forms(self) -> tuple[Array, Array]:
        return leverage_forms(self.factor, self.first_dense)


@dataclass(frozen=True)
class NoIntervals:
    def __bool__(self) -> bool:
        return False

    def bounds(self, rows: Rows, fitted: Array, weights: Array | float, level: float) -> tuple[Array, Array]:
        return _undefined(rows), _undefined(rows)

    def misses(self, rows: Rows, fitted: Array, targets: Array, weights: Array, level: float) -> Array:
        return _undefined(rows)

    def leverage(self, rows: Rows) -> Array:
        return _undefined(rows)


Intervals = ClassicalIntervals | NoIntervals


def _undefined(rows: Rows) -> Array:
    return np.full(len(rows), np.nan)
