"""The estimates as users read them, with the digits put back that raw powers lose.

The coefficient of x is a difference of the centred powers' coefficients, which can be a million times its size. One
round of iterative refinement, with residuals in twice the precision, gives those the extra digits that this takes.
"""

import numpy as np

from lrpipe.numeric import Array, apply
from lrpipe.numeric.compensated import dot
from lrpipe.numeric.least_squares import Decomposition
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.estimators.least_squares import LeastSquares
from lrpipe.stages.fit.inference import LinearFit
from lrpipe.stages.fit.problem import Problem, Solution

_MOST_CELLS = 500_000
_CANCELLING = 100  # how much larger than an estimate its parts may be before that matters


def table_estimates(problem: Problem, solution: Solution) -> Array:
    """Return the terms' coefficients (groups × terms), before they are divided by the terms' units."""
    coefficients = solution.coefficients
    estimates = apply(problem.terms.reporting, coefficients)
    if not _can_be_polished(problem, solution):
        return estimates
    reporting = np.asarray(problem.terms.reporting)
    if not (apply(np.abs(reporting), np.abs(coefficients)) > _CANCELLING * np.abs(estimates)).any():
        return estimates
    fit = LinearFit(problem, solution)
    correction = fit.to_table[0] @ (_gradient(problem, coefficients[0]) @ fit.orthonormal[0])
    value, lost = dot(reporting[0].T, coefficients[0, :, None])
    return np.asarray(value + (lost + correction))[None]


def _can_be_polished(problem: Problem, solution: Solution) -> bool:
    """It must be one small model of numbers, by exact least squares."""
    layout, fit = problem.training.layout, problem.config.fit
    is_exact = isinstance(estimator_for(fit), LeastSquares) and fit.solver == "exact"
    is_plain = isinstance(solution.decomposition, Decomposition) and not (
        layout.levels or layout.basis.absorbed or fit.by
    )
    return is_exact and is_plain and problem.row_counts.sum() * layout.width <= _MOST_CELLS


def _gradient(problem: Problem, coefficients: Array) -> Array:
    """Return B'W(y − Bb), which is zero at the true solution."""
    parts = list(problem.rows())
    columns = np.hstack([each.rows.dense for each in parts])  # the basis, which starts with ones, and the target
    weights = np.concatenate([each.weights_or_ones for each in parts])
    mix = np.r_[-coefficients, 1.0, problem.training.centring.target]
    residuals, lost = dot(np.vstack([columns, columns[0]]), mix[:, None])
    weighted = (columns[:-1] * weights).T
    return np.asarray(dot(weighted, residuals[:, None])[0] + lost @ weighted)
