"""Knots, clips and rare levels, which come from the training rows, and the summary in a basis that has them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from lrpipe.design.basis import Basis
from lrpipe.design.features import DenseFeature
from lrpipe.design.summary import Summary, summarise
from lrpipe.inputs.cells import as_numbers
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.stages.scan import Scan
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column
from lrpipe.stream.merging import by_key
from lrpipe.stream.stream import Stream

_MOST_BINS = 2**14  # for each feature


@dataclass(frozen=True)
class Histograms:
    """The values of each feature that has something to learn from them."""

    by_name: Mapping[str, Quantiles]

    @staticmethod
    def of(features: Sequence[DenseFeature], frame: pl.DataFrame) -> "Histograms":
        found = {}
        for each in features:
            values = np.array(as_numbers(column(frame, each.name)).to_numpy(), float)
            each.fill(values)
            found[each.name] = Quantiles.of(values[~np.isnan(values)], _MOST_BINS)
        return Histograms(found)

    def __add__(self, other: "Histograms") -> "Histograms":
        return Histograms(by_key(self.by_name, other.by_name))

    def teach(self, basis: Basis) -> Basis:
        learning = [each for each in basis.dense if each.needs_quantiles]
        return basis.with_features({each.name: each.learned(self.by_name[each.name]) for each in learning})


def with_rare_levels(basis: Basis, scanned: Scan) -> Basis:
    """Return the basis with the levels that are pooled before any summary, for the categories that need that."""
    changed = {}
    for each in basis.pooled_first:
        levels = scanned.level_counts[each.name].levels(each)
        rare = levels.labels.filter(levels.counts[1:] < (each.pooled_below or 0))
        changed[each.name] = each.model_copy(update={"rare": tuple(rare)})
    return basis.with_features(changed) if changed else basis


def learned(basis: Basis, scanned: Scan) -> Basis:
    """Return the basis with its rare levels, and with its knots and clips, which take a pass."""
    basis = with_rare_levels(basis, scanned)
    if learning := [each for each in basis.dense if each.needs_quantiles]:
        return scanned.train.total(partial(_histograms, learning), "Placing knots").teach(basis)
    return basis


def summary_in(basis: Basis, summary: Summary, scanned: Scan) -> Summary:
    """Return the training rows' summary in a basis, which takes up to two passes unless it is that of the scan."""
    if basis.is_like(summary.layout.basis):
        return summary
    return summarised(scanned.train, learned(basis, scanned), summary.folds, "Fitting")


def summarised(rows: Stream, basis: Basis, folds: int, doing: str, start: Summary | None = None) -> Summary:
    """Return the summary of some rows, with any that `start` holds already."""
    for part in filter(None, rows.map(partial(_summarise, basis, folds), doing)):
        start = start + part if start else part
    assert start
    return start.settled()


def _histograms(features: Sequence[DenseFeature], batch: Batch) -> Histograms:
    return Histograms.of(features, batch.frame)


def _summarise(basis: Basis, folds: int, batch: Batch) -> Summary | None:
    return summarise(batch.frame, basis, folds) if batch.frame.height else None
