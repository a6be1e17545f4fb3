"""The few rows that ruin a fit or its held-out score, named by file and line."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import polars as pl

from lrpipe.design.encoding import Encoded, actual, encode
from lrpipe.inputs.cells import as_numbers, as_text
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.splitmix import lowest
from lrpipe.stages.advice.case import Case, Remedy
from lrpipe.stages.evaluate import Finding
from lrpipe.stages.evaluate.places import first_place, located
from lrpipe.stages.fit.absorbing import LevelLeverage, Within
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.problem import Problem, Solution
from lrpipe.stream.columns import ROW, column
from lrpipe.wording import counted, figure, quoted

_IF_MISTYPED = "If a value is mistyped, correct it in the data."
_MOST_NAMED = 3
_MOST_KEPT = 10
_FEWEST_ROWS = 20
_FAR = 6.0  # robust SDs, of an error or of a value
_SUSPECT, _LARGE_SHARE, _RUINOUS_SHARE = 0.1, 0.3, 0.5  # of the squared error
_LARGE_SHIFT, _RUINOUS_SHIFT = 0.15, 1.0  # of the fit when a row is left out, in SDs of the errors


@dataclass(frozen=True)
class Culprits:
    finding: Finding
    rows: pl.DataFrame
    ruins: bool = False  # whether they would make any other finding about the residuals mislead

    @property
    def ids(self) -> list[int]:
        return self.rows[ROW].to_list()


@dataclass(frozen=True)
class _Suspects:
    """The rows that count for most, by their share of the error and by their pull on the fit."""

    rows: pl.DataFrame
    residuals: Array  # weighted
    leverage: Array

    def __add__(self, other: "_Suspects") -> "_Suspects":
        residuals, leverage = np.append(self.residuals, other.residuals), np.append(self.leverage, other.leverage)
        return _Suspects(pl.concat([self.rows, other.rows]), residuals, leverage).cut()

    @property
    def errors(self) -> Array:
        """What each row's error would be if it were left out. A level's only row has none."""
        return ratio(self.residuals, np.where(self.leverage < 1 - 1e-12, 1 - self.leverage, 0.0), 0.0)

    def cut(self) -> "_Suspects":
        pulls = np.abs(self.errors) * np.sqrt(self.leverage)
        kept = np.union1d(lowest(-pulls, _MOST_KEPT), lowest(-np.abs(self.residuals), _MOST_KEPT))
        return _Suspects(self.rows[kept], self.residuals[kept], self.leverage[kept])


def _suspects(
    offset: Array,
    hat_root: Array,
    has_model: Array,
    of_levels: LevelLeverage | None,
    encoded: Encoded,
    frame: pl.DataFrame,
) -> list[_Suspects]:
    rows, weights = encoded.inputs, encoded.weights_or_ones
    residuals = encoded.residuals(offset) * np.sqrt(weights) * rows.pick(has_model)
    leverage = weights * rows.squared_lengths(hat_root) + (of_levels(encoded) if of_levels else 0.0)
    return [_Suspects(frame, residuals, leverage).cut()]


def _suspects_of_part(every_row: pl.DataFrame | None, problem: Problem, solution: Solution) -> _Suspects:
    """Return those among some groups' rows, which takes a pass unless all the training rows are at hand."""
    training, hat_root = problem.training, estimator_for(problem.config.fit).hat_root(problem, solution)
    of_levels = training.leverage_of_levels if isinstance(training, Within) else None
    offset = training.residuals_from(solution.coefficients).offset
    task = partial(_suspects, offset, hat_root, solution.has_model, of_levels)
    if every_row is None:
        return training.total(task, problem.folds, "Looking for rows that sway the fit")[0]
    frame = every_row.filter(training.layout.group_index.find(every_row) >= 0) if problem.config.fit.by else every_row
    return task(training.as_fitted(encode(frame, training.layout, training.centring), frame), frame)[0]


def training_culprits(case: Case) -> Culprits | None:
    """Return the training rows that move the fit far, or that make up much of its error, among all of them."""
    result = case.result
    rows, sample = int(result.metrics["rows_train"] or 0), result.diagnostics.rows.filter(~pl.col("held_out"))
    total = result.diagnostics.residual_rms**2 * rows
    if min(rows, sample.height) < _FEWEST_ROWS or case.is_exact or not total:
        return None
    residuals = sample["residual"].to_numpy()
    usual = float(np.quantile(np.abs(residuals - np.median(residuals)), 0.8) / 1.2816)  # an SD, if they are normal
    rank = result.metrics["rank"] or 1
    usual *= (rows / max(rows - rank, 1)) ** 0.5  # since residuals are smaller than errors
    far = (_FAR + 100 / rows) * usual
    if not _may_have_culprits(case, residuals, far):
        return None
    frame = case.checked.scanned.large_sample
    found = reduce(add, case.fitted.solved.map(partial(_suspects_of_part, frame if frame.height == rows else None)))
    errors = np.where(found.errors * found.residuals > far**2, found.errors, 0.0)
    shifts = np.abs(errors) * np.sqrt(found.leverage / rows) / max(usual, 1e-300)
    shares = errors * found.residuals / total
    if estimator_for(case.config.fit).traits.resists_outliers:  # only a far-out feature can sway it
        shifts, shares = np.where(found.leverage > 0.2, shifts, 0.0), np.zeros_like(shares)
    guilty, is_large = shifts > _LARGE_SHIFT, shares > _SUSPECT / 2
    if shares[is_large].sum() > _LARGE_SHARE:
        guilty |= is_large
    if not guilty.any():
        return None
    order = np.flatnonzero(guilty)[np.argsort(-shifts[guilty], kind="stable")]
    frame, share, shift = found.rows[order], min(shares[order].sum(), 1.0), shifts[order].max()
    first = order[0]
    cook = errors[first] ** 2 * found.leverage[first] / (rank * total / max(rows - rank, 1))
    what = f"steer{'s' if len(order) == 1 else ''} the fit, with a Cook's distance of {figure(cook, 2)}"
    if cook < 0.5:
        what = f"make{'s' if len(order) == 1 else ''} up {share:.0%} of the squared error"
    named = frame.head(_MOST_NAMED)
    names, odd = _named(case, named, located(case.checked.as_read, named[ROW].to_numpy())[1])
    remedies = [*_for_odd_values(case, odd), *case.other_scale()]
    text = f"{counted(len(order), 'training row')} {what}: {names}."
    finding = case.finding("outliers", text, remedies, _IF_MISTYPED)
    return Culprits(finding, frame, ruins=shift > _RUINOUS_SHIFT or share > _RUINOUS_SHARE)


def _may_have_culprits(case: Case, residuals: Array, far: float) -> bool:
    """Return whether the sums over all the rows leave room for any, so that a large clean table is not read again.

    A row can only sway the fit if it holds a fair share of the squared errors, or of the squares along some direction
    of the numbers. Then those sums are larger than the ordinary rows of the sample account for.
    """
    result, scanned = case.result, case.checked.scanned
    rows, layout = scanned.row_counts.train, result.model.layout
    if rows == scanned.large_sample.height:
        return True
    ordinary = np.where(np.abs(residuals) > far, 0.0, residuals) ** 2
    if 1 - ordinary.mean() / result.diagnostics.residual_rms**2 > _LARGE_SHARE / 2:
        return True
    reach = [
        max(each.high - each.mean, each.mean - each.low) / each.sd for each in result.model.ranges.values() if each.sd
    ]
    if max(reach, default=0.0) ** 2 > _SUSPECT / 10 * rows:
        return True
    if layout.basis.by or not 1 < len(layout.numbers) <= 50:
        return False
    return any(case.fitted.solved.map(lambda problem, _: _is_unlike_the_rest(scanned.sample, problem)))


def _is_unlike_the_rest(sample: pl.DataFrame, problem: Problem) -> bool:
    """Return whether the sample has far less or far more of all the rows' variance, in any direction of the numbers."""
    layout, root = problem.training.layout, problem.training.unabsorbed.root(problem.folds)
    places = layout.numbers[:-1]
    _, sizes, axes = np.linalg.svd(root.centred(root.inputs[:, :, places])[0] / np.sqrt(root.weight[0]), False)
    kept = sizes > 1e-7 * sizes[0]
    sampled = encode(sample, layout, problem.training.centring).rows.dense[places - layout.constant]
    along = axes[kept] @ (sampled - sampled.mean(axis=1, keepdims=True)) / sizes[kept, None]
    found = np.linalg.eigvalsh(along @ along.T / along.shape[1]) if kept.any() else np.ones(1)
    return bool(found[0] < 0.6 or found[-1] > 2)


def dominant_value(case: Case) -> Finding | None:
    """Return a finding if one value makes up most of a feature's variance.

    A penalty or a quantile bends to such a row so far that its residual shows nothing.
    """
    rows, features = case.result.metrics["rows_train"] or 0, case.config.all_features()
    if case.config.fit.model == "ols" or rows < 5 * _FEWEST_ROWS:
        return None
    for name, known in case.result.model.ranges.items():
        value = max(known.low, known.high, key=lambda end: abs(end - known.mean))
        share = ((value - known.mean) / known.sd) ** 2 / rows if known.sd else 0.0
        is_as_read = not features[name].clip and features[name].transform == "none"
        if share > _RUINOUS_SHARE and is_as_read and column(case.checked.scanned.sample, name).n_unique() > 2:
            where = f"{first_place(case.checked.as_read, name, value)}, where {quoted(name)} is {value:.12g}"
            text = f"One training row steers the fit, with {share:.0%} of a feature's variance: {where}."
            return case.finding("outliers", text, _for_odd_values(case, [name]), _IF_MISTYPED)
    return None


def held_out_culprits(case: Case) -> Culprits | None:
    """Return the held-out rows that make up most of their error."""
    result = case.result
    count, mse = int(result.metrics["rows_test"] or 0), result.metrics["test_mse"] or 0.0
    if count < _FEWEST_ROWS or case.config.fit.weights or case.is_exact or not case.has_held_out_errors:
        return None
    worst = result.worst.head(1 if count < 200 else _MOST_NAMED)
    shares = worst["error"].to_numpy() ** 2 / (mse * count)
    rest = max(1 - shares.sum(), 0.0) * count / (count - len(shares))
    shares = shares[(shares > _SUSPECT) & (shares * count > (_FAR + 100 / count) ** 2 * rest)]
    if shares.sum() <= _RUINOUS_SHARE:
        return None
    ids = case.checked.scanned.row_counts.ids(worst["row"].to_numpy()[: len(shares)])
    frame, places = located(case.checked.as_read, ids)
    names, odd = _named(case, frame, places)
    text = f"{shares.sum():.0%} of the held-out squared error is from {counted(len(shares), 'row')}: {names}."
    otherwise = f"{_IF_MISTYPED} If not, the model fails on such rows, and MAE shows how it does on the rest."
    found = case.finding("held_out_outliers", text, _for_odd_values(case, odd), otherwise)
    # A trial that fails says nothing of these rows, which it never saw.
    return Culprits(found if found.changes else replace(found, advice=otherwise), frame)


def _for_odd_values(case: Case, odd: list[str]) -> Iterator[Remedy]:
    if odd:
        yield from case.for_feature(odd[0], curves=False)


def _named(case: Case, frame: pl.DataFrame, places: list[str]) -> tuple[str, list[str]]:
    """Return the rows in words, each with its oddest value, and the features that hold those values."""
    model, sample = case.result.model, case.checked.scanned.sample
    distances = np.zeros((1 + len(model.ranges), frame.height))
    distances[0] = _FAR
    for at, name in enumerate(model.ranges, 1):
        known = as_numbers(column(sample, name)).drop_nulls().to_numpy()
        low, middle, high = np.quantile(known, [0.05, 0.5, 0.95]) if len(known) else np.zeros(3)
        gaps = np.abs(as_numbers(column(frame, name)).to_numpy() - middle)
        distances[at] = np.nan_to_num(ratio(gaps, (high - low) / 3.29 or model.ranges[name].sd, 0.0))
    names, words, odd = [model.target, *model.ranges], [], []
    values, predictions = actual(frame, model.layout.basis), model.score(frame).prediction
    for row, (place, at) in enumerate(zip(places, distances.argmax(axis=0), strict=True)):
        if at:
            odd.append(names[at])
            words.append(f"{place}, where {quoted(names[at])} is {as_text(column(frame, names[at]))[row]}")
        else:
            found = f"{quoted(names[0])} is {figure(values[row], 6)}"
            words.append(f"{place}, where {found} and the model gives {figure(predictions[row])}")
    return "; ".join(words), odd
