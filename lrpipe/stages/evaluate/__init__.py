"""Evaluate: score the held-out rows, gather every metric and apply the gates."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lrpipe.design.encoding import actual, fitted_scale, weights_in
from lrpipe.design.group_keys import with_group_keys
from lrpipe.model.lineage import FileHoldout, file_checksum, stored_by_day
from lrpipe.model.model import Model
from lrpipe.numeric import Array
from lrpipe.numeric.metrics import Errors
from lrpipe.stages.evaluate.accuracy import slices_table
from lrpipe.stages.evaluate.evaluation import Diagnostics, Evaluation, Finding
from lrpipe.stages.evaluate.gates import apply_gates
from lrpipe.stages.evaluate.held_out import HeldOut, HeldOutPass, numbers_of, plain_numbers
from lrpipe.stages.fit import Fitted
from lrpipe.stages.scan import Scan
from lrpipe.stages.validate.verdict import Validation
from lrpipe.stream.columns import ROW
from lrpipe.stream.row_counts import RowCounts

__all__ = ["Evaluation", "Finding", "evaluate", "with_rows_shown"]


def evaluate(fitted: Fitted, scanned: Scan, validation: Validation, predictions: Path) -> Evaluation:
    config, model, row_counts = fitted.config, fitted.model, scanned.row_counts
    settings, window = config.evaluate, config.load.window
    dated_by = window.column if window and config.split.method in ("random", "column") else None
    scoring = HeldOutPass(model, row_counts, settings.slices, "drift_max" in settings.gates, dated_by)
    held = scoring.over(scanned.test, scanned.sample.clear(), predictions)
    files = {
        row_counts.origins[file].key: FileHoldout(rows=extent, held_out=file_checksum(held.checksums, file))
        for file, extent in row_counts.extents.items()
    }
    metrics = plain_numbers(_metrics(fitted, held, row_counts))
    table, costs = fitted.selection.table if fitted.selection else None, fitted.costs
    ends = zip(numbers_of(model), held.extremes.tolist(), strict=True)
    return Evaluation(
        config=config,
        model=replace(model, lineage=model.lineage.model_copy(update={"files": files})),
        metrics=metrics,
        coefficient_table=fitted.statistics.coefficients,
        feature_test_table=fitted.statistics.feature_tests,
        covariance=fitted.statistics.covariance,
        importance=fitted.importance,
        effects=fitted.effects,
        coverage=held.coverage.by_fifth(),
        groups=_groups(fitted, held.accuracy.errors) if model.layout.basis.by else None,
        slices=slices_table(held.slices, model.loss),
        candidates=table if table is not None and table.height > 1 else None,
        history=pl.DataFrame({"iteration": range(len(costs)), "cost": costs}) if costs else None,
        worst=held.worst_rows(),
        choices=fitted.selection.choices if fitted.selection else {},
        validation=validation,
        gates=apply_gates(settings.gates, metrics),
        diagnostics=_diagnostics(model, scanned.sample, held.sample.rows(), fitted.statistics.residual_rms),
        daily_checksums=stored_by_day(held.daily_checksums),
        held_out_extremes={name: (low, -negated) for name, (low, negated) in ends if not np.isnan(low)},
        rows_inestimable=int(held.sums["inestimable"]),
    )


def with_rows_shown(result: Evaluation, named: pl.DataFrame) -> Evaluation:
    """Return the result with some training rows among those that are plotted."""
    before = result.diagnostics
    test = before.values.filter(before.rows["held_out"])
    train = pl.concat([before.values.filter(~before.rows["held_out"]), named]).unique(ROW, maintain_order=True)
    after = _diagnostics(result.model, train, test, before.residual_rms)
    is_named = after.values[ROW].is_in(named[ROW].implode())
    return replace(result, diagnostics=replace(after, rows=after.rows.with_columns(is_named=is_named)))


def _sides(train: Errors, test: Errors, rank: Array) -> dict[str, Array]:
    return {
        f"{side}_{name}": value
        for side, errors in (("train", train), ("test", test))
        for name, value in errors.metrics(rank).items()
    }


def _metrics(fitted: Fitted, held: HeldOut, row_counts: RowCounts) -> dict[str, Any]:
    model = fitted.model
    train, rank = fitted.errors.only(model.has_model).pooled(), model.rank or 0
    metrics = {
        **row_counts.metrics(),
        **{f"train_{name}": value for name, value in train.metrics(rank).items()},
        **held.metrics(model),
        "rows_unscored": row_counts.train + row_counts.test - int(train.rows[0] + held.accuracy.errors.rows.sum()),
        "rank": rank,
    }
    if model.layout.basis.by:
        metrics |= {"groups": len(model.has_model), "groups_unfitted": (~model.has_model).sum()}
    else:
        metrics |= fitted.statistics.overall
    if fitted.selection:
        winner = fitted.selection.table.filter("winner").row(0, named=True)
        metrics |= {name: value for name, value in winner.items() if name.startswith("cv_")}
    extras = {
        "train_pinball": fitted.pinball,
        "alpha": fitted.config.fit.alpha,
        "iterations": len(fitted.costs) - 1 if fitted.costs else None,
    }
    return metrics | {name: value for name, value in extras.items() if value is not None}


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


def _diagnostics(model: Model, train: pl.DataFrame, test: pl.DataFrame, residual_rms: float) -> Diagnostics:
    basis, frame = model.layout.basis, pl.concat([train, test], rechunk=True)
    scores, weights = model.score(frame), weights_in(frame, basis)
    with np.errstate(divide="ignore", invalid="ignore"):  # `search: auto` takes a log without seeing held-out rows
        target = fitted_scale(frame, basis)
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
            "is_named": False,
        }
    )
    scored = np.isfinite(target - scores.fitted)
    return Diagnostics(rows.filter(scored), frame.filter(scored), residual_rms)
