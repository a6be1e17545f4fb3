"""`fit.refit`: the chosen model, fitted again on the training rows and the held-out ones together."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from lrpipe.config.rules import Kind
from lrpipe.config.search import Candidate
from lrpipe.config.settings import Config
from lrpipe.design.basis import Basis
from lrpipe.design.encoding import actual
from lrpipe.design.many_levels import LevelCounts
from lrpipe.errors import DataError
from lrpipe.stages.fit.learning import summarised
from lrpipe.stages.fit.planning import Plan, crowded_in
from lrpipe.stages.scan import Scan
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD
from lrpipe.stream.sample import large_size
from lrpipe.wording import quoted


def on_every_row(chosen: Config, kinds: Mapping[str, Kind], planned: Plan, scanned: Scan) -> tuple[Plan, Scan]:
    """Return a plan with nothing left to choose, and the scan with its held-out rows among the training rows."""
    basis = Basis.of(chosen, kinds, crowded_in(chosen, planned.crowded))
    summary, held_out = scanned.summaries[planned.bases.index(basis)], scanned.test.then(_as_training)
    if basis.scale.needs_positive and held_out.total(partial(_not_positive, basis), "Checking"):
        raise DataError(
            f"search: auto chose the log of {quoted(basis.target)}, but a held-out row is not above 0, so the model "
            "cannot be refitted.",
            "Correct such rows, or set target.transform: none.",
        )
    summary = summarised(held_out, summary.layout.basis, summary.folds, "Refitting", summary)
    levels = dict(scanned.level_counts)
    for name in levels:
        levels[name] += held_out.total(partial(LevelCounts.in_batch, name), "Refitting")
    groups = scanned.group_counts and scanned.group_counts + held_out.total(partial(_groups, basis.by), "Refitting")
    sample, counts = scanned.large_sample, scanned.row_counts
    if sample.height == counts.train and counts.train + counts.test <= large_size(sample):
        sample = pl.concat([sample, *(batch.frame for batch in held_out.batches())])
    config = chosen.model_copy(update={"split": chosen.split.model_copy(update={"folds": None})})
    return (
        replace(planned, bases=(basis,), candidates=((Candidate(config, {}), 0),)),
        replace(
            scanned,
            summaries=(summary,),
            large_sample=sample,
            level_counts=levels,
            group_counts=groups,
            train=scanned.both.then(_as_training),
        ),
    )


def _groups(by: tuple[str, ...], batch: Batch) -> LevelCounts:
    return LevelCounts.of_groups(by, batch.frame)


def _not_positive(basis: Basis, batch: Batch) -> int:
    return int((actual(batch.frame, basis) <= 0).sum())


def _as_training(batch: Batch) -> Batch:
    return replace(batch, frame=batch.frame.with_columns(pl.col(FOLD).clip(lower_bound=0)))
