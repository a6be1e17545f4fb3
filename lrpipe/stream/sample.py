"""A random sample of fixed size that does not depend on the batches: the rows whose ids mix lowest."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.numeric import Array
from lrpipe.numeric.splitmix import lowest, splitmix64
from lrpipe.stream.columns import ROW


def draws(frame: pl.DataFrame) -> Array:
    return splitmix64(frame[ROW].to_numpy(), seed=2**40)


@dataclass(frozen=True)
class Sample:
    """Holds spare rows, so that most merges copy nothing."""

    frames: tuple[pl.DataFrame, ...]

    def __add__(self, other: "Sample") -> "Sample":
        both = Sample(self.frames + other.frames)
        is_full = sum(map(len, both.frames)) > 1.5 * _size(both.frames[0]) or len(both.frames) > 32
        return Sample((both.rows(),)) if is_full else both

    def rows(self) -> pl.DataFrame:
        frame = pl.concat(self.frames)
        return frame[lowest(draws(frame), _size(frame))].rechunk()


class Sampler:
    """Takes a batch's candidates for one sample. The more batches it has seen, the fewer it need copy."""

    def __init__(self) -> None:
        # Threads may overwrite one another's update. That lets more candidates through, and never fewer.
        self._lowest = np.zeros(0, np.uint64)

    def __call__(self, frame: pl.DataFrame, among: Array | None = None) -> Sample:
        found, known, size = draws(frame), self._lowest, _size(frame)
        is_candidate = found <= (known.max() if len(known) == size else 2**64 - 1)
        places = np.flatnonzero(is_candidate if among is None else is_candidate & among)
        places = places[lowest(found[places], size)]
        both = np.concatenate([known, found[places]])
        self._lowest = both[lowest(both, size)]
        return Sample((frame[places],))


def _size(frame: pl.DataFrame) -> int:
    """4,000 rows, or as few as 1,500 of a very wide table."""
    return min(max(500_000 // frame.width, 1500), 4000)
