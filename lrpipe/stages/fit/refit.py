"""`fit.refit`: the chosen model, fitted again on the training rows and the held-out ones together."""

from dataclasses import replace
from functools import partial

import polars as pl

from lrpipe.config.search import Candidate
from lrpipe.config.settings import Config
from lrpipe.design.basis import Basis
from lrpipe.design.summary import Summary, summarise
from lrpipe.stages.fit.planning import Plan
from lrpipe.stages.scan import Scan
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import FOLD


def on_every_row(chosen: Config, basis: Basis, planned: Plan, scanned: Scan) -> tuple[Plan, Scan]:
    """Return a plan with nothing left to choose, and the scan with its held-out rows among the training rows."""
    summary = scanned.summaries[planned.bases.index(basis)]
    held_out = scanned.test.then(_as_training).map(partial(_summarise, basis, summary.folds), "Refitting")
    summary = sum(filter(None, held_out), summary).settled()
    config = chosen.model_copy(update={"split": chosen.split.model_copy(update={"folds": None})})
    return (
        Plan((basis,), ((Candidate(config, {}), 0),), planned.sides_to_keep),
        replace(scanned, summaries=(summary,), train=scanned.both.then(_as_training)),
    )


def _as_training(batch: Batch) -> Batch:
    return replace(batch, frame=batch.frame.with_columns(pl.col(FOLD).clip(lower_bound=0)))


def _summarise(basis: Basis, folds: int, batch: Batch) -> Summary | None:
    return summarise(batch.frame, basis, folds) if batch.frame.height else None
