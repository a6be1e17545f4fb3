"""Quantiles in bounded memory, which come out the same however the values were batched."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array

_MOST_BINS = 2**17
_MAGNITUDE = np.int64(2**63 - 1)


def _flip(bits: Array) -> Array:
    """Return a float's bits as an integer that sorts as the float does. Applied again, it gives the bits back."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)


@dataclass(frozen=True)
class Quantiles:
    """A histogram with one bin for each distinct value. Past `most_bins`, low bits are dropped until they fit."""

    bins: Array  # ascending: the values as sortable integers, less their dropped bits
    counts: Array
    dropped_bits: int
    most_bins: int = _MOST_BINS

    @staticmethod
    def of(values: Array, most_bins: int = _MOST_BINS) -> "Quantiles":
        """Return the histogram of the values."""
        floats = np.sort(values.astype(np.float64)) + 0.0  # adding zero turns −0.0 into 0.0
        ordered = _flip(floats.view(np.int64))
        return _binned(ordered, np.ones(len(ordered), np.int64), 0, most_bins)

    def __add__(self, other: "Quantiles") -> "Quantiles":
        bits = max(self.dropped_bits, other.dropped_bits)
        bins = np.concatenate([part.bins >> (bits - part.dropped_bits) for part in (self, other)])
        order = np.argsort(bins, kind="stable")
        return _binned(bins[order], np.concatenate([self.counts, other.counts])[order], bits, self.most_bins)

    @property
    def size(self) -> int:
        """Return the number of values counted."""
        return int(self.counts.sum())

    def nth(self, rank: int) -> float:
        """Return the value with `rank` values before it, interpolated inside its bin."""
        ends = np.cumsum(self.counts)
        at = np.searchsorted(ends, rank, side="right")
        inside = (rank - (ends[at] - self.counts[at]) + 0.5) / self.counts[at]
        bits = (self.bins[at : at + 1] << self.dropped_bits) + int(inside * 2**self.dropped_bits)
        return float(_flip(bits).view(np.float64)[0])

    def top_of_bin(self, rank: int) -> float:
        """Return the greatest value that would share a bin with the one that has `rank` values before it."""
        at = np.searchsorted(np.cumsum(self.counts), rank, side="right")
        return float(_flip(((self.bins[at : at + 1] + 1) << self.dropped_bits) - 1).view(np.float64)[0])

    def at(self, share: float) -> float:
        """Return a quantile, interpolated between two values as NumPy and R do by default."""
        below, part = divmod(share * (self.size - 1), 1)
        low, high = self.nth(int(below)), self.nth(min(int(below) + 1, self.size - 1))
        return low + part * (high - low)

    def values(self) -> Array:
        """Return the value in the middle of each bin."""
        return _flip((self.bins << self.dropped_bits) + 2**self.dropped_bits // 2).view(np.float64)

    def count_up_to(self, value: float) -> int:
        """Return how many of the values are no greater than this one."""
        return int(self.counts[self.bins <= Quantiles.of(np.array([value])).bins[0] >> self.dropped_bits].sum())

    def nearest_gap(self, rank: int) -> int:
        """Return the count of values nearest `rank` at which a cut parts no tie and leaves neither side empty.

        If all the values are equal, that is all of them. Once bits are dropped, ties are unknown and `rank` stands.
        """
        if self.dropped_bits:
            return min(max(rank, 1), self.size)
        gaps = np.cumsum(self.counts)[:-1]
        if len(gaps) == 0:
            return self.size
        return int(gaps[np.abs(gaps - rank).argmin()])

    def median(self) -> float:
        return (self.nth((self.size - 1) // 2) + self.nth(self.size // 2)) / 2


def _binned(ordered: Array, counts: Array, bits: int, most_bins: int) -> Quantiles:
    """Return the histogram of sorted bins that already lack `bits` low bits, dropping more if there are too many."""
    if len(ordered) == 0:
        return Quantiles(ordered, counts, bits, most_bins)
    # Neighbours stay apart for as long as the highest bit in which they differ is kept.
    differing = (ordered[1:] ^ ordered[:-1]).view(np.uint64)
    extra_bits = 0
    if len(differing) >= most_bins:
        extra_bits = int(np.partition(differing, -most_bins)[-most_bins]).bit_length()
    starts = np.concatenate([[0], np.flatnonzero(differing >> np.uint64(extra_bits)) + 1])
    return Quantiles(ordered[starts] >> extra_bits, np.add.reduceat(counts, starts), bits + extra_bits, most_bins)
