"""`sign`: coefficients that are held at 0 rather than cross it."""

from collections.abc import Callable

import numpy as np

from lrpipe.numeric import Array, apply, diagonal, ratio
from lrpipe.numeric.penalised import active_set
from lrpipe.stages.fit.problem import Problem, Solution


def with_signs(problem: Problem, solve_without: Callable[[Array], Solution]) -> Solution:
    """Return the least squares solution that keeps the signs, given a solver that leaves out a mask of the terms.

    With the other terms at their best, the SSE is a quadratic in the signed ones, whose inverse curvature is their
    covariance. Its least value within the signs shows which are held, and the rest are then fitted as ever.
    """
    signs, is_held = problem.terms.signs, np.zeros(problem.terms.present.shape, bool)
    solution, signed = solve_without(is_held), np.flatnonzero(signs)

    def is_wrong() -> Array:
        return np.asarray(solution.used & (apply(problem.terms.reporting, solution.coefficients) * signs < 0))

    if not is_wrong().any():
        return solution
    assert solution.decomposition
    root = solution.decomposition.inverse[:, signed]
    covariance, used = root @ root.mT, solution.used[:, signed]
    scales = ratio(1.0, np.sqrt(diagonal(covariance)), 0.0) * used
    hessian = np.linalg.pinv(covariance * scales[:, :, None] * scales[:, None, :], 1e-15, hermitian=True)
    estimates = apply(problem.terms.reporting, solution.coefficients)[:, signed] * scales
    best = active_set(hessian, apply(hessian, estimates), 0.0, 0.0, np.zeros_like(estimates), signs[signed])
    is_held[:, signed] = (best == 0) & used
    solution = solve_without(is_held)
    while is_wrong().any():  # by rounding, or because the penalties of smooths have been learned anew
        is_held = is_held | is_wrong()
        solution = solve_without(is_held)
    return solution
