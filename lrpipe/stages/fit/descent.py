"""Gradient descent on one model's standardised terms, from all coefficients at zero."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from lrpipe.config.settings import Fit
from lrpipe.design.encoding import Encoded
from lrpipe.numeric import Array
from lrpipe.numeric.descent import Curvature, Descent, descend
from lrpipe.numeric.gram_root import GramRoot
from lrpipe.numeric.rows import Rows
from lrpipe.numeric.standardised import Standardised


def by_descent(
    problem: Standardised, root: GramRoot, settings: Fit, alpha: float, rows: Callable[[], Iterator[Encoded]]
) -> tuple[Array, list[float]]:
    """Return the basis's coefficients (1 × columns), and the cost at each iteration."""
    used = problem.used[0].copy()
    used[0] = settings.intercept
    terms, hessian = problem.terms[0][:, used], problem.hessian[0][np.ix_(used, used)]
    penalty, start, xty = np.full(used.sum(), alpha), np.zeros(used.sum()), problem.xty[0][used]
    if settings.intercept:  # measured from the target's mean, so that a large mean costs no digits
        terms[root.constant, 0] = hessian[0, 0] = 1.0
        penalty[0], start[0] = 0.0, -root.target_mean[0]
    cost_at_zero = float(problem.cost_at_zero[0])
    scale = np.sqrt(2 * cost_at_zero) or abs(root.target_mean[0]) or 1.0
    descent = Descent(settings.learning_rate, settings.momentum, settings.max_iter, settings.tol * scale)
    batches = _mini_batches(rows, terms, penalty, settings) if settings.batch_size else None
    point, costs = descend(hessian + np.diag(penalty), xty, cost_at_zero, start, descent, batches)
    return problem.base + terms @ point, costs


def _mini_batches(
    rows: Callable[[], Iterator[Encoded]], terms: Array, penalty: Array, settings: Fit
) -> Iterator[Curvature]:
    """Yield the curvature of one mini-batch after another, without end. Rows are shuffled within each batch read."""
    random, size = np.random.default_rng(settings.seed), settings.batch_size or 1
    while True:
        for encoded in rows():
            inputs = encoded.inputs
            weights = encoded.weights_or_ones / encoded.weights_or_ones.mean()
            order = random.permutation(len(inputs))
            for start in range(0, max(len(order) - size, 0) + 1, size):
                chosen = order[start : start + size]
                yield partial(_curvature, inputs.take(chosen), weights[chosen] / len(chosen), terms, penalty)


def _curvature(rows: Rows, weights: Array, terms: Array, penalty: Array, shift: Array) -> Array:
    return rows.sums(weights * rows.times((terms @ shift)[None]))[0] @ terms + penalty * shift
