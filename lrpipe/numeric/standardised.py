"""The fit on terms scaled to unit population SD, as the penalties and gradient descent see it."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array, apply, ratio, squares
from lrpipe.numeric.gram_root import GramRoot
from lrpipe.numeric.least_squares import rounding_floor


@dataclass(frozen=True)
class Standardised:
    """SSE/2n = b'Hb/2 − b'c + floor, with the intercept, if there is one, at its best."""

    hessian: Array
    xty: Array  # c
    floor: Array
    terms: Array  # groups × inputs × terms: centred and scaled, and zero where unused
    base: Array  # the inputs' coefficients when b = 0
    used: Array

    def coefficients(self, slopes: Array) -> Array:
        return self.base + apply(self.terms, slopes)


def standardise(factor: GramRoot, terms: Array, intercept: bool) -> Standardised:
    columns = factor.inputs @ terms
    centred = factor.centred(columns)
    lengths = np.sqrt(squares(centred, 1))
    lengths[lengths <= rounding_floor(factor, terms)] = 0.0
    base = factor.flat(0.0)
    if intercept:
        terms = terms.copy()
        terms[:, factor.constant] -= factor.means(columns)
        columns, base = centred, factor.flat(factor.target_mean)
    else:  # a constant column has no SD, yet carries the level
        lengths = np.where(lengths > 0, lengths, np.sqrt(squares(columns, 1)))
    root_weight = np.sqrt(factor.weight)[:, None]
    shrink = ratio(1.0, lengths, 0.0)[:, None, :]
    columns = columns * shrink
    errors = ratio(factor.errors(base), root_weight, 0.0)
    scaled = terms * shrink * root_weight[:, :, None]
    return Standardised(
        columns.mT @ columns, apply(columns.mT, errors), squares(errors, 1) / 2, scaled, base, lengths > 0
    )
