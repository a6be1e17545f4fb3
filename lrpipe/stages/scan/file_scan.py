"""All that a run learns from reading a file, as a value that does not grow with the number of rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import cast

import numpy as np

from lrpipe import memory
from lrpipe.config.settings import Split
from lrpipe.design.basis import Basis, Layout
from lrpipe.design.many_levels import LevelCounts
from lrpipe.design.summary import Summary, TooLargeToHold, summarise
from lrpipe.inputs.cells import as_times, distinct_days
from lrpipe.inputs.points import PointDoubt
from lrpipe.inputs.totals import TotalsScreen
from lrpipe.inputs.window import DateWindow, days_read, spanning
from lrpipe.io.pruning import Days
from lrpipe.numeric import Array
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD, HELD_OUT, POSITION, ROW, column
from lrpipe.stream.merging import by_key, by_place
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.sample import Sample, Sampler, draws_for
from lrpipe.stream.stream import both_doubts


@dataclass(frozen=True)
class Times:
    """When some rows are from."""

    read: Days | None = None  # in the window's column, of all the rows
    days: frozenset[date] = frozenset()  # that the rows in use have, in the window's column or else in the split's
    trained: tuple[float, float] | None = None  # in a split by time, the first and the last of the training rows
    held_out: tuple[float, float] | None = None

    @property
    def split(self) -> tuple[float, float] | None:
        """The same, of both sides."""
        return spanning(self.trained, self.held_out)

    def __add__(self, other: "Times") -> "Times":
        trained, held_out = spanning(self.trained, other.trained), spanning(self.held_out, other.held_out)
        return Times(spanning(self.read, other.read), self.days | other.days, trained, held_out)


@dataclass(frozen=True)
class FileScan:
    """The scans of a file's batches add up, in order, to the file's. Those of files add up in any order."""

    row_counts: RowCounts
    summaries: tuple[Summary, ...]  # one for each basis, or none if there were no training rows
    sample: Sample  # of the training rows
    times: Times
    totals: Mapping[int, TotalsScreen]  # by the file's number
    doubt: PointDoubt | None
    fold_rows: Array  # the training rows in each fold
    levels: Mapping[str, LevelCounts] = field(default_factory=dict)  # of the categories that have no columns
    groups: LevelCounts | None = None  # if the summaries do not tell them apart

    def __add__(self, other: "FileScan") -> "FileScan":
        return FileScan(
            self.row_counts + other.row_counts,
            by_place(self.summaries, other.summaries),
            self.sample + other.sample,
            self.times + other.times,
            by_key(self.totals, other.totals),
            both_doubts(self.doubt, other.doubt),
            self.fold_rows + other.fold_rows,
            by_key(self.levels, other.levels),
            self.groups + other.groups if self.groups and other.groups else None,
        )


@dataclass(frozen=True)
class Scanner:
    bases: tuple[Basis, ...]
    split: Split
    window: DateWindow | None
    measure: str  # the column that would show a row of totals
    sampler: Sampler
    samples_each_file: bool  # so that a file's scan holds beside any other files, which takes a little longer
    watched: frozenset[str]  # the categories for which the scan starts again if they turn out to be crowded
    is_deferred: bool  # whether levels and groups are only counted, to be summarised later

    @cached_property
    def summarised_in(self) -> tuple[Basis, ...]:
        return tuple(each.as_counted() for each in self.bases) if self.is_deferred else self.bases

    def check(self, layout: Layout, folds: int) -> None:
        """Stop the scan if a summary is past a limit, or is one of several that are too large to hold together."""
        layout.check_size(folds, self.watched)
        has_parts = not self.is_deferred and len(self.bases) * len(layout.groups) > 1
        if has_parts and len(self.bases) * layout.cells(folds) > memory.SCAN_SUMMARY_CELLS:
            raise TooLargeToHold

    def added(self, earlier: FileScan | None, later: FileScan) -> FileScan:
        both = later if earlier is None else earlier + later
        for summary in both.summaries:
            self.check(summary.layout, summary.folds)
        return both

    def __call__(self, batch: Batch) -> FileScan:
        """Return the scan of a batch that has been validated and split."""
        frame, file = batch.frame, batch.origin.number
        labels = frame[FOLD].to_numpy()
        is_training = labels != HELD_OUT
        train = int(np.count_nonzero(is_training))
        dropped = 0 if batch.checked is None else batch.checked.height - frame.height
        draws = draws_for(frame[ROW].to_numpy() & POSITION, batch.origin.seed)
        extent = (frame[ROW][-1] & POSITION) + 1 if frame.height else 0
        counted = {each.name for basis in self.summarised_in for each in basis.absorbed}
        by = self.bases[0].by if self.is_deferred else ()
        folds = 1 if self.is_deferred else self.split.training_folds
        return FileScan(
            RowCounts.of_file(file, batch.size, dropped, train, frame.height - train, extent),
            tuple(summarise(frame, basis, folds, self.check) for basis in self.summarised_in) if train else (),
            self.sampler(frame, draws, is_training, sample=file if self.samples_each_file else 0),
            self._times(batch, is_training),
            {file: TotalsScreen.of(batch, self.measure)},
            cast(PointDoubt | None, batch.doubt),
            np.array([np.count_nonzero(labels == fold) for fold in range(self.split.training_folds)]),
            {name: LevelCounts.of(name, column(frame, name).filter(is_training)) for name in counted},
            LevelCounts.of_groups(by, frame, is_training) if by else None,
        )

    def _times(self, batch: Batch, is_training: Array) -> Times:
        times = Times(days_read(self.window, batch))
        dated = column(batch.frame, self.window.column) if self.window else None
        if self.split.method == "time":
            cells = column(batch.frame, self.split.column or "")
            values, dated = as_times(cells), cells if dated is None else dated
            times = replace(times, trained=_ends(values[is_training]), held_out=_ends(values[~is_training]))
        if dated is not None and dated.dtype.is_temporal():
            times = replace(times, days=distinct_days(dated))
        return times


def _ends(values: Array) -> tuple[float, float] | None:
    return (float(values.min()), float(values.max())) if len(values) else None
