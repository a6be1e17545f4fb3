"""Findings about what could and could not be estimated."""

from collections.abc import Iterator

import polars as pl

from lrpipe.inputs.levels import look_alikes, without_case, without_point_zero
from lrpipe.stages.advice.case import Case
from lrpipe.stages.evaluate import Evaluation, Finding
from lrpipe.stages.fit.statistics import Statistics
from lrpipe.wording import counted, figure, listed, quoted

_FEW_CLUSTERS = 20


def findings(case: Case) -> Iterator[Finding]:
    result, statistics = case.result, case.fitted.statistics
    if result.metrics["train_r2"] is None and (result.metrics["rows_train"] or 0) > 1:
        text = f"{quoted(result.model.target)} has one value in the training rows, so any test is of rounding."
        yield Finding("constant_target", text, "Check the target's name, and load.where.")
    yield from _left_out(result, statistics)
    yield from _undefined(result, statistics)
    yield from _few_clusters(result, statistics)
    yield from _collinear(result)
    yield from _unlinked(statistics)
    yield from _alpha(result)
    yield from _coverage(result)
    yield from _groups(result)


def _terms_where(result: Evaluation, condition: pl.Expr) -> list[str]:
    """Return the terms whose row of the coefficient table meets a condition, in any group."""
    found = result.coefficient_table.read(lambda part: part.filter(condition)[["term"]].unique(maintain_order=True))
    return found["term"].unique(maintain_order=True).to_list()


def _left_out(result: Evaluation, statistics: Statistics) -> Iterator[Finding]:
    basis = result.model.layout.basis
    for category in dict.fromkeys(statistics.constant_within.values()):
        names = [name for name, each in statistics.constant_within.items() if each == category]
        text = f"{listed(names)} {'is' if len(names) == 1 else 'are'} constant within {quoted(category)}"
        yield Finding(
            "constant_within",
            f"{text}, so the two cannot be told apart, and there is no estimate.",
            f"For one, take {quoted(category)} out of features, or shrink it in place of giving it fixed effects.",
        )
    is_explained = pl.col("feature").is_in([*statistics.constant_within])
    if dependent := _terms_where(result, pl.col("estimate").is_null() & ~is_explained):
        where = " in some groups" if basis.by else ""
        what = "other terms and the absorbed effects" if basis.absorbed else "other terms"
        text = f"Left out{where}, for being constant or a mix of {what}: {listed(dependent)}."
        advice = "Remove one of the overlapping features, which changes no fitted value."
        if basis.by:
            advice = "The other groups keep them. coefficients.csv has no estimate where one was left out."
        yield Finding("dependent", text, advice)


def _undefined(result: Evaluation, statistics: Statistics) -> Iterator[Finding]:
    has_no_error = pl.col("estimate").is_not_null() & pl.col("std_error").is_null()
    if result.model.absorbed:
        has_no_error &= pl.col("feature").is_not_null()
    if any(options.sign for options in result.config.all_features().values()):
        has_no_error &= ~pl.col("held_at_zero")
    if statistics.why_undefined and (terms := _terms_where(result, has_no_error)):
        yield Finding(
            "undefined_errors",
            f"The standard error is undefined for {listed(terms)}, because {statistics.why_undefined}.",
            "Read no test into those terms.",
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
    basis = result.model.layout.basis
    # Powers, products and levels overlap by construction, and that does no harm.
    interacting = {name for pair in basis.interactions for name in pair}
    plain = {each.name for each in basis.dense if each.degree == 1} - interacting
    inflated = result.by_term("vif", pl.median("vif"))
    inflated = inflated.filter(pl.col("term").is_in(plain) & (pl.col("vif") > 10))
    has_enough_rows = (result.metrics["rows_train"] or 0) >= 2 * (result.metrics["rank"] or 0)
    if inflated.height and result.config.fit.intercept and has_enough_rows:
        text = f"Highly collinear, with a VIF of up to {figure(max(inflated['vif']), 3)}: {listed(inflated['term'])}."
        yield Finding(
            "collinear",
            f"{text} Their separate effects are poorly determined.",
            "The predictions are not harmed. Read those coefficients together.",
        )


def _coverage(result: Evaluation) -> Iterator[Finding]:
    found = result.metrics
    if unscored := int(found["rows_unscored"] or 0):
        text = f"The metrics leave out {counted(unscored, 'row')} whose group was too small to fit, or unseen."
        yield Finding("small_groups", text, "See groups.csv, and use fewer features or coarser groups in fit.by.")
    if blind := result.rows_inestimable:
        text = f"The fit cannot estimate {counted(blind, 'held-out row')}, where terms differ that never did before."
        yield Finding("inestimable", text, "They were scored as if the terms that were left out had no effect.")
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


def _few_clusters(result: Evaluation, statistics: Statistics) -> Iterator[Finding]:
    if result.config.evaluate.clusters and 1 <= statistics.df < _FEW_CLUSTERS - 1:
        yield Finding(
            "few_clusters",
            f"There are only {statistics.df + 1:.0f} clusters, so the standard errors are unsure and likely too small.",
            f"Treat the p-values as rough. Clustered errors need {_FEW_CLUSTERS} or more.",
        )


def _alpha(result: Evaluation) -> Iterator[Finding]:
    if result.candidates is None or not (alpha := result.config.fit.alpha):
        return
    tried = result.candidates.filter(pl.col("candidate") == pl.col("candidate").filter("winner").first())["alpha"]
    if len(tried) > 1 and alpha in (tried.min(), tried.max()):
        which, meaning = "least", "The penalty does not help here, so this is all but least squares."
        if alpha == tried.max():
            which, meaning = "greatest", "The features add next to nothing to the mean. Look for others."
        yield Finding("alpha_at_edge", f"The chosen alpha, {figure(alpha)}, is the {which} of those tried.", meaning)
