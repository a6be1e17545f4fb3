"""A random sample of fixed size that does not depend on the batches: the rows whose ids mix lowest."""

from dataclasses import dataclass

import polars as pl

from lrpipe.data.columns import ROW
from lrpipe.numeric import Array
from lrpipe.numeric.mixer import lowest, mix


def _size(frame: pl.DataFrame) -> int:
    """4,000 rows, or as few as 1,500 of a very wide table."""
    return min(max(500_000 // frame.width, 1500), 4000)


def draws(frame: pl.DataFrame) -> Array:
    return mix(frame[ROW].to_numpy(), seed=2**40)


@dataclass(frozen=True)
class Sample:
    """Holds spare rows, so that most merges copy next to nothing."""

    frames: tuple[pl.DataFrame, ...]
    ceiling: int  # no higher draw can be in the sample

    @staticmethod
    def of(frame: pl.DataFrame) -> "Sample":
        found = draws(frame)
        kept = lowest(found, _size(frame))
        return Sample((frame[kept],), int(found[kept].max()) if len(kept) == _size(frame) else 2**64 - 1)

    def __add__(self, other: "Sample") -> "Sample":
        frames = self.frames + tuple(frame.filter(draws(frame) <= self.ceiling) for frame in other.frames)
        both = Sample(frames, min(self.ceiling, other.ceiling))
        is_full = sum(map(len, frames)) > 2 * _size(frames[0]) or len(frames) > 16
        return Sample.of(pl.concat(frames)) if is_full else both

    def rows(self) -> pl.DataFrame:
        return Sample.of(pl.concat(self.frames)).frames[0].rechunk()
