"""The one read that every run makes. Each batch is counted, summarised, sampled and shelved together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from lrpipe.config.settings import Split
from lrpipe.data.batch import Batch
from lrpipe.data.cells import as_times
from lrpipe.data.columns import BLOCK, HELD_OUT, column
from lrpipe.data.ledger import Ledger
from lrpipe.data.merging import by_place
from lrpipe.data.sample import Sample, Sampler
from lrpipe.data.shelf import Shelf
from lrpipe.data.source import Source
from lrpipe.data.stream import Stream
from lrpipe.data.totals import Tail
from lrpipe.model.basis import Basis
from lrpipe.model.summary import Summary, summarise

Asides = Callable[[Batch], Mapping[str, pl.DataFrame | None]]


def side(held_out: bool, batch: Batch) -> Batch:
    is_held_out = batch.frame[BLOCK] == HELD_OUT
    return replace(batch, frame=batch.frame.filter(is_held_out if held_out else ~is_held_out))


@dataclass(frozen=True)
class _Part:
    ledger: Ledger
    summaries: tuple[Summary, ...]  # none if there were no training rows
    sample: Sample
    last_time: float
    asides: tuple[tuple[str, pl.DataFrame | None], ...]

    def __add__(self, other: "_Part") -> "_Part":
        summaries = by_place(self.summaries, other.summaries)
        sample, last_time = self.sample + other.sample, max(self.last_time, other.last_time)
        return _Part(self.ledger + other.ledger, summaries, sample, last_time, self.asides + other.asides)


@dataclass(frozen=True)
class Survey:
    ledger: Ledger
    summaries: tuple[Summary, ...]
    sample: pl.DataFrame  # of the training rows
    last_time: float | None
    shelves: Mapping[str, Shelf]
    train: Stream
    test: Stream


def _look(
    bases: tuple[Basis, ...], split: Split, asides: Asides, kept: tuple[str, ...], sampler: Sampler, batch: Batch
) -> _Part:
    frame, file = batch.frame, batch.origin.number
    is_training = frame[BLOCK].to_numpy() != HELD_OUT
    train = int(np.count_nonzero(is_training))
    dropped = batch.checked.height - frame.height if batch.checked is not None else 0
    tails = {file: Tail.of(batch, bases[0].target.name)}
    ledger = Ledger({file: batch.size}, dropped, train, frame.height - train, tails)
    summaries = tuple(summarise(frame, basis, split.blocks) for basis in bases) if train else ()
    times = as_times(column(frame, split.column or ""))[is_training] if split.method == "time" else np.zeros(0)
    frames = {**asides(batch), **{name: side(name == "test", batch).frame for name in kept}}
    return _Part(ledger, summaries, sampler(frame, is_training), times.max(initial=-np.inf), tuple(frames.items()))


def survey(
    rows: Stream, source: Source, bases: tuple[Basis, ...], split: Split, asides: Asides, kept: tuple[str, ...]
) -> Survey:
    """The sides in `kept` are shelved for later passes. The others, and all on a cluster, are read again."""
    workplace = source.workplace
    kept = () if workplace.cluster else kept
    shelves = {name: Shelf(workplace.scratch) for name in ("faults", "rejected", "keys", *kept)}
    total: _Part | None = None
    for part in rows.map(partial(_look, bases, split, asides, kept, Sampler()), "Reading", merge=True):
        for name, frame in part.asides:
            shelves[name].add(frame)
        part = replace(part, asides=())
        total = part if total is None else total + part
    assert total  # a source with no rows was refused when it was opened

    def again(name: str) -> Stream:
        return shelves[name].stream(rows.progress) if name in kept else rows.then(partial(side, name == "test"))

    return Survey(
        replace(total.ledger, origins=tuple(source.tables)),
        tuple(summary.sorted() for summary in total.summaries),
        total.sample.rows(),
        float(total.last_time) if np.isfinite(total.last_time) else None,
        shelves,
        again("train"),
        again("test"),
    )
