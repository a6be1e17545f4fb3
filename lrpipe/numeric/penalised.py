"""Ridge, lasso and elastic net: minimise b'Hb/2 − b'c + alpha·(share·‖b‖₁ + (1 − share)·‖b‖²/2)."""

import numpy as np

from lrpipe.errors import FitError
from lrpipe.numeric import Array, apply, diagonal, ratio

PATH_LENGTH = 30


def alpha_path(xty: Array, share: float) -> Array:
    """From an alpha that leaves almost nothing of the slopes down to one that barely touches them."""
    if share == 0:
        return np.geomspace(1e3, 1e-5, PATH_LENGTH)
    top = float(np.abs(xty).max(initial=0.0)) / share or 1.0
    # The ridge part of an elastic net has no units, so it needs a small alpha whatever the target's scale.
    return np.geomspace(top, top * 1e-4 if share == 1 else min(top * 1e-4, 1e-4), PATH_LENGTH)


def solve_path(hessian: Array, xty: Array, alphas: Array, share: float) -> list[Array]:
    """The slopes at each of the falling alphas."""
    if share == 0:
        return _ridge(hessian, xty, alphas)
    # Few terms enter between near alphas, so walking down to the first one beats starting there.
    top = np.abs(xty).max(initial=0.0) / share
    approach = [alpha for alpha in top * 0.5 ** np.arange(1, 20) if alpha > alphas[0]]
    slopes, path = np.zeros_like(xty), []
    for alpha in [*approach, *alphas]:
        slopes = _active_set(hessian, xty, alpha * share, alpha * (1 - share), slopes)
        path.append(slopes)
    return _shared_among_copies(hessian, path[len(approach) :])


def _shared_among_copies(hessian: Array, path: list[Array]) -> list[Array]:
    """Return the slopes with those of identical terms made equal, as an elastic net's are.

    A lasso is indifferent between such terms, like a one-row level and its slope, and would leave it to rounding.
    """
    squares = diagonal(hessian)
    is_copy = 2 * np.abs(hessian) > (1 - 1e-12) * (squares[:, :, None] + squares[:, None, :])
    if is_copy.sum(axis=2).max() <= 1:
        return path
    shares = ratio(np.sign(hessian) * is_copy, is_copy.sum(axis=2, keepdims=True), 0.0)
    return [apply(shares, slopes) for slopes in path]


def _ridge(hessian: Array, xty: Array, alphas: Array) -> list[Array]:
    values, vectors = np.linalg.eigh(hessian)
    rotated = apply(vectors.mT, xty) * (values > 1e-15 * values[:, -1:])
    return [apply(vectors, rotated / (np.maximum(values, 0) + alpha)) for alpha in alphas]


def _active_set(hessian: Array, xty: Array, l1: float, l2: float, start: Array) -> Array:
    """Newton steps on the terms in use, cut short where one would change sign, until none wants in or out."""
    result, signs = start.copy(), np.sign(start)
    groups = np.arange(len(xty))
    for _ in range(100 + 20 * xty.shape[1]):
        slopes = result[groups]
        force = xty - apply(hessian, slopes) - l2 * slopes
        slack = 1e-12 * (np.abs(xty) + np.abs(slopes)).sum(axis=1, keepdims=True)
        settled = np.all((np.abs(force - l1 * signs) <= slack) | (signs == 0), axis=1)
        entering = settled[:, None] & (signs == 0) & (np.abs(force) > l1 + slack)
        signs[entering] = np.sign(force[entering])
        busy = ~settled | entering.any(axis=1)
        if not busy.any():
            return result
        if not busy.all():
            groups, hessian, xty, slopes, force, signs = (
                each[busy] for each in (groups, hessian, xty, slopes, force, signs)
            )
        step = _newton_step(hessian, force - l1 * signs, signs != 0, l2)
        reach = ratio(np.abs(slopes), -step * signs, np.inf)
        length = np.minimum(reach.min(axis=1, keepdims=True), 1.0)
        signs[reach <= length] = 0
        result[groups] = np.where(signs != 0, slopes + length * step, 0.0)
    raise FitError("the penalised fit did not converge.", "Raise fit.alpha, or remove near-copies of features.")


def _newton_step(hessian: Array, force: Array, active: Array, l2: float) -> Array:
    columns = np.flatnonzero(active.any(axis=0))
    mask = active[:, columns]
    system = hessian[:, columns[:, None], columns] * mask[:, :, None] * mask[:, None, :]
    own = np.arange(len(columns))
    system[:, own, own] += l2 + 1e-12  # keeps a singular system solvable; the next step undoes the bias
    step = np.zeros_like(force)
    step[:, columns] = np.linalg.solve(system, (force[:, columns] * mask)[:, :, None])[:, :, 0]
    return step
