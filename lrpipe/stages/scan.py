"""The one read that every run makes. Each batch is counted, summarised, sampled and shelved together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from lrpipe.config.settings import Split
from lrpipe.design.basis import Basis
from lrpipe.design.summary import Summary, summarise
from lrpipe.inputs.cells import as_times
from lrpipe.inputs.source import Source
from lrpipe.inputs.totals import TotalsScreen
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD, HELD_OUT, column
from lrpipe.stream.merging import by_key, by_place
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.sample import Sample, Sampler
from lrpipe.stream.spill import SpillFile
from lrpipe.stream.stream import Stream

Asides = Callable[[Batch], Mapping[str, pl.DataFrame | None]]


def side(held_out: bool, batch: Batch) -> Batch:
    is_held_out = batch.frame[FOLD] == HELD_OUT
    return replace(batch, frame=batch.frame.filter(is_held_out if held_out else ~is_held_out))


@dataclass(frozen=True)
class _Part:
    row_counts: RowCounts
    summaries: tuple[Summary, ...]  # none if there were no training rows
    sample: Sample
    last_time: float
    totals: Mapping[int, TotalsScreen]
    asides: tuple[tuple[str, pl.DataFrame | None], ...]

    def __add__(self, other: "_Part") -> "_Part":
        summaries = by_place(self.summaries, other.summaries)
        sample, last_time = self.sample + other.sample, max(self.last_time, other.last_time)
        return _Part(
            self.row_counts + other.row_counts,
            summaries,
            sample,
            last_time,
            by_key(self.totals, other.totals),
            self.asides + other.asides,
        )


@dataclass(frozen=True)
class Scan:
    row_counts: RowCounts
    summaries: tuple[Summary, ...]
    sample: pl.DataFrame  # of the training rows
    last_time: float | None
    totals: Mapping[int, TotalsScreen]
    spilled: Mapping[str, SpillFile]
    train: Stream
    test: Stream


def _look(
    bases: tuple[Basis, ...],
    measure: str,
    split: Split,
    asides: Asides,
    kept: tuple[str, ...],
    sampler: Sampler,
    batch: Batch,
) -> _Part:
    frame, file = batch.frame, batch.origin.number
    is_training = frame[FOLD].to_numpy() != HELD_OUT
    train = int(np.count_nonzero(is_training))
    dropped = batch.checked.height - frame.height if batch.checked is not None else 0
    totals = {file: TotalsScreen.of(batch, measure)}
    row_counts = RowCounts({file: batch.size}, dropped, train, frame.height - train)
    summaries = tuple(summarise(frame, basis, split.blocks) for basis in bases) if train else ()
    times = as_times(column(frame, split.column or ""))[is_training] if split.method == "time" else np.zeros(0)
    frames = {**asides(batch), **{name: side(name == "test", batch).frame for name in kept}}
    return _Part(
        row_counts, summaries, sampler(frame, is_training), times.max(initial=-np.inf), totals, tuple(frames.items())
    )


def scan(
    rows: Stream,
    source: Source,
    measure: str,
    bases: tuple[Basis, ...],
    split: Split,
    asides: Asides,
    kept: tuple[str, ...],
) -> Scan:
    """The sides in `kept` are shelved for later passes. The others, and all on a cluster, are read again."""
    workplace = source.workplace
    kept = () if workplace.cluster else kept
    spilled = {name: SpillFile(workplace.scratch) for name in ("faults", "warnings", "rejected", "keys", *kept)}
    total: _Part | None = None
    for part in rows.map(partial(_look, bases, measure, split, asides, kept, Sampler()), "Reading", merge=True):
        for name, frame in part.asides:
            spilled[name].add(frame)
        part = replace(part, asides=())
        total = part if total is None else total + part
    assert total  # a source with no rows was refused when it was opened

    def again(name: str) -> Stream:
        return spilled[name].stream(rows.progress) if name in kept else rows.then(partial(side, name == "test"))

    return Scan(
        replace(total.row_counts, origins=tuple(source.tables)),
        tuple(summary.settled() for summary in total.summaries),
        total.sample.rows(),
        float(total.last_time) if np.isfinite(total.last_time) else None,
        total.totals,
        spilled,
        again("train"),
        again("test"),
    )
