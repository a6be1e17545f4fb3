"""Frames put aside for a later pass: a few in memory, the rest in a file that vanishes with the process."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from lrpipe.io.table import Chunk, Span
from lrpipe.stream.batch import Batch, Origin
from lrpipe.stream.stream import Piece, Progress, Stream


@dataclass(frozen=True)
class _Shelved(Piece):
    def batches(self) -> Iterator[Batch]:
        return (Batch(chunk.frame) for chunk in self.span.read())


class SpillFile:
    def __init__(self, folder: Path, memory: int = 8_000_000) -> None:
        self.rows = 0
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._items: list[tuple[int, pl.DataFrame | range]] = []  # a frame's rows, and itself or its bytes' places
        self._room = memory  # in bytes
        weakref.finalize(self, self._file.close)

    def add(self, frame: pl.DataFrame | None) -> None:
        if frame is None or frame.is_empty():
            return
        self.rows += frame.height
        self._room -= int(frame.estimated_size())
        self._items.append((frame.height, frame if self._room >= 0 else self._written(frame)))

    def _written(self, frame: pl.DataFrame) -> range:
        start = self._file.tell()
        frame.write_ipc(self._file)
        return range(start, self._file.tell())

    def _read(self, item: pl.DataFrame | range) -> Iterator[Chunk]:
        if isinstance(item, range):
            item = pl.read_ipc(os.pread(self._file.fileno(), len(item), item.start))
        yield Chunk(item, 0)

    def frames(self) -> Iterator[pl.DataFrame]:
        return (chunk.frame for _, item in self._items for chunk in self._read(item))

    def stream(self, progress: Progress | None = None) -> Stream:
        spans = (Span(partial(self._read, item), rows=rows, cells=0) for rows, item in self._items)
        return Stream(tuple(_Shelved(Origin(), span) for span in spans), progress=progress)
