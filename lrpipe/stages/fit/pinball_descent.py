"""The coefficients of least pinball loss, in a few passes and in flat memory.

The loss is straight except where a row crosses the fit. So each pass takes its exact slope from all the rows, and its
bends from a sample of fixed size, in which a row is the likelier the nearer it is to crossing. That small problem is
solved exactly. Once its step is too short to carry any row that was left out across the fit, it is the whole problem's.

A target of few values may put more rows exactly on the fit than the sample holds, and there the loss has no one slope.
Such rows are then parted by a jitter, which is shrunk to nothing as the fit settles.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.design.encoding import Encoded, encode, fitted_scale
from lrpipe.errors import FitError
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.inference import leverage_forms
from lrpipe.numeric.interior_point import minimise_pinball
from lrpipe.numeric.loss import Pinball
from lrpipe.numeric.rows import Rows
from lrpipe.numeric.splitmix import as_shares, lowest
from lrpipe.stages.fit.inference import LinearFit
from lrpipe.stages.fit.training import plain_residuals
from lrpipe.stream.columns import ROW
from lrpipe.stream.sample import draws_for

_MOST_PASSES = 200
_FEWEST_SAMPLED, _SAMPLED_FOR_A_TERM = 25_000, 50
_LEAST_CAUTION = 1e-9  # the ridge on a step, times a usual error
_LEAST_JITTER = 1e-7  # of a usual error


def least_pinball(fit: LinearFit, loss: Pinball) -> Array:
    """Return the coefficients, from a start at least squares."""
    problem, training = fit.problem, fit.problem.training
    terms, rows, weight = fit.orthonormal[0][:, fit.qr.kept[0]], problem.row_counts[0], problem.root.weight[0]
    size = max(_FEWEST_SAMPLED, _SAMPLED_FOR_A_TERM * terms.shape[1])
    forms = leverage_forms(fit.leverage_factor, training.layout.constant)
    usual, trial = float(np.sqrt(fit.sse[0] / weight)), fit.solution.coefficients
    least, caution, jitter, spread = np.inf, _LEAST_CAUTION, 0.0, 0.0
    for number in range(_MOST_PASSES):
        if not usual:
            return trial
        # Rows that lie on the fit must not crowd out all the others, so none counts as nearer than this.
        nearest = usual * np.sqrt(weight / terms.shape[1]) * size / rows / 30
        look = _Look(loss, trial, forms, jitter, nearest, size, seed=number + 1)
        total, slope, near = training.total(look, problem.folds, "Fitting the quantile")
        if is_better := total <= least * (1 + 1e-13):
            spread = max(spread, spread_of(fitted_scale(near.frame, training.layout.basis)))
            local = look.local(encode(near.frame, training.layout, training.centring), near, slope, terms, spread)
            least, best, usual, caution = total, trial, local.usual_error, max(caution / 10, _LEAST_CAUTION)
        elif jitter:  # the sample misled, so the step is taken again, shorter
            caution = max(caution * 10, 0.03)
        elif np.isinf(local.reach):  # only rounding is left
            return best
        if not usual:
            return best
        if not jitter and (not is_better or local.reach <= 0):
            trial, least, jitter = best, np.inf, usual / 10
            continue
        step, gain = local.step(caution / usual, jitter)
        if jitter and gain <= 1e-4 * jitter * weight:
            jitter = jitter / 30 if jitter > _LEAST_JITTER * usual else 0.0
            step, least = local.step(caution / usual, jitter)[0], np.inf
            if not jitter:
                return np.asarray(best + terms @ step)
        trial = best + terms @ step
        # A long step is exact only to its own rounding, so one more follows it.
        if not jitter and np.linalg.norm(step) <= local.reach and gain < 1e-3 * usual * weight:
            return np.asarray(trial)
    raise FitError(
        f"the quantile fit did not settle in {_MOST_PASSES} passes.", "Use fewer terms, or a less extreme fit.quantile."
    )


@dataclass(frozen=True)
class _Near:
    """The rows of lowest priority so far, which is a row's distance from crossing times a random share."""

    frame: pl.DataFrame
    distances: Array
    priorities: Array
    size: int

    def __add__(self, other: "_Near") -> "_Near":
        distances, priorities = np.append(self.distances, other.distances), np.append(self.priorities, other.priorities)
        return _Near(pl.concat([self.frame, other.frame]), distances, priorities, self.size).cut()

    def cut(self) -> "_Near":
        kept = lowest(self.priorities, self.size)
        return _Near(self.frame[kept], self.distances[kept], self.priorities[kept], self.size)

    @property
    def threshold(self) -> float:
        """The distance within which every row is here. One beyond it had the chance threshold / distance."""
        return np.inf if len(self.priorities) < self.size else float(self.priorities.max())


@dataclass(frozen=True)
class _Local:
    """The loss around one point, as the sample shows it."""

    loss: Pinball
    rows: Rows
    terms: Array
    residuals: Array
    jitters: Array  # each row's share of the jitter
    weights: Array  # each row's own, times the number of rows that it stands for
    pull: Array  # what the sample lacks of the whole slope
    reach: float  # the length of step within which it is exact
    usual_error: float  # a size that neither a few wild rows nor many on the fit can sway

    def step(self, ridge: float, jitter: float) -> tuple[Array, float]:
        """Return the best step along Q's columns, and the loss that it should save."""
        # Only the side of a wild row matters, and its size would cost the others their digits.
        errors = np.clip(self.residuals, -1e3 * self.usual_error, 1e3 * self.usual_error) + jitter * self.jitters
        step = minimise_pinball(self.rows, self.terms, errors, self.weights, self.loss.quantile, self.pull, ridge)
        after = errors - self.rows.times((self.terms @ step)[None])
        return step, float(self.weights @ (self.loss.of(errors) - self.loss.of(after)) + self.pull @ step)


@dataclass(frozen=True)
class _Look:
    """One pass. A row's distance is the length of the shortest step along Q's columns that makes it cross."""

    loss: Pinball
    coefficients: Array
    forms: tuple[Array, Array]
    jitter: float
    nearest: float
    size: int
    seed: int

    def __call__(self, encoded: Encoded, frame: pl.DataFrame) -> tuple[float, Array, _Near]:
        """Return the loss, its slope downhill in the basis, and the sample."""
        rows, errors = encoded.inputs, plain_residuals(self.coefficients, encoded, frame)
        if self.jitter:
            errors += self.jitter * self._jitters(frame)
        slopes = encoded.weights_or_ones * self.loss.slope(errors)
        lengths = np.sqrt(np.maximum(rows.quadratic(*self.forms), 0.0))
        distances = ratio(np.abs(errors), lengths, 1e300) + self.nearest
        near = _Near(frame, distances, distances * _shares(frame, self.seed), self.size)
        return slopes @ errors, rows.sums(slopes)[0], near.cut()

    def _jitters(self, frame: pl.DataFrame) -> Array:
        return _shares(frame, seed=0) - self.loss.quantile

    def local(self, encoded: Encoded, near: _Near, slope: Array, terms: Array, spread: float) -> _Local:
        rows, jitters = encoded.inputs, self._jitters(near.frame)
        residuals = plain_residuals(self.coefficients, encoded, near.frame)
        weights = encoded.weights_or_ones * np.maximum(near.distances / near.threshold, 1.0)
        own_slope = rows.sums(weights * self.loss.slope(residuals + self.jitter * jitters))[0]
        pull = (slope - own_slope) @ terms * np.isfinite(near.threshold)
        if rows.width <= 2 * (len(rows.dense) + len(rows.coded)):  # Q's own columns lose no digits when multiplied
            rows, terms = Rows((), rows.transformed(terms[None]), terms.shape[1]), np.eye(terms.shape[1])
        typical = np.quantile(np.abs(residuals), 0.9, weights=weights, method="inverted_cdf")
        usual = max(float(typical), 1e-2 * spread)
        return _Local(self.loss, rows, terms, residuals, jitters, weights, pull, near.threshold - self.nearest, usual)


def spread_of(values: Array) -> float:
    """Return the median deviation of the distinct values, which ties do not shrink, but no less than their rounding."""
    distinct = np.unique(values)
    middle = np.median(distinct)
    return float(max(np.median(np.abs(distinct - middle)), 1e-9 * abs(middle)))


def _shares(frame: pl.DataFrame, seed: int) -> Array:
    return as_shares(draws_for(frame[ROW].to_numpy(), seed))
