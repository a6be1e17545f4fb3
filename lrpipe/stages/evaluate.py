"""Evaluate: score the held-out rows, gather every metric and apply the gates."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lrpipe.config.settings import Gate
from lrpipe.data.cells import as_numbers
from lrpipe.data.columns import POSITION, POSITION_BITS, ROW, column
from lrpipe.data.ledger import Ledger
from lrpipe.data.merging import by_key
from lrpipe.data.output import table_writer
from lrpipe.data.sample import Sample, Sampler
from lrpipe.data.stream import Batch
from lrpipe.errors import DataError, FitError
from lrpipe.model.encoding import actual, fitted_scale
from lrpipe.model.fitted import FileMark, Model, Scores
from lrpipe.model.marks import checksum, reduced
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.metrics import Errors
from lrpipe.numeric.mixer import lowest
from lrpipe.result import Diagnostics, Fitted, GateResult, Result, Validation, keyed
from lrpipe.stages.survey import Survey
from lrpipe.wording import quoted

_WORST_ROWS = 10


@dataclass(frozen=True)
class _HeldOut:
    errors: Errors
    sums: Counter[str]
    checksums: Mapping[int, int]
    sample: Sample
    worst: pl.DataFrame
    predictions: tuple[pl.DataFrame, ...]

    def __add__(self, other: "_HeldOut") -> "_HeldOut":
        return _HeldOut(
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


def _weights(model: Model, frame: pl.DataFrame) -> Array:
    name = model.layout.basis.weights
    return as_numbers(column(frame, name)).to_numpy() if name else np.ones(frame.height)


def _judge(
    model: Model, margins: Array | None, baseline: float, ledger: Ledger, sampler: Sampler, batch: Batch
) -> _HeldOut:
    frame, basis = batch.frame, model.layout.basis
    scores, values, ids = model.score(frame), actual(frame, basis), frame[ROW].to_numpy()
    _refuse_strict(model, frame, scores, ledger)
    scored, rows = ~np.isnan(scores.linear), scores.encoded.rows
    errors, weights = np.where(scored, values - scores.prediction, 0.0), _weights(model, frame) * scored
    if not np.abs(errors).max(initial=0.0) < 1e150:
        row = ledger.numbers(ids)[~(np.abs(errors) < 1e150)][0]
        raise FitError(f"the error on held-out row {row:,} (from 0) is too large to hold.", "Check that row's values.")
    sums = {
        "absolute": weights @ np.abs(errors),
        "baseline_absolute": weights @ np.abs(values - baseline),
        "unseen": (scores.any_unseen & scored).sum(),
        **(_coverage(model, margins, scores, frame) if margins is not None else {}),
    }
    predictions = pl.DataFrame(  # of copies, or the writer would keep whole batches in memory
        {
            "row": ledger.numbers(ids),
            "actual": values.copy(),
            "prediction": pl.Series(scores.prediction, nan_to_null=True),
        }
        | ({"weight": weights} if basis.weights else {})
    )
    checksums = {int(ids[0]) >> POSITION_BITS: checksum(ids & POSITION, values)} if len(ids) else {}
    found = Errors.of(values, errors, weights, rows.keys, rows.key_count)
    return _HeldOut(found, Counter(sums), checksums, sampler(frame), _worst(predictions), (predictions,))


def _refuse_strict(model: Model, frame: pl.DataFrame, scores: Scores, ledger: Ledger) -> None:
    for name in model.strict:
        for at in np.flatnonzero(scores.unseen.get((name,), False) & ~np.isnan(scores.linear))[:1].tolist():
            row, level = ledger.numbers(frame[ROW].to_numpy())[at], column(frame, name)[at]
            raise DataError(
                f"held-out row {row:,} (from 0), column {quoted(name)}: {quoted(level)} is not among the levels seen.",
                f"Set features.{name}.unseen: average, or leave such rows out with load.where.",
            )


def _coverage(model: Model, margins: Array, scores: Scores, frame: pl.DataFrame) -> dict[str, Any]:
    rows, weights = scores.encoded.inputs, _weights(model, frame)
    misses = np.abs(fitted_scale(frame, model.layout.basis) - scores.linear)
    has_interval = ~np.isnan(misses + rows.pick(margins)) & ~scores.any_unseen
    # Leverage only widens an interval, so it is needed just for the rows that miss without it.
    doubtful = np.flatnonzero(has_interval & (misses * np.sqrt(weights) > rows.pick(margins)))
    missed = misses[doubtful] > model.half_widths(rows.take(doubtful), weights[doubtful], margins)
    return {"with_interval": has_interval.sum(), "missed": missed.sum()}


def evaluate(fitted: Fitted, seen: Survey, validation: Validation, folder: Path) -> Result:
    """Writes predictions.parquet as it goes, since the held-out rows need not fit in memory."""
    model, ledger = fitted.model, seen.ledger
    margins = model.margins(fitted.config.evaluate.level) if model.intervals else None
    baseline = float(fitted.errors.pooled().mean[0])
    judge = partial(_judge, model, margins, baseline, ledger, Sampler())
    held = judge(Batch(seen.sample.clear()))
    with table_writer(folder / "predictions.parquet", held.worst.schema, compress=False) as write:
        for part in seen.test.map(judge, "Evaluating", merge=True) if ledger.test else ():
            held += replace(part, predictions=())
            for frame in part.predictions:
                write(frame)
    marks = {
        each.key: FileMark(rows=ledger.rows_of(each.number), held_out=reduced(held.checksums, each.number))
        for each in ledger.origins
    }
    metrics = {
        name: _plain(value) for name, value in (ledger.metrics() | _metrics(fitted, held, baseline, ledger)).items()
    }
    table, costs = fitted.selection.table if fitted.selection else None, fitted.costs
    return Result(
        config=fitted.config,
        model=replace(model, lineage=model.lineage.model_copy(update={"files": marks})),
        metrics=metrics,
        coefficients=fitted.statistics.coefficients,
        feature_tests=fitted.statistics.feature_tests,
        groups=_groups(fitted, held.errors) if model.layout.basis.by else None,
        candidates=table if table is not None and table.height > 1 else None,
        history=pl.DataFrame({"iteration": range(len(costs)), "cost": costs}) if costs else None,
        worst=held.worst.with_columns(error=pl.col("actual") - pl.col("prediction")).sort(
            -pl.col("error").abs(), "row"
        ),
        choices=fitted.selection.choices if fitted.selection else {},
        validation=validation,
        gates=[_gate(name, gate, metrics.get(name)) for name, gate in fitted.config.evaluate.gates.items()],
        diagnostics=_diagnostics(fitted, seen.sample, held.sample.rows()),
    )


def _sides(train: Errors, test: Errors, rank: Array) -> dict[str, Array]:
    return {
        f"{side}_{name}": value
        for side, errors in (("train", train), ("test", test))
        for name, value in errors.metrics(rank).items()
    }


def _metrics(fitted: Fitted, held: _HeldOut, baseline: float, ledger: Ledger) -> dict[str, Any]:
    model, sums, test = fitted.model, held.sums, held.errors.pooled()
    train, rank = fitted.errors.only(model.fitted).pooled(), fitted.rank[model.fitted].sum()
    flat = replace(test, sse=test.around(baseline)).metrics()
    metrics = {
        **_sides(train, test, rank),
        "test_mae": ratio(sums["absolute"], test.weight),
        "test_coverage": 1 - ratio(sums["missed"], sums["with_interval"]),
        **{f"baseline_{name}": flat[name] for name in ("mse", "rmse", "r2")},
        "baseline_mae": ratio(sums["baseline_absolute"], test.weight),
        "rows_unseen": int(sums["unseen"]),
        "rows_unscored": ledger.train + ledger.test - int(train.rows[0] + test.rows[0]),
        "rank": rank,
    }
    if model.layout.basis.by:
        metrics |= {"groups": len(model.fitted), "groups_unfitted": (~model.fitted).sum()}
    else:
        metrics |= fitted.statistics.overall
    if fitted.selection:
        winner = fitted.selection.table.filter("winner").row(0, named=True)
        metrics |= {name: value for name, value in winner.items() if name.startswith("cv_")}
    extras = {"alpha": fitted.config.fit.alpha, "iterations": len(fitted.costs) - 1 if fitted.costs else None}
    return metrics | {name: value for name, value in extras.items() if value is not None}


def _plain(value: Any) -> float | None:
    number: float | None = np.asarray(value).item()
    return number if number is not None and math.isfinite(number) else None


def _groups(fitted: Fitted, test: Errors) -> pl.DataFrame:
    has_model = fitted.model.fitted
    measures: Mapping[str, Array] = {**_sides(fitted.errors, test, fitted.rank), **fitted.statistics.overall}
    frame = pl.DataFrame(
        {
            "rows_train": fitted.errors.rows.astype(np.int64),
            "rows_test": test.rows.astype(np.int64),
            **{name: pl.Series(np.where(has_model, each, np.nan), nan_to_null=True) for name, each in measures.items()},
            "note": pl.Series([None if each else "too few rows for a model" for each in has_model], dtype=pl.String),
        }
    )
    return keyed(frame, fitted.model.layout, np.arange(len(has_model)))


def _gate(metric: str, gate: Gate, value: float | None) -> GateResult:
    bounds = " and ".join(
        f"{words} {bound:g}" for words, bound in (("at least", gate.min), ("at most", gate.max)) if bound is not None
    )
    passed = value is not None and (gate.min is None or value >= gate.min) and (gate.max is None or value <= gate.max)
    return GateResult(metric, value, bounds, passed)


def _diagnostics(fitted: Fitted, train: pl.DataFrame, test: pl.DataFrame) -> Diagnostics:
    model, frame = fitted.model, pl.concat([train, test], rechunk=True)
    scores, weights, target = (
        model.score(frame),
        _weights(model, frame),
        fitted_scale(frame, model.layout.basis),
    )
    rows = pl.DataFrame(
        {
            "held_out": np.arange(frame.height) >= train.height,
            "actual": actual(frame, model.layout.basis),
            "prediction": scores.prediction,
            "target": target,
            "fitted": scores.linear,
            "residual": (target - scores.linear) * np.sqrt(weights),
            "leverage": model.leverage(scores.encoded.inputs) * weights
            if model.intervals
            else np.full(frame.height, np.nan),
        }
    )
    scored = ~np.isnan(scores.linear)
    return Diagnostics(rows.filter(scored), frame.filter(scored), fitted.statistics.residual_rms)
