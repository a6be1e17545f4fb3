"""A result in words and small tables, which the terminal and the report share."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import polars as pl
import polars.selectors as cs

from lrpipe.config.metrics import MEASURES, METRICS, SIDES, Metric, criterion
from lrpipe.config.writing import as_inline
from lrpipe.design.terms import INTERCEPT
from lrpipe.runs import files
from lrpipe.stages.evaluate.assessment import Assessment
from lrpipe.stages.evaluate.evaluation import Evaluation
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.wording import counted, figure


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


def is_sparse(result: Evaluation) -> bool:
    """Return whether the penalty is one that sets coefficients to zero."""
    return result.config.fit.model in ("lasso", "elastic_net")


def verdict(result: Evaluation) -> str:
    """Return whether the model is good, in a sentence."""
    loss, found = result.model.loss, result.metrics
    name = "pinball" if result.model.quantile else "rmse"
    error, baseline = found.get(f"test_{name}"), found.get(f"baseline_{name}")
    if error is None or not baseline or found["train_r2"] is None:
        return "" if found["rows_test"] else "No rows were held out, so these figures flatter the model."
    gain = 1 - error / baseline
    how = f"{gain:.0%} less than" if gain >= 0.005 else "no less than"
    return (
        f"On held-out rows its {MEASURES[name].label} is {figure(error)}, {how} that of always predicting {loss.aim}."
    )


def headline(result: Evaluation) -> str:
    fit, metrics = result.config.fit, result.metrics
    text = f"{estimator_for(fit).traits.title} for {target_name(result)}"
    if has_learned_penalties(result):
        text += f", with {figure(metrics['rank'], 3)} effective degrees of freedom"
    if fixed := [each.name for each in result.model.layout.basis.absorbed if not each.is_shrunk]:
        text += f", absorbing {' and '.join(fixed)}"
    if fit.alpha:
        text += f", alpha {figure(fit.alpha)}"
    if is_sparse(result) and not fit.by:
        slopes = result.coefficients.filter(pl.col("term") != INTERCEPT)["estimate"]
        text += f", keeping {(slopes != 0).sum():,} of {counted(len(slopes), 'term')}"
    if fit.solver == "gd":
        text += f", by gradient descent in {counted(int(metrics.get('iterations') or 0), 'iteration')}"
    if fit.by:
        text += f", one model for each {' and '.join(fit.by)} ({int(result.model.has_model.sum()):,})"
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


def _measures(result: Evaluation | Assessment) -> dict[str, Metric]:
    """Return the measures that suit a model. Squared errors say little of a quantile."""
    names = ("pinball", "mae") if result.model.quantile else ("r2", "adj_r2", "rmse", "mse", "mae")
    return {name: MEASURES[name] for name in names}


def _side(result: Evaluation | Assessment, side: str) -> str:
    return "quantile only" if side == "baseline" and result.model.quantile else SIDES[side]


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


def cut(table: Table, most: int, total: int, file: str) -> Table:
    rows = table.rows[:most]
    if total > most:
        rows.append([f"… and {total - most:,} more in {file}", *("" for _ in table.header[1:])])
    return Table(table.header, rows)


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


def worst_groups(result: Evaluation, most: int) -> Table | None:
    if result.groups is None:
        return None
    side, by = "test" if result.groups["test_r2"].count() else "train", result.config.fit.by
    # The R² of a few rows is mostly noise, so such groups come last.
    worst = result.groups.drop_nulls(f"{side}_r2").sort(pl.col(f"rows_{side}") < 10, f"{side}_r2", maintain_order=True)
    rows = [
        [", ".join("(null)" if key is None else str(key) for key in row[: len(by)]), *map(figure, row[len(by) :])]
        for row in worst.head(most)
        .select(cs.by_index(range(len(by))), f"rows_{side}", f"{side}_r2", f"{side}_rmse")
        .iter_rows()
    ]
    return cut(Table([", ".join(by), f"{SIDES[side]} rows", "R²", "RMSE"], rows), most, worst.height, files.GROUPS)


def searched_keys(trials: pl.DataFrame) -> list[str]:
    others = ("alpha", "winner", "note")
    return [name for name in trials.columns[1:] if name not in others and not name.startswith("cv_")]


def at_best_alpha(trials: pl.DataFrame, score: str) -> pl.DataFrame:
    """Return one row for each candidate, best first."""
    ordered = trials.sort(score, nulls_last=True, maintain_order=True)
    return ordered.unique("candidate", keep="first", maintain_order=True)


def candidates(result: Evaluation, most: int) -> Table | None:
    """Return each candidate of a search at its best alpha, best first."""
    if result.candidates is None or result.candidates["candidate"].n_unique() < 2:
        return None
    score, frame = criterion(result.candidates.columns), result.candidates
    best, keys = at_best_alpha(frame, score), searched_keys(frame)
    alpha = ["alpha"] if "alpha" in best and best["alpha"].count() else []
    rows = [
        [
            ", ".join(f"{key}={row[key]}" for key in keys if row[key] is not None),
            *(figure(row[name]) for name in alpha),
            figure(row[score]),
            "chosen" if row["winner"] else "failed" if row.get("note") else "",
        ]
        for row in best.head(most).iter_rows(named=True)
    ]
    header = ["candidate", *alpha, f"cross-validated {MEASURES[result.model.loss.name].label}", ""]
    return cut(Table(header, rows), most, best.height, files.CANDIDATES)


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
        [f"filtered out, for not meeting {where}" if where else "filtered out", found["rows_filtered"]],
    ]
    rows += [["dropped by validation", found["rows_dropped"]]]
    rows += [[f"… {each.column} {each.complaint}", each.rows] for each in result.validation.failures[:most]]
    rows += [["used for training", found["rows_train"]], ["held out", found["rows_test"]]]
    if found["rows_unseen"]:
        rows.append([f"… {METRICS['rows_unseen'].label}", found["rows_unseen"]])
    if found["rows_unscored"]:
        rows.append([METRICS["rows_unscored"].label, found["rows_unscored"]])
    return Table(["", "rows"], [[str(name), f"{count:,}"] for name, count in rows])
