"""Ordinary least squares, with dependent terms left out in order."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array, apply, diagonal, squares
from lrpipe.numeric.decompose import cholesky, invert, orthogonalise
from lrpipe.numeric.gram_root import SAFE_SHARE, GramRoot
from lrpipe.numeric.mixes import Mixes, absolute


def rounding_floor(root: GramRoot, terms: Mixes) -> Array:
    """Return the length (groups × terms) below which a term is only rounding error from the inputs it combines."""
    noise = 1e-13 * np.sqrt(squares(root.inputs, 1)) if root.noise is None else root.noise
    return apply(absolute(terms).mT, noise)


@dataclass(frozen=True)
class Decomposition:
    """The QR decomposition of the terms, each of which is a linear combination of the inputs."""

    terms: Mixes  # groups × inputs × terms
    inverse: Array  # R⁻¹: groups × terms × terms
    kept: Array  # groups × terms: False where a term is left out

    penalties = None

    def along_q(self, root: GramRoot, errors: Array) -> Array:
        """Return Q' times some errors (groups × (inputs + 1)), where Q = inputs·terms·R⁻¹."""
        return apply(self.inverse.mT, apply(self.terms.mT, apply(root.inputs.mT, errors)))

    def along_terms(self, root: GramRoot, change: Array) -> Array:
        """Return the terms' coefficients (groups × terms) that make this change to the inputs' coefficients."""
        return apply(self.inverse, self.along_q(root, apply(root.inputs, change)))

    def solve(self, root: GramRoot, start: Array) -> Array:
        """Return the inputs' coefficients (groups × inputs) that minimise SSE, moving from `start` along the terms."""
        coefficients = start
        for _ in range(3):  # each round corrects the rounding of the one before
            step = apply(self.inverse, self.along_q(root, root.errors(coefficients)))
            coefficients = coefficients + apply(self.terms, step)
        return coefficients


@dataclass(frozen=True)
class Orthogonalised(Decomposition):
    """One whose Q is itself held, so that it keeps its digits however nearly dependent the terms are."""

    terms: Array
    q: Array  # Q': groups × terms × (inputs + 1)

    def along_q(self, root: GramRoot, errors: Array) -> Array:
        return apply(self.q, errors)


def decompose(root: GramRoot, terms: Mixes, reporting: Mixes, tolerance: Array, order: Array) -> Decomposition:
    """Return the QR decomposition of the terms, which the arguments describe as they do for `orthogonalised`."""
    if not root.is_whitened and (found := _from_cross_products(root, terms, tolerance)):
        return found
    return orthogonalised(root, np.asarray(terms), np.asarray(reporting), tolerance, order)


def _from_cross_products(root: GramRoot, terms: Mixes, tolerance: Array) -> Decomposition | None:
    """Return it with R as the Cholesky factor of the terms' cross-products, unless some term is nearly dependent.

    That is several times as fast, and loses no more digits than the root did when it was made in the same way.
    """
    columns = root.inputs @ terms
    products = columns.mT @ columns
    del columns
    lengths, present = np.sqrt(diagonal(products)), terms.any(axis=1)
    floor = np.maximum(tolerance[:, None] * lengths, rounding_floor(root, terms))
    r = cholesky(products, overwrite=True)
    if not np.array_equal(diagonal(r) > floor, present):
        return None
    inverse = invert(r)
    is_inflated = SAFE_SHARE * lengths**2 * squares(inverse, 2) > 1
    return None if is_inflated.any() else Decomposition(terms, inverse, np.asarray(present))


def orthogonalised(root: GramRoot, terms: Array, reporting: Array, tolerance: Array, order: Array) -> Orthogonalised:
    """Return the QR decomposition of the terms (groups × inputs × terms), leaving out the dependent ones.

    A term is dependent if those before it in `order` leave no more than its group's `tolerance` of its length.
    `reporting` (groups × terms × inputs) turns the inputs' coefficients into the ones that users read, in which
    a term that is left out must be 0.
    """
    if (np.diff(order) < 0).any():
        found = orthogonalised(root, terms[:, :, order], reporting[:, order], tolerance, np.sort(order))
        back = np.argsort(order)
        return Orthogonalised(
            terms=found.terms[:, :, back],
            q=found.q[:, back],
            inverse=found.inverse[:, back[:, None], back],
            kept=found.kept[:, back],
        )
    columns = root.inputs @ terms
    floor = np.maximum(tolerance[:, None] * np.sqrt(squares(columns, 1)), rounding_floor(root, terms))
    q, r = orthogonalise(columns, floor)
    inverse, kept = invert(r), diagonal(r) > 0
    dependent = ~kept & terms.any(axis=1)
    if dependent.any():
        terms = terms.copy()
    for group in np.flatnonzero(dependent.any(axis=1)):
        # A centred x² holds a multiple of x. If x is left out, trade that for the terms that x depends on.
        left_out = np.flatnonzero(dependent[group])
        unwanted = reporting[group, left_out] @ terms[group] * kept[group]
        if unwanted.any():
            null_space = terms[group][:, left_out] - terms[group] @ (inverse[group] @ r[group][:, left_out])
            terms[group] -= null_space @ np.linalg.lstsq(reporting[group, left_out] @ null_space, unwanted)[0]
    return Orthogonalised(terms, inverse, kept, q)
