"""Finding text among millions of labels. Polars would build a table of them all again for every batch."""

import itertools
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.numeric import Array


@dataclass(frozen=True)
class TextIndex:
    """The labels' 64-bit hashes, in order. Other text has one of them too rarely to matter."""

    seed: int
    hashes: Array  # and last the greatest that there is, at which every search ends
    places: Array  # of each one's label, and last −1
    starts: Array  # for each value of the top bits, the first hash that has it or a greater one
    shift: np.uint64

    @staticmethod
    def of(labels: pl.Series) -> "TextIndex":
        """Return the index of some labels, which must all differ. Null may be one."""
        for seed in itertools.count():
            hashes = labels.hash(seed).to_numpy()
            order = np.argsort(hashes)
            hashes = hashes[order]
            if (hashes[1:] != hashes[:-1]).all() or labels.n_unique() < len(labels):
                break
        bits = len(labels).bit_length() + 1
        shift = np.uint64(64 - bits)
        counts = np.bincount((hashes >> shift).view(np.int64), minlength=2**bits)
        starts = (np.cumsum(counts) - counts).astype(np.int32)
        return TextIndex(seed, np.append(hashes, np.uint64(2**64 - 1)), np.append(order, -1), starts, shift)

    def find(self, text: pl.Series) -> Array:
        """Return each one's place among the labels, or −1."""
        wanted = text.hash(self.seed).to_numpy()
        at = self.starts.take((wanted >> self.shift).view(np.int64)).astype(np.int64)
        found = self.hashes.take(at)
        short = np.flatnonzero(found < wanted)
        while len(short):
            at[short] += 1
            found[short] = self.hashes.take(at[short])
            short = short[found[short] < wanted[short]]
        return np.where(found == wanted, self.places.take(at), -1)
