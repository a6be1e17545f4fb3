"""One basis's training rows, in parts of as many groups as can be solved together. Most fits have only one part."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.design.basis import Basis, Layout
from lrpipe.design.group_index import GroupIndex
from lrpipe.design.summary import Summary
from lrpipe.numeric import Array, even_parts
from lrpipe.stages.fit.learning import learned, summarised
from lrpipe.stages.fit.training import Training, check_magnitudes, prepare
from lrpipe.stages.scan import Scan
from lrpipe.stream.batch import Batch
from lrpipe.stream.partition import Partition, RawRows
from lrpipe.stream.spill import SpillFile
from lrpipe.stream.stream import Stream
from lrpipe.stream.threads import thread_map

T = TypeVar("T")


@dataclass(frozen=True)
class Parts:
    layout: Layout  # of all the groups
    row_counts: Array  # of each group
    scanned: Scan
    scanned_summary: Summary
    is_summarised: bool  # whether the scan's summary is already this basis's

    @staticmethod
    def of(basis: Basis, scanned_summary: Summary, scanned: Scan) -> "Parts":
        check_magnitudes(scanned_summary)
        is_summarised = basis.is_like(scanned_summary.layout.basis) and scanned_summary.folds == scanned.folds
        layout, row_counts = scanned.layout(basis if is_summarised else learned(basis, scanned), scanned_summary)
        layout.check_size(scanned.folds)
        return Parts(layout, row_counts, scanned, scanned_summary, is_summarised)

    @cached_property
    def slices(self) -> list[slice]:
        """The groups of each part."""
        groups = len(self.layout.groups)
        # Solving takes about as much as holding four more folds, and each term has rows in the tables too.
        cells = (1 + self.scanned.folds // 4) * (self.layout.width + 5) ** 2
        return even_parts(groups, max(memory.PART_CELLS // cells, 1))

    def map(self, task: Callable[[Training], T]) -> Iterator[T]:
        """Yield the task's result for each part in turn. If there are several, none is kept."""
        if len(self.slices) == 1:
            yield task(self._whole)
            return
        rows, progress = self._sorted_rows, self.scanned.train.progress
        if not self.is_summarised:
            rows.sort()  # now, while every thread can help
        results = thread_map(lambda number: task(self._part(number, rows.stream(number))), range(len(self.slices)))
        for groups, result in zip(self.slices, results, strict=True):
            if progress:
                progress("Fitting", int(self.row_counts[: groups.stop].sum()), int(self.row_counts.sum()))
            yield result
        memory.give_back()

    @cached_property
    def _whole(self) -> Training:
        scanned, summary = self.scanned, self.scanned_summary
        if not self.is_summarised:
            summary = summarised(scanned.train, self.layout.basis, scanned.folds, "Fitting")
        return prepare(summary, scanned.train, scanned)

    def _part(self, number: int, rows: Stream) -> Training:
        if self.is_summarised:
            return prepare(self.scanned_summary.part(self.slices[number]), rows, self.scanned)
        layout = replace(self.layout, groups=self.layout.groups[self.slices[number]])
        summary = summarised(rows, layout.basis, self.scanned.folds, "Fitting").within(layout)
        return prepare(replace(summary, extremes=self._extremes), rows, self.scanned)

    @cached_property
    def _extremes(self) -> Array:
        """Those of all the groups, so that no part's terms depend on which groups it has."""
        ends = self.scanned_summary.extremes * [1, -1]
        for at, number in enumerate(self.layout.basis.dense):
            ends[at] = number.transformed(ends[at])
        return ends * [1, -1]

    @cached_property
    def _sorted_rows(self) -> "_SortedRows":
        return _SortedRows(self.layout, self.slices, self.scanned)


class _SortedRows:
    """The training rows of each part. They are set aside in one pass, and only once some part needs its own."""

    def __init__(self, layout: Layout, slices: Sequence[slice], scanned: Scan) -> None:
        self._rows, self._scratch = scanned.train, scanned.scratch
        self._split = partial(_by_part, layout.group_index, slices[0].stop)
        self._frames: list[list[int]] = [[] for _ in slices]  # the numbers of each part's frames in the spill file
        self._spill: SpillFile | None = None
        self._sorting = threading.Lock()

    def sort(self) -> SpillFile:
        with self._sorting:
            if self._spill is None:
                spill = SpillFile(self._scratch)
                for frames in self._rows.map(self._split, "Sorting the groups"):
                    for part, frame in frames.items():
                        self._frames[part].append(len(spill.heights))
                        spill.add(frame)
                self._spill = spill
            return self._spill

    def stream(self, part: int) -> Stream:
        return Stream((Partition(partial(self._read, part), is_estimate=True),))

    def _read(self, part: int) -> Iterator[RawRows]:
        spill = self.sort()
        return (RawRows(spill.joined(run), 1) for run in spill.runs(self._frames[part]))


def _by_part(index: GroupIndex, groups_in_a_part: int, batch: Batch) -> dict[int, pl.DataFrame]:
    parts = index.find(batch.frame) // groups_in_a_part
    ordered, counts = batch.frame[np.argsort(parts, kind="stable")], np.bincount(parts)
    starts = np.cumsum(counts) - counts
    return {part: ordered.slice(starts[part], counts[part]) for part in np.flatnonzero(counts).tolist()}
