"""Prediction intervals, on the fitted scale. Where a row has none, its results are NaN."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from lrpipe.config.base import Section
from lrpipe.design.encoding import Encoded
from lrpipe.errors import ConfigError
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.inference import leverage_forms, t_quantile
from lrpipe.numeric.rows import Rows

NORMAL_SCORES = np.linspace(-4, 4, 33)  # the probabilities at which calibrated errors are stored


@dataclass(frozen=True)
class _Scaled:
    """fit + multiple·√(1/weight + leverage), with one multiple for each end."""

    sigma: Array  # for each group
    factor: Array | None  # groups × columns × columns: upper-triangular K, where a row's leverage is ‖x'K‖²
    first_dense: int  # the place of the first column that is not coded

    def _multiples(self, encoded: Encoded, fitted: Array, level: float) -> tuple[Array, Array]:
        raise NotImplementedError

    def bounds(self, encoded: Encoded, fitted: Array, weights: Array | float, level: float) -> tuple[Array, Array]:
        """Return each row's lower and upper bound."""
        with np.errstate(over="ignore", invalid="ignore"):
            low, high = self._multiples(encoded, fitted, level)
            sizes = self._sizes(encoded.inputs, weights)
            return fitted + low * sizes, fitted + high * sizes

    def misses(self, encoded: Encoded, fitted: Array, targets: Array, weights: Array, level: float) -> Array:
        """Return 1 for each row whose target is outside its interval, and 0 for each whose target is inside."""
        errors = targets - fitted
        low, high = (np.broadcast_to(each, len(errors)) for each in self._multiples(encoded, fitted, level))
        result, weighted = np.where(np.isnan(errors + low), np.nan, 0.0), errors * np.sqrt(weights)
        # Leverage only widens an interval that holds the fit, so it is needed just for the rows that miss without it.
        doubtful = np.flatnonzero((weighted < low) | (weighted > high) | (low > 0) | (high < 0))
        with np.errstate(over="ignore", invalid="ignore"):
            scores = errors[doubtful] / self._sizes(encoded.inputs.take(doubtful), weights[doubtful])
        result[doubtful] += (scores < low[doubtful]) | (scores > high[doubtful])
        return result

    def leverage(self, rows: Rows) -> Array:
        """Return x'(X'WX)⁻¹x for each row x."""
        return _undefined(rows) if self._forms is None else rows.quadratic(*self._forms)

    def _sizes(self, rows: Rows, weights: Array | float) -> Array:
        return np.asarray(np.sqrt(1 / weights + (0.0 if self.factor is None else self.leverage(rows))))

    @cached_property
    def _forms(self) -> tuple[Array, Array] | None:
        return None if self.factor is None else leverage_forms(self.factor, self.first_dense)


@dataclass(frozen=True)
class ClassicalIntervals(_Scaled):
    """The multiples are ±t·sigma, which assumes errors that are normal and of one size."""

    df_resid: Array

    def _multiples(self, encoded: Encoded, fitted: Array, level: float) -> tuple[Array, Array]:
        margins = encoded.rows.pick(t_quantile(self.df_resid, level) * self.sigma)
        return -margins, margins


class Spread(Section):
    """How the size of the errors changes with a feature, or with the fit itself if there is no name."""

    name: str | None = None
    points: tuple[float, ...] = ()  # of a number, between which the sizes are interpolated
    sizes: tuple[float, ...]  # at each point, or for each code of a category

    def of(self, encoded: Encoded, fitted: Array) -> Array:
        if self.name and self.name in encoded.codes:
            return np.array(self.sizes)[encoded.codes[self.name]]
        names = [each.name for each in encoded.layout.basis.dense]
        values = fitted if self.name is None else encoded.number(names.index(self.name))
        return np.asarray(np.interp(values, self.points, self.sizes))


@dataclass(frozen=True)
class CalibratedIntervals(_Scaled):
    """The multiples are sigma, times the spreads, times quantiles of similar rows' out-of-sample errors."""

    spreads: tuple[Spread, ...]
    points: Array  # values of the fit
    quantiles: Array  # points × NORMAL_SCORES

    def _multiples(self, encoded: Encoded, fitted: Array, level: float) -> tuple[Array, Array]:
        sizes = encoded.rows.pick(self.sigma)
        for spread in self.spreads:
            sizes = sizes * spread.of(encoded, fitted)
        score = special.ndtri((1 + level) / 2)
        ends = np.array([np.interp([-score, score], NORMAL_SCORES, each) for each in self.quantiles])
        ends *= max(score / NORMAL_SCORES[-1], 1.0)
        both = np.interp(fitted, self.points, ends[:, 0] + 1j * ends[:, 1])  # as one, so that each row is placed once
        return sizes * both.real, sizes * both.imag


@dataclass(frozen=True)
class NoIntervals:
    def __bool__(self) -> bool:
        return False

    def bounds(self, encoded: Encoded, fitted: Array, weights: Array | float, level: float) -> tuple[Array, Array]:
        return _undefined(encoded.rows), _undefined(encoded.rows)

    def misses(self, encoded: Encoded, fitted: Array, targets: Array, weights: Array, level: float) -> Array:
        return _undefined(encoded.rows)

    def leverage(self, rows: Rows) -> Array:
        return _undefined(rows)


Intervals = ClassicalIntervals | CalibratedIntervals | NoIntervals


def _undefined(rows: Rows) -> Array:
    return np.full(len(rows), np.nan)


def error_quantiles(scores: Array) -> Array:
    """Return the quantiles at NORMAL_SCORES. Beyond the extreme scores, they go on as a normal's would."""
    ordered, middle = np.sort(scores), np.median(scores)
    # A new score is below the kth of n with probability k / (n + 1).
    known = special.ndtri(np.arange(1, len(scores) + 1) / (len(scores) + 1))
    stretch = np.maximum(ratio(np.abs(NORMAL_SCORES), known[-1], 1.0), 1.0)
    return np.asarray(middle + (np.interp(NORMAL_SCORES, known, ordered) - middle) * stretch)


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ConfigError(f"the level {level} is not between 0 and 1.", "For 95% intervals, give 0.95.")
