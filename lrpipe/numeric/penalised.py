"""Ridge, lasso and elastic net: minimise b'Hb/2 − b'c + alpha·(share·‖b‖₁ + (1 − share)·‖b‖²/2).

H is `hessian` (groups × terms × terms), c is `xty` (groups × terms) and `share` is the lasso's share of the penalty.
"""

import numpy as np

from lrpipe.errors import FitError
from lrpipe.numeric import Array, apply, diagonal, ratio

PATH_LENGTH = 30


def alpha_path(xty: Array, share: float) -> Array:
    """Return falling alphas, from one that leaves almost nothing of the slopes to one that barely shrinks them."""
    if share == 0:
        return np.geomspace(1e3, 1e-5, PATH_LENGTH)
    top = float(np.abs(xty).max(initial=0.0)) / share  # the least alpha at which every slope is zero
    if top == 0:
        top = 1.0
    bottom = top * 1e-4
    if share != 1:
        # The ridge part of an elastic net has no units, so it needs a small alpha whatever the target's scale.
        bottom = min(bottom, 1e-4)
    return np.geomspace(top, bottom, PATH_LENGTH)


def solve_path(hessian: Array, xty: Array, alphas: Array, share: float, allowed: Array) -> list[Array]:
    """Return the slopes (groups × terms) at each of the alphas, which must be in falling order.

    `allowed` has the sign that each term must keep, or 0.
    """
    if share == 0 and not allowed.any():
        return _ridge(hessian, xty, alphas)
    # Few terms enter between near alphas, so walking down to the first one beats starting there.
    top = float(ratio(np.abs(xty).max(initial=0.0), share, 0.0))
    approach = [alpha for alpha in top * 0.5 ** np.arange(1, 20) if alpha > alphas[0]]
    slopes, path = np.zeros_like(xty), []
    for alpha in [*approach, *alphas]:
        slopes = active_set(hessian, xty, alpha * share, alpha * (1 - share), slopes, allowed)
        path.append(slopes)
    return _shared_among_copies(hessian, path[len(approach) :], allowed != 0)


def _shared_among_copies(hessian: Array, path: list[Array], is_signed: Array) -> list[Array]:
    """Return the slopes with those of identical terms made equal, as an elastic net's are.

    A lasso is indifferent between such terms, like a one-row level and its slope, and would leave it to rounding.
    """
    squares = diagonal(hessian)
    is_copy = 2 * np.abs(hessian) > (1 - 1e-12) * (squares[:, :, None] + squares[:, None, :])
    is_copy &= ~(is_signed[:, None] | is_signed) | np.eye(len(is_signed), dtype=bool)
    if is_copy.sum(axis=2).max() <= 1:
        return path
    shares = ratio(np.sign(hessian) * is_copy, is_copy.sum(axis=2, keepdims=True), 0.0)
    return [apply(shares, slopes) for slopes in path]


def _ridge(hessian: Array, xty: Array, alphas: Array) -> list[Array]:
    """Return b = (H + alpha·I)⁻¹c for each alpha, from one eigendecomposition of H."""
    values, vectors = np.linalg.eigh(hessian)
    above_rounding = values > 1e-15 * values[:, -1:]
    rotated = apply(vectors.mT, xty) * above_rounding
    return [apply(vectors, rotated / (np.maximum(values, 0) + alpha)) for alpha in alphas]


def active_set(hessian: Array, xty: Array, l1: float, l2: float, start: Array, allowed: Array) -> Array:
    """Return the slopes (groups × terms) that minimise b'Hb/2 − b'c + l1·‖b‖₁ + l2·‖b‖²/2, with `allowed` signs.

    It takes Newton steps on the active terms, cut short where a slope would change sign, until no term would
    enter or leave. A group that has converged drops out of later steps.
    """
    result, signs = start.copy(), np.sign(start)
    groups = np.arange(len(xty))
    for _ in range(100 + 20 * xty.shape[1]):
        slopes = result[groups]
        neg_gradient = xty - apply(hessian, slopes) - l2 * slopes  # of the cost without its l1 part
        tolerance = 1e-12 * (np.abs(xty) + np.abs(slopes)).sum(axis=1, keepdims=True)
        settled = np.all((np.abs(neg_gradient - l1 * signs) <= tolerance) | (signs == 0), axis=1)
        entering = settled[:, None] & (signs == 0) & (np.abs(neg_gradient) > l1 + tolerance)
        entering &= neg_gradient * allowed >= 0
        signs[entering] = np.sign(neg_gradient[entering])
        unfinished = ~settled | entering.any(axis=1)
        if not unfinished.any():
            return result
        if not unfinished.all():
            groups, hessian, xty = groups[unfinished], hessian[unfinished], xty[unfinished]
            slopes, neg_gradient, signs = slopes[unfinished], neg_gradient[unfinished], signs[unfinished]
        step = _newton_step(hessian, neg_gradient - l1 * signs, signs != 0, l2)
        to_zero = ratio(np.abs(slopes), -step * signs, np.inf)  # the share of the step at which a slope is 0
        length = np.minimum(to_zero.min(axis=1, keepdims=True), 1.0)
        signs[to_zero <= length] = 0
        result[groups] = np.where(signs != 0, slopes + length * step, 0.0)
    raise FitError("the penalised fit did not converge.", "Raise fit.alpha, or remove near-copies of features.")


def _newton_step(hessian: Array, neg_gradient: Array, active: Array, l2: float) -> Array:
    """Return (H + l2·I)⁻¹·neg_gradient over each group's active terms, and 0 for the others (groups × terms)."""
    columns = np.flatnonzero(active.any(axis=0))
    mask = active[:, columns]
    system = hessian[:, columns[:, None], columns] * mask[:, :, None] * mask[:, None, :]
    on_diagonal = np.arange(len(columns))
    system[:, on_diagonal, on_diagonal] += l2 + 1e-12  # keeps a singular system solvable; the next step undoes the bias
    step = np.zeros_like(neg_gradient)
    step[:, columns] = np.linalg.solve(system, (neg_gradient[:, columns] * mask)[:, :, None])[:, :, 0]
    return step
