"""What an estimator is given, and what it gives back."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lrpipe.config.settings import Config
from lrpipe.design.encoding import Encoded
from lrpipe.design.terms import Terms
from lrpipe.errors import FitError
from lrpipe.numeric import Array
from lrpipe.numeric.gram_root import GramRoot
from lrpipe.numeric.least_squares import Decomposition
from lrpipe.numeric.penalised_terms import PenalisedFit
from lrpipe.stages.fit.absorbing import absorbed
from lrpipe.stages.fit.training import Folds, Training
from lrpipe.wording import counted


@dataclass(frozen=True)
class Problem:
    """One candidate's terms, to be fitted on some folds of the training rows."""

    training: Training
    config: Config
    folds: Folds
    terms: Terms
    tolerance: float = 1e-3  # of the learned penalties, in degrees of freedom

    @staticmethod
    def of(training: Training, config: Config, folds: Folds) -> "Problem":
        terms = training.terms(config, folds)
        if not terms.present.any():
            raise FitError("the model has no terms.", "Add features, or set fit.intercept: true.")
        return Problem(absorbed(training, folds), config, folds, terms)

    @property
    def root(self) -> GramRoot:
        """The square root of the cross-products, which stands in for the rows in any sum of squares."""
        return self.training.root(self.folds)

    @property
    def row_counts(self) -> Array:
        """The number of rows in each group."""
        return self.training.count(self.folds)

    @property
    def free_rows(self) -> Array:
        """The same, less the degrees of freedom that absorbed categories have taken."""
        return self.row_counts.astype(np.int64) - self.training.absorbed_rank

    def rows(self) -> Iterator[Encoded]:
        """Yield the rows themselves, a batch at a time, in a new pass."""
        return self.training.encoded(self.folds)

    def df_resid(self, solution: "Solution") -> Array:
        """Return each group's residual degrees of freedom, less any that went on learning penalties."""
        df = np.asarray(self.free_rows - solution.rank)
        fit = solution.decomposition
        return np.maximum(df - fit.spent, df / 3) if isinstance(fit, PenalisedFit) else df

    def smearing(self, solutions: Sequence["Solution"]) -> list[Array]:
        """Return each solution's factor, by group, for bringing predictions back to the target's own units."""
        if solutions[0].quantile:  # the quantile of a log is the log of the quantile
            return [np.ones(1) for _ in solutions]
        return self.training.smearing([(each.coefficients, each.outlier_limit) for each in solutions], self.folds)


@dataclass(frozen=True)
class Solution:
    coefficients: Array  # groups × the basis's centred columns; `terms.reporting` turns them into the terms' own
    used: Array  # groups × terms: whether each term is in the model, and was not left out as dependent
    rank: Array  # of each group's terms; the effective degrees of freedom, if penalties were learned
    has_model: Array  # whether each group had the rows for a model
    costs: list[float] | None = None  # at each iteration of gradient descent
    decomposition: Decomposition | PenalisedFit | None = None  # of the terms, if the estimator made one
    variance: Array | None = None  # for each group, what multiplies (X'X)⁻¹, if only the fit itself can tell
    alpha: float = 0.0
    is_active: Array | None = None  # groups × terms: those that a penalty did not set to zero
    is_held: Array | None = None  # groups × terms: those that their `sign` holds at zero
    quantile: float | None = None  # the one that was fitted, if not the mean
    outlier_limit: float = math.inf  # the size past which a weighted residual is an outlier's, if the fit resists them

    def influence(self, residuals: Array) -> Array:
        """Return some rows' weighted residuals as far as they move the fit, which for least squares is in full."""
        if not self.quantile:
            return np.clip(residuals, -self.outlier_limit, self.outlier_limit)
        reach = min(self.quantile, 1 - self.quantile) / 2
        low, high = np.nanquantile(residuals, [self.quantile - reach, self.quantile + reach])
        return np.asarray((self.quantile - (residuals < 0)) * (high - low) / (2 * reach))


# Yields a task's result for the problem of each part of the groups. Nothing is worked out until it is called.
Problems = Callable[[Callable[[Problem], Array]], Iterator[Array]]


def require_a_model(has_model: Array, row_counts: Array) -> None:
    if not has_model.any():
        raise FitError(
            f"no group has the rows for a model: the largest has {counted(int(row_counts.max()), 'training row')}.",
            "Use fewer features, fewer groups in fit.by or more rows, or set fit.model: ridge or lasso.",
        )
