"""Frames set aside for a later pass: a few in memory, the rest in a file that vanishes with the process."""

import os
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

import polars as pl

from lrpipe import memory
from lrpipe.stream.partition import Partition, RawRows
from lrpipe.stream.stream import Progress, Stream


class SpillFile:
    def __init__(self, folder: Path, in_memory: int = memory.SPILL_BYTES) -> None:
        self.heights: list[int] = []
        self._folder = folder
        self._items: list[pl.DataFrame | range] = []  # a frame, or where its bytes are in the file
        self._bytes_left = in_memory

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    @property
    def rows(self) -> int:
        return sum(self.heights)

    def add(self, frame: pl.DataFrame | None) -> None:
        if frame is None or frame.is_empty():
            return
        self.heights.append(frame.height)
        self._bytes_left -= int(frame.estimated_size())
        self._items.append(frame if self._bytes_left >= 0 else self._written(frame))

    def _written(self, frame: pl.DataFrame) -> range:
        start = self._file.tell()
        frame.write_ipc(self._file)
        return range(start, self._file.tell())

    def frame(self, number: int) -> pl.DataFrame:
        item = self._items[number]
        return pl.read_ipc(os.pread(self._file.fileno(), len(item), item.start)) if isinstance(item, range) else item

    def size_of(self, number: int) -> int:
        """Return a frame's size in bytes."""
        item = self._items[number]
        return len(item) if isinstance(item, range) else int(item.estimated_size())

    def frames(self) -> Iterator[pl.DataFrame]:
        return map(self.frame, range(len(self._items)))

    def partitions(self, select: Callable[[pl.DataFrame], pl.DataFrame]) -> Sequence[Partition]:
        """Return one partition for each frame, of which `select` may take some columns."""
        partitions, first = [], 0
        for number, height in enumerate(self.heights):
            partitions.append(Partition(_Reader(self, [number], first, select), first, height, cells=0))
            first += height
        return partitions

    def stream(self, progress: Progress | None = None) -> Stream:
        """Return the rows with small neighbours joined, which takes frames of one schema that have their rows' ids."""
        partitions = (
            Partition(_Reader(self, run, 0, None), rows=sum(self.heights[at] for at in run), cells=0)
            for run in self.runs(range(len(self.heights)))
        )
        return Stream(tuple(partitions), progress=progress)

    def runs(self, numbers: Iterable[int]) -> Iterator[list[int]]:
        """Yield the frames' numbers in runs that make no more than a third of a batch, or are of one frame."""
        run, size = list[int](), 0
        for number in numbers:
            if run and size + self.size_of(number) > 8 * memory.BATCH_CELLS // 3:
                yield run
                run, size = [], 0
            run.append(number)
            size += self.size_of(number)
        if run:
            yield run

    def joined(self, numbers: Iterable[int]) -> pl.DataFrame:
        return pl.concat(map(self.frame, numbers), rechunk=True)


@dataclass(frozen=True)
class _Reader:
    spill: SpillFile
    numbers: list[int]
    first: int
    select: Callable[[pl.DataFrame], pl.DataFrame] | None

    def __call__(self) -> Iterator[RawRows]:
        frame = self.spill.joined(self.numbers)
        yield RawRows(self.select(frame) if self.select else frame, self.first + 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's worker cannot see the file, so it is sent the rows themselves."""
        return _Sent, (list(self()),)


@dataclass(frozen=True)
class _Sent:
    rows: list[RawRows]

    def __call__(self) -> Iterator[RawRows]:
        return iter(self.rows)
