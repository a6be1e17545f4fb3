"""The pass over the held-out rows."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lrpipe.design.encoding import actual, fitted_scale, weights_in
from lrpipe.errors import DataError, FitError
from lrpipe.io.writers import table_writer
from lrpipe.model.lineage import holdout_checksum
from lrpipe.model.model import Model
from lrpipe.model.regression import Scores
from lrpipe.numeric.metrics import Errors
from lrpipe.numeric.splitmix import lowest
from lrpipe.stages.scan import Scan
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import POSITION, POSITION_BITS, ROW, column
from lrpipe.stream.merging import by_key
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.sample import Sample, Sampler, draws_for
from lrpipe.wording import quoted

_WORST_ROWS = 10


@dataclass(frozen=True)
class HeldOut:
    errors: Errors
    sums: Counter[str]
    checksums: Mapping[int, int]
    sample: Sample
    worst: pl.DataFrame
    predictions: tuple[pl.DataFrame, ...]

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(
            self.errors + other.errors,
            self.sums + other.sums,
            by_key(self.checksums, other.checksums),
            self.sample + other.sample,
            _worst(pl.concat([self.worst, other.worst])),
            self.predictions + other.predictions,
        )


def _worst(predictions: pl.DataFrame) -> pl.DataFrame:
    sizes = np.abs(predictions["actual"].to_numpy() - predictions["prediction"].to_numpy())
    places = lowest(-sizes, _WORST_ROWS)  # NaN, where there is no prediction, sorts last
    return predictions[places].drop_nulls()


def _score(
    model: Model, level: float, baseline: float, row_counts: RowCounts, sampler: Sampler, batch: Batch
) -> HeldOut:
    frame, basis = batch.frame, model.layout.basis
    scores, values, ids = model.score(frame), actual(frame, basis), frame[ROW].to_numpy()
    _refuse_strict(model, frame, scores, row_counts)
    scored, rows = ~np.isnan(scores.fitted), scores.encoded.rows
    errors, weights = np.where(scored, values - scores.prediction, 0.0), weights_in(frame, basis) * scored
    if not np.abs(errors).max(initial=0.0) < 1e150:
        row = row_counts.numbers(ids)[~(np.abs(errors) < 1e150)][0]
        raise FitError(f"the error on held-out row {row:,} (from 0) is too large to hold.", "Check that row's values.")
    sums = {
        "absolute": weights @ np.abs(errors),
        "baseline_absolute": weights @ np.abs(values - baseline),
        "unseen": (scores.any_unseen & scored).sum(),
        **_coverage(model, level, scores, frame),
    }
    predictions = pl.DataFrame(  # of copies, or the writer would keep whole batches in memory
        {
            "row": row_counts.numbers(ids),
            "actual": values.copy(),
            "prediction": pl.Series(scores.prediction, nan_to_null=True),
        }
        | ({"weight": weights} if basis.weights else {})
    )
    checksums = {int(ids[0]) >> POSITION_BITS: holdout_checksum(ids & POSITION, values)} if len(ids) else {}
    found = Errors.of(values, errors, weights, rows.keys, rows.key_count)
    return HeldOut(found, Counter(sums), checksums, sampler(frame, draws_for(ids)), _worst(predictions), (predictions,))


def _refuse_strict(model: Model, frame: pl.DataFrame, scores: Scores, row_counts: RowCounts) -> None:
    for name in model.strict:
        unseen = scores.unseen.get((name,), False) & ~np.isnan(scores.fitted)
        if unseen.any():
            at = int(unseen.argmax())
            row, level = row_counts.numbers(frame[ROW].to_numpy())[at], column(frame, name)[at]
            raise DataError(
                f"held-out row {row:,} (from 0), column {quoted(name)}: {quoted(level)} is not among the levels seen.",
                f"Set features.{name}.unseen: average, or leave such rows out with load.where.",
            )


def _coverage(model: Model, level: float, scores: Scores, frame: pl.DataFrame) -> dict[str, Any]:
    basis = model.layout.basis
    targets, weights = fitted_scale(frame, basis), weights_in(frame, basis)
    misses = model.intervals.misses(scores.encoded.inputs, scores.fitted, targets, weights, level)
    has_interval = ~np.isnan(misses) & ~scores.any_unseen
    return {"with_interval": has_interval.sum(), "missed": misses[has_interval].sum()}


def score_held_out(model: Model, scanned: Scan, baseline: float, level: float, path: Path) -> HeldOut:
    """Return the errors on the held-out rows. The predictions are written as they come, and need not fit in memory."""
    score = partial(_score, model, level, baseline, scanned.row_counts, Sampler())
    held = score(Batch(scanned.sample.clear()))
    with table_writer(path, held.worst.schema, compress=False) as write:
        if not scanned.row_counts.test:
            return held
        for part in scanned.test.map(score, "Evaluating", merge=True):
            held += replace(part, predictions=())
            for frame in part.predictions:
                write(frame)
    return held
