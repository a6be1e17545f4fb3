"""Ridge, the lasso and the elastic net, which minimise SSE/2n + alpha·(l1_ratio·‖b‖₁ + (1 − l1_ratio)·‖b‖²/2).

b holds the slopes of the standardised terms. The intercept is not penalised.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrpipe.config.settings import Fit
from lrpipe.errors import FitError
from lrpipe.numeric import Array, apply, ratio
from lrpipe.numeric.decompose import cholesky, invert
from lrpipe.numeric.penalised import alpha_path, solve_path
from lrpipe.numeric.standardised import Standardised, standardise
from lrpipe.stages.fit.descent import by_descent
from lrpipe.stages.fit.estimators.traits import Traits
from lrpipe.stages.fit.problem import Problem, Problems, Solution


@dataclass(frozen=True)
class Penalised:
    title: str
    l1_ratio: float

    @property
    def traits(self) -> Traits:
        is_smooth = self.l1_ratio == 0  # ‖b‖₁ has no gradient at 0
        return Traits(
            title=self.title,
            allows_descent=is_smooth,
            allows_mini_batches=is_smooth,
            allows_groups=True,
            allows_absorbing=True,
            allows_signs=True,
        )

    def alphas(self, settings: Fit, problems: Problems) -> list[float]:
        if settings.alpha:
            return [settings.alpha]
        xty = np.concatenate(list(problems(lambda problem: _standardised(problem).xty)))
        return [float(f"{alpha:.6g}") for alpha in alpha_path(xty, self.l1_ratio)]

    def solve(self, problem: Problem, alphas: Sequence[float]) -> list[Solution]:
        settings, scaled = problem.config.fit, _standardised(problem)
        has_model = problem.row_counts >= 2
        if not settings.by and not has_model[0]:
            raise FitError("there is only one training row.", "Use more rows.")
        used = scaled.used.copy()
        used[:, 0] = settings.intercept
        solutions = []
        if settings.solver == "gd":
            for alpha in alphas:
                coefficients, costs = by_descent(scaled, problem.root, settings, alpha, problem.rows)
                solutions.append(Solution(coefficients, used, used.sum(axis=1), has_model, costs, alpha=alpha))
        else:
            signs = problem.terms.signs
            path = solve_path(scaled.hessian, scaled.xty, np.array(alphas), self.l1_ratio, signs)
            for alpha, slopes in zip(alphas, path, strict=True):
                rank = ((slopes != 0) & scaled.used).sum(axis=1) + int(settings.intercept)
                solution = Solution(
                    scaled.coefficients(slopes), used, rank, has_model, alpha=alpha, is_active=slopes != 0
                )
                if signs.any():  # a term is held if it would enter with the other sign
                    pull = -signs * (scaled.xty - apply(scaled.hessian, slopes))
                    solution = replace(solution, is_held=(slopes == 0) & (pull > alpha * self.l1_ratio))
                solutions.append(solution)
        return solutions

    def hat_root(self, problem: Problem, solution: Solution) -> Array:
        """That of a ridge on the terms that are not zero, which is exact until one enters or leaves."""
        scaled, root = _standardised(problem), problem.root
        is_active = scaled.used if solution.is_active is None else scaled.used & solution.is_active
        some = np.flatnonzero(is_active.any(axis=0))
        curvature = scaled.hessian[:, some[:, None], some] + solution.alpha * (1 - self.l1_ratio) * np.eye(len(some))
        curvature *= is_active[:, some, None] & is_active[:, None, some]
        slopes = scaled.terms[:, :, some] @ invert(cholesky(curvature))
        mixes = np.concatenate([root.constant_fit(problem.config.fit.intercept)[:, :, None], slopes], axis=2)
        return ratio(mixes, np.sqrt(root.weight)[:, None, None], 0.0)

    def inference(self, problem: Problem, solution: Solution) -> None:
        """Shrunken estimates are biased, so the usual tests would mislead."""


def _standardised(problem: Problem) -> Standardised:
    return standardise(problem.root, problem.terms.in_basis, problem.config.fit.intercept)
