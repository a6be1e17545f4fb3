"""Frames put aside for a later pass: a few in memory, the rest in a file that vanishes with the process."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from lrpipe.data.stream import Batch, Origin, Piece, Progress, Stream
from lrpipe.data.table import Chunk, Span


@dataclass(frozen=True)
class _Shelved(Piece):
    def batches(self) -> Iterator[Batch]:
        return (Batch(chunk.frame) for chunk in self.span.read())


class Shelf:
    def __init__(self, folder: Path, memory: int = 24_000_000) -> None:
        self.rows = 0
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._spans: list[Span] = []
        self._room = memory  # in bytes
        weakref.finalize(self, self._file.close)

    def add(self, frame: pl.DataFrame | None) -> None:
        if frame is None or frame.is_empty():
            return
        self.rows += frame.height
        self._room -= int(frame.estimated_size())
        if self._room >= 0:
            read = partial(iter, [Chunk(frame, 0)])
        else:
            start = self._file.seek(-self._file.tell() % mmap.ALLOCATIONGRANULARITY, os.SEEK_CUR)
            frame.write_ipc(self._file)
            read = partial(self._read, start, self._file.tell() - start)
        self._spans.append(Span(read, rows=frame.height, cells=0))

    def _read(self, start: int, size: int) -> Iterator[Chunk]:
        """Mapped and not copied, so its memory is given back as soon as the frame is let go."""
        import pyarrow

        mapped = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ, offset=start)
        table = pyarrow.ipc.open_file(pyarrow.py_buffer(mapped)).read_all()
        yield Chunk(pl.DataFrame(pl.from_arrow(table, rechunk=False)), 0)

    def frames(self) -> Iterator[pl.DataFrame]:
        return (chunk.frame for span in self._spans for chunk in span.read())

    def stream(self, progress: Progress | None = None) -> Stream:
        return Stream(tuple(_Shelved(Origin(), span) for span in self._spans), progress=progress)
