"""The normal equations of categories that have too many levels for a dense matrix.

With D their indicator columns, D'WD is diagonal within each category, and between two it is a sparse table of the
weight of each pair of levels. The largest category is eliminated exactly, and the others are solved for by conjugate
gradients, so one category alone needs no iteration.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lrpipe.errors import FitError
from lrpipe.numeric import Array, even_parts, ratio

MOST_ITERATIONS = 20_000
_TOLERANCE = 1e-10  # of a column's length
_ENTRIES_AT_ONCE = 2**20

Table = Any  # a SciPy array in compressed rows


@dataclass(frozen=True)
class LevelEquations:
    """(D'WD + Λ)·effects = sums. The first category has the most levels."""

    weights: Sequence[Array]  # of each category's levels
    pairs: Mapping[tuple[int, int], Table]  # for each two categories, the earlier first
    penalties: Sequence[float]  # each category's entry in Λ, which is 0 for fixed effects

    def solve(self, sums: Sequence[Array], lengths: Array) -> list[Array]:
        """Return each category's effects, given its sums of some columns (both levels × columns) and their lengths.

        Where the effects can be traded between categories, these are one of the solutions.
        """
        first = sums[0] * self._inverse_of_first[:, None]
        if len(sums) == 1:
            return [first]
        others = self._split(self._iterate(np.vstack(sums[1:]) - self._from_first(first), lengths))
        return [first - self._into_first(others), *others]

    @cached_property
    def _inverse_of_first(self) -> Array:
        return ratio(1.0, self.weights[0] + self.penalties[0], 0.0)

    @cached_property
    def _diagonal(self) -> Array:
        """Of the other categories, one after another."""
        return np.concatenate([each + penalty for each, penalty in zip(self.weights, self.penalties, strict=True)][1:])

    def _split(self, stacked: Array) -> list[Array]:
        return np.split(stacked, np.cumsum([len(each) for each in self.weights[1:-1]]))

    def _into_first(self, others: Sequence[Array]) -> Array:
        """Return the mean of the other categories' effects over each level of the first."""
        total = self.pairs[0, 1] @ others[0]
        for at, effects in enumerate(others[1:], 2):
            total += self.pairs[0, at] @ effects
        total *= self._inverse_of_first[:, None]
        return np.asarray(total)

    def _from_first(self, effects: Array) -> Array:
        return np.vstack([self.pairs[0, at].T @ effects for at in range(1, len(self.weights))])

    def _times(self, stacked: Array) -> Array:
        """Return the product with the Schur complement, which is what eliminating the first category leaves."""
        others = self._split(stacked)
        product = self._diagonal[:, None] * stacked - self._from_first(self._into_first(others))
        parts = self._split(product)
        for (left, right), table in self.pairs.items():
            if left:
                parts[left - 1] += table @ others[right - 1]
                parts[right - 1] += table.T @ others[left - 1]
        return np.asarray(product)

    @cached_property
    def _preconditioner(self) -> Array:
        """One over the Schur complement's diagonal, or 0 for a level that the first category explains in full."""
        explained = [np.zeros(len(each)) for each in self.weights[1:]]
        for at, total in enumerate(explained, 1):
            table = self.pairs[0, at]
            for part in even_parts(len(self.weights[0]), max(_ENTRIES_AT_ONCE * table.shape[0] // table.nnz, 1)):
                starts = table.indptr[part.start : part.stop + 1]
                entries = slice(starts[0], starts[-1])
                shares = table.data[entries] ** 2 * self._inverse_of_first[part].repeat(np.diff(starts))
                total += np.bincount(table.indices[entries], shares, len(total))
        left = self._diagonal - np.concatenate(explained)
        return ratio(1.0, np.where(left > 1e-12 * self._diagonal, left, 0.0), 0.0)

    def _iterate(self, residual: Array, lengths: Array) -> Array:
        """Return the solution by preconditioned conjugate gradients. A column stops moving once it has converged."""
        solution, direction = np.zeros_like(residual), np.zeros_like(residual)
        last_size = np.zeros(len(lengths))
        for _ in range(MOST_ITERATIONS):
            scaled = residual * self._preconditioner[:, None]
            size = np.einsum("ij,ij->j", residual, scaled)
            size[size <= (_TOLERANCE * lengths) ** 2] = 0.0
            if not size.any():
                return solution
            direction = scaled + ratio(size, last_size, 0.0) * direction
            product = self._times(direction)
            step = ratio(size, np.einsum("ij,ij->j", direction, product), 0.0)
            solution += step * direction
            residual -= step * product
            last_size = size
        raise FitError(
            f"the absorbed effects did not converge in {MOST_ITERATIONS:,} iterations: few rows link their levels.",
            "Absorb fewer or coarser categories, or set shrink: true on one in place of absorb.",
        )
