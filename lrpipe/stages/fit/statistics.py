"""The coefficient table and the tests, in the features' own units."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
import polars as pl

from lrpipe.design.basis import Layout
from lrpipe.design.group_keys import with_group_keys
from lrpipe.design.terms import Terms
from lrpipe.numeric import Array, ratio, squares
from lrpipe.numeric.inference import allowing_for_penalties, t_p_value, t_quantile, wald
from lrpipe.stages.fit.absorbing import Within
from lrpipe.stages.fit.inference import Inference
from lrpipe.stages.fit.left_out import constant_within
from lrpipe.stages.fit.polishing import table_estimates
from lrpipe.stages.fit.problem import Problem, Solution
from lrpipe.stream.columns import free_name, label
from lrpipe.stream.long_table import LongTable
from lrpipe.stream.spill import SpillFile

_MOST_COVARIANCES = 1_000_000
_NO_DF = "the fit has as many terms as rows"


@dataclass(frozen=True)
class Statistics:
    coefficients: LongTable
    feature_tests: LongTable | None
    covariance: pl.DataFrame | None
    overall: Mapping[str, Array]  # for each group: the F test, AIC, BIC and any within R²
    residual_rms: float  # on the fitted scale, with weights
    rows: float  # of the groups that have a model
    df: float  # of the first group's tests
    why_undefined: str | None  # of any standard error that is null
    constant_within: Mapping[str, str]  # for a feature that was left out, the category that explains it
    unlinked: Mapping[tuple[str, str], int]  # for two absorbed categories, their sets of levels, if there are several

    def set_aside(self, spill: SpillFile) -> "Statistics":
        tests = self.feature_tests and self.feature_tests.set_aside(spill)
        return replace(self, coefficients=self.coefficients.set_aside(spill), feature_tests=tests)

    @staticmethod
    def joined(parts: Sequence["Statistics"]) -> "Statistics":
        """Return the statistics of all the groups, given those of each part of them."""
        first, *others = fitted = [each for each in parts if each.rows]
        rows, reasons = sum(each.rows for each in fitted), {each.why_undefined for each in fitted}
        tests = [each.feature_tests for each in fitted if each.feature_tests]
        covariances = [each.covariance for each in fitted if each.covariance is not None]
        return replace(
            first,
            coefficients=reduce(add, (each.coefficients for each in fitted)),
            feature_tests=reduce(add, tests) if tests else None,
            covariance=_without_unused_terms(pl.concat(covariances)) if covariances else None,
            overall={name: np.concatenate([each.overall[name] for each in parts]) for name in first.overall},
            residual_rms=math.hypot(*(each.residual_rms * math.sqrt(each.rows / rows) for each in fitted)),
            rows=rows,
            why_undefined=_NO_DF if _NO_DF in reasons else first.why_undefined,
            constant_within={
                name: category
                for name, category in first.constant_within.items()
                if all(name in each.constant_within for each in others)
            },
        )


def describe(problem: Problem, solution: Solution, inference: Inference | None, groups: int) -> Statistics:
    """Return the tables of one part of so many groups. With no `inference`, standard errors are null."""
    feature_tests, overall = _joint_tests(inference) if inference else (None, {})
    training, has_model = problem.training, solution.has_model
    sse = training.sse(solution.coefficients, problem.folds)
    unlinked = {}
    if isinstance(training, Within) and training.links.rows:
        overall["within_r2"] = 1 - ratio(problem.root.sse(solution.coefficients), problem.root.sst)
        unlinked = training.unlinked()
    return Statistics(
        coefficients=LongTable.of(_coefficient_table(problem, solution, inference)),
        feature_tests=None if feature_tests is None else LongTable.of(feature_tests),
        covariance=_covariance_table(inference, groups) if inference else None,
        overall=overall,
        residual_rms=float(np.sqrt(ratio(sse @ has_model, problem.row_counts @ has_model))),
        rows=float(problem.row_counts @ has_model),
        df=float(inference.sampling.df[0]) if inference else 0.0,
        why_undefined=_why_undefined(inference) if inference else None,
        constant_within=constant_within(problem, solution),
        unlinked=unlinked,
    )


def _why_undefined(inference: Inference) -> str:
    has_df = (inference.fit.df_resid > 0)[inference.fit.solution.has_model].all()
    return inference.sampling.why_undefined if has_df else _NO_DF


def _covariance_table(inference: Inference, all_groups: int) -> pl.DataFrame | None:
    """Return a row for each estimated term of each group, and a column for each term.

    If that is too large, it has only the terms of plain numbers, or failing that there is none.
    """
    problem, solution = inference.fit.problem, inference.fit.solution
    terms, shown = problem.terms, solution.used & solution.has_model[:, None]
    basis = problem.training.layout.basis
    shown[:, 0] &= not basis.absorbed
    wanted = np.ones(len(terms.names), bool) if basis.by else shown[0]  # which every part must decide alike
    if all_groups * wanted.sum() ** 2 > _MOST_COVARIANCES:
        plain = {each.name for each in basis.dense if not each.is_penalised}
        wanted = wanted & [plain.issuperset(effect) for effect in terms.effects]
    if all_groups * wanted.sum() ** 2 > _MOST_COVARIANCES:
        return None
    places = np.flatnonzero(wanted)
    shown, units, covariance = shown[:, places], terms.units[:, places], inference.sampling.of_table(places)
    groups, rows = np.nonzero(shown)
    columns = [pl.Series("term", terms.names, pl.String).gather(places[rows])]
    taken = {"term"}
    for at, place in enumerate(places):
        values = covariance[groups, at, rows] / units[groups, at] / units[groups, rows]
        taken.add(name := free_name(label(terms.names[place]), taken, "term_"))
        columns.append(pl.Series(name, np.where(shown[groups, at], values, np.nan), nan_to_null=True))
    return with_group_keys(pl.DataFrame(columns), problem.training.layout, groups)


def _without_unused_terms(covariance: pl.DataFrame) -> pl.DataFrame:
    """Return the table without the columns of terms that no group has, such as a reference."""
    used = set(covariance["term"])
    return pl.DataFrame([each for each in covariance if each.count() or each.name in used or each.dtype == pl.String])


def _coefficient_table(problem: Problem, solution: Solution, inference: Inference | None) -> pl.DataFrame:
    terms, config = problem.terms, problem.config
    estimates = table_estimates(problem, solution)  # groups × terms, as is every column below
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
    for name in ("statistic", "p_value", "vif"):  # a penalised term is tested only with the rest of its feature
        columns[name] = np.where(_is_penalised(problem), np.nan, columns[name])
    columns = {name: np.where(solution.used, values, np.nan) for name, values in columns.items()}
    if problem.training.layout.basis.absorbed:  # the intercept is then only the average of the levels' effects
        for name in ("std_error", "statistic", "p_value", "conf_low", "conf_high"):
            columns[name][:, 0] = np.nan
    if solution.is_held is not None:
        for name in ("estimate", "std_estimate"):
            columns[name][solution.is_held] = 0.0
    labels: dict[str, Sequence[str | None]] = {
        "term": terms.names,
        "feature": [":".join(effect) or None for effect in terms.effects],
    }
    shown = terms.present & solution.has_model[:, None]
    table = _table(problem.training.layout, shown, labels, columns)
    return table if solution.is_held is None else table.with_columns(held_at_zero=solution.is_held[shown])


def _is_penalised(problem: Problem) -> Array:
    """Return a mask of the terms that have a penalty, or that are the straight part of a smooth."""
    terms, basis = problem.terms, problem.training.layout.basis
    curves = {each.label for each in basis.dense if each.is_penalised}
    return np.asarray((terms.priors > 0) | [name in curves for name in terms.names])


def _sums_of_squares(problem: Problem) -> tuple[Array, Array]:
    """Return each uncentred term's sum of squares around its mean, and around zero (groups × terms)."""
    root, basis, terms = problem.root, problem.training.layout.basis, problem.terms
    has_products = not all(map(basis.is_penalised, basis.interactions)) or any(each.degree > 1 for each in basis.dense)
    if problem.config.fit.intercept and has_products:
        terms = problem.training.terms(problem.config, problem.folds, centred=False)
    columns = root.inputs @ terms.in_basis
    return root.centred_squares(columns), squares(columns, 1)


def _joint_tests(inference: Inference) -> tuple[pl.DataFrame | None, dict[str, Array]]:
    """Return the table of each feature's F test, and each group's statistics for the whole model."""
    problem, solution, qr = inference.fit.problem, inference.fit.solution, inference.fit.qr
    root, terms, covariance, df = problem.root, problem.terms, inference.sampling.covariance, inference.sampling.df
    mean_only = root.constant_fit(root.target_mean if problem.config.fit.intercept else 0.0)
    estimates = qr.along_terms(root, solution.coefficients - mean_only)

    def test(sets: list[list[int]]) -> dict[str, Array]:
        found = wald(estimates, covariance, qr.kept, df, sets)
        return (
            found
            if qr.penalties is None
            else allowing_for_penalties(found, qr.inverse, qr.penalties, qr.kept, df, sets)
        )

    all_slopes = test([list(range(1, len(terms.names)))])
    overall = {"f_statistic": all_slopes["f_statistic"][:, 0], "f_p_value": all_slopes["p_value"][:, 0]}
    overall.update(inference.criteria)
    covered = _terms_by_feature(terms)
    if not covered:
        return None, overall
    tests = test(list(covered.values()))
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
