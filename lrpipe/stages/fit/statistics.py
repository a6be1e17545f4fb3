"""The coefficient table and the tests, in the features' own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.config.settings import Config
from lrpipe.design.terms import Terms, learn_terms
from lrpipe.model.intervals import ClassicalIntervals, Intervals, NoIntervals
from lrpipe.numeric import Array, apply, ratio, squares
from lrpipe.numeric.inference import information_criteria, interval_factor, t_p_value, t_quantile, wald
from lrpipe.stages.fit.robust import meat
from lrpipe.stages.fit.solvers import Solution
from lrpipe.stages.fit.training import Training
from lrpipe.stages.results import Statistics, keyed


@dataclass(frozen=True)
class _Uncertainty:
    errors: Array  # of the table's terms
    unit_variances: Array  # the diagonal of their (X'X)⁻¹
    df_resid: Array
    features: Sequence[str]
    tests: Mapping[str, Array]  # each is groups × features
    overall: Mapping[str, Array]
    intervals: Intervals


def describe(training: Training, config: Config, solution: Solution) -> Statistics:
    terms, factor = solution.terms, training.factor(training.everything)
    shown = terms.present & solution.has_model[:, None]
    blank = np.where(solution.used, 0.0, np.nan)
    estimates = apply(terms.reporting, solution.coefficients) + blank
    known = _uncertainty(training, config, solution) if solution.decomposition else None
    errors = (known.errors if known else np.nan) + blank
    df_resid = known.df_resid if known else np.zeros(len(blank))
    statistic = ratio(estimates, errors)
    half = t_quantile(df_resid, config.evaluate.level)[:, None] * errors
    centred, whole = _raw_squares(training, config, solution)
    slopes_only = np.where(np.arange(len(terms.names)) > 0, 0.0, np.nan)
    columns = {
        "estimate": estimates / terms.units,
        "std_error": errors / terms.units,
        "statistic": statistic,
        "p_value": t_p_value(statistic, df_resid[:, None]),
        "conf_low": (estimates - half) / terms.units,
        "conf_high": (estimates + half) / terms.units,
        "std_estimate": estimates * np.sqrt(ratio(centred, factor.sst[:, None])) + slopes_only,
        "vif": (known.unit_variances if known else np.nan) * (centred if config.fit.intercept else whole)
        + blank
        + slopes_only,
    }
    labels: dict[str, Sequence[str | None]] = {
        "term": terms.names,
        "feature": [":".join(effect) or None for effect in terms.effects],
    }
    coefficients = _table(training, shown, labels, columns)
    tests = None
    if known and known.features:
        tested = (known.tests["df"] > 0) & solution.has_model[:, None]
        tests = _table(training, tested, {"feature": known.features}, known.tests)
    sse, rows = factor.sse(solution.coefficients), training.count(training.everything)
    scale = np.sqrt(ratio(sse @ solution.has_model, rows @ solution.has_model))
    return Statistics(
        coefficients, tests, known.overall if known else {}, known.intervals if known else NoIntervals(), float(scale)
    )


def _table(
    training: Training, shown: Array, labels: Mapping[str, Sequence[str | None]], columns: Mapping[str, Array]
) -> pl.DataFrame:
    """One row for each group and label that is shown."""
    groups, which = np.nonzero(shown)
    words = [pl.Series(name, each, pl.String).gather(which) for name, each in labels.items()]
    numbers = [pl.Series(name, each[shown] + 0, nan_to_null=True) for name, each in columns.items()]
    frame = pl.DataFrame([*words[:1], *numbers, *words[1:]])
    return keyed(frame, training.layout, groups)


def _raw_squares(training: Training, config: Config, solution: Solution) -> tuple[Array, Array]:
    """Each uncentred term's sum of squares, around its mean and around zero."""
    factor, basis, mix = training.factor(training.everything), training.layout.basis, solution.terms.in_basis
    if config.fit.intercept and (basis.interactions or any(each.degree > 1 for each in basis.dense)):
        mix = learn_terms(
            training.layout,
            training.centring,
            training.sums(training.everything),
            config.all_features(),
            True,
            centred=False,
        ).in_basis
    columns = factor.inputs @ mix
    return squares(factor.centred(columns), 1), squares(columns, 1)


def _uncertainty(training: Training, config: Config, solution: Solution) -> _Uncertainty:
    parts, terms, folds = solution.decomposition, solution.terms, training.everything
    assert parts
    factor, rows = training.factor(folds), training.count(folds)
    sse, df_resid = factor.sse(solution.coefficients), (rows - solution.rank).astype(np.int64)
    spread = parts.terms @ parts.inverse  # mixes of the basis that are orthonormal over the training rows
    in_table = terms.reporting @ spread
    unit_variances = squares(in_table, 2)
    is_ols = config.fit.model == "ols"
    variance = ratio(sse, df_resid) if is_ols else solution.variance
    assert variance is not None
    intervals: Intervals = (
        ClassicalIntervals(np.sqrt(variance), df_resid, interval_factor(spread), training.layout.constant)
        if is_ols
        else NoIntervals()
    )
    if isinstance(intervals, ClassicalIntervals) and config.evaluate.std_errors != "classical":
        middle, df_resid = meat(training, config.evaluate, solution.coefficients, spread, intervals.factor, df_resid)
        variances = np.maximum((in_table @ middle * in_table).sum(axis=2), 0.0)
        covariance = parts.inverse @ middle @ parts.inverse.mT
    else:
        variances = unit_variances * variance[:, None]
        covariance = parts.inverse @ parts.inverse.mT * variance[:, None, None]
    df_resid = df_resid if is_ols else np.full(1, np.inf)  # Huber's tests are normal ones
    level = factor.flat(factor.target_mean if config.fit.intercept else 0.0)
    estimates = apply(parts.inverse, apply(parts.q, apply(factor.inputs, solution.coefficients - level)))
    whole = wald(estimates, covariance, parts.kept, df_resid, [list(range(1, len(terms.names)))])
    overall = {"f_statistic": whole["f_statistic"][:, 0], "f_p_value": whole["p_value"][:, 0]}
    if is_ols:
        overall |= information_criteria(sse, rows, solution.rank, training.summary.log_weights)
    covered = _covered(terms)
    tests = wald(estimates, covariance, parts.kept, df_resid, list(covered.values()))
    return _Uncertainty(np.sqrt(variances), unit_variances, df_resid, list(covered), tests, overall, intervals)


def _covered(terms: Terms) -> dict[str, list[int]]:
    """A feature's test covers its interactions too: it asks whether the model needs the feature at all."""
    covered: dict[str, list[int]] = {":".join(effect): [] for effect in terms.effects[1:]}
    for at, effect in enumerate(terms.effects[1:], 1):
        for name in {*effect, ":".join(effect)}:
            covered[name].append(at)
    return covered
