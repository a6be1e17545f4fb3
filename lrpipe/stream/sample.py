"""A random sample of fixed size that does not depend on the batches: each row has a draw, and the lowest are kept."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lrpipe.numeric import Array
from lrpipe.numeric.splitmix import lowest, splitmix64

_SPARE_CELLS = 2_000_000


def draws_for(ids: Array, seed: int = 0) -> Array:
    """Return a random 64-bit number for each id, unrelated to the one that a split with the same seed gives it."""
    return splitmix64(ids, seed + 2**40)


@dataclass(frozen=True)
class Sample:
    """A sample with some spare rows, so that most merges copy nothing."""

    frames: tuple[pl.DataFrame, ...]
    draws: tuple[Array, ...]  # of each frame's rows

    def __add__(self, other: "Sample") -> "Sample":
        both = Sample(self.frames + other.frames, self.draws + other.draws)
        rows, first = sum(map(len, both.draws)), both.frames[0]
        is_full = rows > max(1.5 * large_size(first), _SPARE_CELLS / first.width) or len(both.frames) > 32
        return both.cut(large_size(first)) if is_full else both

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker does not send the spare rows."""
        sent = self.cut(large_size(self.frames[0]))
        return Sample, (sent.frames, sent.draws)

    def cut(self, size: int) -> "Sample":
        """Return the sample as one frame of at most this many rows."""
        frame, draws = pl.concat(self.frames), np.concatenate(self.draws)
        places = lowest(draws, size)
        return Sample((frame[places].rechunk(),), (draws[places],))

    def small(self) -> "Sample":
        return self.cut(small_size(self.frames[0]))

    def rows(self) -> pl.DataFrame:
        return self.small().frames[0]

    def most_rows(self, rows_by_file: Collection[int], share: float) -> pl.DataFrame:
        """Return the largest sample that is the same whether or not only a small one was kept of each file.

        `share` is that of the files' rows that were sampled from.
        """
        size, small = large_size(self.frames[0]), small_size(self.frames[0])
        if len(rows_by_file) > 1 and max(rows_by_file) > small:
            size = min(size, max(small, int(0.8 * small * share * sum(rows_by_file) / max(rows_by_file))))
        return self.cut(size).frames[0]


class Sampler:
    """Takes each batch's candidates for a sample. The more batches it has seen, the fewer rows it need copy."""

    def __init__(self, is_large: bool = False) -> None:
        self._size = large_size if is_large else small_size
        # Threads may overwrite one another's update. That lets more candidates through, and never fewer.
        self._seen = 0, np.zeros(0, np.uint64)

    def __call__(self, frame: pl.DataFrame, draws: Array, among: Array | None = None, sample: int = 0) -> Sample:
        """Return the frame's candidates, given each row's draw and perhaps a mask of the rows to choose among.

        Batches with another `sample` number are for another sample, and have no say in these.
        """
        number, known = self._seen
        known, size = known if number == sample else known[:0], self._size(frame)
        is_candidate = draws <= (known.max() if len(known) == size else 2**64 - 1)
        places = np.flatnonzero(is_candidate if among is None else is_candidate & among)
        places = places[lowest(draws[places], size)]
        both = np.concatenate([known, draws[places]])
        self._seen = sample, both[lowest(both, size)]
        return Sample((frame[places],), (draws[places],))


def small_size(frame: pl.DataFrame) -> int:
    """Return 4,000 rows, or as few as 1,500 for a very wide table."""
    return min(max(500_000 // frame.width, 1500), 4000)


def large_size(frame: pl.DataFrame) -> int:
    """Return 20,000 rows, or as few as 1,500 for a very wide table."""
    return min(max(750_000 // frame.width, 1500), 20_000)
