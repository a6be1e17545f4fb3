"""From cross-products to a square root of the data, which stands in for the rows in every solver.

Cross-products square the condition number. When that loses digits, the rows are multiplied once more
after a `Whitening` taken from the first attempt, whose result is as accurate as a QR of all the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrpipe.numeric import Array, apply, diagonal, ratio, squares
from lrpipe.numeric.decompose import cholesky, invert
from lrpipe.numeric.rows import Rows

_SAFE_SHARE = 1e-6  # of a column's square, left after the columns before it: about ten digits survive


@dataclass(frozen=True)
class Whitening:
    """Replaces the target with its residual from `offset`, and the last inputs with uncorrelated mixes."""

    offset: Array  # groups × inputs
    mixes: Array | None = None  # groups × inputs × m
    unmixes: Array | None = None  # groups × m × m, with `kept` its inverse
    kept: Array | None = None  # groups × (inputs − m) × m: what the other columns contributed

    def __call__(self, rows: Rows) -> Rows:
        inputs = rows.without_last()
        residual = rows.dense[-1] - inputs.times(self.offset)
        mixed = inputs.dense if self.mixes is None else inputs.transformed(self.mixes)
        coded = tuple(part for part in rows.coded if part.start < inputs.width - len(mixed))
        return replace(rows, coded=coded, dense=np.vstack([mixed, residual]))

    def restore(self, root: Array) -> Array:
        """A root of the whitened inputs, as a root of the original ones."""
        if self.unmixes is None or self.kept is None:
            return root
        first = self.kept.shape[1]
        tail = root[:, :, :first] @ self.kept + root[:, :, first:] @ self.unmixes
        return np.concatenate([root[:, :, :first], tail], axis=2)


def whitening(gram: Array, first: int) -> Whitening:
    """The whitening of the inputs from column `first` on."""
    size = gram.shape[-1]
    own = np.arange(first, size)
    padded = gram.copy()
    # The nudge keeps every mixed column invertible, so that rank is decided on the second attempt.
    padded[:, own, own] = np.where(gram[:, own, own] > 0, gram[:, own, own] * (1 + 1e-10), 1.0)
    root = cholesky(padded)
    inner = root[:, :-1, :-1]
    inner[:, own[:-1], own[:-1]] += (diagonal(inner)[:, first:] == 0) * np.sqrt(diagonal(padded)[:, first:-1])
    inverse = invert(inner)
    kept = inverse[:, :first, :first] @ inner[:, :first, first:]
    return Whitening(apply(inverse, root[:, :-1, -1]), inverse[:, :, first:], inner[:, first:, first:], kept)


@dataclass(frozen=True)
class GramRoot:
    """For any coefficients b, the rows' weighted squared error is ‖inputs·(offset − b) + residual‖²."""

    inputs: Array  # groups × (inputs + 1) × inputs
    residual: Array
    offset: Array
    constant: int  # the column of ones

    @staticmethod
    def of(gram: Array, constant: int, whitened: Whitening | None = None) -> "GramRoot":
        root = cholesky(gram)
        if whitened is None:
            return GramRoot(root[:, :, :-1], root[:, :, -1], np.zeros_like(root[:, 0, :-1]), constant)
        return GramRoot(whitened.restore(root[:, :, :-1]), root[:, :, -1], whitened.offset, constant)

    def errors(self, coefficients: Array) -> Array:
        return apply(self.inputs, self.offset - coefficients) + self.residual

    def sse(self, coefficients: Array) -> Array:
        return squares(self.errors(coefficients), 1)

    def flat(self, level: Array | float) -> Array:
        """The coefficients that predict one level for every row."""
        coefficients = np.zeros_like(self.offset)
        coefficients[:, self.constant] = level
        return coefficients

    def means(self, columns: Array) -> Array:
        """The weighted mean of each column of `inputs @ something`."""
        return ratio(apply(columns.mT, self.inputs[:, :, self.constant]), self.weight[:, None], 0.0)

    def centred(self, columns: Array) -> Array:
        return columns - self.inputs[:, :, self.constant, None] * self.means(columns)[:, None, :]

    @cached_property
    def weight(self) -> Array:
        return squares(self.inputs[:, :, self.constant], 1)

    @cached_property
    def target_mean(self) -> Array:
        return self.means(self.errors(self.flat(0.0))[:, :, None])[:, 0]

    @cached_property
    def sst(self) -> Array:
        sst = self.sse(self.flat(self.target_mean))
        return np.where(sst > 1e-27 * self.weight * self.target_mean**2, sst, 0.0)

    def lost_digits(self, gram: Array, columns: Array) -> Array:
        """Whether, in each group, one of `columns` is nearly a mix of those before it."""
        pivots = np.concatenate([diagonal(self.inputs), self.residual[:, -1:]], axis=1)
        return np.any((pivots**2 < _SAFE_SHARE * diagonal(gram))[:, columns], axis=1)
