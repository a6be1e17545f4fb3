"""Taking large categories out of every other column, after which least squares gives the same slopes without them.

That is the Frisch–Waugh–Lovell theorem. Each column B is fitted on the indicators D, which gives effects A, and the
cross-products of what is left are B'WB − (D'WB)'A. Each column keeps its mean, so the constant stays as it was.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lrpipe.errors import FitError
from lrpipe.numeric import Array, even_parts, squares
from lrpipe.numeric.decompose import cholesky, invert
from lrpipe.numeric.level_equations import LevelEquations
from lrpipe.numeric.splitmix import splitmix64

_MOST_UPDATES = 100
_TOLERANCE = 1e-4  # of a penalty

Map = Callable[[Callable[[slice], list[Array]], list[slice]], Iterable[list[Array]]]


@dataclass(frozen=True)
class Partialled:
    gram: Array  # of what is left of the columns, with `penalty`
    penalty: Array  # A'ΛA
    effects: list[Array]  # for each category, levels × columns, with a weighted mean of 0
    penalties: Sequence[float]
    edf: float  # the effective degrees of freedom of the shrunk categories


@dataclass(frozen=True)
class Partialling:
    """The last column is the target."""

    equations: LevelEquations  # a category with a penalty is shrunk, and that penalty is only where learning starts
    sums: Sequence[Array]  # D'WB for each category, as levels × columns
    gram: Array
    constant: int
    each_of: Map = map  # which may share the work among threads

    def solved(self, df: float) -> Partialled:
        """Return the columns without the categories, given the rows less the fixed effects' degrees of freedom."""
        constant, weight = self.constant, self.gram[self.constant, self.constant]
        means = self.gram[constant] / weight
        gram = self.gram - weight * np.outer(means, means)
        gram[constant] = gram[:, constant] = 0.0
        is_all_shrunk = all(self.equations.penalties)
        for sums, weights in zip(self.sums, self.equations.weights, strict=True):  # in place, since they are large
            for part in even_parts(len(sums), 2**16):
                sums[part] -= np.outer(weights[part], means)
            sums[:, constant] = weights * is_all_shrunk
        gram[constant, constant] = weight * is_all_shrunk

        equations, effects, left, edf = self._learned(gram, df)
        if is_all_shrunk:  # no fixed effects hold the constant, so it is taken out too, with no penalty
            slopes = left[constant] / left[constant, constant]
            left = left - np.outer(left[constant], slopes)
            effects = [each - np.outer(each[:, constant], slopes) for each in effects]
        penalty = np.zeros_like(gram)
        for each, weights, strength in zip(effects, equations.weights, equations.penalties, strict=True):
            if strength:
                penalty += strength * each.T @ each
            each -= weights @ each / weight
        return Partialled(left + weight * np.outer(means, means), penalty, effects, equations.penalties, edf)

    def _without(self, equations: LevelEquations, gram: Array) -> tuple[list[Array], Array]:
        lengths = np.sqrt(self.gram.diagonal())

        def solve(columns: slice) -> list[Array]:
            return equations.solve([each[:, columns] for each in self.sums], lengths[columns])

        halves = even_parts(len(gram), min(-(-len(gram) // 2), 32)) if equations.pairs else [slice(None)]
        effects = [np.hstack(each) if each[1:] else each[0] for each in zip(*self.each_of(solve, halves), strict=True)]
        explained = sum(sums.T @ each for sums, each in zip(self.sums, effects, strict=True))
        return effects, gram - (explained + np.transpose(explained)) / 2

    def _learned(self, gram: Array, df: float) -> tuple[LevelEquations, list[Array], Array, float]:
        """Return the solution whose penalties maximise the restricted likelihood, by Fisher scoring.

        At the best penalty λ, a category's λ·‖effects‖²/σ² equals its effective degrees of freedom, as in `reml.py`.
        """
        equations = self.equations
        shrunk = np.flatnonzero(equations.penalties).tolist()
        for _ in range(_MOST_UPDATES):
            effects, left = self._without(equations, gram)
            if not shrunk:
                return equations, effects, left, 0
            root = cholesky((left + np.diag(1e-12 * self.gram.diagonal()))[None], 1e-9)
            inverse = invert(root[:, :-1, :-1])[0]
            to_residuals = np.append(-inverse @ root[0, :-1, -1], 1.0)
            rank = int((root[0].diagonal()[:-1] ** 2 > 1e-9 * self.gram.diagonal()[:-1]).sum())
            if df <= rank:
                raise FitError(f"{df:,.0f} training rows cannot determine {rank:,} terms.", "Use fewer features.")
            variance = max(root[0, -1, -1] ** 2, 1e-13 * gram[-1, -1], 1e-300) / (df - rank)
            penalties, total = list(equations.penalties), 0.0
            for at in shrunk:
                penalty, weights = penalties[at], equations.weights[at]
                trace, information = _traces(equations, at)
                edf = max(trace - penalty * float(squares((effects[at][:, :-1] @ inverse).ravel(), 0)), 0.0)
                found = penalty * squares(effects[at] @ to_residuals, 0) / variance
                step = np.clip(1 + (found - edf) / information, 0.03, 30)
                penalties[at] = float(np.clip(penalty / step, 1e-6 * weights[weights > 0].min(), 100 * weights.sum()))
                total += edf
            if np.allclose(penalties, equations.penalties, rtol=_TOLERANCE, atol=0):
                return equations, effects, left, total
            equations = replace(equations, penalties=penalties)
        raise FitError(
            f"the amount of shrinkage did not settle in {_MOST_UPDATES} updates.",
            "Set absorb: true in place of shrink, or remove one of two categories that overlap.",
        )


def _traces(equations: LevelEquations, at: int) -> tuple[float, float]:
    """Return the traces of H and H² for one category, where H = I − λ(D'WD + Λ)⁻¹.

    They are z'Hz and ‖Hz‖² for a fixed vector z of random signs. That is exact if the category is alone, and otherwise
    close, since it has so many levels.
    """
    weights, penalty = equations.weights[at], equations.penalties[at]
    signs = np.where(splitmix64(np.arange(len(weights))) & np.uint64(1), 1.0, -1.0) * (weights > 0)
    probes = [np.zeros((len(each), 1)) for each in equations.weights]
    probes[at][:, 0] = signs
    length = np.sqrt(signs @ (signs / (weights + penalty)))
    smoothed = signs - penalty * equations.solve(probes, np.array([length]))[at][:, 0]
    return float(signs @ smoothed), max(float(smoothed @ smoothed), 1e-300)
