"""Numerics on plain arrays. A leading axis runs over groups, and has length 1 without `fit.by`."""

import math
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def ratio(top: Any, bottom: Any, otherwise: float = np.nan) -> Array:
    """Return top / bottom where the bottom is positive, and `otherwise` elsewhere."""
    shape = np.broadcast_shapes(np.shape(top), np.shape(bottom))
    return np.divide(top, bottom, out=np.full(shape, otherwise), where=np.greater(bottom, 0))


def apply(matrices: Any, vectors: Array) -> Array:
    """Return each group's matrix (groups × m × n) times its vector (groups × n), as groups × m."""
    return (matrices @ vectors[..., None])[..., 0]


def squares(values: Array, axis: int) -> Array:
    """Return the sums of squares along an axis."""
    moved = np.moveaxis(values, axis, -1)
    return np.einsum("...i,...i->...", moved, moved)


def diagonal(matrices: Array) -> Array:
    """Return a read-only view of each group's diagonal."""
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def even_parts(count: int, most: int) -> list[slice]:
    """Return the fewest slices that cover `count` items with at most `most` in each, all of nearly one size."""
    if not count:
        return []
    parts = math.ceil(count / most)
    step = math.ceil(count / parts)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
