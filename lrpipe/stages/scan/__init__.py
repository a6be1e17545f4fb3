"""Scan: the one read that every run makes. Each batch is counted, summarised and sampled while it is in memory."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol

import polars as pl

from lrpipe.design.basis import Basis
from lrpipe.design.summary import Summary
from lrpipe.inputs.faults import Flagged
from lrpipe.inputs.totals import TotalsScreen
from lrpipe.stages.load import Loaded
from lrpipe.stages.scan.file_scan import FileScan, Scanner
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD, HELD_OUT
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.spill import SpillFile
from lrpipe.stream.stream import Stream

Side = Literal["train", "test"]


class Validate(Protocol):
    """The validator, which is not imported here because pandera is slow to load."""

    def __call__(self, batch: Batch) -> Batch: ...

    def flagged(self, batch: Batch) -> Flagged[pl.DataFrame | None]: ...


@dataclass(frozen=True)
class Scan:
    row_counts: RowCounts
    summaries: tuple[Summary, ...]  # one for each basis
    sample: pl.DataFrame  # of the training rows
    last_time: float | None  # of the training rows, in a split by time
    totals: Mapping[int, TotalsScreen]  # by file
    flagged: Flagged[SpillFile]
    train: Stream
    test: Stream


def scan(
    loaded: Loaded,
    validate: Validate,
    split: Callable[[Batch], Batch],
    bases: tuple[Basis, ...],
    keep: Collection[Side],
) -> Scan:
    """Read every row, and return the scan.

    The sides in `keep` are spilled for later passes. Any other, and any on a cluster, is read again when it is needed.
    """
    rows, workplace = loaded.stream().then(validate).then(split), loaded.source.workplace
    new_file = partial(SpillFile, workplace.scratch)
    flagged = Flagged(new_file(), new_file(), new_file(), new_file())
    kept = {} if workplace.cluster else {side: new_file() for side in keep}
    task = partial(_scan_batch, Scanner(bases, loaded.config.split, loaded.measures[0]), validate, tuple(kept))
    whole: FileScan | None = None
    for part in rows.map(task, "Reading", merge=True):
        whole = part.scanned if whole is None else whole + part.scanned
        for frames in part.to_spill:
            for file, frame in zip([*flagged, *kept.values()], frames, strict=True):
                file.add(frame)
    assert whole  # a source with no rows was refused when it was opened

    def again(side: Side) -> Stream:
        return kept[side].stream(rows.progress) if side in kept else rows.then(partial(_only, side))

    return Scan(
        replace(whole.row_counts, origins=tuple(loaded.source.tables)),
        tuple(summary.settled() for summary in whole.summaries),
        whole.sample.rows(),
        whole.last_time,
        whole.totals,
        flagged,
        again("train"),
        again("test"),
    )


@dataclass(frozen=True)
class _Part:
    """What some batches give. A cluster's worker adds up its own before it sends them."""

    scanned: FileScan
    to_spill: tuple[tuple[pl.DataFrame | None, ...], ...]  # for each batch, a frame for each spill file

    def __add__(self, later: "_Part") -> "_Part":
        return _Part(self.scanned + later.scanned, self.to_spill + later.to_spill)


def _scan_batch(scanner: Scanner, validate: Validate, keep: tuple[Side, ...], batch: Batch) -> _Part:
    scanned = scanner(batch)
    frames = (*validate.flagged(batch), *(_only(side, batch).frame for side in keep))
    return _Part(scanned, (frames,))


def _only(side: Side, batch: Batch) -> Batch:
    is_held_out = batch.frame[FOLD] == HELD_OUT
    return replace(batch, frame=batch.frame.filter(is_held_out if side == "test" else ~is_held_out))
