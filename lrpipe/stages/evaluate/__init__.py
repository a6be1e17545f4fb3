"""Evaluate: score the held-out rows, gather every metric, apply the gates and look for what is wrong."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lrpipe.config.settings import Gate
from lrpipe.design.encoding import actual, fitted_scale, weights_in
from lrpipe.model.lineage import FileHoldout, file_checksum
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.metrics import Errors
from lrpipe.stages.evaluate.evaluation import Diagnostics, Evaluation, Finding, GateResult
from lrpipe.stages.evaluate.findings import findings
from lrpipe.stages.evaluate.held_out import HeldOut, score_held_out
from lrpipe.stages.fit import Fitted
from lrpipe.stages.fit.statistics import with_group_keys
from lrpipe.stages.scan import Scan
from lrpipe.stages.validate.verdict import Validation
from lrpipe.stream.row_counts import RowCounts

__all__ = ["Evaluation", "Finding", "evaluate"]


def evaluate(
    fitted: Fitted, scanned: Scan, validation: Validation, about_data: list[Finding], predictions: Path
) -> Evaluation:
    model, row_counts = fitted.model, scanned.row_counts
    baseline = float(fitted.errors.pooled().mean[0])
    held = score_held_out(model, scanned, baseline, fitted.config.evaluate.level, predictions)
    files = {
        each.key: FileHoldout(rows=row_counts.rows_of(each.number), held_out=file_checksum(held.checksums, each.number))
        for each in row_counts.origins
    }
    metrics = {name: _plain(value) for name, value in _metrics(fitted, held, baseline, row_counts).items()}
    worst = held.worst.with_columns(error=pl.col("actual") - pl.col("prediction"))
    table, costs = fitted.selection.table if fitted.selection else None, fitted.costs
    evaluation = Evaluation(
        config=fitted.config,
        model=replace(model, lineage=model.lineage.model_copy(update={"files": files})),
        metrics=metrics,
        coefficients=fitted.statistics.coefficients,
        feature_tests=fitted.statistics.feature_tests,
        groups=_groups(fitted, held.errors) if model.layout.basis.by else None,
        candidates=table if table is not None and table.height > 1 else None,
        history=pl.DataFrame({"iteration": range(len(costs)), "cost": costs}) if costs else None,
        worst=worst.sort(-pl.col("error").abs(), "row"),
        choices=fitted.selection.choices if fitted.selection else {},
        validation=validation,
        gates=[_gate(name, gate, metrics.get(name)) for name, gate in fitted.config.evaluate.gates.items()],
        diagnostics=_diagnostics(fitted, scanned.sample, held.sample.rows()),
    )
    return replace(evaluation, findings=findings(evaluation, about_data))


def _sides(train: Errors, test: Errors, rank: Array) -> dict[str, Array]:
    return {
        f"{side}_{name}": value
        for side, errors in (("train", train), ("test", test))
        for name, value in errors.metrics(rank).items()
    }


def _metrics(fitted: Fitted, held: HeldOut, baseline: float, row_counts: RowCounts) -> dict[str, Any]:
    model, sums, test = fitted.model, held.sums, held.errors.pooled()
    train, rank = fitted.errors.only(model.has_model).pooled(), fitted.rank[model.has_model].sum()
    mean_only = replace(test, sse=test.sse_around(baseline)).metrics()
    metrics = {
        **row_counts.metrics(),
        **_sides(train, test, rank),
        "test_mae": ratio(sums["absolute"], test.weight),
        "test_coverage": 1 - ratio(sums["missed"], sums["with_interval"]),
        **{f"baseline_{name}": mean_only[name] for name in ("mse", "rmse", "r2")},
        "baseline_mae": ratio(sums["baseline_absolute"], test.weight),
        "rows_unseen": int(sums["unseen"]),
        "rows_unscored": row_counts.train + row_counts.test - int(train.rows[0] + test.rows[0]),
        "rank": rank,
    }
    if model.layout.basis.by:
        metrics |= {"groups": len(model.has_model), "groups_unfitted": (~model.has_model).sum()}
    else:
        metrics |= fitted.statistics.overall
    if fitted.selection:
        winner = fitted.selection.table.filter("winner").row(0, named=True)
        metrics |= {name: value for name, value in winner.items() if name.startswith("cv_")}
    extras = {"alpha": fitted.config.fit.alpha, "iterations": len(fitted.costs) - 1 if fitted.costs else None}
    return metrics | {name: value for name, value in extras.items() if value is not None}


def _plain(value: Any) -> float | None:
    """Return a Python number, or None for one that is undefined."""
    number: float | None = np.asarray(value).item()
    return number if number is not None and math.isfinite(number) else None


def _groups(fitted: Fitted, test: Errors) -> pl.DataFrame:
    has_model = fitted.model.has_model
    measures: Mapping[str, Array] = {**_sides(fitted.errors, test, fitted.rank), **fitted.statistics.overall}
    frame = pl.DataFrame(
        {
            "rows_train": fitted.errors.rows.astype(np.int64),
            "rows_test": test.rows.astype(np.int64),
            **{name: pl.Series(np.where(has_model, each, np.nan), nan_to_null=True) for name, each in measures.items()},
            "note": pl.Series([None if each else "too few rows for a model" for each in has_model], dtype=pl.String),
        }
    )
    return with_group_keys(frame, fitted.model.layout, np.arange(len(has_model)))


def _gate(metric: str, gate: Gate, value: float | None) -> GateResult:
    bounds = " and ".join(
        f"{words} {bound:g}" for words, bound in (("at least", gate.min), ("at most", gate.max)) if bound is not None
    )
    passed = value is not None and (gate.min is None or value >= gate.min) and (gate.max is None or value <= gate.max)
    return GateResult(metric, value, bounds, passed)


def _diagnostics(fitted: Fitted, train: pl.DataFrame, test: pl.DataFrame) -> Diagnostics:
    model, basis, frame = fitted.model, fitted.model.layout.basis, pl.concat([train, test], rechunk=True)
    scores, weights, target = model.score(frame), weights_in(frame, basis), fitted_scale(frame, basis)
    leverage = model.intervals.leverage(scores.encoded.inputs)
    rows = pl.DataFrame(
        {
            "held_out": np.arange(frame.height) >= train.height,
            "actual": actual(frame, basis),
            "prediction": scores.prediction,
            "target": target,
            "fitted": scores.fitted,
            "residual": (target - scores.fitted) * np.sqrt(weights),
            "leverage": leverage * weights,
        }
    )
    scored = ~np.isnan(scores.fitted)
    return Diagnostics(rows.filter(scored), frame.filter(scored), fitted.statistics.residual_rms)
