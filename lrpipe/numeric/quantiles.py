"""Quantiles in bounded memory, which come out the same however the values were batched."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array

_MOST_BINS = 2**17
_MAGNITUDE = np.int64(2**63 - 1)


def _flip(bits: Array) -> Array:
    """Between a float's bits and an integer that sorts as the float does. Its own inverse."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)


@dataclass(frozen=True)
class Quantiles:
    """Counts of distinct values. Past 131,072 of them, low bits are dropped until the rest fit."""

    bins: Array
    counts: Array
    dropped_bits: int

    @staticmethod
    def of(values: Array) -> "Quantiles":
        ordered = _flip((np.sort(values.astype(np.float64)) + 0.0).view(np.int64))
        return _binned(ordered, np.ones(len(ordered), np.int64), 0)

    def __add__(self, other: "Quantiles") -> "Quantiles":
        bits = max(self.dropped_bits, other.dropped_bits)
        bins = np.concatenate([part.bins >> (bits - part.dropped_bits) for part in (self, other)])
        order = np.argsort(bins, kind="stable")
        return _binned(bins[order], np.concatenate([self.counts, other.counts])[order], bits)

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def nth(self, rank: int) -> float:
        """The value with `rank` values before it, interpolated inside its bin."""
        ends = np.cumsum(self.counts)
        at = np.searchsorted(ends, rank, side="right")
        inside = (rank - (ends[at] - self.counts[at]) + 0.5) / self.counts[at]
        bits = (self.bins[at : at + 1] << self.dropped_bits) + int(inside * 2**self.dropped_bits)
        return float(_flip(bits).view(np.float64)[0])

    def nearest_gap(self, rank: int) -> int:
        """The count of values, near `rank`, at which to cut so that no tie is parted and neither side is empty."""
        gaps = np.cumsum(self.counts)[:-1]
        if self.dropped_bits or not len(gaps):
            return min(max(rank, 1), self.size) if self.dropped_bits else self.size
        return int(gaps[np.abs(gaps - rank).argmin()])

    def median(self) -> float:
        return (self.nth((self.size - 1) // 2) + self.nth(self.size // 2)) / 2


def _binned(ordered: Array, counts: Array, bits: int) -> Quantiles:
    if len(ordered) == 0:
        return Quantiles(ordered, counts, bits)
    # Neighbours stay apart for as long as the highest bit in which they differ is kept.
    differing = (ordered[1:] ^ ordered[:-1]).view(np.uint64)
    more = 0
    if len(differing) >= _MOST_BINS:
        more = int(np.partition(differing, -_MOST_BINS)[-_MOST_BINS]).bit_length()
    starts = np.concatenate([[0], np.flatnonzero(differing >> np.uint64(more)) + 1])
    return Quantiles(ordered[starts] >> more, np.add.reduceat(counts, starts), bits + more)
