"""One candidate's coefficients, from some blocks of the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrpipe.config.settings import Config, Fit
from lrpipe.design.terms import Terms, learn_terms
from lrpipe.errors import FitError
from lrpipe.numeric import Array, ratio, squares
from lrpipe.numeric.gram_root import GramRoot
from lrpipe.numeric.least_squares import Decomposition, decompose
from lrpipe.numeric.penalised import alpha_path, solve_path
from lrpipe.numeric.standardised import standardise
from lrpipe.stages.fit.gradient import by_descent
from lrpipe.stages.fit.huber import reweight
from lrpipe.stages.fit.training import Folds, Training
from lrpipe.wording import counted


@dataclass(frozen=True)
class Solution:
    terms: Terms
    coefficients: Array  # groups × the basis's columns
    used: Array  # groups × terms: not left out as dependent
    rank: Array
    has_model: Array  # whether each group had the rows for a model
    costs: list[float] | None = None
    decomposition: Decomposition | None = None
    variance: Array | None = None  # what multiplies (X'X)⁻¹, if that is not SSE / (n − rank)


def _terms(training: Training, config: Config, folds: Folds) -> Terms:
    return learn_terms(
        training.layout, training.centring, training.sums(folds), config.all_features(), config.fit.intercept
    )


def alphas_for(training: Training, config: Config) -> list[float]:
    if not config.fit.penalised:
        return [0.0]
    if config.fit.alpha:
        return [config.fit.alpha]
    folds = training.everything
    problem = standardise(training.factor(folds), _terms(training, config, folds).in_basis, config.fit.intercept)
    return [float(f"{alpha:.6g}") for alpha in alpha_path(problem.xty, config.fit.lasso_share)]


def solve(training: Training, config: Config, folds: Folds, alphas: Sequence[float]) -> list[Solution]:
    """One solution for each of the falling alphas, which only a penalised model heeds."""
    terms, settings = _terms(training, config, folds), config.fit
    if not terms.present.any():
        raise FitError("the model has no terms.", "Add features, or set fit.intercept: true.")
    if settings.penalised:
        return _penalised(training, settings, folds, terms, alphas)
    solution = _least_squares(training, settings, folds, terms, training.factor(folds))
    if settings.model != "huber":
        return [solution]

    def weighted(factor: GramRoot) -> Array:
        return _least_squares(training, settings, folds, terms, factor).coefficients

    coefficients, variance, costs = reweight(training, folds, solution.coefficients, int(solution.rank[0]), weighted)
    return [replace(solution, coefficients=coefficients, variance=variance, costs=solution.costs and costs)]


def _least_squares(training: Training, settings: Fit, folds: Folds, terms: Terms, factor: GramRoot) -> Solution:
    """Minimise SSE."""
    parts = decompose(factor, terms.in_basis, terms.reporting, _tolerance(training, factor))
    rank, rows, wanted = parts.kept.sum(axis=1), training.count(folds), terms.present.sum(axis=1)
    # One model may pass exactly through its rows. Among many, such a group is too small to trust.
    fitted = (rows > rank) | (not settings.by and rows[0] >= wanted[0])
    if not fitted.any():
        which = "the largest group's " if settings.by else ""
        problem = f"{which}{counted(int(rows.max()), 'training row')} cannot determine {counted(wanted.max(), 'term')}."
        raise FitError(problem, "Use fewer features or more rows, or set fit.model: ridge or lasso.")
    if settings.solver == "gd":
        scaled = standardise(factor, parts.terms * parts.kept[:, None, :], settings.intercept)
        coefficients, costs = by_descent(scaled, factor, settings, 0.0, lambda: training.encoded(folds))
        return Solution(terms, coefficients, parts.kept, rank, fitted, costs, parts)
    start = factor.flat(factor.target_mean if settings.intercept else 0.0)
    return Solution(terms, parts.solve(factor, start), parts.kept, rank, fitted, None, parts)


def _tolerance(training: Training, factor: GramRoot) -> Array:
    """The share of a term's length that must be its own. A column far from zero was stored with coarser rounding."""
    layout = training.layout
    numeric = layout.basis.dense
    columns = factor.inputs[:, :, [layout.index[each.name,][0] for each in numeric]]
    offsets = factor.means(columns) + (training.centring.centres / training.centring.scales)[:, :-1]
    blur = ratio(np.abs(offsets), np.sqrt(ratio(squares(factor.centred(columns), 1), factor.weight[:, None], 0.0)), 0.0)
    blur[blur > 1e14] = 0.0  # a constant column says nothing of the others
    return np.clip(16 * np.finfo(float).eps * blur.max(axis=1, initial=0.0), 1e-10, 1e-7)


def _penalised(
    training: Training, settings: Fit, folds: Folds, terms: Terms, alphas: Sequence[float]
) -> list[Solution]:
    """Minimise SSE/2n + alpha·(l1_ratio·‖b‖₁ + (1 − l1_ratio)·‖b‖²/2)."""
    factor = training.factor(folds)
    problem = standardise(factor, terms.in_basis, settings.intercept)
    fitted = training.count(folds) >= 2
    if not fitted.any():
        raise FitError("there is only one training row to each model.", "Use more rows, or fewer groups in fit.by.")
    used = problem.used.copy()
    used[:, 0] = settings.intercept
    if settings.solver == "gd":
        found = [by_descent(problem, factor, settings, alpha, lambda: training.encoded(folds)) for alpha in alphas]
        return [Solution(terms, each, used, used.sum(axis=1), fitted, costs) for each, costs in found]
    path = solve_path(problem.hessian, problem.xty, np.array(alphas), settings.lasso_share)
    ranks = [((each != 0) & problem.used).sum(axis=1) + settings.intercept for each in path]
    return [
        Solution(terms, problem.coefficients(each), used, rank, fitted) for each, rank in zip(path, ranks, strict=True)
    ]
