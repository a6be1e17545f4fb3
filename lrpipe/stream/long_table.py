"""A table of results that may have rows for very many groups, and whose parts can then wait on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from lrpipe.stream.spill import SpillFile


@dataclass(frozen=True)
class LongTable:
    readers: tuple[Callable[[], pl.DataFrame], ...]  # one for each part

    @staticmethod
    def of(frame: pl.DataFrame) -> "LongTable":
        return LongTable((frame.clone,))

    def __add__(self, later: "LongTable") -> "LongTable":
        return LongTable(self.readers + later.readers)

    def __reduce__(self) -> tuple[Any, ...]:
        return LongTable.of, (self.read(),)

    def frames(self) -> Iterator[pl.DataFrame]:
        return (read() for read in self.readers)

    def read(self, cut: Callable[[pl.DataFrame], pl.DataFrame] = pl.DataFrame.clone) -> pl.DataFrame:
        """Return the whole table, or what is left of it when each part is cut down."""
        return pl.concat(map(cut, self.frames()))

    def set_aside(self, spill: SpillFile) -> "LongTable":
        frame = self.read()
        if frame.is_empty():
            return self
        spill.add(frame)
        return LongTable((partial(spill.frame, len(spill.heights) - 1),))
