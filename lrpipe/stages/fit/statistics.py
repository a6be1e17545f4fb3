"""The coefficient table and the tests, in the features' own units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.design.basis import Layout
from lrpipe.design.terms import Terms
from lrpipe.numeric import Array, apply, ratio, squares
from lrpipe.numeric.inference import t_p_value, t_quantile, wald
from lrpipe.stages.fit.inference import Inference
from lrpipe.stages.fit.problem import Problem, Solution
from lrpipe.stream.columns import free_name, label


@dataclass(frozen=True)
class Statistics:
    coefficients: pl.DataFrame
    feature_tests: pl.DataFrame | None
    overall: Mapping[str, Array]  # for each group: the F test, AIC and BIC
    residual_rms: float  # on the fitted scale, with weights


def describe(problem: Problem, solution: Solution, inference: Inference | None) -> Statistics:
    """Return the fit's tables. With no `inference`, standard errors are null and there are no tests."""
    feature_tests, overall = _joint_tests(inference) if inference else (None, {})
    sse, has_model = problem.root.sse(solution.coefficients), solution.has_model
    residual_rms = float(np.sqrt(ratio(sse @ has_model, problem.row_counts @ has_model)))
    return Statistics(_coefficient_table(problem, solution, inference), feature_tests, overall, residual_rms)


def _coefficient_table(problem: Problem, solution: Solution, inference: Inference | None) -> pl.DataFrame:
    terms, config = problem.terms, problem.config
    estimates = apply(terms.reporting, solution.coefficients)  # groups × terms, as is every column below
    if inference:
        errors, df = np.sqrt(inference.sampling.variances), inference.sampling.df
        unit_variances = inference.fit.unit_variances
    else:
        errors = unit_variances = np.full(estimates.shape, np.nan)
        df = np.zeros(len(estimates))
    statistic = ratio(estimates, errors)
    half_width = t_quantile(df, config.evaluate.level)[:, None] * errors
    around_mean, around_zero = _sums_of_squares(problem)
    is_slope = np.arange(len(terms.names)) > 0
    columns = {
        "estimate": estimates / terms.units,
        "std_error": errors / terms.units,
        "statistic": statistic,
        "p_value": t_p_value(statistic, df[:, None]),
        "conf_low": (estimates - half_width) / terms.units,
        "conf_high": (estimates + half_width) / terms.units,
        "std_estimate": np.where(is_slope, estimates * np.sqrt(ratio(around_mean, problem.root.sst[:, None])), np.nan),
        "vif": np.where(is_slope, unit_variances * (around_mean if config.fit.intercept else around_zero), np.nan),
    }
    columns = {name: np.where(solution.used, values, np.nan) for name, values in columns.items()}
    labels: dict[str, Sequence[str | None]] = {
        "term": terms.names,
        "feature": [":".join(effect) or None for effect in terms.effects],
    }
    return _table(problem.training.layout, terms.present & solution.has_model[:, None], labels, columns)


def _sums_of_squares(problem: Problem) -> tuple[Array, Array]:
    """Return each uncentred term's sum of squares around its mean, and around zero (groups × terms)."""
    root, basis, terms = problem.root, problem.training.layout.basis, problem.terms
    has_products = basis.interactions or any(each.degree > 1 for each in basis.dense)
    if problem.config.fit.intercept and has_products:
        terms = problem.training.terms(problem.config, problem.folds, centred=False)
    columns = root.inputs @ terms.in_basis
    return squares(root.centred(columns), 1), squares(columns, 1)


def _joint_tests(inference: Inference) -> tuple[pl.DataFrame | None, dict[str, Array]]:
    """Return the table of each feature's F test, and each group's statistics for the whole model."""
    problem, solution, qr = inference.fit.problem, inference.fit.solution, inference.fit.qr
    root, terms, covariance, df = problem.root, problem.terms, inference.sampling.covariance, inference.sampling.df
    mean_only = root.constant_fit(root.target_mean if problem.config.fit.intercept else 0.0)
    estimates = apply(qr.inverse, apply(qr.q, apply(root.inputs, solution.coefficients - mean_only)))
    all_slopes = wald(estimates, covariance, qr.kept, df, [list(range(1, len(terms.names)))])
    overall = {"f_statistic": all_slopes["f_statistic"][:, 0], "f_p_value": all_slopes["p_value"][:, 0]}
    overall.update(inference.criteria)
    covered = _terms_by_feature(terms)
    if not covered:
        return None, overall
    tests = wald(estimates, covariance, qr.kept, df, list(covered.values()))
    is_tested = (tests["df"] > 0) & solution.has_model[:, None]
    return _table(problem.training.layout, is_tested, {"feature": list(covered)}, tests), overall


def _terms_by_feature(terms: Terms) -> dict[str, list[int]]:
    """Return the places of each feature's terms, with its interactions': its test asks if it is needed at all."""
    covered: dict[str, list[int]] = {":".join(effect): [] for effect in terms.effects[1:]}
    for at, effect in enumerate(terms.effects[1:], 1):
        for name in {*effect, ":".join(effect)}:
            covered[name].append(at)
    return covered


def _table(
    layout: Layout, shown: Array, labels: Mapping[str, Sequence[str | None]], columns: Mapping[str, Array]
) -> pl.DataFrame:
    """Return a row for each group and label that is `shown`. The first label leads, and any others come last."""
    groups, which = np.nonzero(shown)
    first, *others = (pl.Series(name, each, pl.String).gather(which) for name, each in labels.items())
    numbers = [pl.Series(name, each[shown] + 0, nan_to_null=True) for name, each in columns.items()]  # −0 + 0 is 0
    return with_group_keys(pl.DataFrame([first, *numbers, *others]), layout, groups)


def with_group_keys(frame: pl.DataFrame, layout: Layout, groups: Array) -> pl.DataFrame:
    """Return the frame with the `fit.by` columns in front, given each row's group."""
    keys = [
        pl.Series(free_name(label(name), frame.columns, "by_"), levels, pl.String).gather(groups)
        for name, levels in layout.keys.items()
    ]
    return pl.DataFrame([*keys, *frame])
