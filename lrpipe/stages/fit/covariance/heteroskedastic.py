"""White's sandwich, for independent errors of any size.

HC1 multiplies it by n / (n − rank). HC3 instead divides each residual by 1 − leverage.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from lrpipe.design.encoding import Encoded
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.gram_root import GramRoot, Whitening
from lrpipe.numeric.inference import leverage_forms
from lrpipe.stages.fit.absorbing import LevelLeverage, Within
from lrpipe.stages.fit.inference import LinearFit, Sampling


@dataclass(frozen=True)
class Heteroskedastic:
    name: str
    uses_leverage: bool

    needs_rows = True
    allows_groups = True
    keys = None
    assumes_even_variance = False

    @property
    def most_absorbed(self) -> float:
        """Past one absorbed category, a row's leverage would need the dense matrix that absorbing avoids."""
        return 1 if self.uses_leverage else np.inf

    def sampling(self, fit: LinearFit) -> Sampling:
        problem, training = fit.problem, fit.problem.training
        to_residuals, constant = training.residuals_from(fit.solution.coefficients), training.layout.constant
        within = training if isinstance(training, Within) else None
        if self.uses_leverage:
            forms = leverage_forms(fit.leverage_factor, 0 if within else constant)
            leverage = partial(_leverage, forms, within.leverage_of_levels if within else None)
            correction = ratio(fit.df_resid, fit.df_resid)  # 1, but undefined where there are no degrees of freedom
        else:
            leverage = None
            correction = ratio(problem.row_counts - (within.links.singletons if within else 0), fit.df_resid)
        task = partial(_score_products, to_residuals, leverage)
        meat, *blind = (
            fit.along_q(GramRoot.of(each, constant, to_residuals).inputs) if each.any() else None
            for each in training.total(task, problem.folds, "Measuring standard errors")
        )
        meat = np.zeros_like(fit.qr.inverse) if meat is None else meat
        found = fit.sandwich(meat * correction[:, None, None], fit.df_resid, *blind)
        return found.explained("the estimate rests on rows that the fit passes through, such as a level's only one")


def _leverage(forms: tuple[Array, Array], of_levels: LevelLeverage | None, encoded: Encoded) -> Array:
    return encoded.weights_or_ones * encoded.inputs.quadratic(*forms) + (of_levels(encoded) if of_levels else 0.0)


def _score_products(
    to_residuals: Whitening, leverage: Callable[[Encoded], Array] | None, encoded: Encoded, _: pl.DataFrame
) -> tuple[Array, ...]:
    """Return the cross-products of the scores, weight × residual × row, and for HC3 those of rows of leverage 1."""
    rows, weights = to_residuals(encoded.rows), encoded.weights_or_ones
    residuals = weights * rows.dense[-1]
    if leverage is None:
        return (rows.gram(residuals**2),)
    divisors = 1 - leverage(encoded)
    alone = np.flatnonzero(divisors <= 1e-9)  # HC3 would divide their residuals, which are 0, by 0
    divisors[alone] = np.inf
    scores = rows.gram((residuals / divisors) ** 2)
    return scores, rows.take(alone).gram(weights[alone]) if len(alone) else np.zeros(())
