"""Scan: the one read that every run makes. Each batch is counted, summarised and sampled while it is in memory."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.design.basis import Basis, Layout
from lrpipe.design.features.categorical import Labelled
from lrpipe.design.many_levels import LevelCounts, Levels
from lrpipe.design.summary import Summary
from lrpipe.inputs.faults import Flagged
from lrpipe.inputs.levels import groups_in_order, in_order
from lrpipe.inputs.totals import TotalsScreen
from lrpipe.numeric import Array
from lrpipe.stages.load import Loaded
from lrpipe.stages.load.memo import Memo
from lrpipe.stages.scan.file_scan import FileScan, Scanner, Times
from lrpipe.stages.scan.reading import Reading, Side, only
from lrpipe.stages.scan.saved import SavedScans
from lrpipe.stages.split import Splitter
from lrpipe.stages.validate import Validator
from lrpipe.stream.columns import files_of
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.sample import Sampler
from lrpipe.stream.spill import SpillFile
from lrpipe.stream.stream import Stream

__all__ = ["Scan", "Side", "scan"]


@dataclass(frozen=True)
class Scan:
    row_counts: RowCounts
    summaries: tuple[Summary, ...]  # one for each basis
    sample: pl.DataFrame  # of the training rows
    large_sample: pl.DataFrame  # of the same, for calibrating intervals and for `search: auto`
    times: Times
    totals: Mapping[int, TotalsScreen]  # by file
    flagged: Flagged[SpillFile]
    reused: frozenset[int]  # the files whose scans came from the cache
    train: Stream
    test: Stream
    both: Stream
    level_counts: Mapping[str, LevelCounts]  # in the training rows, of the categories that have no columns
    group_counts: LevelCounts | None  # likewise, in a deferred scan
    fold_rows: Array  # the training rows in each fold
    scratch: Path

    @property
    def folds(self) -> int:
        return len(self.fold_rows)

    def levels(self, categories: Iterable[Labelled]) -> dict[str, Levels]:
        return {each.name: self.level_counts[each.name].levels(each) for each in categories}

    def all_levels(self, summary: Summary) -> dict[str, Levels]:
        """Return the levels of every category in a summary's basis, whether they have columns or were only counted."""
        layout = summary.layout
        found = {
            each.name: Levels(
                each, pl.Series(layout.levels[each.name], dtype=pl.String), np.append(0, summary.counts(each.name))
            )
            for each in layout.basis.coded
        }
        return found | self.levels(layout.basis.absorbed)

    def level_totals(self) -> dict[str, int]:
        """Return the number of levels of each category."""
        found = self.all_levels(self.summaries[0]) if self.summaries else {}
        return {name: len(each.labels) for name, each in found.items()}

    def layout(self, basis: Basis, summary: Summary) -> tuple[Layout, Array]:
        """Return a basis's layout and each group's training rows, given the scan's summary of the same features."""
        found, levels = self.all_levels(summary), {}
        for each in basis.coded:
            labels = found[each.name].labels
            # One level past the limit is enough to refuse it.
            levels[each.name] = in_order(each.labels(labels if each.rare else labels.head(limits.LEVELS + 1))[0])
        if self.group_counts is None:
            rows = summary.sums[:, :, summary.layout.constant].sum(axis=1)
            return Layout(basis, levels, summary.layout.groups), rows
        counts = self.group_counts.groups()
        groups = groups_in_order(list(counts))
        return Layout(basis, levels, groups), np.array([counts[each] for each in groups])


def scan(
    loaded: Loaded,
    split: Splitter,
    bases: tuple[Basis, ...],
    keep: Collection[Side],
    watched: frozenset[str],
    is_deferred: bool,
    validate: Validator,
) -> Scan:
    """Return the scan of every row.

    The sides in `keep` are spilled for later passes. Any other, and any on a cluster, is read again when it is needed.
    """
    rows, workplace = loaded.stream().then(validate).then(split), loaded.source.workplace
    new_file = partial(SpillFile, workplace.scratch)
    flagged = Flagged(new_file(), new_file(), new_file(), new_file())
    kept = {} if workplace.cluster else {side: new_file() for side in keep}
    saved = None if "train" in keep else _saved_scans(loaded, validate, split, bases)  # or every file is read anyway
    settings, sampler = loaded.config.split, Sampler(is_large=not saved)
    scanner = Scanner(bases, settings, loaded.window, loaded.measures[0], sampler, bool(saved), watched, is_deferred)
    uncached = loaded.files_with_totals.union(*map(files_of, validate.repeats.values()))
    origins = list(loaded.source.tables)

    whole: FileScan | None = None
    reused = set[int]()
    for scanned, is_reused in Reading(rows, scanner, validate, flagged, kept, saved).file_scans(origins, uncached):
        whole = scanner.added(whole, scanned)
        reused.update(scanned.row_counts.by_file if is_reused else ())
    assert whole  # a source with no rows was refused when it was opened
    if whole.doubt:
        whole.doubt.settle()

    def again(side: Side) -> Stream:
        return kept[side].stream(rows.progress) if side in kept else rows.then(partial(only, side))

    counts = whole.row_counts
    spilled = tuple(partition for each in kept.values() for partition in each.stream().partitions)
    found = Scan(
        replace(counts, origins=tuple(origins)),
        tuple(summary.settled() for summary in whole.summaries),
        whole.sample.rows(),
        whole.sample.most_rows(counts.by_file.values(), counts.train / max(counts.read, 1)),
        whole.times,
        whole.totals,
        flagged,
        frozenset(reused),
        again("train"),
        again("test"),
        Stream(spilled, progress=rows.progress) if "train" in kept else rows,
        whole.levels,
        whole.groups,
        whole.fold_rows,
        workplace.scratch,
    )
    if is_deferred and counts.train:
        for basis, summary in zip(bases, found.summaries, strict=True):
            found.layout(basis, summary)[0].check_size(found.folds, watched)
    return found


def _saved_scans(loaded: Loaded, validate: Validator, split: Splitter, bases: tuple[Basis, ...]) -> SavedScans | None:
    if loaded.cache is None:
        return None
    config = loaded.config
    cuts = {"after", "last", "test"} if config.split.method == "time" else set()  # which each scan answers for itself
    settings = (
        config.validation.model_dump(exclude={"on_failure", "max_dropped"}),
        validate.rules,
        config.split.model_dump(exclude=cuts),
        bases,
        loaded.measures[0],
    )
    return SavedScans(Memo(loaded, loaded.cache, repr(settings)), split.edges)
