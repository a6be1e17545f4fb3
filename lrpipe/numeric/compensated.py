"""Sums of products in twice the precision, as a value and the part that rounding took from it."""

import numpy as np

from lrpipe.numeric import Array

_SPLITTER = 2.0**27 + 1


def _halves(values: Array) -> tuple[Array, Array]:
    """Return two numbers of 26 bits that add up to each value, so that their products are exact (Veltkamp)."""
    scaled = _SPLITTER * values
    high = scaled - (scaled - values)
    return high, values - high


def dot(left: Array, right: Array) -> tuple[Array, Array]:
    """Return the sums of left × right along the first axis."""
    (a, a_low), (b, b_low) = _halves(left), _halves(right)
    terms = left * right
    lost = (a * b - terms + a * b_low + a_low * b + a_low * b_low).sum(axis=0)  # Dekker
    while len(terms) > 1:
        half = len(terms) // 2
        first, second = terms[:half], terms[half : 2 * half]
        sums = first + second
        from_second = sums - first
        lost += ((first - (sums - from_second)) + (second - from_second)).sum(axis=0)  # Knuth
        terms = np.concatenate([sums, terms[2 * half :]])
    total = terms[0] + lost
    return total, lost - (total - terms[0])
