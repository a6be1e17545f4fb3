"""The re-readable stream of batches that every stage works on."""

import operator
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from typing import Any, NamedTuple, Protocol, TypeVar

import polars as pl

from lrpipe.stream.batch import Batch, Doubt, NeedsSmallerBatches, numbered
from lrpipe.stream.partition import Partition, RawRows
from lrpipe.stream.threads import thread_map

T = TypeVar("T")
D = TypeVar("D", bound=Doubt)

Step = Callable[[Batch], Batch]
Progress = Callable[[str, int, int], None]  # what is being done, rows done and rows expected


def batches_of(partition: Partition) -> Iterator[Batch]:
    """Yield a partition's batches, with an id on every row."""
    return (numbered(rows, partition.origin, position) for position, rows in partition.checked_rows())


def map_partitions(task: Callable[[Batch], T], partitions: tuple[Partition, ...]) -> Iterator[T]:
    """Yield the task's result for each batch, in order, working on this process's threads."""
    return _in_slices_if_need_be(task, _on_threads(partial(_attempt, task), partitions))


class _PutOff(NamedTuple):
    batch: Batch


def _attempt(task: Callable[[Batch], T], batch: Batch) -> T | _PutOff:
    try:
        return task(batch)
    except NeedsSmallerBatches:
        return _PutOff(batch)


def _in_slices_if_need_be(task: Callable[[Batch], T], attempts: Iterable[T | _PutOff]) -> Iterator[T]:
    for result in attempts:
        if isinstance(result, _PutOff):
            yield from thread_map(task, result.batch.in_slices())
        else:
            yield result


def _on_threads(task: Callable[[Batch], T], partitions: tuple[Partition, ...]) -> Iterator[T]:
    for is_small, alike in groupby(partitions, lambda partition: partition.is_small):
        if is_small:  # each thread reads its own
            for results in thread_map(lambda partition: list(map(task, batches_of(partition))), alike):
                yield from results
        else:  # one at a time, so that only one is in memory
            for partition in alike:
                yield from thread_map(task, batches_of(partition))


class Executor(Protocol):
    """Something that runs a task on every batch of some partitions, such as a cluster."""

    def __call__(self, task: Callable[[Batch], T], partitions: tuple[Partition, ...], merge: bool) -> Iterator[T]:
        """Yield the task's results in order. With `merge`, neighbours may come already added together."""


@dataclass(frozen=True)
class _Outcome:
    """A task's result, with what the stream itself needs to know of the batch."""

    rows: int
    doubt: Doubt | None
    result: Any

    def __add__(self, other: "_Outcome") -> "_Outcome":
        return _Outcome(self.rows + other.rows, both_doubts(self.doubt, other.doubt), self.result + other.result)


def both_doubts(earlier: D | None, later: D | None) -> D | None:
    """Return the sum of two doubts, either of which may be absent."""
    if earlier and later:
        return earlier + later
    return earlier or later


def _run(steps: tuple[Step, ...], task: Callable[[Batch], Any], batch: Batch) -> _Outcome:
    """Return the task's outcome on a batch that has first been through the steps."""
    batch = _through(steps, batch)
    return _Outcome(batch.size, batch.doubt, task(batch))


def _through(steps: tuple[Step, ...], batch: Batch) -> Batch:
    """Return the batch after each of the steps in turn."""
    for step in steps:
        batch = step(batch)
    return batch


@dataclass(frozen=True)
class Stream:
    """Partitions to read, and the steps that each batch goes through. Every pass reads them afresh."""

    partitions: tuple[Partition, ...]
    steps: tuple[Step, ...] = ()
    cluster: Executor | None = None
    progress: Progress | None = None
    is_whole: bool = True  # some of the rows cannot settle a doubt

    @staticmethod
    def of(frame: pl.DataFrame) -> "Stream":
        """Return the stream of some rows that are in memory, and have their ids."""
        return Stream((Partition(lambda: iter([RawRows(frame, 1)]), rows=frame.height, cells=0),))

    def only(self, files: Container[int]) -> "Stream":
        """Return the stream of the files that have these numbers."""
        partitions = tuple(each for each in self.partitions if each.origin.number in files)
        return replace(self, partitions=partitions, is_whole=False)

    def then(self, step: Step) -> "Stream":
        """Return the stream with one more step at its end."""
        return replace(self, steps=(*self.steps, step))

    def map(self, task: Callable[[Batch], T], doing: str, merge: bool = False) -> Iterator[T]:
        """Yield the task's result for each batch, in order. `doing` labels the progress bar."""
        job = partial(_run, self.steps, task)
        outcomes = self.cluster(job, self.partitions, merge) if self.cluster else map_partitions(job, self.partitions)
        expected = sum(partition.rows for partition in self.partitions)
        done = 0
        doubt = None
        for outcome in outcomes:
            done += outcome.rows
            doubt = both_doubts(doubt, outcome.doubt)
            if self.progress:
                self.progress(doing, done, expected)
            yield outcome.result
        if doubt and self.is_whole:
            doubt.settle()

    def total(self, task: Callable[[Batch], T], doing: str) -> T:
        """Return the sum of the task's results, added in the rows' order so that a rerun gives the same bits."""
        return reduce(operator.add, self.map(task, doing, merge=True))

    def batches(self) -> Iterator[Batch]:
        """Yield the batches one by one, in this process."""
        task = partial(_through, self.steps)
        attempts = (_attempt(task, batch) for partition in self.partitions for batch in batches_of(partition))
        return _in_slices_if_need_be(task, attempts)
