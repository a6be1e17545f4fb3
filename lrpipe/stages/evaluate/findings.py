"""Findings: what is wrong with a fit, in plain words.

Each needs an effect that is large enough to matter and beyond chance, so clean data of any size is quiet.
"""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_numbers
from lrpipe.inputs.levels import look_alikes, without_case, without_point_zero
from lrpipe.model.intervals import ClassicalIntervals
from lrpipe.numeric import Array, ratio, squares
from lrpipe.numeric.decompose import orthogonalise
from lrpipe.stages.evaluate.evaluation import Evaluation, Finding
from lrpipe.stages.fit.covariance import covariance_for
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.statistics import Statistics
from lrpipe.stream.columns import column
from lrpipe.wording import counted, figure, listed, quoted

_CHANCE = 4.5  # standard errors: about 1 in 150,000, since many features are tried
_MOST_CELLS = 300_000
_FEWEST_ROWS = 20


def findings(result: Evaluation, statistics: Statistics, about_data: list[Finding]) -> list[Finding]:
    """Return the findings about the data, and then those about the fit. A placeholder would make the rest mislead."""
    plain = [*_left_out(result, statistics), *_undefined(result, statistics), *_collinear(result)]
    plain += [*_unlinked(statistics), *_coverage(result), *_groups(result)]
    if any(each.name == "placeholder" for each in about_data):
        return [*about_data, *plain]
    if result.model.quantile:  # the others judge a mean
        return [*about_data, *_share_below(result, result.model.quantile.share), *plain]
    return [*about_data, *_generalisation(result), *plain, *_about_the_fit(result)]


def _about_the_fit(result: Evaluation) -> list[Finding]:
    found: list[Finding] = []
    rows, numeric = result.diagnostics.rows, result.model.layout.basis.dense
    train = np.flatnonzero(~rows["held_out"].to_numpy())
    every = math.ceil(len(train) * (len(numeric) + 1) / _MOST_CELLS)
    train = train[:: max(every, 1)]
    if len(train) < _FEWEST_ROWS:
        return found
    frame = result.diagnostics.values[train]
    features = {
        each.name: each.transformed(as_numbers(column(frame, each.name)).fill_null(strategy="mean").to_numpy())
        for each in numeric
    }
    found += _leak(result, features, rows["target"].to_numpy()[train])
    if (result.metrics["train_r2"] or 0) < 1 - 1e-10 and result.diagnostics.residual_rms > 0:
        residuals, fitted = (rows[name].to_numpy()[train] for name in ("residual", "fitted"))
        found += [
            *_curve(result, features, residuals),
            *_uneven(result, features, fitted, residuals),
            *_outliers(result),
        ]
    return found


def _unit(values: Array) -> Array:
    """Return each row centred and of length 1, so that products are correlations."""
    centred = np.nan_to_num(values - values.mean(axis=-1, keepdims=True))
    return ratio(centred, np.sqrt(squares(centred, -1))[..., None], 0.0)


def _generalisation(result: Evaluation) -> Iterator[Finding]:
    found, rows = result.metrics, result.diagnostics.rows
    train, test = found["train_mse"], found["test_mse"]
    if train is None or not test or (found["rows_test"] or 0) < 5 or (found["test_r2"] or 0) > 1 - 1e-10:
        return
    errors = (rows["actual"] - rows["prediction"]).to_numpy()[~rows["held_out"].to_numpy()] ** 2
    variation = max(float(ratio(errors.std(), errors.mean(), 0.0)), 2**0.5)
    noise = variation * (1 / (found["rows_test"] or 1) + 1 / (found["rows_train"] or 1)) ** 0.5
    if test > train * max(1.25, np.exp(3.5 * noise)):
        text = f"Held-out RMSE is {figure(found['test_rmse'])}, against {figure(found['train_rmse'])} in training"
        if result.config.split.method == "time":
            yield Finding(
                "overfitting",
                f"{text}: the model overfits, or the past is a poor guide.",
                "Check the trend in features, or limit the period with load.where.",
            )
        else:
            yield Finding("overfitting", f"{text}: the model overfits.", f"Use fewer terms{_or_a_penalty(result)}.")
    elif (found["train_adj_r2"] or 0) < 0.03 and (found["test_r2"] or 0) < 0.01 and result.config.all_features():
        yield Finding(
            "no_signal",
            "The model does no better than predicting the mean.",
            "Look for other features, or try a degree or interactions.",
        )


def _or_a_penalty(result: Evaluation, models: str = "ridge or lasso") -> str:
    fit = result.config.fit
    if fit.penalised:
        return ", or raise fit.alpha"
    if fit.shrink:
        return ""
    return ", or set fit.shrink: true" if result.model.layout.basis.has_penalties else f", or set fit.model: {models}"


def _share_below(result: Evaluation, aim: float) -> Iterator[Finding]:
    below, rows = result.metrics["test_below"], result.metrics["rows_test"] or 0
    if below is None:
        return
    sample = result.diagnostics.rows.filter("held_out")
    tied = float(np.isclose(sample["actual"], sample["prediction"], rtol=1e-8).mean())
    allowed = max(_CHANCE * (aim * (1 - aim) / rows) ** 0.5, 0.2 * min(aim, 1 - aim))
    if not below - tied - allowed <= aim <= below + allowed:
        text = f"{below:.1%} of the held-out rows are at or below their prediction, and {aim:.1%} should be."
        yield Finding("share_below", text, "The held-out rows differ from the training rows. See evaluate.slices.")


def _left_out(result: Evaluation, statistics: Statistics) -> Iterator[Finding]:
    table, basis = result.coefficients, result.model.layout.basis
    for category in dict.fromkeys(statistics.constant_within.values()):
        names = [name for name, each in statistics.constant_within.items() if each == category]
        text = f"{listed(names)} {'is' if len(names) == 1 else 'are'} constant within {quoted(category)}"
        yield Finding(
            "constant_within",
            f"{text}, so the two cannot be told apart, and there is no estimate.",
            f"For one, take {quoted(category)} out of features, or shrink it in place of giving it fixed effects.",
        )
    others = table.filter(pl.col("estimate").is_null(), ~pl.col("feature").is_in([*statistics.constant_within]))
    if dependent := others["term"].unique(maintain_order=True).to_list():
        where = " in some groups" if basis.by else ""
        what = "other terms and the absorbed effects" if basis.absorbed else "other terms"
        text = f"Left out{where}, for being constant or a mix of {what}: {listed(dependent)}."
        yield Finding("dependent", text, "Remove one of the overlapping features.")


def _undefined(result: Evaluation, statistics: Statistics) -> Iterator[Finding]:
    table = result.coefficients.filter(pl.col("estimate").is_not_null(), pl.col("std_error").is_null())
    if result.model.absorbed:
        table = table.drop_nulls("feature")
    if "held_at_zero" in table:
        table = table.filter(~pl.col("held_at_zero"))
    if statistics.why_undefined and table.height:
        terms = listed(table["term"].unique(maintain_order=True))
        yield Finding(
            "undefined_errors",
            f"The standard error is undefined for {terms}, because {statistics.why_undefined}.",
            "Read no test into those terms. More rows, or pooling rare levels with min_count, may give them one.",
        )


def _unlinked(statistics: Statistics) -> Iterator[Finding]:
    for (left, right), sets in statistics.unlinked.items():
        yield Finding(
            "unlinked_levels",
            f"The levels of {quoted(left)} and {quoted(right)} fall into {sets:,} sets that no row links, so their "
            "effects compare only within a set, and a new row that pairs two sets has no sure prediction.",
            "The coefficients are not affected. To predict such rows, shrink one of the two in place of absorbing it.",
        )


def _collinear(result: Evaluation) -> Iterator[Finding]:
    table, basis = result.coefficients, result.model.layout.basis
    # Powers, products and levels overlap by construction, and that does no harm.
    plain = {each.name for each in basis.dense if each.degree == 1} - {
        name for pair in basis.interactions for name in pair
    }
    inflated = table.group_by("term", maintain_order=True).agg(pl.col("vif").median())
    inflated = inflated.filter(pl.col("term").is_in(plain) & (pl.col("vif") > 10))
    has_enough_rows = (result.metrics["rows_train"] or 0) >= 2 * (result.metrics["rank"] or 0)
    if inflated.height and result.config.fit.intercept and has_enough_rows:
        text = f"Highly collinear, with a VIF of up to {figure(max(inflated['vif']), 3)}: {listed(inflated['term'])}."
        yield Finding(
            "collinear",
            f"{text} Their separate effects are poorly determined.",
            f"Remove some from features{_or_a_penalty(result, 'ridge')}.",
        )


def _coverage(result: Evaluation) -> Iterator[Finding]:
    found = result.metrics
    if unscored := int(found["rows_unscored"] or 0):
        text = f"The metrics leave out {counted(unscored, 'row')} whose group was too small to fit, or unseen."
        yield Finding("small_groups", text, "See groups.csv, and use fewer features or coarser groups in fit.by.")
    if unseen := int(found["rows_unseen"] or 0):
        text = f"Levels not seen in training got the average effect in {counted(unseen, 'held-out row')}."
        yield Finding("unseen_levels", text, "To refuse them instead, set the feature's unseen: error.")


def _groups(result: Evaluation) -> Iterator[Finding]:
    layout = result.model.layout
    for name, keys in layout.keys.items():
        if alike := look_alikes(keys, lambda key: without_point_zero(without_case(key))):
            text = f"{listed(alike)} in {quoted(name)} are separate groups, but differ only in how they are written."
            yield Finding(
                "similar_groups", text, "If they are one, give them one spelling in load.derive, as by lower()."
            )


def _leak(result: Evaluation, features: dict[str, Array], target: Array) -> Iterator[Finding]:
    if features and len(result.config.all_features()) > 1:
        explained = (_unit(np.array(list(features.values()))) @ _unit(target)) ** 2
        if explained.max() > 0.995:
            name = list(features)[explained.argmax()]
            text = (
                f"{quoted(name)} alone explains {explained.max():.2%} of the target, so it probably leaks the answer."
            )
            yield Finding("leak", text, "Remove it from features, unless it is known before the target is.")


def _curve(result: Evaluation, features: dict[str, Array], residuals: Array) -> Iterator[Finding]:
    """Yield a finding if either of a feature's next two powers would explain the residuals."""
    inputs, best = [each for each in result.model.layout.basis.dense if not each.is_penalised], (0.0, "", 0)
    for degree in {each.degree for each in inputs}:
        names = [each.name for each in inputs if each.degree == degree]
        values = _unit(np.array([features[name] for name in names]))
        powers = np.ones((len(names), degree + 3, len(residuals)))
        for power in range(1, degree + 3):
            powers[:, power] = powers[:, power - 1] * values
        # Features × 2 × rows: the parts of the next two powers that the lower ones do not explain.
        bends = orthogonalise(powers.mT, 1e-7 * np.sqrt(squares(powers, 2)))[0][:, -2:]
        xty = bends @ residuals
        # The error of each xty allows for uneven variance, which would otherwise pass for a curve.
        remaining = (residuals - xty[:, :, None] * bends) / np.maximum(1 - bends**2, 1e-3)
        noise = np.maximum(squares(bends * remaining, 2), squares(remaining, 2) / len(residuals))
        shares = np.where(
            xty**2 > (_CHANCE + 20 / len(residuals)) ** 2 * noise, ratio(xty**2, residuals @ residuals, 0.0), 0.0
        )
        at, step = np.unravel_index(shares.argmax(), shares.shape)
        best = max(best, (shares[at, step], names[at], degree + int(step) + 1))
    share, name, degree = best
    if share > 0.02:
        yield Finding(
            "curve",
            f"The residuals curve with {quoted(name)}, which accounts for {share:.0%} of the error.",
            f"Set features.{name}.degree: {degree}.",
        )


def _uneven(result: Evaluation, features: dict[str, Array], fitted: Array, residuals: Array) -> Iterator[Finding]:
    config = result.config
    can_be_robust = "hc3" in estimator_for(config.fit).traits.std_errors
    if not (can_be_robust and covariance_for(config.evaluate).assumes_even_variance):
        return
    ranks = pl.DataFrame([np.abs(residuals), fitted, *features.values()]).select(pl.all().rank()).to_numpy().T
    correlations = np.abs(_unit(ranks[1:]) @ _unit(ranks[0]))
    if correlations.max() > max(0.15, _CHANCE / len(residuals) ** 0.5):
        name = ["the prediction", *map(quoted, features)][correlations.argmax()]
        can_log = result.model.layout.basis.scale.is_linear and bool((result.diagnostics.rows["actual"] > 0).all())
        what = (
            "standard errors and intervals"
            if isinstance(result.model.intervals, ClassicalIntervals)
            else "standard errors"
        )
        text = f"The size of the errors changes with {name}, so {what} are unreliable."
        yield Finding(
            "uneven_variance",
            text,
            f"Set evaluate.std_errors: hc3, or {'target.transform: log' if can_log else 'fit.weights'}.",
        )


def _outliers(result: Evaluation) -> Iterator[Finding]:
    """Yield a finding if a few rows make up much of the error.

    The sample shows the usual size of an error. The exact totals show how much lies beyond it, in any rows.
    """
    rows, found = result.diagnostics.rows, result.metrics
    if estimator_for(result.config.fit).traits.resists_outliers:
        return
    residuals = rows.filter(~pl.col("held_out"))["residual"].to_numpy()
    middle = np.median(residuals)
    # Six robust SDs, or more in a small sample. 1.4826 turns a median absolute deviation into a normal SD.
    reach = (6 + 150 / len(residuals)) * 1.4826 * np.median(np.abs(residuals - middle))
    usual = residuals[np.abs(residuals - middle) <= reach]
    share = (
        1 - (usual**2).sum() / len(residuals) / result.diagnostics.residual_rms**2
        if len(usual) >= 0.95 * len(residuals)
        else 0.0
    )
    side, count = "training", found["rows_test"] or 0
    if (
        share <= 0.3
        and count >= 200
        and found["test_mse"]
        and not result.config.fit.weights
        and result.model.layout.basis.scale.is_linear
    ):
        worst = float((result.worst["error"].head(3) ** 2).sum()) / (found["test_mse"] * count)
        side, share = "held-out", worst if worst > 0.5 else 0.0
    if share > 0.3:
        text = f"A few rows make up {share:.0%} of the {side} squared error."
        yield Finding(
            "outliers", text, "Check the worst rows, and filter them with load.where or set fit.model: huber."
        )
