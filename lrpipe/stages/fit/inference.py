"""How a fit's estimates vary from sample to sample.

With X the terms over the training rows and X = QR, a covariance is worked out for the coefficients of Q's orthonormal
columns, where (X'X)⁻¹ is the identity, and is only then carried over to the terms. X'X is never inverted.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lrpipe.numeric import Array, ratio, squares
from lrpipe.numeric.inference import interval_factor
from lrpipe.numeric.least_squares import Decomposition
from lrpipe.numeric.penalised_terms import PenalisedFit
from lrpipe.stages.fit.problem import Problem, Solution


@dataclass(frozen=True)
class Sampling:
    variances: Array  # groups × terms: of the estimates in the coefficient table
    covariance: Array  # groups × terms × terms: of the centred terms' coefficients, for joint tests
    df: Array  # for each group, the degrees of freedom of its tests


@dataclass(frozen=True)
class LinearFit:
    """A solution that has a QR decomposition, with what every covariance needs of it."""

    problem: Problem
    solution: Solution

    @property
    def qr(self) -> Decomposition | PenalisedFit:
        assert self.solution.decomposition
        return self.solution.decomposition

    @cached_property
    def orthonormal(self) -> Array:
        """Q's columns as mixes of the basis (groups × basis columns × terms)."""
        return self.qr.terms @ self.qr.inverse

    @cached_property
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
        return interval_factor(self.orthonormal)

    @cached_property
    def sse(self) -> Array:
        return self.problem.root.sse(self.solution.coefficients)

    @property
    def df_resid(self) -> Array:
        return self.problem.df_resid(self.solution)

    @property
    def residual_variance(self) -> Array:
        return ratio(self.sse, self.df_resid)

    def with_variance(self, variance: Array, df: Array) -> Sampling:
        """Return variance × (X'X)⁻¹, given a variance for each group."""
        inverse = self.qr.inverse
        return Sampling(self.unit_variances * variance[:, None], inverse @ inverse.mT * variance[:, None, None], df)

    def sandwich(self, scores: Array, correction: Array, df: Array) -> Sampling:
        """Return (X'X)⁻¹ S'S (X'X)⁻¹ × correction, given the scores S as groups × any number × basis columns."""
        along_q = scores @ self.orthonormal
        meat = along_q.mT @ along_q * correction[:, None, None]
        if (penalties := self.qr.penalties) is not None:  # as in the classical covariance, this allows for their bias
            meat += self.qr.inverse.mT * penalties[:, None, :] @ self.qr.inverse * self.residual_variance[:, None, None]
        variances = np.maximum((self.to_table @ meat * self.to_table).sum(axis=2), 0.0)
        return Sampling(variances, self.qr.inverse @ meat @ self.qr.inverse.mT, df)


@dataclass(frozen=True)
class Inference:
    fit: LinearFit
    sampling: Sampling
    criteria: Mapping[str, Array]  # such as the AIC, for each group
