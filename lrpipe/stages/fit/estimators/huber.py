"""Huber's M-estimate, whose loss is squared for small residuals and linear beyond 1.345 robust SDs.

It is found by iteratively reweighted least squares, with one pass over the rows for each iteration.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from lrpipe.config.settings import Fit
from lrpipe.design.encoding import Encoded
from lrpipe.errors import FitError
from lrpipe.numeric import Array, apply, ratio, squares
from lrpipe.numeric.gram_root import Whitening
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.stages.fit.estimators.least_squares import least_squares
from lrpipe.stages.fit.estimators.traits import Traits
from lrpipe.stages.fit.inference import Inference, LinearFit
from lrpipe.stages.fit.problem import Problem, Problems, Solution

TUNING = 1.345
_OUTLIER_SDS = 4  # beyond this, a residual adds no more to the smearing of a log target
_NORMAL_MAD = 0.6744897501960817
_MOST_PASSES = 1000


@dataclass(frozen=True)
class Huber:
    traits = Traits(
        title="Huber regression",
        needs_rows=True,
        allows_descent=True,
        std_errors=("classical",),
        statistic="z",
        resists_outliers=True,
    )

    def alphas(self, settings: Fit, problems: Problems) -> list[float]:
        return [0.0]

    def solve(self, problem: Problem, alphas: Sequence[float]) -> list[Solution]:
        start = least_squares(problem, problem.root)
        coefficients, variance, scale, costs = _reweight(problem, start.coefficients, int(start.rank[0]))
        solution = replace(start, coefficients=coefficients, variance=variance, outlier_limit=_OUTLIER_SDS * scale)
        return [replace(solution, costs=costs) if start.costs else solution]

    def inference(self, problem: Problem, solution: Solution) -> Inference:
        assert solution.variance is not None
        fit, normal_tests = LinearFit(problem, solution), np.full(1, np.inf)
        return Inference(fit, fit.with_variance(solution.variance, df=normal_tests), criteria={})

    def hat_root(self, problem: Problem, solution: Solution) -> Array:
        return LinearFit(problem, solution).orthonormal


def _reweight(problem: Problem, coefficients: Array, rank: int) -> tuple[Array, Array, float, list[float]]:
    """Return the coefficients, the variance behind their standard errors, the robust SD and the cost at each pass."""
    training, unweighted, rows = problem.training, problem.root, float(problem.row_counts[0])
    rounding = 1e-13 * np.sqrt(unweighted.sse(unweighted.constant_fit(0.0))[0] / rows)
    scale, costs = np.inf, []
    for _ in range(_MOST_PASSES):
        to_residuals = training.residuals_from(coefficients)
        task = partial(_weighed_down, to_residuals, TUNING * scale)
        gram, sizes, psi_squares, inside, cost = training.total(task, problem.folds, "Reweighting")
        costs.append(cost / unweighted.weight[0])
        previous, scale = scale, sizes.median() / _NORMAL_MAD
        if scale <= rounding:  # most rows lie exactly on the fit
            return coefficients, np.full(1, np.nan), scale, costs
        updated = least_squares(problem, training.root_of(gram, to_residuals)).coefficients
        step = np.sqrt(squares(apply(unweighted.inputs, updated - coefficients), 1)[0] / rows)
        coefficients = updated
        tolerance = 1e-5 if sizes.dropped_bits else 1e-9  # no finer than the median is known
        change = max(step, abs(scale - previous) / 10)  # a change of scale moves the fit far less than its own size
        if change <= tolerance * scale + rounding / 100:
            # Huber's first correction for small samples (H1), as in statsmodels.
            share = inside / rows
            correction = 1 + rank / rows * (1 - share) / share
            variance = ratio(np.array([(correction / share) ** 2 * psi_squares]), rows - rank)
            return coefficients, variance, scale, costs
    raise FitError(f"the Huber fit did not settle in {_MOST_PASSES:,} passes.", "Use fewer terms, or fit.model: ols.")


def _weighed_down(
    to_residuals: Whitening, limit: float, encoded: Encoded, _: pl.DataFrame
) -> tuple[Array, Quantiles, float, int, float]:
    """Return the cross-products, with each row weighed down by how far past `limit` its residual is.

    After them come the residuals' sizes, the sum of ψ², the number of rows within the limit, and the loss.
    """
    rows, prior = to_residuals(encoded.rows), encoded.weights_or_ones
    sizes = np.abs(rows.dense[-1]) * np.sqrt(prior)
    psi = np.minimum(sizes, limit)
    gram = rows.gram(prior * ratio(psi, sizes, 1.0))
    return gram, Quantiles.of(sizes), psi @ psi, (sizes <= limit).sum(), psi @ (sizes - psi / 2)
