"""Ordinary or weighted least squares, which minimises SSE plus the learned penalties of any smooths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lrpipe.config.settings import Fit
from lrpipe.errors import FitError
from lrpipe.numeric import Array, ratio, squares
from lrpipe.numeric.gram_root import GramRoot
from lrpipe.numeric.inference import information_criteria
from lrpipe.numeric.least_squares import decompose, orthogonalised
from lrpipe.numeric.penalised_terms import Priors, fit_penalised
from lrpipe.numeric.standardised import standardise
from lrpipe.stages.fit.covariance import covariance_for
from lrpipe.stages.fit.descent import by_descent
from lrpipe.stages.fit.estimators.traits import Traits
from lrpipe.stages.fit.inference import Inference, LinearFit
from lrpipe.stages.fit.problem import Problem, Problems, Solution
from lrpipe.stages.fit.signs import with_signs
from lrpipe.stages.fit.training import Training
from lrpipe.wording import counted


@dataclass(frozen=True)
class LeastSquares:
    traits = Traits(
        title="least squares",
        allows_descent=True,
        allows_mini_batches=True,
        allows_groups=True,
        std_errors=("classical", "hc1", "hc3", "cluster", "hac"),
        statistic="t",
        has_classical_intervals=True,
        allows_learned_penalties=True,
        allows_absorbing=True,
        allows_signs=True,
    )

    def alphas(self, settings: Fit, problems: Problems) -> list[float]:
        return [0.0]

    def solve(self, problem: Problem, alphas: Sequence[float]) -> list[Solution]:
        return [with_signs(problem, partial(_without, problem)) if problem.terms.signs.any() else _solved(problem)]

    def hat_root(self, problem: Problem, solution: Solution) -> Array:
        return LinearFit(problem, solution).orthonormal

    def inference(self, problem: Problem, solution: Solution) -> Inference:
        fit, training = LinearFit(problem, solution), problem.training
        rank = solution.rank + training.absorbed_rank
        return Inference(
            fit,
            covariance_for(problem.config.evaluate).sampling(fit),
            information_criteria(fit.sse, problem.row_counts, rank, training.summary.log_weights),
        )


def _solved(problem: Problem) -> Solution:
    return _with_penalties(problem) if problem.terms.priors.any() else least_squares(problem, problem.root)


def _without(problem: Problem, is_held: Array) -> Solution:
    terms = replace(problem.terms, in_basis=np.asarray(problem.terms.in_basis) * ~is_held[:, None, :])
    return replace(_solved(replace(problem, terms=terms)), is_held=is_held)


def least_squares(problem: Problem, root: GramRoot) -> Solution:
    """Return the solution that minimises the SSE of `root`, which is the problem's own or a reweighted one."""
    settings, terms = problem.config.fit, problem.terms
    qr = decompose(root, terms.in_basis, terms.reporting, _rank_tolerance(problem.training, root), terms.order)
    rank = qr.kept.sum(axis=1)
    has_model = _has_enough_rows(problem, rank, terms.present)
    if settings.solver == "gd":
        scaled = standardise(root, np.asarray(qr.terms) * qr.kept[:, None, :], settings.intercept)
        coefficients, costs = by_descent(scaled, root, settings, 0.0, problem.rows)
    else:
        start = root.constant_fit(root.target_mean if settings.intercept else 0.0)
        coefficients, costs = qr.solve(root, start), None
    return Solution(coefficients, qr.kept, rank, has_model, costs, qr)


def _with_penalties(problem: Problem) -> Solution:
    """Return the solution for a model with smooths or shrunk categories."""
    root, terms = problem.root, problem.terms
    is_free = terms.priors == 0
    tolerance = _rank_tolerance(problem.training, root)
    order = (np.cumsum(is_free) - 1)[terms.order[is_free[terms.order]]]
    in_basis = np.asarray(terms.in_basis)
    free = orthogonalised(root, in_basis[:, :, is_free], np.asarray(terms.reporting)[:, is_free], tolerance, order)
    has_model = _has_enough_rows(problem, free.kept.sum(axis=1), terms.present[:, is_free])
    start = root.constant_fit(root.target_mean if problem.config.fit.intercept else 0.0)
    # Much of an interaction's surface is far from any row. Bounding its variance keeps it from exploding there.
    priors = Priors(terms.priors, terms.blocks, is_bounded=np.array([len(each) == 2 for each in terms.effects]))
    fit = fit_penalised(root, free, start, in_basis, priors, problem.free_rows, problem.tolerance)
    return Solution(fit.coefficients, fit.kept, fit.edf.sum(axis=1), has_model, decomposition=fit)


def _has_enough_rows(problem: Problem, rank: Array, present: Array) -> Array:
    """Return whether each group has the rows for a model. A lone model that lacks them is refused."""
    has_enough = problem.free_rows > rank
    if problem.config.fit.by:
        return np.asarray(has_enough)
    # One model may pass exactly through its rows. Among many, such a group is too small to trust.
    if not has_enough[0] and problem.free_rows[0] < present.sum():
        rows, terms = int(problem.row_counts[0]), round(present.sum() + problem.training.absorbed_rank)
        raise FitError(
            f"{counted(rows, 'training row')} cannot determine {counted(terms, 'term')}.",
            "Use fewer features or more rows, or set fit.model: ridge or lasso.",
        )
    return np.ones(1, bool)


def _rank_tolerance(training: Training, root: GramRoot) -> Array:
    """Return, for each group, the share of a term's length that must be its own for it to count as independent.

    A column whose mean is many SDs from zero was stored with coarser rounding, so the share grows with |mean| / SD.
    """
    layout, centring = training.layout, training.centring
    columns = root.inputs[:, :, layout.numbers[:-1]]
    means = root.means(columns) + (centring.centres / centring.scales)[:, :-1]
    sds = np.sqrt(ratio(squares(root.centred(columns), 1), root.weight[:, None], 0.0))
    distances = ratio(np.abs(means), sds, 0.0)
    distances[distances > 1e14] = 0.0  # a constant column says nothing of the others
    return np.asarray(
        np.clip(16 * np.finfo(float).eps * distances.max(axis=1, initial=0.0), 0, 1e-7).clip(training.least_share)
    )
