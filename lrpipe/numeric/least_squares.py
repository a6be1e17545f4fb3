"""Ordinary least squares, with dependent terms left out in order."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array, apply, diagonal, squares
from lrpipe.numeric.decompose import invert, orthogonalise
from lrpipe.numeric.gram_root import GramRoot


def rounding_floor(factor: GramRoot, terms: Array) -> Array:
    """For each term, the length below which it is only what rounding left of the inputs that it mixes."""
    return 1e-13 * apply(np.abs(terms).mT, np.sqrt(squares(factor.inputs, 1)))


@dataclass(frozen=True)
class Decomposition:
    """The QR of the terms, which are mixes of the inputs (groups × inputs × terms)."""

    terms: Array
    q: Array
    inverse: Array  # of R
    kept: Array

    def solve(self, factor: GramRoot, start: Array) -> Array:
        """The inputs' coefficients that minimise SSE, reached from `start` along the terms."""
        coefficients = start
        for _ in range(3):  # each round corrects the rounding of the one before
            step = apply(self.inverse, apply(self.q, factor.errors(coefficients)))
            coefficients = coefficients + apply(self.terms, step)
        return coefficients


def decompose(factor: GramRoot, terms: Array, table: Array, tolerance: Array) -> Decomposition:
    """`table` turns the inputs' coefficients into the ones that users read, where a term left out is 0."""
    columns = factor.inputs @ terms
    floor = np.maximum(tolerance[:, None] * np.sqrt(squares(columns, 1)), rounding_floor(factor, terms))
    q, r = orthogonalise(columns, floor)
    inverse, kept = invert(r), diagonal(r) > 0
    dependent = ~kept & terms.any(axis=1)
    if dependent.any():
        terms = terms.copy()
    for group in np.flatnonzero(dependent.any(axis=1)):
        # A centred x² holds a multiple of x. If x is left out, trade that for the terms that x depends on.
        out = np.flatnonzero(dependent[group])
        leak = table[group, out] @ terms[group] * kept[group]
        if leak.any():
            null = terms[group][:, out] - terms[group] @ (inverse[group] @ r[group][:, out])
            terms[group] -= null @ np.linalg.lstsq(table[group, out] @ null, leak)[0]
    return Decomposition(terms, q, inverse, kept)
