"""The re-readable stream of batches that every stage works on."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl

from lrpipe.data.columns import POSITION, POSITION_BITS, ROW
from lrpipe.data.table import Bounds, Chunk, Span, batch_rows
from lrpipe.data.threads import thread_map
from lrpipe.errors import DataError

T = TypeVar("T")

FAULTS = pl.Schema({ROW: pl.Int64(), "column": pl.String(), "check": pl.String(), "value": pl.String()})
NO_FAULTS = pl.DataFrame(schema=FAULTS)


def stamp(path: Path | None) -> tuple[int, ...]:
    """What changes when a file does."""
    if path is None or not path.exists():
        return ()
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Origin:
    """The file that rows came from."""

    number: int = 0
    key: str = ""
    name: str = ""
    unit: str = "row"
    path: Path | None = None
    stamp: tuple[int, ...] = ()

    def check_unchanged(self) -> None:
        if stamp(self.path) != self.stamp:
            raise DataError(
                f"{self.name} changed or went missing while it was being read.",
                "Run again when whatever writes it has finished. Every worker of a cluster must see it too.",
            )


@dataclass(frozen=True)
class Batch:
    frame: pl.DataFrame
    origin: Origin = Origin()
    start: int = 0  # the position in its file of the first row read
    raw: Chunk | None = None  # the rows as they were read
    faults: pl.DataFrame = field(default_factory=lambda: NO_FAULTS)
    unfiltered: pl.DataFrame | None = None  # the rows typed and derived, before `where`
    checked: pl.DataFrame | None = None  # the rows that met validation, failing ones included
    bounds: Bounds = field(default_factory=dict)  # by name, of typed columns

    @property
    def size(self) -> int:
        return self.raw.frame.height if self.raw else self.frame.height

    def line(self, offset: int) -> int:
        assert self.raw
        return int(self.raw.lines_of(np.array([offset]))[0])

    def with_faults(self, more: list[pl.DataFrame]) -> pl.DataFrame:
        """Its faults and these. A bad cell was made null, and is not also reported as missing."""
        found = pl.concat([self.faults, *more])
        return found.filter((pl.col("check") != "not_nullable") | pl.struct(ROW, "column").is_first_distinct())

    def offsets(self, frame: pl.DataFrame) -> np.ndarray[Any, Any]:
        """Where some of its rows are among those read."""
        result: np.ndarray[Any, Any] = (frame[ROW].to_numpy() & POSITION) - self.start
        return result


Step = Callable[[Batch], Batch]


def numbered(chunk: Chunk, origin: Origin, start: int) -> Batch:
    first = (origin.number << POSITION_BITS) + start
    ids = pl.Series(ROW, np.arange(first, first + chunk.frame.height))
    return Batch(chunk.frame.hstack([ids]), origin, start, chunk)


@dataclass(frozen=True)
class Piece:
    origin: Origin
    span: Span

    def batches(self) -> Iterator[Batch]:
        position = self.span.first
        try:
            self.origin.check_unchanged()
            for chunk in self.span.read():
                for part in chunk.slices(batch_rows(chunk.frame.width)):
                    yield numbered(part, self.origin, position)
                    position += part.frame.height
        except DataError:
            self.origin.check_unchanged()  # the likelier cause
            raise
        self.origin.check_unchanged()


def map_pieces(task: Callable[[Batch], T], pieces: tuple[Piece, ...]) -> Iterator[T]:
    for small, alike in groupby(pieces, lambda piece: piece.span.is_small):
        if small:  # each thread reads its own
            for results in thread_map(lambda piece: list(map(task, piece.batches())), alike):
                yield from results
        else:  # one at a time, so that only one is in memory
            for piece in alike:
                yield from thread_map(task, piece.batches())


class Executor(Protocol):
    def __call__(self, task: Callable[[Batch], T], pieces: tuple[Piece, ...], merge: bool) -> Iterator[T]:
        """The task's results in order. With `merge`, neighbours may come already added together."""


Progress = Callable[[str, int, int], None]  # what is being done, rows done and rows expected


@dataclass(frozen=True)
class _Counted:
    rows: int
    result: Any

    def __add__(self, other: "_Counted") -> "_Counted":
        return _Counted(self.rows + other.rows, self.result + other.result)


def _run(steps: tuple[Step, ...], task: Callable[[Batch], Any], batch: Batch) -> _Counted:
    return _Counted(batch.size, task(_through(steps, batch)))


def _through(steps: tuple[Step, ...], batch: Batch) -> Batch:
    return reduce(lambda done, step: step(done), steps, batch)


@dataclass(frozen=True)
class Stream:
    pieces: tuple[Piece, ...]
    steps: tuple[Step, ...] = ()
    head: Batch | None = None
    cluster: Executor | None = None
    progress: Progress | None = None

    def then(self, step: Step) -> "Stream":
        return replace(self, steps=(*self.steps, step))

    def map(self, task: Callable[[Batch], T], doing: str, merge: bool = False) -> Iterator[T]:
        job = partial(_run, self.steps, task)
        results = self.cluster(job, self.pieces, merge) if self.cluster else map_pieces(job, self.pieces)
        done, expected = 0, sum(piece.span.rows for piece in self.pieces)
        for each in results:
            done += each.rows
            if self.progress:
                self.progress(doing, done, expected)
            yield each.result

    def total(self, task: Callable[[Batch], T], doing: str) -> T:
        """The sum of the task's results, added in the rows' order so that a rerun gives the same bits."""
        return reduce(operator.add, self.map(task, doing, merge=True))

    def batches(self) -> Iterator[Batch]:
        """In this process, one by one."""
        return (_through(self.steps, batch) for piece in self.pieces for batch in piece.batches())

    def peek(self) -> Iterator[Batch]:
        """The first rows, at no cost. A caller that goes on gets everything from the start."""
        if self.head:
            yield _through(self.steps, self.head)
        yield from self.batches()
