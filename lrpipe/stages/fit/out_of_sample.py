"""The errors that a fit would make on training rows if it had not seen them, worked out without fitting again.

With leverage h, leaving one row out divides its residual by 1 − h. Leaving out rows L moves the coefficients by
−K(I − C'C)⁻¹C'r, where K is the hat root, C = X_L·K and r holds their residuals. Any penalties stay as they were, so
the errors are widened for the degrees of freedom that went on learning them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.config.settings import Split
from lrpipe.design.encoding import Encoded, encode, fitted_scale
from lrpipe.inputs.cells import as_times
from lrpipe.numeric import Array, even_parts, ratio, squares
from lrpipe.numeric.splitmix import lowest, splitmix64
from lrpipe.stages.fit.absorbing import Within
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.problem import Problem, Solution
from lrpipe.stages.split.splitter import key_numbers
from lrpipe.stream.columns import column

_FOLDS = 5
_EXACT_ROWS = 3000
_NEGLIGIBLE_LEVERAGE = 0.002  # on average


@dataclass(frozen=True)
class OutOfSample:
    """Each array has a value for each row, on the fitted scale."""

    encoded: Encoded
    fitted: Array
    residuals: Array
    leverage: Array
    of_levels: Array  # the part of the leverage that comes from absorbed categories
    errors: Array  # NaN for a row that cannot be predicted without itself

    @property
    def predicted(self) -> Array:
        """What a fit without each row would give it."""
        return np.asarray(self.fitted + self.residuals - self.errors)


def split_groups(split: Split, frame: pl.DataFrame) -> Array | None:
    """Return each row's group, numbered at random, if the split keeps groups together."""
    if split.method != "group":
        return None
    return np.unique(splitmix64(key_numbers(column(frame, split.column or ""))), return_inverse=True)[1]


def out_of_sample(problem: Problem, solution: Solution, frame: pl.DataFrame) -> OutOfSample:
    """Return the errors of some training rows. If that is all of them, they are left out as in the split."""
    training, config = problem.training, problem.config
    plain = encode(frame, training.layout, training.centring)
    encoded, none = training.as_fitted(plain, frame), np.zeros(frame.height)
    fitted = encoded.inputs.times(solution.coefficients) + (plain.rows.dense[-1] - encoded.rows.dense[-1])
    residuals = fitted_scale(frame, training.layout.basis) - fitted
    residuals[~np.broadcast_to(plain.rows.pick(solution.has_model), len(fitted))] = np.nan
    rank, rows = float(solution.rank.sum()), problem.row_counts.sum()
    can_fold = frame.height == rows and not config.fit.by and not isinstance(training, Within)
    folds = _folds(config.split, frame, rank) if can_fold else None
    if folds is None and rank + training.absorbed_rank < _NEGLIGIBLE_LEVERAGE * rows and frame.height < rows:
        return OutOfSample(plain, fitted, residuals, none, none, residuals)
    hat_root, roots = estimator_for(config.fit).hat_root(problem, solution), np.sqrt(plain.weights_or_ones)
    of_levels = training.leverage_of_levels(encoded) if isinstance(training, Within) else none
    leverage = _leverage(encoded, hat_root, residuals, rank * frame.height / rows) + of_levels
    is_alone = leverage > 1 - 1e-7  # as the only row of a level is
    errors = ratio(residuals, np.where(is_alone, 0.0, 1 - leverage))
    if folds is not None:
        influence = solution.influence(residuals * roots)
        errors = _by_fold(encoded, hat_root, residuals, influence, folds, is_forward=config.split.method == "time")
    errors *= encoded.rows.pick(ratio(problem.free_rows - solution.rank, problem.df_resid(solution), 1.0))
    return OutOfSample(plain, fitted, residuals, leverage, of_levels, np.where(is_alone, np.nan, errors))


def _leverage(encoded: Encoded, hat_root: Array, residuals: Array, total: float) -> Array:
    """Return each row's leverage, given their total. In a wide model, rows with small residuals get the average."""
    places = np.arange(len(residuals))
    if encoded.rows.keys is None and hat_root.shape[2] > 100 and len(places) > max(_EXACT_ROWS, 10 * total):
        places = lowest(-np.abs(residuals), _EXACT_ROWS)
    exact = np.concatenate([squares(part, 0) for _, part in _mixed(encoded, hat_root, places)])
    leverage = np.full(len(residuals), max(total - exact.sum(), 0.0) / max(len(residuals) - len(places), 1))
    leverage[places] = exact
    return leverage


def _mixed(encoded: Encoded, hat_root: Array, places: Array) -> Iterator[tuple[Array, Array]]:
    """Yield a few of the places at a time, with C' for their rows."""
    weights = encoded.weights_or_ones
    for part in even_parts(len(places), max(memory.PASS_TILE_CELLS // hat_root.shape[2], 1)):
        some = places[part]
        yield some, encoded.inputs.take(some).transformed(hat_root) * np.sqrt(weights[some])


def _folds(split: Split, frame: pl.DataFrame, rank: float) -> Array | None:
    """Return each row's fold, or None if rows are best left out one at a time.

    In time, the folds are of the later half of the rows, and the earlier half is in fold −1.
    """
    if (groups := split_groups(split, frame)) is not None:
        folds = groups % _FOLDS if groups.max() >= _FOLDS - 1 else None
    elif split.method == "time":
        times = as_times(column(frame, split.column or ""))
        folds = np.searchsorted(np.quantile(times, np.linspace(0.5, 1, _FOLDS + 1)[:-1], method="lower"), times) - 1
    else:
        folds = None
    has_enough = folds is not None and (folds >= 0).sum() >= frame.height / 5 and frame.height >= 4 * rank
    return folds if has_enough else None


def _by_fold(
    encoded: Encoded, hat_root: Array, residuals: Array, influence: Array, folds: Array, is_forward: bool
) -> Array:
    """Return each fold's errors when it is left out, with all the later ones too if `is_forward`."""
    size = hat_root.shape[2]
    errors, kept, gradient = np.full(len(residuals), np.nan), np.eye(size), np.zeros(size)
    for fold in reversed(range(_FOLDS)):
        if not is_forward:
            kept, gradient = np.eye(size), np.zeros(size)
        places = np.flatnonzero(folds == fold)
        for some, mixed in _mixed(encoded, hat_root, places):
            kept -= mixed @ mixed.T
            gradient += mixed @ influence[some]
        # This inverts `kept`, but leaves alone what only these rows determine, such as the effect of a new level.
        nudged = kept + 1e-6 * np.eye(size)
        change = hat_root @ np.linalg.solve(nudged, np.linalg.solve(nudged, kept @ gradient))
        errors[places] = residuals[places] + encoded.inputs.take(places).times(change)
    return errors
