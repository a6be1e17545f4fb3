"""Numerics on plain arrays. A leading axis runs over groups, and has length 1 without `fit.by`."""

import math
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


def ratio(top: Any, bottom: Any, otherwise: float = np.nan) -> Array:
    """top / bottom, where the bottom is positive."""
    shape = np.broadcast_shapes(np.shape(top), np.shape(bottom))
    return np.divide(top, bottom, out=np.full(shape, otherwise), where=np.greater(bottom, 0))


def apply(matrices: Array, vectors: Array) -> Array:
    """Each group's matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]


def squares(values: Array, axis: int) -> Array:
    """Sums of squares along an axis."""
    moved = np.moveaxis(values, axis, -1)
    return np.einsum("...i,...i->...", moved, moved)


def diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def even_parts(count: int, most: int) -> list[slice]:
    """As few runs as will hold `count` items, of nearly one size."""
    step = math.ceil(count / math.ceil(count / most)) if count else 1
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]
