"""The pass over the held-out rows."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.design.encoding import actual, weights_in
from lrpipe.errors import DataError, FitError
from lrpipe.inputs.cells import as_numbers
from lrpipe.io.writers import table_writer
from lrpipe.model.drift import Profile
from lrpipe.model.lineage import checksums_by_day, checksums_by_file
from lrpipe.model.model import Model
from lrpipe.model.regression import Scores
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.splitmix import lowest
from lrpipe.stages.evaluate.accuracy import Accuracy, Outcomes, Slices
from lrpipe.stages.evaluate.coverage import Coverage
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW, column
from lrpipe.stream.merging import by_key
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.sample import Sample, Sampler, draws_for
from lrpipe.stream.stream import Stream
from lrpipe.wording import quoted

_WORST_ROWS = 10


@dataclass(frozen=True)
class HeldOut:
    accuracy: Accuracy  # of each group
    coverage: Coverage
    slices: Mapping[str, Slices]
    sums: Counter[str]
    profile: Profile | None
    checksums: Mapping[int, int]  # by file
    daily_checksums: Mapping[date, int]
    sample: Sample
    worst: pl.DataFrame
    predictions: tuple[pl.DataFrame, ...]
    extremes: Array  # as a summary has them, but of the values as they were read

    def __add__(self, other: "HeldOut") -> "HeldOut":
        return HeldOut(
            self.accuracy + other.accuracy,
            self.coverage + other.coverage,
            by_key(self.slices, other.slices),
            self.sums + other.sums,
            self.profile + other.profile if self.profile and other.profile else None,
            by_key(self.checksums, other.checksums),
            by_key(self.daily_checksums, other.daily_checksums),
            self.sample + other.sample,
            _worst(pl.concat([self.worst, other.worst])),
            self.predictions + other.predictions,
            np.fmin(self.extremes, other.extremes),
        )

    def metrics(self, model: Model) -> dict[str, Any]:
        """Return the metrics that need no training rows. Those that an old model lacks the facts for are undefined."""
        accuracy = self.accuracy.pooled()
        errors = accuracy.errors
        mean_only = replace(errors, sse=errors.sse_around(_baseline(model))).metrics()
        fifths = self.coverage.by_fifth()
        found = {
            **accuracy.metrics(model.loss, np.array(model.rank or np.nan)),
            "test_coverage_min": None if fifths is None else fifths["coverage"].min(),
            **{f"baseline_{name}": mean_only[name] for name in ("mse", "rmse", "r2")},
            "baseline_mae": ratio(self.sums["baseline_absolute"], errors.weight * (model.target_mean is not None)),
            "rows_unseen": int(self.sums["unseen"]),
        }
        if model.quantile:
            found["baseline_pinball"] = ratio(self.sums["baseline_loss"], errors.weight)
        return found | ({"drift_max": self.profile.largest_drift(model)} if self.profile else {})

    def worst_rows(self) -> pl.DataFrame:
        worst = self.worst.with_columns(error=pl.col("actual") - pl.col("prediction"))
        return worst.sort(-pl.col("error").abs(), "row")


def plain_numbers(metrics: Mapping[str, Any]) -> dict[str, float | None]:
    """Return metrics as Python's numbers, with None for those that are undefined."""
    numbers = {name: np.asarray(value).item() for name, value in metrics.items()}
    return {name: each if each is not None and math.isfinite(each) else None for name, each in numbers.items()}


def _baseline(model: Model) -> float:
    """Return what a model with no features would predict."""
    if model.quantile:
        return model.quantile.of_target
    return np.nan if model.target_mean is None else model.target_mean


def numbers_of(model: Model) -> list[str]:
    return [*(each.name for each in model.layout.basis.dense), model.target]


def _extremes(frame: pl.DataFrame, names: list[str]) -> Array:
    columns = (as_numbers(column(frame, name)).to_numpy() for name in names)
    return np.array([(np.fmin.reduce(each, initial=np.nan), -np.fmax.reduce(each, initial=np.nan)) for each in columns])


def _worst(predictions: pl.DataFrame) -> pl.DataFrame:
    sizes = np.abs(predictions["actual"].to_numpy() - predictions["prediction"].to_numpy())
    places = lowest(-sizes, _WORST_ROWS)  # NaN, where there is no prediction, sorts last
    return predictions[places].drop_nulls()


@dataclass(frozen=True)
class HeldOutPass:
    model: Model
    row_counts: RowCounts
    slices: tuple[str, ...]
    measures_drift: bool
    dated_by: str | None = None  # the column by whose days the rows are to have checksums too
    sampler: Sampler = field(default_factory=Sampler)

    def over(self, rows: Stream, no_rows: pl.DataFrame, path: Path) -> HeldOut:
        """Return the errors on the rows. The predictions are written as they come, and need not fit in memory."""
        held = self(Batch(no_rows))
        with table_writer(path, held.worst.schema, compress=False) as write:
            if not self.row_counts.test:
                return held
            for part in rows.map(self, "Evaluating", merge=True):
                held += replace(part, predictions=())
                for frame in part.predictions:
                    write(frame)
        memory.give_back()
        return held

    def __call__(self, batch: Batch) -> HeldOut:
        model, frame, basis = self.model, batch.frame, self.model.layout.basis
        scores, ids = model.score(frame), frame[ROW].to_numpy()
        self._refuse_strict(frame, scores)
        outcomes, rows = self._outcomes(frame, scores), scores.encoded.rows
        sums = {
            "baseline_absolute": outcomes.weights @ np.abs(outcomes.actual - _baseline(model)),
            "baseline_loss": outcomes.weights @ model.loss.of(outcomes.actual - _baseline(model)),
            "inestimable": model.is_inestimable(scores).sum(),
            "unseen": (scores.any_unseen & (outcomes.weights > 0)).sum(),
        }
        predictions = pl.DataFrame(  # of copies, or the writer would keep whole batches in memory
            {
                "row": self.row_counts.numbers(ids),
                "actual": outcomes.actual.copy(),
                "prediction": pl.Series(scores.prediction, nan_to_null=True),
            }
            | ({"weight": outcomes.weights} if basis.weights else {})
        )
        return HeldOut(
            Accuracy.of(outcomes, rows.keys, rows.key_count),
            Coverage.of(scores.prediction, outcomes.misses),
            {name: Slices.of(name, column(frame, name), outcomes) for name in self.slices},
            Counter(sums),
            Profile.of(model, frame, scores) if self.measures_drift else None,
            checksums_by_file(ids, outcomes.actual),
            checksums_by_day(frame, self.dated_by, outcomes.actual, self.row_counts.origins) if self.dated_by else {},
            self.sampler(frame, draws_for(ids)),
            _worst(predictions),
            (predictions,),
            _extremes(frame, numbers_of(model)),
        )

    def _outcomes(self, frame: pl.DataFrame, scores: Scores) -> Outcomes:
        basis, scored = self.model.layout.basis, ~np.isnan(scores.fitted)
        values, weights = actual(frame, basis), weights_in(frame, basis)
        errors = np.where(scored, values - scores.prediction, 0.0)
        if not np.abs(errors).max(initial=0.0) < 1e150:
            row = self.row_counts.numbers(frame[ROW].to_numpy())[~(np.abs(errors) < 1e150)][0]
            problem = f"the error on held-out row {row:,} (from 0) is too large to hold."
            raise FitError(problem, "Check that row's values.")
        return Outcomes(values, errors, weights * scored, self._misses(scores, values, weights))

    def _misses(self, scores: Scores, values: Array, weights: Array) -> Array:
        model = self.model
        with np.errstate(divide="ignore", invalid="ignore"):  # a saved model of a log may meet an actual of 0 or less
            targets = np.fmax(model.layout.basis.scale.to_fitted(values), -np.inf)
        misses = model.intervals.misses(scores.encoded, scores.fitted, targets, scores.weights(weights), model.level)
        misses[(misses == 1) & (np.abs(targets - scores.fitted) <= 1e-12 * np.abs(scores.fitted))] = (
            0.0  # only rounding
        )
        return np.where(scores.any_unseen, np.nan, misses)

    def _refuse_strict(self, frame: pl.DataFrame, scores: Scores) -> None:
        for name in self.model.strict:
            unseen = scores.unseen.get((name,), False) & ~np.isnan(scores.fitted)
            if unseen.any():
                at = int(unseen.argmax())
                row, level = self.row_counts.numbers(frame[ROW].to_numpy())[at], column(frame, name)[at]
                raise DataError(
                    f"held-out row {row:,} (from 0), column {quoted(name)}: {quoted(level)} is not among the levels "
                    "seen.",
                    f"Set features.{name}.unseen: average, or leave such rows out with load.where.",
                )
