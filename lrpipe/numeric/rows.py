"""A batch of the design matrix, in which categories stay codes and never become indicator columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import overload

import numpy as np

from lrpipe.numeric import Array, squares

_TILE_CELLS = 2**17  # what stays in a core's cache


@dataclass(frozen=True)
class Coded:
    """A category's `size` columns, from column `start`. Each row is zero in all but the one that its code names."""

    start: int
    size: int
    codes: Array  # for each row, from 0 to size − 1
    values: Array | None = None  # None stands for ones

    @property
    def columns(self) -> slice:
        return slice(self.start, self.start + self.size)


def tiles(count: int, cells_each: int, fewest: int = 1024) -> list[slice]:
    """Return slices of `count` rows or columns, each small enough to fit in cache but at least `fewest` long."""
    step = max(_TILE_CELLS // max(cells_each, 1), fewest)
    return [slice(start, start + step) for start in range(0, count, step)]


@overload
def _product(left: Array, right: Array | None) -> Array: ...
@overload
def _product(left: Array | None, right: Array | None) -> Array | None: ...
def _product(left: Array | None, right: Array | None) -> Array | None:
    """Return left * right, where None stands for ones."""
    if left is None:
        return right
    if right is None:
        return left
    return left * right


@dataclass(frozen=True)
class Rows:
    """A batch of the design matrix X, with its coded columns first and then its dense ones.

    Each row has one of `key_count` keys, such as its group, and sums are taken for each key apart.
    """

    coded: tuple[Coded, ...]
    dense: Array  # columns × rows
    width: int  # the number of columns, coded and dense
    keys: Array | None = None  # None gives every row the key 0
    key_count: int = 1

    def __len__(self) -> int:
        return int(self.dense.shape[1])

    @property
    def first_dense(self) -> int:
        """Return the index of the first dense column, which is also the number of coded columns."""
        return self.width - len(self.dense)

    def without_last(self) -> "Rows":
        """Return the rows without their last dense column."""
        return replace(self, dense=self.dense[:-1], width=self.width - 1)

    def take(self, which: Array | slice) -> "Rows":
        """Return the rows that an array of indices or a slice selects."""
        coded = []
        for part in self.coded:
            values = None if part.values is None else part.values[which]
            coded.append(Coded(part.start, part.size, part.codes[which], values))
        dense = self.dense[:, which] if isinstance(which, slice) else self.dense.take(which, axis=1)
        keys = None if self.keys is None else self.keys[which]
        return Rows(tuple(coded), dense, self.width, keys, self.key_count)

    @property
    def _is_faster_dense(self) -> bool:
        """Whether there are many categories of few levels, for which one matrix product beats many grouped sums."""
        is_wide = len(self.coded) + len(self.dense) >= 32
        return is_wide and 0 < self.first_dense <= 32 * len(self.coded) and self.key_count <= 10

    def _dense_tiles(self) -> Iterator[tuple[slice, "Rows"]]:
        """Yield some of the rows at a time, with every column dense."""
        for tile in tiles(len(self), self.width, fewest=2048):
            yield tile, self.take(tile).as_dense()

    def as_dense(self) -> "Rows":
        """Return the same rows with every column dense."""
        if not self.coded:
            return self
        dense, each = np.zeros((self.width, len(self))), np.arange(len(self))
        dense[self.first_dense :] = self.dense
        for part in self.coded:
            dense[part.start + part.codes, each] = 1.0 if part.values is None else part.values
        return replace(self, coded=(), dense=dense)

    def _stacks(self) -> tuple[Array, list[tuple[Array, Array]]]:
        """Return an order of the rows, and in that order the dense columns of the keys that have equally many rows.

        Each stack is keys × columns × rows, and follows its keys. One matrix product then serves all of those keys.
        """
        assert self.keys is not None
        counts = np.bincount(self.keys, minlength=self.key_count)
        by_count = np.argsort(counts, kind="stable")
        ranks = np.empty(self.key_count, np.min_scalar_type(self.key_count))  # NumPy sorts narrow integers by radix
        ranks[by_count] = np.arange(self.key_count)
        order = np.argsort(ranks.take(self.keys), kind="stable")
        ordered, stacks, start = self.dense.take(order, axis=1, mode="clip"), [], 0
        for keys in np.split(by_count, np.flatnonzero(np.diff(counts[by_count])) + 1):
            if rows := len(keys) * int(counts[keys[0]]):
                stack = ordered[:, start : start + rows].reshape(len(ordered), len(keys), -1)
                stacks.append((keys, stack.swapaxes(0, 1)))
                start += rows
        return order, stacks

    def pick(self, per_key: Array) -> Array:
        """Return each row's entry of `per_key`. Without keys, return its one entry, which broadcasts."""
        return per_key[:1] if self.keys is None else per_key.take(self.keys, axis=0)

    def times(self, coefficients: Array) -> Array:
        """Return x'b for each row x, where b is its key's row of `coefficients` (keys × width)."""
        dense_coefficients = coefficients[:, self.first_dense :]
        if self.keys is None:
            total: Array = dense_coefficients[0] @ self.dense
        else:
            total = np.zeros(len(self))
            for column, values in zip(np.ascontiguousarray(dense_coefficients.T), self.dense, strict=True):
                total += column.take(self.keys) * values
        for part in self.coded:
            total += _product(coefficients[:, part.columns].take(self._cells(part)), part.values)
        return total

    def transformed(self, matrices: Array) -> Array:
        """Return each row times its key's matrix (keys × width × m), as m × rows."""
        if self.keys is not None:
            return self._transformed_by_key(matrices)
        if self._is_faster_dense and len(self):
            return np.hstack([rows.transformed(matrices) for _, rows in self._dense_tiles()])
        if not self.coded:
            return np.asarray(matrices[0].T @ self.dense)
        result = self.dense.T @ matrices[0, self.first_dense :]
        for part in self.coded:
            result += _product(matrices[0, part.columns].take(part.codes, axis=0).T, part.values).T
        return np.asarray(result.T)

    def _transformed_by_key(self, matrices: Array) -> Array:
        size, (order, stacks) = matrices.shape[2], self._stacks()
        result, start = np.empty((len(self), size)), 0
        for keys, stack in stacks:
            for some in tiles(len(keys), matrices[0].size, fewest=1):
                products = stack[some].mT @ matrices[keys[some], self.first_dense :]
                rows = len(products) * stack.shape[2]
                result[order[start : start + rows]] = products.reshape(rows, size)
                start += rows
        for part in self.coded:
            result += _product(matrices[self.keys, part.start + part.codes].T, part.values).T
        return result.T

    def sums(self, weights: Array | None = None) -> Array:
        """Return X'w for each key (keys × width)."""
        if self.keys is not None:
            return self.sums_by(self.keys, self.key_count, weights).T.copy()
        result = np.zeros((1, self.width))
        for part in self.coded:
            result[:, part.columns] += self._grouped(part, weights)
        result[0, self.first_dense :] = self.dense.sum(axis=1) if weights is None else self.dense @ weights
        return result

    def sums_by(self, keys: Array, count: int, weights: Array | None) -> Array:
        """Return X'w for each of some other keys, as width × count."""
        result = np.empty((self.width, count))
        for part in self.coded:
            sums = np.bincount(part.codes * count + keys, _product(part.values, weights), part.size * count)
            result[part.columns] = sums.reshape(part.size, count)
        for column, values in enumerate(self.dense, self.first_dense):
            result[column] = np.bincount(keys, _product(values, weights), count)
        return result

    def gram(self, weights: Array | None = None) -> Array:
        """Return X'WX for each key (keys × width × width)."""
        if not self.coded:
            return self._dense_gram(weights)
        result = np.zeros((self.key_count, self.width, self.width))
        if self._is_faster_dense:
            for tile, rows in self._dense_tiles():
                result += rows.gram(None if weights is None else weights[tile])
            return result
        first = self.first_dense
        result[:, first:, first:] = self._dense_gram(weights)
        for at, part in enumerate(self.coded):
            for column, values in enumerate(self.dense, first):
                sums = self._grouped(part, _product(values, weights))
                result[:, part.columns, column] = result[:, column, part.columns] = sums
            own = np.arange(part.start, part.start + part.size)
            result[:, own, own] = self._grouped(part, _product(part.values, weights))
            for other in self.coded[:at]:
                pairs = Coded(0, part.size * other.size, part.codes * other.size + other.codes, part.values)
                table = self._grouped(pairs, _product(other.values, weights)).reshape(-1, part.size, other.size)
                result[:, part.columns, other.columns] = table
                result[:, other.columns, part.columns] = table.mT
        return result

    def squared_lengths(self, matrices: Array) -> Array:
        """Return the sum of squares of each row times its key's matrix (keys × width × m)."""
        total = np.empty(len(self))
        # A tile of keyed rows costs a look at every key, and a product for every few rows of one.
        for tile in tiles(len(self), matrices.shape[2], fewest=min(max(128, 4 * self.key_count), 2**16)):
            total[tile] = squares(self.take(tile).transformed(matrices), 0)
        return total

    def quadratic(self, dense_factor: Array, coded_form: Array) -> Array:
        """Return ‖x'F‖² + s'Cs for each row x, whose coded part is s.

        F is `dense_factor` (keys × width × m), and C is `coded_form` (keys × coded columns × coded columns).
        """
        total = self.squared_lengths(dense_factor)
        keys = 0 if self.keys is None else self.keys
        for part in self.coded:
            for other in self.coded:
                entries = coded_form[keys, part.start + part.codes, other.start + other.codes]
                total += _product(entries, _product(part.values, other.values))
        return total

    def _cells(self, part: Coded) -> Array:
        """Return each row's index into a flattened table of keys × the part's columns."""
        return part.codes if self.keys is None else self.keys * part.size + part.codes

    def _grouped(self, part: Coded, weights: Array | None) -> Array:
        """Return the weighted sum of each of the part's columns (keys × its size)."""
        sums = np.bincount(self._cells(part), _product(part.values, weights), self.key_count * part.size)
        return sums.reshape(self.key_count, part.size)

    def _dense_gram(self, weights: Array | None) -> Array:
        """Return X'WX of the dense columns alone (keys × dense columns × dense columns)."""
        size = len(self.dense)
        dense = self.dense if weights is None else self.dense * np.sqrt(weights)
        if self.keys is None:
            return (dense @ dense.T)[None]
        result = np.zeros((self.key_count, size, size))
        for keys, stack in Rows((), dense, size, self.keys, self.key_count)._stacks()[1]:
            result[keys] = stack @ stack.mT
        return result
