"""The fit on terms scaled to unit population SD, as the penalties and gradient descent see it."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array, apply, ratio, squares
from lrpipe.numeric.gram_root import GramRoot
from lrpipe.numeric.least_squares import rounding_floor
from lrpipe.numeric.mixes import Mixes


@dataclass(frozen=True)
class Standardised:
    """The cost in the standardised slopes b: SSE/2n = b'Hb/2 − b'c + cost_at_zero, with any intercept at its best."""

    hessian: Array  # H: groups × terms × terms
    xty: Array  # c: groups × terms
    cost_at_zero: Array  # each group's cost at b = 0
    terms: Array  # groups × inputs × terms: centred and scaled, and zero where unused
    base: Array  # groups × inputs: the inputs' coefficients at b = 0
    used: Array  # groups × terms: False where a term has no length to scale by

    def coefficients(self, slopes: Array) -> Array:
        """Return the inputs' coefficients (groups × inputs) for standardised slopes (groups × terms)."""
        return self.base + apply(self.terms, slopes)


def standardise(root: GramRoot, terms: Mixes, intercept: bool) -> Standardised:
    """Return the cost for the terms (groups × inputs × terms), scaled to unit SD and centred if `intercept`."""
    columns = root.inputs @ terms
    centred = root.centred(columns)
    lengths = np.sqrt(squares(centred, 1))
    lengths[lengths <= rounding_floor(root, terms)] = 0.0
    base, terms = root.constant_fit(0.0), np.array(terms)
    if intercept:
        terms[:, root.constant] -= root.means(columns)
        columns, base = centred, root.constant_fit(root.target_mean)
    else:  # a constant column has no SD, yet carries the level
        lengths = np.where(lengths > 0, lengths, np.sqrt(squares(columns, 1)))
    sqrt_weight = np.sqrt(root.weight)[:, None]
    inverse_lengths = ratio(1.0, lengths, 0.0)[:, None, :]
    columns = columns * inverse_lengths
    errors = ratio(root.errors(base), sqrt_weight, 0.0)
    scaled = terms * inverse_lengths * sqrt_weight[:, :, None]
    return Standardised(
        hessian=columns.mT @ columns,
        xty=apply(columns.mT, errors),
        cost_at_zero=squares(errors, 1) / 2,
        terms=scaled,
        base=base,
        used=lengths > 0,
    )
