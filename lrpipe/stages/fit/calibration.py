"""A model's prediction intervals. Calibrated ones are learned from the out-of-sample errors of training rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from lrpipe.config.settings import Config, Split
from lrpipe.design.basis import Layout
from lrpipe.design.encoding import Encoded, encode
from lrpipe.model.intervals import (
    NORMAL_SCORES,
    CalibratedIntervals,
    Intervals,
    NoIntervals,
    Spread,
    error_quantiles,
)
from lrpipe.model.regression import Regression
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.bins import between_bins, even_bins, shrunk
from lrpipe.numeric.penalised_terms import PenalisedFit
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.out_of_sample import out_of_sample, split_groups
from lrpipe.stages.fit.problem import Problem, Solution

_CALIBRATED_FROM = 1000  # training rows to each model
_MOST_SPREADS = 4
_ROWS_FOR_A_SIZE, _MOST_SIZES = 100, 20  # in each bin of a number, and the bins
_ROWS_FOR_A_SHAPE, _MOST_SHAPES = 400, 40


def is_calibrated(config: Config, layout: Layout, rows_to_a_model: float) -> bool:
    """Return whether the intervals are to be, as opposed to classical."""
    if layout.basis.absorbed:  # a row's own leverage would need a matrix of levels
        return True
    if config.evaluate.intervals:
        return config.evaluate.intervals == "calibrated"
    return rows_to_a_model >= _CALIBRATED_FROM or not estimator_for(config.fit).traits.has_classical_intervals


@dataclass(frozen=True)
class SampleErrors:
    """Of those of the sample's rows that are in some groups."""

    sigma: Array  # for each group
    places: Array  # in the sample
    fitted: Array
    scores: Array  # the out-of-sample errors, over what an interval will multiply them by


def sample_errors(problem: Problem, solution: Solution, sample: pl.DataFrame, has_leverage: bool) -> SampleErrors:
    """Return the errors of the sample's rows in these groups."""
    layout, places, sigma = problem.training.layout, np.arange(sample.height), np.ones(1)
    if layout.basis.by:  # groups share the shape of their errors, but not the size
        places = np.flatnonzero(layout.group_index.find(sample) >= 0)
        sse, df = problem.root.sse(solution.coefficients), np.maximum(problem.row_counts - solution.rank, 1)
        sample, sigma = sample[places], np.sqrt(sse / df)
    if not len(places):
        return SampleErrors(sigma, places, np.zeros(0), np.zeros(0))
    found = out_of_sample(problem, solution, sample)
    weights, pick = found.encoded.weights_or_ones, found.encoded.rows.pick
    own_share = found.leverage if has_leverage else found.of_levels
    scores = found.errors * np.sqrt(weights * np.maximum(1 - own_share, 0.0))
    if isinstance(fit := solution.decomposition, PenalisedFit):  # every row had a say in every penalty
        scores *= pick(1 + ratio(2 * fit.live_penalties - fit.spent, problem.df_resid(solution), 0.0))
    if layout.basis.by:  # a row must have had no say in its group's sigma
        without = ratio(pick(sse) - weights * found.residuals * found.errors, np.maximum(pick(df) - 1, 0))
        scores = ratio(scores, np.sqrt(np.maximum(without, 0.0)))
    # A level's effect follows its own rows' errors, which would pass for a bias that rises with the fit.
    fitted = np.where(np.isfinite(scores), found.predicted, found.fitted) if layout.basis.absorbed else found.fitted
    return SampleErrors(sigma, places, fitted, scores)


def calibrated(
    fit: Regression,
    factor: Array | None,
    parts: Sequence[SampleErrors],
    sample: pl.DataFrame,
    split: Split,
) -> Intervals:
    """Return the intervals that the errors of all the groups' sampled rows give."""
    fitted, scores = np.full((2, sample.height), np.nan)
    for each in parts:
        fitted[each.places], scores[each.places] = each.fitted, each.scores
    usable = np.isfinite(scores)
    if usable.sum() < 3:
        return NoIntervals()
    encoded, groups = encode(sample, fit.layout, fit.centring), split_groups(split, sample)
    design_effect = 1.0 if groups is None else _design_effect(np.abs(scores[usable]), groups[usable])
    spreads = _spreads(encoded, fitted, np.abs(scores[usable]), usable, design_effect)
    for spread in spreads:
        scores = scores / spread.of(encoded, fitted)
    shapes = _shapes(fitted[usable], scores[usable], design_effect)
    sigma = np.concatenate([each.sigma for each in parts])
    return CalibratedIntervals(sigma, factor, fit.layout.constant, spreads, *shapes)


def _design_effect(values: Array, groups: Array) -> float:
    """Return how many rows it takes to tell as much as one independent row would, given that groups are alike."""
    deviations = values - values.mean()
    return max(float(ratio((np.bincount(groups, deviations) ** 2).sum(), deviations @ deviations, 1.0)), 1.0)


def _spreads(encoded: Encoded, fitted: Array, sizes: Array, usable: Array, design_effect: float) -> tuple[Spread, ...]:
    """Return what the errors' size depends on beyond chance, strongest first."""
    count, layout = min(len(sizes) // _ROWS_FOR_A_SIZE, _MOST_SIZES), encoded.layout
    if count < 2 or not sizes.any():
        return ()
    numbers = [(None, fitted), *((each.name, encoded.number(at)) for at, each in enumerate(layout.basis.dense))]
    binned = {name: even_bins(values[usable], count) for name, values in numbers}
    binned |= {name: (codes[usable], np.zeros(layout.index[name,].size)) for name, codes in encoded.codes.items()}
    found: dict[str | None, Array] = {}

    def spread(name: str | None, factors: Array) -> Spread:
        return Spread(
            name=name, points=() if name in encoded.codes else binned[name][1].tolist(), sizes=factors.tolist()
        )

    def test(names: Iterable[str | None]) -> dict[str | None, tuple[float, Array]]:
        capped = np.minimum(sizes, np.quantile(sizes[sizes > 0], 0.995))
        deviations = capped / capped.mean() - 1
        return {name: between_bins(binned[name][0], len(binned[name][1]), deviations, design_effect) for name in names}

    def take(name: str | None, means: Array) -> Array:
        factors = np.maximum(1 + means, 0.02)
        found[name] = found.get(name, 1.0) * factors
        return np.asarray(sizes / spread(name, factors).of(encoded, fitted)[usable])

    while len(found) < min(_MOST_SPREADS, len(binned)):
        name, (excess, means) = max(
            test(each for each in binned if each not in found).items(), key=lambda pair: pair[1][0]
        )
        if excess <= 0:
            break
        sizes = take(name, means)
    for name in list(found):  # each was first measured through the noise of those after it
        sizes = take(name, test([name])[name][1])
    return tuple(spread(name, factors) for name, factors in found.items())


def _shapes(fitted: Array, scores: Array, design_effect: float) -> tuple[Array, Array]:
    """Return some values of the fit, and the scores' quantiles at each. Differences by chance are shrunk away."""
    keys, points = even_bins(fitted, int(np.clip(len(scores) // _ROWS_FOR_A_SHAPE, 1, _MOST_SHAPES)))
    # An interval follows the medians' trend across a bin, so that trend must not count toward the bin's width.
    medians = np.array([np.median(scores[keys == at]) for at in range(len(points))])
    level = scores - np.interp(fitted, points, medians) + medians[keys]
    pooled, counts = error_quantiles(scores), np.bincount(keys)[:, None]
    gaps = np.array([error_quantiles(level[keys == at]) for at in range(len(points))]) - pooled
    shares, density = special.ndtr(NORMAL_SCORES), np.exp(-(NORMAL_SCORES**2) / 2) / np.sqrt(2 * np.pi)
    # This is a quantile's variance, times the rows.
    noise = design_effect * shares * (1 - shares) * (np.gradient(pooled, NORMAL_SCORES) / density) ** 2
    return points, np.sort(pooled + shrunk(gaps, counts, noise), axis=1)
