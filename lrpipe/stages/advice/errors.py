"""Findings about the errors as a whole: on the held-out rows, over time, and by slice or group."""

from collections.abc import Container, Iterator

import numpy as np
import polars as pl

from lrpipe.design.encoding import fitted_scale
from lrpipe.inputs.cells import as_text, as_times, side_by_side
from lrpipe.numeric import ratio
from lrpipe.stages.advice.case import Case, Remedy, allowing_for_it
from lrpipe.stages.advice.residuals import CHANCE, unexplained_on_fitted_scale
from lrpipe.stages.evaluate import Finding
from lrpipe.stream.columns import column
from lrpipe.wording import figure, listed, quoted

_FEWEST_ROWS = 20
_ROWS_A_TERM = 25
_MUCH_WORSE = 2.0  # times the others' RMSE


def on_held_out_rows(case: Case, found: Container[str]) -> Iterator[Finding]:
    """Yield what the held-out rows show, but for what would only be an echo of the findings so far."""
    metrics = case.result.metrics
    if metrics["train_r2"] is None or (metrics["rows_test"] or 0) < 5 or not case.has_held_out_errors:
        return
    if "log_scale" not in found:
        yield from _generalisation(case, has_curve="curve" in found)
        yield from _bias(case)
    yield from _slices(case)
    yield from _groups(case)


def _generalisation(case: Case, has_curve: bool) -> Iterator[Finding]:
    result = case.result
    found, rows = result.metrics, result.diagnostics.rows
    squared = [rows.filter(held_out=side)["residual"].to_numpy() ** 2 for side in (False, True)]
    train, test = found["train_mse"] or 0.0, found["test_mse"] or 0.0
    if not result.model.layout.basis.scale.is_linear and len(squared[1]):  # the fit is judged where it was made
        train, test = result.diagnostics.residual_rms**2, squared[1].mean()
    variation = max(float(ratio(squared[0].std(), squared[0].mean(), 0.0)), 2**0.5)
    noise = variation * (1 / (found["rows_test"] or 1) + 1 / (found["rows_train"] or 1)) ** 0.5
    # Levels of few rows, and new levels, do worse out of sample whatever the model.
    is_expected = result.model.absorbed or (found["rows_unseen"] or 0) > (found["rows_test"] or 0) / 4
    if test > train * max(1.25, np.exp(3.5 * noise)) and not is_expected:
        text = f"Held-out RMSE is {figure(found['test_rmse'])}, against {figure(found['train_rmse'])} in training"
        cause = "the model overfits" + (", or the past is a poor guide" if case.config.split.method == "time" else "")
        otherwise = "Expect the held-out error, or find more rows."
        yield case.finding("overfitting", f"{text}: {cause}.", _shrinking(case), otherwise)
    elif (
        unexplained_on_fitted_scale(case) > 0.97
        and (found["test_r2"] or 0) < 0.01
        and case.config.all_features()
        and not has_curve
    ):
        yield Finding("no_signal", "The model does no better than predicting the mean.", "Look for other features.")


def _shrinking(case: Case) -> list[Remedy]:
    return [] if case.config.fit.shrink else [Remedy("shrinking every term", {"fit.shrink": True})]


def many_terms(case: Case) -> Iterator[Finding]:
    """Yield a finding if the terms are many for the rows, and fewer degrees of freedom do predict better."""
    rows, rank = (case.result.metrics[name] or 0 for name in ("rows_train", "rank"))
    if not case.is_exact and rank > max(rows / _ROWS_A_TERM, 8):
        text = f"There are only {rows / rank:.0f} training rows for each term, so the estimates are noisy."
        if (found := case.finding("overfitting", text, _shrinking(case), "")).changes:
            yield found


def _bias(case: Case) -> Iterator[Finding]:
    found = case.result.metrics
    bias, rmse = found["test_bias"] or 0.0, found["test_rmse"] or 0.0
    noise = (1 / (found["rows_test"] or 1) + 1 / (found["rows_train"] or 1)) ** 0.5
    if abs(bias) > rmse * max(0.25, CHANCE * noise):
        text = f"The held-out predictions are {figure(abs(bias))} too {'high' if bias > 0 else 'low'} on average, "
        text += f"which is {(bias / rmse) ** 2:.0%} of their squared error."
        if case.config.split.method == "time":
            advice = "If one day's data is bad, the time in evaluate.slices shows which. If not, the target has moved"
            yield Finding(
                "bias", text, f"{advice}: retrain often{'' if case.config.fit.refit else ', with fit.refit'}."
            )
        else:
            yield case.finding(
                "bias",
                text,
                case.other_scale() if case.config.target.transform == "log" else (),
                "Totals of its predictions will be off by as much.",
            )


def autocorrelation(case: Case) -> Iterator[Finding]:
    """Yield a finding if the mean residual of each time goes with that of the time before."""
    config, frame, model = case.config, case.checked.scanned.large_sample, case.result.model
    if config.split.method != "time" or case.is_exact:
        return
    time = config.split.column or ""
    residuals = np.nan_to_num(fitted_scale(frame, model.layout.basis) - model.score(frame).fitted)
    places = np.unique(as_times(column(frame, time)), return_inverse=True)[1]
    sums = np.bincount(places, residuals) / np.sqrt(np.bincount(places))
    statistic = float(ratio(np.diff(sums) @ np.diff(sums), sums @ sums, 2.0))
    if len(sums) < _FEWEST_ROWS or 1 - statistic / 2 < max(0.25, 3.5 / len(sums) ** 0.5):
        return
    text = (
        f"The residuals go together along {quoted(time)}: their Durbin–Watson statistic is {statistic:.1f}, and not 2."
    )
    changes = {"evaluate.std_errors": {"hac": time}}
    if config.evaluate.time or not case.fitted.statistics.why_undefined or not case.allows(changes):
        yield Finding("autocorrelation", text, "Recent errors foretell the next ones, which a forecast would use.")
    else:
        advice = f"The standard errors are then too small. {allowing_for_it(changes)}"
        yield Finding("autocorrelation", text, advice, changes)


def _slices(case: Case) -> Iterator[Finding]:
    """Yield the slices whose errors are much worse than the rest's, both in the target's units and as a share."""
    if case.result.slices is None:
        return
    for part in case.result.slices.partition_by("column"):
        rows, mse, wape = (part[name].fill_null(0).to_numpy() for name in ("rows", "test_mse", "test_wape"))
        others = ratio(rows @ mse - rows * mse, rows.sum() - rows)
        is_worse = (rows >= _FEWEST_ROWS) & (mse > _MUCH_WORSE**2 * others) & (wape > 1.5 * np.median(wape[rows > 0]))
        if is_worse.any():
            worse = part.with_columns(times=np.sqrt(ratio(mse, others))).filter(is_worse).sort("times", descending=True)
            where = f"{quoted(part['column'][0])} is {listed(worse['value'].fill_null('(null)'), 5)}"
            text = f"The error is up to {figure(worse['times'][0], 2)} times the rest's where {where}."
            yield Finding("worse_slices", text, "See slices.csv.")


def _groups(case: Case) -> Iterator[Finding]:
    if (groups := case.result.groups) is None:
        return
    judged = groups.filter(pl.col("rows_test") >= 10).drop_nulls("test_r2")
    usual = float(np.median(judged["test_r2"])) if judged.height > 2 else 0.0
    # R² is noisy in a group of few held-out rows.
    worse = judged.filter(
        pl.col("test_r2") < 0, 1 - pl.col("test_r2") > (1 - usual) * (CHANCE / pl.col("rows_test").sqrt()).exp().clip(2)
    )
    if worse.height:
        worse = worse.sort("test_r2")
        names = side_by_side(
            as_text(each).fill_null("(null)") for each in worse.get_columns()[: len(case.config.fit.by)]
        )
        text = f"Held-out R² is as low as {worse['test_r2'][0]:.2f} for {listed(names, 5)}"
        yield Finding("worse_groups", f"{text}, and {usual:.2f} for the median group.", "See groups.csv.")


def share_below(case: Case) -> Iterator[Finding]:
    result, quantile = case.result, case.result.model.quantile
    below, rows = result.metrics["test_below"], result.metrics["rows_test"] or 0
    if below is None or quantile is None:
        return
    sample, aim = result.diagnostics.rows.filter("held_out"), quantile.share
    tied = float(np.isclose(sample["actual"], sample["prediction"], rtol=1e-8).mean())
    allowed = max(CHANCE * (aim * (1 - aim) / rows) ** 0.5, 0.2 * min(aim, 1 - aim))
    if not below - tied - allowed <= aim <= below + allowed:
        text = f"{below:.1%} of the held-out rows are at or below their prediction, and {aim:.1%} should be."
        yield Finding(
            "share_below", text, "The rows may have drifted, or the model has too many terms or no intercept."
        )
