"""The re-readable stream of batches that every stage works on."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from typing import Any, Protocol, TypeVar

from lrpipe.errors import DataError
from lrpipe.io.table import Span
from lrpipe.stream.batch import Batch, Origin, numbered
from lrpipe.stream.threads import thread_map

T = TypeVar("T")

Step = Callable[[Batch], Batch]


@dataclass(frozen=True)
class Piece:
    origin: Origin
    span: Span

    def batches(self) -> Iterator[Batch]:
        position = self.span.first
        try:
            self.origin.check_unchanged()
            for chunk in self.span.read():
                for part in chunk.batches():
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
