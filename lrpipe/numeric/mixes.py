"""Maps from some columns to others, as groups × m × n. A large one is nearly all zeros, and is held without them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lrpipe.numeric import Array
from lrpipe.numeric.rows import tiles

_SPARSE_FROM = 600**2  # cells, past which the products that are saved outweigh importing SciPy's sparse arrays


@dataclass(frozen=True)
class SparseMixes:
    """One group's map. It multiplies as its array would, and `np.asarray` gives that array."""

    matrix: Any  # a SciPy array in compressed rows or columns

    __array_ufunc__ = None  # so that an array leaves `array @ self` to `__rmatmul__`

    @property
    def mT(self) -> "SparseMixes":
        return SparseMixes(self.matrix.T)

    def __matmul__(self, right: Array) -> Array:
        return np.asarray(self.matrix @ right[0])[None]

    def __rmatmul__(self, left: Array) -> Array:
        result = np.empty((1, left.shape[1], self.matrix.shape[1]))
        for tile in tiles(left.shape[1], left.shape[2], fewest=16):  # SciPy transposes them, which is quick in cache
            result[0, tile] = left[0, tile] @ self.matrix
        return result

    def any(self, axis: int) -> Array:
        return np.asarray(self.matrix.count_nonzero(axis=axis - 1) > 0)[None]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.matrix.toarray())[None]


Mixes = Array | SparseMixes


def absolute(mixes: Mixes) -> Mixes:
    return SparseMixes(abs(mixes.matrix)) if isinstance(mixes, SparseMixes) else np.abs(mixes)


def compressed(mixes: Array) -> Mixes:
    if len(mixes) > 1 or mixes.size < _SPARSE_FROM:
        return mixes
    from scipy.sparse import csr_array  # slow to import, and needed by few runs

    places = np.divmod(np.flatnonzero(mixes != 0), mixes.shape[2])
    return SparseMixes(csr_array((mixes[0][places], places), shape=mixes.shape[1:]))
