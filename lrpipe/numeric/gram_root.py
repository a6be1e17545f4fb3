"""From cross-products to a square root of the data, which stands in for the rows in every solver.

Cross-products square the condition number. When that loses digits, the rows are multiplied once more
after a `Whitening` taken from the first attempt, whose result is as accurate as a QR of all the rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrpipe.numeric import Array, apply, diagonal, ratio, squares
from lrpipe.numeric.decompose import cholesky, invert
from lrpipe.numeric.rows import Rows, tiles

SAFE_SHARE = 1e-6  # if the other columns leave this share of a column's sum of squares, about ten digits survive


@dataclass(frozen=True)
class Whitening:
    """A change of variables that makes the cross-products well conditioned.

    The target becomes its residual from the coefficients `offset`. The last m inputs X₂ become Z = X·mixes, which
    are uncorrelated with one another and with the other inputs X₁. The way back is X₂ = X₁·kept + Z·unmixes.
    """

    offset: Array  # groups × inputs
    mixes: Array | None = None  # groups × inputs × m
    unmixes: Array | None = None  # groups × m × m
    kept: Array | None = None  # groups × (inputs − m) × m

    def __call__(self, rows: Rows) -> Rows:
        """Return the rows in the new variables. Their last column is the target, and becomes the residual."""
        inputs = rows.without_last()
        residual = rows.dense[-1] - inputs.times(self.offset)
        mixed = inputs.dense if self.mixes is None else inputs.transformed(self.mixes)
        coded = tuple(part for part in rows.coded if part.start < inputs.width - len(mixed))
        return replace(rows, coded=coded, dense=np.vstack([mixed, residual]))

    def restore(self, root: Array) -> Array:
        """Return a root of the original inputs' cross-products, given a root of the whitened inputs'."""
        if self.unmixes is None or self.kept is None:
            return root
        first = self.kept.shape[1]
        tail = root[:, :, :first] @ self.kept + root[:, :, first:] @ self.unmixes
        return np.concatenate([root[:, :, :first], tail], axis=2)


def whitening(gram: Array, first: int) -> Whitening:
    """Return the whitening of the inputs from column `first` on. The last column of `gram` is the target."""
    size = gram.shape[-1]
    whitened = np.arange(first, size)
    nudged = gram.copy()
    # The nudge keeps every whitened column invertible, so that rank is decided on the second attempt.
    nudged[:, whitened, whitened] = np.where(
        gram[:, whitened, whitened] > 0, gram[:, whitened, whitened] * (1 + 1e-10), 1.0
    )
    root = cholesky(nudged)
    inputs_root = root[:, :-1, :-1]
    # A column that still has no pivot takes its own length as one, so that the whitening can be undone.
    has_no_pivot = diagonal(inputs_root)[:, first:] == 0
    lengths = np.sqrt(diagonal(nudged)[:, first:-1])
    inputs_root[:, whitened[:-1], whitened[:-1]] += np.where(has_no_pivot, lengths, 0.0)
    inverse = invert(inputs_root)
    kept = inverse[:, :first, :first] @ inputs_root[:, :first, first:]
    offset = apply(inverse, root[:, :-1, -1])
    return Whitening(offset, mixes=inverse[:, :, first:], unmixes=inputs_root[:, first:, first:], kept=kept)


@dataclass(frozen=True)
class GramRoot:
    """A square root of the cross-products: inputs + 1 rows that have the same squared errors as all the data.

    For any coefficients b (groups × inputs), the data's weighted SSE is ‖inputs·(offset − b) + residual‖².
    """

    inputs: Array  # groups × (inputs + 1) × inputs
    residual: Array  # groups × (inputs + 1): the errors at b = offset
    offset: Array  # groups × inputs
    constant: int  # the index of the column of ones
    noise: Array | None = None  # groups × inputs: the length that is only rounding, if subtracting has left some
    is_whitened: bool = False  # if so, it has more digits than any cross-products of its columns would

    @staticmethod
    def of(gram: Array, constant: int, whitened: Whitening | None = None) -> "GramRoot":
        """Return the root of `gram`, which is [X y]'W[X y] of the rows after any whitening."""
        root = cholesky(gram)
        if whitened is None:
            return GramRoot(root[:, :, :-1], root[:, :, -1], np.zeros_like(root[:, 0, :-1]), constant)
        inputs, is_whitened = whitened.restore(root[:, :, :-1]), whitened.mixes is not None
        return GramRoot(inputs, root[:, :, -1], whitened.offset, constant, is_whitened=is_whitened)

    def errors(self, coefficients: Array) -> Array:
        """Return the residuals of the root's rows, inputs·(offset − b) + residual, as groups × (inputs + 1)."""
        return apply(self.inputs, self.offset - coefficients) + self.residual

    def sse(self, coefficients: Array) -> Array:
        """Return each group's weighted sum of squared errors."""
        return squares(self.errors(coefficients), 1)

    def constant_fit(self, level: Array | float) -> Array:
        """Return the coefficients (groups × inputs) that predict `level` for every row."""
        coefficients = np.zeros_like(self.offset)
        coefficients[:, self.constant] = level
        return coefficients

    def means(self, columns: Array) -> Array:
        """Return the weighted mean over the data (groups × k) of k columns given as `inputs @ something`."""
        return ratio(apply(columns.mT, self.inputs[:, :, self.constant]), self.weight[:, None], 0.0)

    def centred(self, columns: Array) -> Array:
        """Return the columns (groups × (inputs + 1) × k), each less its weighted mean."""
        return columns - self.inputs[:, :, self.constant, None] * self.means(columns)[:, None, :]

    def centred_squares(self, columns: Array) -> Array:
        """Return each of those columns' sum of squares about its mean (groups × k), without a copy of them all."""
        parts = tiles(columns.shape[2], columns[:, :, 0].size, fewest=64)
        return np.hstack([squares(self.centred(columns[:, :, part]), 1) for part in parts])

    @cached_property
    def weight(self) -> Array:
        """Return each group's total weight, which is its number of rows if there are no weights."""
        return squares(self.inputs[:, :, self.constant], 1)

    @cached_property
    def target_mean(self) -> Array:
        """Return each group's weighted mean of the target."""
        return self.means(self.errors(self.constant_fit(0.0))[:, :, None])[:, 0]

    @cached_property
    def sst(self) -> Array:
        """Return each group's weighted sum of squares about the target's mean, or 0 if that is only rounding."""
        sst = self.sse(self.constant_fit(self.target_mean))
        return np.where(sst > 1e-27 * self.weight * self.target_mean**2, sst, 0.0)

    def lost_digits(self, gram: Array, columns: Array) -> Array:
        """Return, for each group, whether one of the last `columns` is nearly a linear combination of the others.

        A pivot shows only what the columns before it leave of one. In a chain of near copies, that can be plenty for
        each although the last undoes the first, which the variance inflation factors then show.
        """
        first = int(columns.min())
        corner = np.concatenate([self.inputs[:, first:, first:], self.residual[:, first:, None]], axis=2)
        lengths = diagonal(gram)[:, first:]
        with np.errstate(over="ignore"):
            is_inflated = SAFE_SHARE * lengths * squares(invert(corner), 2) > 1
        return np.any((is_inflated | (diagonal(corner) ** 2 < SAFE_SHARE * lengths))[:, columns - first], axis=1)
