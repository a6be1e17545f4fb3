"""Factorisations that take columns in order and skip dependent ones, for all groups at once.

LAPACK's routines either stop at a dependent column or reorder the columns, and which one is left out matters here.
"""

import numpy as np

from lrpipe.numeric import Array, apply, diagonal, ratio, squares

_PANEL = 64  # columns updated together, so that most of the work is matrix products


def cholesky(gram: Array, tolerance: float = 1e-11, overwrite: bool = False) -> Array:
    """Return the upper-triangular R with R'R = gram (both groups × columns × columns).

    A column gets a zero row if the columns before it leave no more than `tolerance` of its sum of squares.
    """
    root = gram if overwrite else np.zeros_like(gram)
    floor = diagonal(gram) * tolerance
    size = gram.shape[-1]
    for start in range(0, size, _PANEL):
        stop = min(start + _PANEL, size)
        panel = gram[:, start:stop, start:] - root[:, :start, start:stop].mT @ root[:, :start, start:]
        root[:, start:stop, :stop] = 0.0
        for j in range(start, stop):
            row = panel[:, j - start, j - start :] - apply(root[:, start:j, j:].mT, root[:, start:j, j])
            pivot = np.where(row[:, 0] > floor[:, j], row[:, 0], 0.0)
            root[:, j, j:] = row * ratio(1.0, np.sqrt(pivot), 0.0)[:, None]
    return root


def orthogonalise(matrix: Array, floor: Array) -> tuple[Array, Array]:
    """Return Q' (groups × columns × rows) and R (groups × columns × columns) with QR = matrix.

    Gram-Schmidt is applied twice, because once leaves Q short of orthogonal. A column whose remainder is no longer
    than its `floor` (groups × columns) gets a zero row in both Q' and R.
    """
    groups, _, size = matrix.shape
    q = matrix.mT.copy()
    r = np.zeros((groups, size, size))
    for start in range(0, size, _PANEL):
        panel = slice(start, min(start + _PANEL, size))
        if start > 0:
            for _ in range(2):
                overlap = q[:, :start] @ q[:, panel].mT
                q[:, panel] -= overlap.mT @ q[:, :start]
                r[:, :start, panel] += overlap
        for j in range(panel.start, panel.stop):
            for _ in range(2):
                overlap = apply(q[:, start:j], q[:, j])
                q[:, j] -= apply(q[:, start:j].mT, overlap)
                r[:, start:j, j] += overlap
            length = np.sqrt(squares(q[:, j], 1))
            r[:, j, j] = np.where(length > floor[:, j], length, 0.0)
            q[:, j] *= ratio(1.0, r[:, j, j], 0.0)[:, None]
    return q, r


def invert(root: Array) -> Array:
    """Return the inverse of each upper-triangular matrix, with a zero row and column wherever the pivot is zero."""
    result = np.zeros_like(root)
    _invert_into(result, root)
    return result


def _invert_into(result: Array, root: Array) -> None:
    if root.shape[-1] <= _PANEL // 2:
        has_pivot = diagonal(root) > 0
        is_kept = has_pivot[:, :, None] & has_pivot[:, None, :]
        result[:] = np.linalg.inv(np.where(is_kept, root, np.eye(root.shape[-1]))) * is_kept
        return
    half = root.shape[-1] // 2
    top, bottom = result[:, :half, :half], result[:, half:, half:]
    _invert_into(top, root[:, :half, :half])
    _invert_into(bottom, root[:, half:, half:])
    result[:, :half, half:] = -(top @ root[:, :half, half:]) @ bottom
