"""The textbook's covariance, σ²(X'X)⁻¹, for errors that are independent and of one size."""

import math
from dataclasses import dataclass

from lrpipe.stages.fit.inference import LinearFit, Sampling


@dataclass(frozen=True)
class Classical:
    name = "classical"
    needs_rows = False
    allows_groups = True
    keys = None
    assumes_even_variance = True
    most_absorbed = math.inf

    def sampling(self, fit: LinearFit) -> Sampling:
        return fit.with_variance(fit.residual_variance, fit.df_resid)
