"""Findings about the training rows' residuals, on the scale that was fitted, from a fixed sample of them."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_numbers
from lrpipe.model.effects import Effects
from lrpipe.model.intervals import ClassicalIntervals
from lrpipe.numeric import Array, ratio, squares
from lrpipe.numeric.decompose import orthogonalise
from lrpipe.stages.advice.case import Case, allowing_for_it
from lrpipe.stages.evaluate import Evaluation, Finding
from lrpipe.stages.fit.covariance import covariance_for
from lrpipe.stream.columns import ROW, column
from lrpipe.wording import figure, quoted

CHANCE = 4.5  # standard errors: about 1 in 150,000, since many features are tried
_MOST_CELLS = 300_000
_FEWEST_ROWS = 20
_HINT = 3.0  # standard errors, from which a pattern is worth a trial
_LEAST_SHARE, _LARGE_SHARE = 0.005, 0.025  # of the squared error
_MOST_PATTERNS = 3  # that are looked into, until one has a remedy
_MOST_INTERACTING, _MOST_PRODUCTS = 6, 30


class _Pattern(NamedTuple):
    """A bend along one feature, or a twist along two."""

    share: float  # of the squared error
    features: tuple[str, ...]
    is_plain: bool = False  # whether it is worth telling even if nothing mends it


def residual_findings(case: Case, without: Sequence[int]) -> Iterator[Finding]:
    """Yield the findings that hold once the rows with some ids are set aside."""
    result = case.result
    rows, numeric = result.diagnostics.rows, result.model.layout.basis.dense
    train = np.flatnonzero(~rows["held_out"].to_numpy() & ~np.isin(result.diagnostics.values[ROW].to_numpy(), without))
    train = train[:: max(math.ceil(len(train) * (len(numeric) + 1) / _MOST_CELLS), 1)]
    if len(train) < _FEWEST_ROWS:
        return
    frame = result.diagnostics.values[train]
    features = {
        each.name: each.transformed(as_numbers(column(frame, each.name)).fill_null(strategy="mean").to_numpy())
        for each in numeric
    }
    yield from _leak(result, features, rows["target"].to_numpy()[train])
    if case.is_exact or not result.diagnostics.residual_rms:
        return
    residuals, fitted = (rows[name].to_numpy()[train] for name in ("residual", "fitted"))
    bends = sorted(_bends(result, features, residuals), reverse=True)
    if on_the_way_back := _log_scale(case, [each.features[0] for each in bends]):
        yield on_the_way_back
    else:
        yield from _largest(case, [*bends, *_twists(result, frame, residuals)])
    yield from _uneven(case, features, fitted, residuals)


def unexplained_on_fitted_scale(case: Case) -> float:
    """Return 1 − adjusted R² of the training rows."""
    found = case.result.metrics
    rows, total = found["rows_train"] or 0, case.fitted.fitted_errors.pooled().sst[0]
    return float(
        ratio(case.result.diagnostics.residual_rms**2 * rows * (rows - 1), total * (rows - (found["rank"] or 0)), 0.0)
    )


def _unit(values: Array) -> Array:
    """Return each row centred and of length 1, so that products are correlations."""
    centred = np.nan_to_num(values - values.mean(axis=-1, keepdims=True))
    return ratio(centred, np.sqrt(squares(centred, -1))[..., None], 0.0)


def _leak(result: Evaluation, features: dict[str, Array], target: Array) -> Iterator[Finding]:
    if features and len(result.config.all_features()) > 1:
        explained = (_unit(np.array(list(features.values()))) @ _unit(target)) ** 2
        if explained.max() > 0.995:
            name = list(features)[explained.argmax()]
            text = (
                f"{quoted(name)} alone explains {explained.max():.2%} of the target, so it probably leaks the answer."
            )
            yield Finding("leak", text, "Remove it from features if it is not known before the target is.")


def _log_scale(case: Case, bent: list[str]) -> Finding | None:
    """Return a finding if a fit that is good on the log scale is poor once it is brought back."""
    result, on_logs = case.result, 1 - unexplained_on_fitted_scale(case)
    in_units = result.metrics["train_r2"]
    if result.model.layout.basis.scale.is_linear or in_units is None or in_units > min(on_logs - 0.4, 0.3):
        return None
    text = (
        f"R² is {on_logs:.2f} on the log scale, but {figure(in_units, 2)} in the units of "
        f"{quoted(result.model.target)}, because the largest predictions are far too high once the log is undone."
    )
    names = bent[:1] or [name for name in result.importance["feature"] if name in result.model.ranges][:1]
    remedies = [*(each for name in names for each in case.for_feature(name, curves=True)), *case.other_scale()]
    # The log of a feature is the plainest cure, so it is advised whenever it helps.
    for some in (remedies[:1], remedies):
        found = case.finding("log_scale", text, some, "Trust its ratios more than its totals.")
        if found.changes:
            break
    return found


def _largest(case: Case, patterns: list[_Pattern]) -> Iterator[Finding]:
    """Yield the finding for the largest pattern that has a remedy, or else for the largest that is plain."""
    unmended = []
    for share, names, is_plain in sorted(patterns, reverse=True)[:_MOST_PATTERNS]:
        if len(names) == 1:
            kind, text = "curve", f"The residuals curve with {quoted(names[0])}"
            remedies = case.for_feature(names[0], curves=True)
        else:
            kind, text = "interaction", f"The effect of {quoted(names[0])} changes with {quoted(names[1])}"
            remedies = case.interaction(*names)
        text += f", which accounts for {max(share, 0.01):.0%} of the squared error."
        found = case.finding(kind, text, remedies, _if_unmended(case, names[0]))
        if found.changes:
            yield found
            return
        if is_plain:
            unmended.append(found)
    yield from unmended[:1]


def _if_unmended(case: Case, name: str) -> str:
    searched = [key for key in case.checked.loaded.config.grid if key.startswith(f"features.{name}.")]
    return f"None of the search's values of {searched[0]} follows it." if searched else "A feature may be missing."


def _evidence(directions: Array, residuals: Array) -> tuple[Array, Array]:
    """Return the share of the squared residuals along each direction of length 1, and how many standard errors that is.

    The errors allow for uneven variance, which would otherwise pass for a pattern.
    """
    xty = directions @ residuals
    remaining = (residuals - xty[..., None] * directions) / np.maximum(1 - directions**2, 1e-3)
    noise = np.maximum(squares(directions * remaining, -1), squares(remaining, -1) / len(residuals))
    return ratio(xty**2, residuals @ residuals, 0.0), np.sqrt(ratio(xty**2, noise, 0.0)) - 20 / len(residuals)


def _beyond_the_rest(columns: Array, last: int) -> Array:
    """Return the parts of each set's last columns that the earlier ones do not explain (sets × last × rows)."""
    return np.asarray(orthogonalise(columns.mT, 1e-7 * np.sqrt(squares(columns, 2)))[0][:, -last:])


def _twists(result: Evaluation, frame: pl.DataFrame, residuals: Array) -> Iterator[_Pattern]:
    """Yield the pairs of important features whose effects' product goes with the residuals, as in Tukey's test."""
    model, layout = result.model, result.model.layout
    names = [name for name in result.importance["feature"] if name in layout.basis.named][:_MOST_INTERACTING]
    pairs = [
        (left, right)
        for left, right in combinations(names, 2)
        if len(layout.interacting(left)) * len(layout.interacting(right)) <= _MOST_PRODUCTS
        and {left, right} not in map(set, layout.basis.interactions)
    ]
    if not pairs or layout.basis.by:
        return
    effects = Effects(model)
    parts = dict(zip(effects.names, _unit(effects.on_fitted_scale(model.score(frame))[1:]), strict=True))
    ones = np.ones(len(residuals))
    columns = np.array([[ones, parts[left], parts[right], parts[left] * parts[right]] for left, right in pairs])
    for pair, share, errors in zip(pairs, *_evidence(_beyond_the_rest(columns, 1)[:, 0], residuals), strict=True):
        if errors > _HINT and share > _LEAST_SHARE:
            yield _Pattern(float(share), pair)


def _bends(result: Evaluation, features: dict[str, Array], residuals: Array) -> Iterator[_Pattern]:
    """Yield the features whose next two powers go with the residuals."""
    inputs = [each for each in result.model.layout.basis.dense if not each.is_penalised]
    for degree in {each.degree for each in inputs}:
        names = [each.name for each in inputs if each.degree == degree]
        values = _unit(np.array([features[name] for name in names]))
        powers = np.ones((len(names), degree + 3, len(residuals)))
        for power in range(1, degree + 3):
            powers[:, power] = powers[:, power - 1] * values
        for name, shares, errors in zip(names, *_evidence(_beyond_the_rest(powers, 2), residuals), strict=True):
            if (share := shares[errors > _HINT].sum()) > _LEAST_SHARE:
                yield _Pattern(float(share), (name,), bool(shares[errors > CHANCE].sum() > _LARGE_SHARE))


def _uneven(case: Case, features: dict[str, Array], fitted: Array, residuals: Array) -> Iterator[Finding]:
    """Yield a finding if the errors' size varies, and a log would predict better or something assumes it is even."""
    result, config = case.result, case.config
    ranks = pl.DataFrame([np.abs(residuals), fitted, *features.values()]).select(pl.all().rank()).to_numpy().T
    correlations = _unit(ranks[1:]) @ _unit(ranks[0])
    least = max(0.15, CHANCE / len(residuals) ** 0.5)
    if np.abs(correlations).max() <= least:
        return
    name = ["the prediction", *map(quoted, features)][np.abs(correlations).argmax()]
    text = f"The size of the errors changes with {name}"
    grows = correlations[0] > least and config.target.transform == "none"
    if (on_logs := case.finding("uneven_variance", f"{text}.", case.other_scale() if grows else (), "")).changes:
        yield on_logs
        return
    changes, unreliable = {}, []
    if covariance_for(config.evaluate).assumes_even_variance and config.fit.model == "ols":
        changes["evaluate.std_errors"] = "hc3" if case.allows({"evaluate.std_errors": "hc3"}) else "hc1"
        unreliable.append("standard errors")
    if isinstance(result.model.intervals, ClassicalIntervals):
        changes["evaluate.intervals"] = "calibrated"
        unreliable.append("intervals")
    if changes and case.allows(changes):
        text += f", so the {' and '.join(unreliable)} are unreliable."
        yield Finding("uneven_variance", text, allowing_for_it(changes), changes)
