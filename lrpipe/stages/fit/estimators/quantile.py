"""Quantile regression, which minimises the pinball loss."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy import special

from lrpipe.config.settings import Fit
from lrpipe.design.encoding import Encoded, fitted_scale
from lrpipe.numeric import Array
from lrpipe.numeric.gram_root import GramRoot, Whitening
from lrpipe.numeric.loss import Pinball
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.stages.fit.covariance import covariance_for
from lrpipe.stages.fit.estimators.least_squares import least_squares
from lrpipe.stages.fit.estimators.traits import Traits
from lrpipe.stages.fit.inference import Inference, LinearFit
from lrpipe.stages.fit.pinball_descent import least_pinball, spread_of
from lrpipe.stages.fit.problem import Problem, Problems, Solution
from lrpipe.stages.fit.training import plain_residuals

_ROWS_FOR_A_TERM = 5  # on the quantile's nearer side, with fewer of which the errors come out far too small


@dataclass(frozen=True)
class Quantile:
    loss: Pinball

    @property
    def traits(self) -> Traits:
        return Traits(
            title=f"{self.loss.quantile:g} quantile regression",
            loss=self.loss,
            needs_rows=True,
            std_errors=("classical", "cluster", "hac"),
            statistic="t",
            resists_outliers=True,
        )

    def alphas(self, settings: Fit, problems: Problems) -> list[float]:
        return [0.0]

    def solve(self, problem: Problem, alphas: Sequence[float]) -> list[Solution]:
        start = least_squares(problem, problem.root)
        return [
            replace(
                start, coefficients=least_pinball(LinearFit(problem, start), self.loss), quantile=self.loss.quantile
            )
        ]

    def hat_root(self, problem: Problem, solution: Solution) -> Array:
        return LinearFit(problem, solution).orthonormal

    def inference(self, problem: Problem, solution: Solution) -> Inference:
        """Powell's sandwich, which allows for errors of any size, as R's quantreg has it under `se = "ker"`."""
        fit, training, quantile = LinearFit(problem, solution), problem.training, self.loss.quantile
        to_residuals, doing = training.residuals_from(solution.coefficients), "Measuring standard errors"
        residuals, targets = training.total(partial(_histograms, solution.coefficients), problem.folds, doing)
        width, beyond = _bandwidth(residuals, quantile), problem.row_counts[0] * min(quantile, 1 - quantile)
        undefined = fit.sandwich(np.full(fit.qr.inverse.shape, np.nan), fit.df_resid)
        if beyond < _ROWS_FOR_A_TERM * solution.rank[0]:
            why = f"about {beyond:.0f} rows lie beyond the quantile, and each term needs {_ROWS_FOR_A_TERM}"
            return Inference(fit, undefined.explained(why), {})
        if not width > 1e-7 * spread_of(targets.values()):
            return Inference(fit, undefined.explained("most rows lie exactly on the fit, so they have no density"), {})
        grams = training.total(
            partial(_kernel_products, to_residuals, solution.coefficients, width), problem.folds, doing
        )
        curvature, meat = (
            fit.along_q(GramRoot.of(each, training.layout.constant, to_residuals).inputs) for each in grams
        )
        fit = replace(fit, psi=self.loss.slope, bread=np.linalg.pinv(curvature, hermitian=True))
        covariance = covariance_for(problem.config.evaluate)
        if covariance.needs_rows:
            return Inference(fit, covariance.sampling(fit), {})
        return Inference(fit, fit.sandwich(quantile * (1 - quantile) * meat, fit.df_resid), {})


def _histograms(coefficients: Array, encoded: Encoded, frame: pl.DataFrame) -> tuple[Quantiles, Quantiles]:
    """Return those of the weighted residuals, and of the target."""
    residuals = plain_residuals(coefficients, encoded, frame) * encoded.weights_or_ones
    return Quantiles.of(residuals), Quantiles.of(
        fitted_scale(frame, encoded.layout.basis)[:: max(frame.height // 5000, 1)]
    )


def _bandwidth(residuals: Quantiles, quantile: float) -> float:
    """Return Hall and Sheather's, on the scale of the residuals."""
    score = special.ndtri(quantile)
    density = np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)
    share = (special.ndtri(0.975) ** 2 * 1.5 * density**2 / (2 * score**2 + 1) / residuals.size) ** (1 / 3)
    while share >= min(quantile, 1 - quantile):
        share /= 2
    variance = np.cov(residuals.values(), fweights=residuals.counts) if residuals.size > 1 else 0.0
    spread = min(np.sqrt(variance), (residuals.at(0.75) - residuals.at(0.25)) / 1.34)
    return float((special.ndtri(quantile + share) - special.ndtri(quantile - share)) * spread)


def _kernel_products(
    to_residuals: Whitening, coefficients: Array, width: float, encoded: Encoded, frame: pl.DataFrame
) -> tuple[Array, Array]:
    """Return the cross-products of the weighted rows, with each weighed by the density of its error and without."""
    rows, weights = to_residuals(encoded.rows), encoded.weights_or_ones
    distances = np.minimum(np.abs(plain_residuals(coefficients, encoded, frame)) * weights / width, 30.0)
    density = np.exp(-(distances**2) / 2) / (width * np.sqrt(2 * np.pi))
    return rows.gram(density * weights**2), rows.gram(weights**2)
