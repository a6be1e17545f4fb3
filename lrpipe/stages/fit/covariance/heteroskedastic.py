"""White's sandwich, for independent errors of any size.

HC1 multiplies it by n / (n − rank). HC3 instead divides each residual by 1 − leverage.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from lrpipe.design.encoding import Encoded
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.gram_root import GramRoot, Whitening
from lrpipe.numeric.inference import leverage_forms
from lrpipe.stages.fit.inference import LinearFit, Sampling


@dataclass(frozen=True)
class Heteroskedastic:
    name: str
    uses_leverage: bool

    needs_rows = True
    allows_groups = True
    assumes_even_variance = False

    def sampling(self, fit: LinearFit) -> Sampling:
        problem, training = fit.problem, fit.problem.training
        to_residuals, constant = training.residuals_from(fit.solution.coefficients), training.layout.constant
        if self.uses_leverage:
            # The correction is 1, but undefined where there are no degrees of freedom.
            forms, correction = leverage_forms(fit.leverage_factor, constant), ratio(fit.df_resid, fit.df_resid)
        else:
            forms, correction = None, ratio(problem.row_counts, fit.df_resid)
        (gram,) = training.total(
            partial(_score_products, to_residuals, forms), problem.folds, "Measuring standard errors"
        )
        return fit.sandwich(GramRoot.of(gram, constant, to_residuals).inputs, correction, fit.df_resid)


def _score_products(
    to_residuals: Whitening, forms: tuple[Array, Array] | None, encoded: Encoded, _: pl.DataFrame
) -> tuple[Array]:
    """Return the cross-products of the rows' scores, which are weight × residual × row."""
    rows, weights = to_residuals(encoded.rows), encoded.weights_or_ones
    residuals = weights * rows.dense[-1]
    if forms:  # a row of leverage 1, such as a level's only one, has no residual to inflate
        divisors = 1 - weights * encoded.inputs.quadratic(*forms)
        residuals = ratio(residuals, np.where(divisors > 1e-9, divisors, 0.0), 0.0)
    return (rows.gram(residuals**2),)
