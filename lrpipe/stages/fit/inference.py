"""How a fit's estimates vary from sample to sample.

With X the terms over the training rows and X = QR, a covariance is worked out for the coefficients of Q's orthonormal
columns, where (X'X)⁻¹ is the identity, and is only then carried over to the terms. X'X is never inverted.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lrpipe.numeric import Array, diagonal, ratio, squares
from lrpipe.numeric.inference import interval_factor
from lrpipe.numeric.least_squares import Decomposition
from lrpipe.numeric.penalised_terms import PenalisedFit
from lrpipe.stages.fit.absorbing import Within
from lrpipe.stages.fit.problem import Problem, Solution


@dataclass(frozen=True)
class Sampling:
    """What is undefined is NaN."""

    variances: Array  # groups × terms: of the estimates in the coefficient table
    of_table: Callable[[Array], Array]  # from some of those terms' places to their covariance, groups × places²
    covariance: Array  # groups × terms × terms: of the centred terms' coefficients, for joint tests
    df: Array  # for each group, the degrees of freedom of its tests
    why_undefined: str = "most rows lie exactly on the fit"

    def explained(self, why_undefined: str) -> "Sampling":
        """Return it with the reason for any undefined error."""
        return replace(self, why_undefined=why_undefined)


@dataclass(frozen=True)
class LinearFit:
    """A solution that has a QR decomposition, with what every covariance needs of it."""

    problem: Problem
    solution: Solution
    psi: Callable[[Array], Array] = np.asarray  # from a residual to its pull on the fit
    bread: Array | None = None  # the inverse of the loss's curvature along Q, unless that is the identity

    @property
    def qr(self) -> Decomposition | PenalisedFit:
        assert self.solution.decomposition
        return self.solution.decomposition

    @cached_property
    def orthonormal(self) -> Array:
        """Q's columns as mixes of the basis (groups × basis columns × terms)."""
        return self.qr.terms @ self.qr.inverse

    @property
    def to_table(self) -> Array:
        """The map from Q's coefficients to the estimates in the coefficient table (groups × terms × terms)."""
        return self.problem.terms.reporting @ self.orthonormal

    @cached_property
    def unit_variances(self) -> Array:
        """The diagonal of (X'X)⁻¹, for the terms as the table has them (groups × terms)."""
        return squares(self.to_table, 2)

    @cached_property
    def leverage_factor(self) -> Array:
        """K (groups × basis columns × basis columns), such that a row's leverage is ‖x'K‖²."""
        return interval_factor(self.orthonormal, may_be_squared=type(self.qr) is Decomposition)

    @cached_property
    def sse(self) -> Array:
        return self.problem.training.sse(self.solution.coefficients, self.problem.folds)

    @property
    def df_resid(self) -> Array:
        return self.problem.df_resid(self.solution)

    @property
    def residual_variance(self) -> Array:
        return ratio(self.sse, self.df_resid)

    def with_variance(self, variance: Array, df: Array) -> Sampling:
        """Return variance × (X'X)⁻¹, given a variance for each group."""

        def covariance(root: Array) -> Array:
            products = root @ root.mT
            products *= variance[:, None, None]
            return np.asarray(products)

        variances = self.unit_variances * variance[:, None]
        return Sampling(variances, lambda places: covariance(self.to_table[:, places]), covariance(self.qr.inverse), df)

    def along_q(self, root: Array) -> Array:
        """Return S'S along Q's columns, given S as groups × any number × basis columns."""
        mixed = root @ self.orthonormal
        return np.asarray(mixed.mT @ mixed)

    def sandwich(self, meat: Array, df: Array, blind: Array | None = None) -> Sampling:
        """Return the covariance, given the scores' cross-products along Q.

        An estimate has no variance if the scores give it none, or if it depends on rows whose errors cannot be seen.
        `blind` has those rows' cross-products along Q.
        """
        meat = meat + self._bias_of_penalties()
        if self.bread is not None:
            meat = self.bread @ meat @ self.bread
        usual = np.abs(diagonal(meat)).max(axis=1, keepdims=True)
        found = []
        for mixes in (self.to_table, self.qr.inverse):
            covariance, lengths = mixes @ meat @ mixes.mT, squares(mixes, 2)
            is_undefined = diagonal(covariance) < 1e-14 * usual * lengths
            if self.bread is None:
                is_undefined |= diagonal(covariance) < 1e-16 * self.residual_variance[:, None] * lengths
            if blind is not None:
                is_undefined |= (mixes @ blind * mixes).sum(axis=2) > 1e-9 * lengths
            covariance[is_undefined] = covariance.mT[is_undefined] = np.nan
            found.append(covariance)
        table, centred = found
        return Sampling(diagonal(table), lambda places: table[:, places[:, None], places], centred, df)

    def _bias_of_penalties(self) -> Array | float:
        """Return what the scores' cross-products need so as to allow for it, as the classical covariance does."""
        inverse, training, found = self.qr.inverse, self.problem.training, np.zeros(())
        if (penalties := self.qr.penalties) is not None:
            found = found + inverse.mT * penalties[:, None, :] @ inverse
        if isinstance(training, Within) and training.partialled.edf:
            found = found + self.orthonormal.mT @ training.partialled.penalty[:-1, :-1] @ self.orthonormal
        return found * self.residual_variance[:, None, None] if found.ndim else 0.0


@dataclass(frozen=True)
class Inference:
    fit: LinearFit
    sampling: Sampling
    criteria: Mapping[str, Array]  # such as the AIC, for each group
