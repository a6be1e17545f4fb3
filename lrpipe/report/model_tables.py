"""A fitted model as an equation and in small tables, which the terminal and the report share."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from lrpipe.design.terms import INTERCEPT
from lrpipe.report.tables import Table, cut, effect_units, has_learned_penalties, is_sparse, target_name
from lrpipe.runs import files
from lrpipe.stages.evaluate.evaluation import Evaluation
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.wording import figure

_EQUATION_TERMS = 8
_LOST_TO_ROUNDING = 1e-4  # of the target's SD, at most, by an equation's digits


def equation(result: Evaluation) -> list[str]:
    """Return the model's equation, in parts that a line may break between. One that is too long has only names."""
    used = None if result.config.fit.by else result.coefficients.filter(pl.col("estimate") != 0)
    if used is None or has_learned_penalties(result) or used.height > _EQUATION_TERMS:
        names = [_as_function(result, name) for name in result.importance["feature"]] or ["1"]
        more = ["+ …"] if len(names) > _EQUATION_TERMS else []
        return [f"{target_name(result)} ~ {names[0]}", *(f"+ {name}" for name in names[1:_EQUATION_TERMS]), *more]
    parts, digits = [], _digits(result, used)
    for term, estimate in used.select("term", "estimate").iter_rows():
        factor = "" if term == INTERCEPT else f" × [{term}]" if "=" in term else f" × {term}"
        parts.append(f"{'−' if estimate < 0 else '+'} {figure(abs(estimate), digits)}{factor}")
    first = parts[0].removeprefix("+ ").replace("− ", "−", 1) if parts else "0"
    return [f"{target_name(result)} = {first}", *parts[1:], *(f"+ effect of {name}" for name in result.model.absorbed)]


def _digits(result: Evaluation, used: pl.DataFrame) -> int:
    """Return how many digits reproduce the model. The terms of a squared year cancel, and so need many."""
    ranges, rows = result.model.ranges, result.diagnostics.rows
    reach = {name: max(abs(each.low), abs(each.high)) for name, each in ranges.items()}

    def most(term: str) -> float:
        factors = [(part, "1") if part in reach else part.partition("^")[::2] for part in term.split(":")]
        return math.prod(reach.get(name, 1.0) ** (int(power) if power.isdigit() else 1) for name, power in factors)

    largest = sum(abs(estimate) * most(term) for term, estimate in used.select("term", "estimate").iter_rows())
    spread = float(np.std(rows["target"].to_numpy())) if rows.height else 0.0
    lost = largest / spread if spread else 1.0
    return int(np.clip(np.ceil(np.log10(max(lost, 1.0) / _LOST_TO_ROUNDING) - 1), 4, 17))


def reading_notes(result: Evaluation) -> Iterator[str]:
    """Yield what it takes to get from the coefficients to a prediction."""
    model = result.model
    if model.layout.basis.by:
        return
    references, listed_terms = [], set(result.coefficients["term"])
    for each in model.layout.basis.coded:
        counts = model.counts[0, model.layout.index[each.name,]][1:]
        unlisted = [
            f"{each.name}={'(null)' if level is None else level}"
            for level, count in zip(model.layout.levels[each.name], counts, strict=True)
            if count
            and level not in (each.rare or ())
            and count >= (result.config.all_features()[each.name].min_count or 0)
        ]
        references += [name for name in unlisted if name not in listed_terms][:1]
    if references and not has_learned_penalties(result):
        yield f"Each level is measured from its category's reference: {', '.join(references)}."
    if not model.layout.basis.scale.is_linear:
        yield f"A prediction is exp of the fit, times the smearing factor of {figure(float(model.smearing[0]), 6)}."


def _as_function(result: Evaluation, name: str) -> str:
    is_curve = name in result.model.ranges and result.model.layout.basis.named[name].is_penalised
    return f"f({name})" if is_curve else name


def absorbed(result: Evaluation) -> Table | None:
    """Return the spread of each absorbed category's effects, over its levels."""
    rows = []
    for name, each in result.model.absorbed.items():
        effects = result.model.layout.basis.scale.as_effect(each.effects[1:] - each.mean)
        counts = len(effects), int((each.levels.counts == 1).sum())
        rows.append([name, *map(figure, counts), *(figure(one, 3) for one in np.quantile(effects, [0.1, 0.5, 0.9]))])
    header = [f"effects, {effect_units(result)}", "levels", "of one row", "10th percentile", "median", "90th"]
    return Table(header, rows) if rows else None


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


def coefficients(result: Evaluation, most: int) -> Table:
    if result.config.fit.by:
        return _across_groups(result, most)
    columns = {"std_estimate": "standardised"} | ({"vif": "VIF"} if _statistic(result) else {})
    rows = [
        [row["term"], *_inference(result, row), *(figure(row[name], 3) for name in columns)]
        for row in result.coefficients.sort(pl.col("term").str.contains("="), maintain_order=True)
        .head(most)
        .iter_rows(named=True)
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
    if is_sparse(result):
        frame = frame.filter(pl.col("estimate") != 0)
    for part in sorted(frame.partition_by("feature"), key=lambda part: "=" in part["term"][0]):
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
    by_term = result.by_term("estimate", estimate.count(), *quantiles)
    rows = [[term, *map(figure, rest)] for term, *rest in by_term.head(most).iter_rows()]
    return cut(
        Table(["term", "groups", "10th percentile", "median estimate", "90th percentile"], rows),
        most,
        by_term.height,
        files.COEFFICIENTS,
    )


def feature_tests(result: Evaluation, most: int) -> Table | None:
    if result.config.fit.by or result.feature_tests is None:
        return None
    rows = [
        [name, figure(df, 3), figure(f), p_value(p)] for name, df, f, p in result.feature_tests.head(most).iter_rows()
    ]
    return cut(Table(["feature", "df", "F", "p"], rows), most, result.feature_tests.height, files.FEATURE_TESTS)
