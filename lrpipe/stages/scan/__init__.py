"""Scan: the one read that every run makes. Each batch is counted, summarised and sampled while it is in memory."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from lrpipe.design.basis import Basis
from lrpipe.design.features.categorical import Labelled
from lrpipe.design.many_levels import LevelCounts, Levels
from lrpipe.design.summary import Summary
from lrpipe.inputs.faults import Flagged
from lrpipe.inputs.totals import TotalsScreen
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
    scratch: Path

    def levels(self, categories: Iterable[Labelled]) -> dict[str, Levels]:
        return {each.name: self.level_counts[each.name].levels(each) for each in categories}

    def level_totals(self) -> dict[str, int]:
        """Return the number of levels of each category."""
        if not self.summaries:
            return {}
        layout = self.summaries[0].layout
        counted = {name: len(each.labels) for name, each in self.levels(layout.basis.absorbed).items()}
        return {name: len(each) for name, each in layout.levels.items()} | counted


def scan(
    loaded: Loaded,
    split: Splitter,
    bases: tuple[Basis, ...],
    keep: Collection[Side],
    watched: frozenset[str],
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
    scanner = Scanner(
        bases, loaded.config.split, loaded.window, loaded.measures[0], Sampler(is_large=not saved), bool(saved), watched
    )
    uncached = loaded.files_with_totals.union(*map(files_of, validate.repeats.values()))
    origins = list(loaded.source.tables)

    whole: FileScan | None = None
    reused = set[int]()
    for scanned, is_reused in Reading(rows, scanner, validate, flagged, kept, saved).file_scans(origins, uncached):
        whole = scanned if whole is None else whole + scanned
        reused.update(scanned.row_counts.by_file if is_reused else ())
    assert whole  # a source with no rows was refused when it was opened
    if whole.doubt:
        whole.doubt.settle()
    for summary in whole.summaries:
        summary.layout.check_size(summary.folds, watched)

    def again(side: Side) -> Stream:
        return kept[side].stream(rows.progress) if side in kept else rows.then(partial(only, side))

    counts = whole.row_counts
    spilled = tuple(partition for each in kept.values() for partition in each.partitions())
    return Scan(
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
        workplace.scratch,
    )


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
