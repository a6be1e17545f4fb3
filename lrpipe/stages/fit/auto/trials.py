"""Trying a config on a sample of the training rows, and measuring its out-of-sample error."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Config, Target
from lrpipe.design.basis import Basis, Effect, Layout
from lrpipe.design.encoding import Encoded, actual, encode
from lrpipe.design.summary import summarise
from lrpipe.design.terms import Terms
from lrpipe.numeric import Array
from lrpipe.numeric.penalised_terms import PenalisedFit
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.learning import Histograms, summary_in, with_rare_levels
from lrpipe.stages.fit.out_of_sample import out_of_sample
from lrpipe.stages.fit.problem import Problem, Solution
from lrpipe.stages.fit.training import prepare, unrefined
from lrpipe.stages.scan import Scan
from lrpipe.stream.columns import label
from lrpipe.stream.stream import Stream

_TOLERANCE = 0.05  # of the penalties, which is looser than in the fit that is kept


@dataclass(frozen=True)
class Trial:
    """All that a search keeps of a fit. The rest would be several matrices for each model that it has tried."""

    config: Config
    layout: Layout
    encode: Callable[[], Encoded]  # which gives the rows again
    rank: float
    sizes: dict[Effect, float]  # each effect's sum of squares about its mean
    edf: dict[Effect, float]  # the effective degrees of freedom of each effect's penalised terms
    fitted: Array  # this and the rest have a value for each row
    residuals: Array
    weights: Array
    losses: Array  # the weighted squared error out of sample, in the target's units; NaN if it has none

    @cached_property
    def rmse(self) -> float:
        """Infinite if it cannot be trusted: few rows have an error, or learned penalties fit the rows too closely."""
        known = ~np.isnan(self.losses)
        if known.mean() < 0.2 or (any(self.edf.values()) and self.rank > 0.5 * len(known)):
            return np.inf
        return float(np.sqrt(self.losses[known].sum() / self.weights[known].sum()))

    def beats(self, other: "Trial", by: float, standard_errors: float) -> bool:
        """Return whether its RMSE is lower by this share, and its rows' losses by this many standard errors."""
        gains = (other.losses - self.losses)[np.isfinite(other.losses + self.losses)]
        if np.isinf(other.rmse) or len(gains) < 2:
            return self.rmse < other.rmse
        # One huge gain is no reason for doubt, though it would swell the standard error as much as the mean.
        gains = np.minimum(gains, max(-gains.min(), np.quantile(gains, 0.99)))
        return self.rmse < other.rmse * (1 - by) and gains.mean() >= standard_errors * gains.std() / len(gains) ** 0.5


def _sizes(problem: Problem, solution: Solution) -> dict[Effect, float]:
    root, found = problem.root, {}
    for effect, columns in problem.training.layout.index.items():
        values = root.inputs[:, :, columns.ravel()] @ solution.coefficients[:, columns.ravel(), None]
        found[effect] = float((root.centred(values) ** 2).sum())
    return found


def _edf(terms: Terms, solution: Solution) -> dict[Effect, float]:
    found = dict.fromkeys(terms.effects, 0.0)
    if isinstance(fit := solution.decomposition, PenalisedFit):
        for effect, each in zip(terms.effects, fit.edf[0] * (terms.priors > 0), strict=True):
            found[effect] += each
    return found


@dataclass(frozen=True)
class TrialRows:
    frame: pl.DataFrame
    kinds: Mapping[str, Kind]
    histograms: Histograms
    crowded: frozenset[str]
    scanned: Scan
    offsets: Mapping[Target, Array | None]  # for each scale of the target, as `level_offsets` gives them

    def basis(self, config: Config) -> Basis:
        """Return the basis of a trial, for which the absorbed categories' effects are already known."""
        basis = with_rare_levels(Basis.of(config, self.kinds, self.crowded), self.scanned)
        return self.histograms.teach(basis).with_features({}, absorbed=())

    def trial(self, config: Config) -> Trial:
        basis, frame, offsets = self.basis(config), self.frame, self.offsets[config.target]
        scale, values = basis.scale, actual(frame, basis)
        if offsets is not None:
            left = scale.from_fitted(scale.to_fitted(values) - offsets)
            frame = frame.with_columns(pl.Series(label(basis.target), left))
        summary = summarise(frame, basis, folds=1).settled()
        problem = Problem.of(unrefined(summary, Stream(())), config, (0,))
        problem = replace(problem, tolerance=_TOLERANCE)
        (solution,) = estimator_for(config.fit).solve(problem, [config.fit.alpha or 0.0])
        rows = out_of_sample(problem, solution, frame)
        weights = rows.encoded.weights_or_ones
        with np.errstate(over="ignore", invalid="ignore"):
            smearing = (
                1.0 if scale.is_linear else np.nansum(weights * scale.from_fitted(rows.residuals)) / weights.sum()
            )
            predictions = scale.from_fitted(rows.predicted + (0.0 if offsets is None else offsets)) * smearing
            losses = weights * (values - predictions) ** 2
        return Trial(
            config=config,
            layout=summary.layout,
            encode=partial(encode, frame, summary.layout, summary.centring),
            rank=float(solution.rank.sum()),
            sizes=_sizes(problem, solution),
            edf=_edf(problem.terms, solution),
            fitted=rows.fitted,
            residuals=rows.residuals,
            weights=weights,
            losses=losses,
        )


def level_offsets(config: Config, kinds: Mapping[str, Kind], crowded: frozenset[str], scanned: Scan) -> Array | None:
    """Return each sampled row's effect of its absorbed levels, in the plain model of all the other training rows.

    The sample alone has too few rows to a level to tell.
    """
    basis = Basis.of(config, kinds, crowded)
    if not basis.absorbed:
        return None
    training = prepare(summary_in(basis, scanned.summaries[0], scanned), scanned.train, scanned)
    problem = Problem.of(training, config, training.everything)
    (solution,) = estimator_for(config.fit).solve(problem, [0.0])
    rows = out_of_sample(problem, solution, scanned.large_sample)
    return np.nan_to_num(rows.predicted - rows.encoded.inputs.times(solution.coefficients))
