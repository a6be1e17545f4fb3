"""A result in words and small tables, which the terminal and the report share."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lrpipe.config.metrics import MEASURES, METRICS, SIDES, Metric
from lrpipe.config.writing import as_inline
from lrpipe.design.terms import INTERCEPT
from lrpipe.runs import files
from lrpipe.stages.evaluate.assessment import Assessment
from lrpipe.stages.evaluate.evaluation import Evaluation
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.wording import counted, figure

_EQUATION_TERMS = 8


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def target_name(result: Evaluation) -> str:
    """Return the target's name on the fitted scale."""
    basis = result.model.layout.basis
    return basis.scale.label(basis.target)


def effect_units(result: Evaluation) -> str:
    basis = result.model.layout.basis
    return basis.target if basis.scale.is_linear else f"% of {basis.target}"


def has_learned_penalties(result: Evaluation) -> bool:
    return result.config.fit.shrink or result.model.layout.basis.has_penalties


def headline(result: Evaluation) -> str:
    fit, metrics = result.config.fit, result.metrics
    text = f"{estimator_for(fit).traits.title} for {target_name(result)}"
    if has_learned_penalties(result):
        text += f", with {figure(metrics['rank'], 3)} effective degrees of freedom"
    if fixed := [each.name for each in result.model.layout.basis.absorbed if not each.is_shrunk]:
        text += f", absorbing {' and '.join(fixed)}"
    if fit.alpha:
        text += f", alpha {figure(fit.alpha)}"
    if fit.solver == "gd":
        text += f", by gradient descent in {counted(int(metrics.get('iterations') or 0), 'iteration')}"
    if fit.by:
        text += f", one model for each {' and '.join(fit.by)} ({metrics['groups']:,})"
    return text


def selection_lines(result: Evaluation) -> Iterator[str]:
    if result.candidates is not None:
        chosen = [f"{key}={as_inline(value)}" for key, value in result.choices.items() if key != "fit.alpha"]
        chosen += [f"fit.alpha={figure(result.config.fit.alpha)}"] if result.config.fit.alpha else []
        yield f"Best of {result.candidates.height:,} by cross-validation: {', '.join(chosen)}"
    if result.model.before_refit:
        yield "The coefficients are refitted on the held-out rows too, and the metrics are from before that"


def auto(result: Evaluation) -> Table | None:
    if not result.auto or not result.auto.steps:
        return None
    words, errors = zip(*result.auto.steps, strict=True)
    changes = ["", *(f"{now / then - 1:+.1%}" if 0 < then < math.inf else "" for then, now in pairwise(errors))]
    return Table(
        ["search: auto", "RMSE", "change"], [list(row) for row in zip(words, map(figure, errors), changes, strict=True)]
    )


def auto_note(result: Evaluation) -> str:
    if not result.auto:
        return ""
    if not result.auto.steps:
        return f"search: auto changed nothing, as {result.auto.rows} were too few to judge by."
    note = f"Out of sample, on {result.auto.rows}. The outcome is in {files.CHOSEN}."
    if result.auto.is_limited:
        note += " Curves, shrinkage and interactions were not tried: they need one model, by exact least squares."
    return note


def coverage(result: Evaluation) -> Table | None:
    if result.coverage is None:
        return None
    rows = [[f"up to {figure(top)}", figure(count), share(held)] for top, count, held in result.coverage.iter_rows()]
    return Table(["prediction", "rows", f"inside the {result.model.level * 100:g}% interval"], rows)


def equation(result: Evaluation) -> list[str]:
    """Return the model's equation, in parts that a line may break between."""
    if result.config.fit.by or has_learned_penalties(result):
        names = [_as_function(result, name) for name in result.importance["feature"]] or ["1"]
        more = ["+ …"] if len(names) > _EQUATION_TERMS else []
        return [f"{target_name(result)} ~ {names[0]}", *(f"+ {name}" for name in names[1:_EQUATION_TERMS]), *more]
    used = result.coefficients.filter(pl.col("estimate") != 0)
    rank = pl.col("std_estimate").abs().fill_null(float("inf")).rank("ordinal", descending=True)
    parts = []
    for term, estimate in used.filter(rank <= _EQUATION_TERMS).select("term", "estimate").iter_rows():
        factor = "" if term == INTERCEPT else f" × [{term}]" if "=" in term else f" × {term}"
        parts.append(f"{'−' if estimate < 0 else '+'} {figure(abs(estimate))}{factor}")
    first = parts[0].removeprefix("+ ").replace("− ", "−", 1) if parts else "0"
    if left_out := used.height - len(parts):
        parts.append(f"+ {counted(left_out, 'smaller term')}")
    return [f"{target_name(result)} = {first}", *parts[1:], *(f"+ effect of {name}" for name in result.model.absorbed)]


def _as_function(result: Evaluation, name: str) -> str:
    is_curve = name in result.model.ranges and result.model.layout.basis.named[name].is_penalised
    return f"f({name})" if is_curve else name


def _measures(result: Evaluation | Assessment) -> dict[str, Metric]:
    """Return the measures that suit a model. Squared errors say little of a quantile."""
    names = ("pinball", "mae") if result.model.quantile else ("r2", "adj_r2", "rmse", "mse", "mae")
    return {name: MEASURES[name] for name in names}


def _side(result: Evaluation | Assessment, side: str) -> str:
    return "quantile only" if side == "baseline" and result.model.quantile else SIDES[side]


def absorbed(result: Evaluation) -> Table | None:
    """Return the spread of each absorbed category's effects, over its levels."""
    rows = []
    for name, each in result.model.absorbed.items():
        effects = result.model.layout.basis.scale.as_effect(each.effects[1:] - each.mean)
        counts = len(effects), int((each.levels.counts == 1).sum())
        rows.append([name, *map(figure, counts), *(figure(one, 3) for one in np.quantile(effects, [0.1, 0.5, 0.9]))])
    header = [f"effects, {effect_units(result)}", "levels", "of one row", "10th percentile", "median", "90th"]
    return Table(header, rows) if rows else None


def metrics(result: Evaluation) -> Table:
    found = result.metrics
    sides = {side: name for side, name in SIDES.items() if found.get(f"{side}_mse") is not None}

    def cell(key: str) -> str:
        value = found.get(key)
        if value is None:
            return "–" if key in found else ""
        if key.endswith("_mse"):  # its square root, just above, shows the SD
            return f"{value:.4g}" if value >= 1e7 else figure(value)
        plus_minus = f" ± {figure(found[f'{key}_std'], 2)}" if f"{key}_std" in found else ""
        return (f"{round(value, 4) + 0.0:.4f}" if key.endswith("r2") and value > -100 else figure(value)) + plus_minus

    rows = [[measure.label, *(cell(f"{side}_{key}") for side in sides)] for key, measure in _measures(result).items()]
    if result.model.quantile:
        rows.append(["at or below", *(share(found["test_below"]) if side == "test" else "" for side in sides)])
    rows.insert(2, ["within R²", *(cell("within_r2") if side == "train" else "" for side in sides)])
    return Table(["", *(_side(result, side) for side in sides)], [row for row in rows if any(row[1:])])


def p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else figure(value, 2)


def _statistic(result: Evaluation) -> str | None:
    """Return the name of the estimator's test statistic, if it has tests."""
    return estimator_for(result.config.fit).traits.statistic


def _inference(result: Evaluation, row: dict[str, Any]) -> list[str]:
    if row.get("held_at_zero"):
        return ["held at 0", "", "", "", ""][: len(_inference_header(result)) - 1]
    if not _statistic(result):
        return ["left out" if row["estimate"] is None else figure(row["estimate"])]
    if row["estimate"] is None:
        return ["left out", "", "", "", ""]
    interval = "–" if row["conf_low"] is None else f"{figure(row['conf_low'])} to {figure(row['conf_high'])}"
    return [
        figure(row["estimate"]),
        figure(row["std_error"]),
        figure(row["statistic"], 3),
        p_value(row["p_value"]),
        interval,
    ]


def _inference_header(result: Evaluation) -> list[str]:
    if statistic := _statistic(result):
        return ["term", "estimate", "std. error", statistic, "p", f"{result.config.evaluate.level * 100:g}% interval"]
    return ["term", "estimate"]


def cut(table: Table, most: int, total: int, file: str) -> Table:
    rows = table.rows[:most]
    if total > most:
        rows.append([f"… and {total - most:,} more in {file}", *("" for _ in table.header[1:])])
    return Table(table.header, rows)


def coefficients(result: Evaluation, most: int) -> Table:
    if result.config.fit.by:
        return _across_groups(result, most)
    columns = {"std_estimate": "standardised"} | ({"vif": "VIF"} if _statistic(result) else {})
    rows = [
        [row["term"], *_inference(result, row), *(figure(row[name], 3) for name in columns)]
        for row in result.coefficients.head(most).iter_rows(named=True)
    ]
    return cut(
        Table([*_inference_header(result), *columns.values()], rows),
        most,
        result.coefficients.height,
        files.COEFFICIENTS,
    )


def terms(result: Evaluation, most: int) -> Table:
    """Return the model for a screen. The coefficients of curves mean little one by one, so those show by feature."""
    if not has_learned_penalties(result) or result.config.fit.by or result.feature_tests is None:
        return _brief_coefficients(result, most)
    table = result.importance.join(result.feature_tests, "feature", "left", maintain_order="left")
    rows = [[name, figure(size, 3), figure(df, 3), p_value(p)] for name, size, df, _, p in table.iter_rows()]
    header = ["feature", f"importance, {effect_units(result)}", "df", "p"]
    return cut(Table(header, rows), most // 2, table.height, files.IMPORTANCE)


def _brief_coefficients(result: Evaluation, most: int) -> Table:
    """Return the coefficients for a screen, where a category of many levels takes one line, with its F test."""
    if result.config.fit.by:
        return _across_groups(result, most)
    header, rows, frame = _inference_header(result), [], result.coefficients
    tests = (
        dict(result.feature_tests.select("feature", "p_value").iter_rows()) if result.feature_tests is not None else {}
    )
    for part in frame.partition_by("feature"):
        if frame.height > most and part.height > 3 and "=" in part["term"][0]:
            name, estimates = part["feature"][0], part["estimate"].drop_nulls().to_list() or [None]
            line = [f"{name} ({part.height} terms)", f"{figure(min(estimates))} to {figure(max(estimates))}"]
            rows.append([*line, "", "", p_value(tests.get(name)), ""][: len(header)])
        else:
            rows += [[row["term"], *_inference(result, row)] for row in part.iter_rows(named=True)]
    return cut(Table(header, rows), most, len(rows), files.COEFFICIENTS)


def _across_groups(result: Evaluation, most: int) -> Table:
    estimate = pl.col("estimate")
    quantiles = [estimate.quantile(each, "linear").alias(str(each)) for each in (0.1, 0.5, 0.9)]
    by_term = result.coefficients.group_by("term", maintain_order=True).agg(estimate.count(), *quantiles)
    rows = [[term, *map(figure, rest)] for term, *rest in by_term.head(most).iter_rows()]
    return cut(
        Table(["term", "groups", "10th percentile", "median estimate", "90th percentile"], rows),
        most,
        by_term.height,
        files.COEFFICIENTS,
    )


def feature_tests(result: Evaluation, most: int) -> Table | None:
    if result.feature_tests is None or result.config.fit.by:
        return None
    rows = [
        [name, figure(df, 3), figure(f), p_value(p)] for name, df, f, p in result.feature_tests.head(most).iter_rows()
    ]
    return cut(Table(["feature", "df", "F", "p"], rows), most, result.feature_tests.height, files.FEATURE_TESTS)


def share(value: float | None) -> str:
    return "–" if value is None else f"{value:.1%}"


def assessed(result: Assessment) -> Table:
    """Return a saved model's metrics on new rows, beside those of predicting its training mean."""
    found = result.metrics
    rows = [
        [measure.label, figure(found[f"test_{key}"]), figure(found[f"baseline_{key}"])]
        for key, measure in _measures(result).items()
        if f"baseline_{key}" in found
    ]
    if result.model.quantile:
        rows.append(["at or below", share(found["test_below"]), ""])
    rows += [
        ["bias", figure(found["test_bias"]), ""],
        ["WAPE", share(found["test_wape"]), ""],
        [f"inside the {result.model.level * 100:g}% intervals", share(found["test_coverage"]), ""],
        ["largest drift, in SDs", figure(found["drift_max"], 2), ""],
    ]
    return Table(["", "model", _side(result, "baseline")], rows)


def slices(frame: pl.DataFrame | None, most: int) -> Table | None:
    """Return the slices of each column, with the largest errors first. The columns share `most` rows evenly."""
    if frame is None or frame.is_empty():
        return None
    loss, bias = ("pinball", "below") if "test_pinball" in frame else ("rmse", "bias")
    parts = [part.sort(f"test_{loss}", descending=True, nulls_last=True) for part in frame.partition_by("column")]
    rows = [
        [
            f"{row['column']}={'(null)' if row['value'] is None else row['value']}",
            *(figure(row[name]) for name in ("rows", f"test_{loss}", "test_mae")),
            figure(row["test_bias"]) if bias == "bias" else share(row["test_below"]),
            share(row["test_coverage"]),
        ]
        for part in parts
        for row in part.head(max(most // len(parts), 1)).iter_rows(named=True)
    ]
    return cut(
        Table(["slice", "rows", MEASURES[loss].label, "MAE", bias, "in intervals"], rows),
        len(rows),
        frame.height,
        files.SLICES,
    )


def drift(frame: pl.DataFrame, most: int) -> Table | None:
    rows = [[name, figure(size, 2)] for name, size, _ in frame.head(most).iter_rows()]
    return cut(Table(["feature", "drift"], rows), most, frame.height, files.DRIFT) if rows else None


def worst_rows(result: Evaluation | Assessment) -> Table | None:
    rows = [list(map(figure, row)) for row in result.worst.select("row", "actual", "prediction", "error").iter_rows()]
    return Table(["row (from 0)", "actual", "predicted", "error"], rows) if rows else None


def fates(result: Evaluation, most: int) -> Table:
    found, where = result.metrics, result.config.load.where
    rows = [
        ["read", found["rows_read"]],
        [f"filtered out by {where}" if where else "filtered out", found["rows_filtered"]],
    ]
    rows += [["dropped by validation", found["rows_dropped"]]]
    rows += [[f"… {each.column} {each.complaint}", each.rows] for each in result.validation.failures[:most]]
    rows += [["used for training", found["rows_train"]], ["held out", found["rows_test"]]]
    if found["rows_unseen"]:
        rows.append([f"… {METRICS['rows_unseen'].label}", found["rows_unseen"]])
    if found["rows_unscored"]:
        rows.append([METRICS["rows_unscored"].label, found["rows_unscored"]])
    return Table(["", "rows"], [[str(name), f"{count:,}"] for name, count in rows])
