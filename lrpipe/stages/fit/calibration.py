"""A model's prediction intervals. Calibrated ones are learned from the out-of-sample errors of training rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import special

from lrpipe.design.encoding import Encoded
from lrpipe.model.intervals import (
    NORMAL_SCORES,
    CalibratedIntervals,
    ClassicalIntervals,
    Intervals,
    NoIntervals,
    Spread,
)
from lrpipe.numeric import Array, ratio
from lrpipe.numeric.bins import between_bins, even_bins
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.inference import Inference
from lrpipe.stages.fit.out_of_sample import OutOfSample, out_of_sample
from lrpipe.stages.fit.problem import Problem, Solution

_CALIBRATED_FROM = 1000  # training rows to each model
_MOST_SPREADS = 4
_ROWS_FOR_A_SIZE, _MOST_SIZES = 100, 20  # in each bin of a number, and the bins
_ROWS_FOR_A_SHAPE, _MOST_SHAPES = 400, 20


def intervals_for(problem: Problem, solution: Solution, inference: Inference | None, sample: pl.DataFrame) -> Intervals:
    config, first_dense = problem.config, problem.training.layout.constant
    kind = config.evaluate.intervals
    if kind is None:
        has_few_rows = problem.row_counts[solution.has_model].mean() < _CALIBRATED_FROM
        kind = (
            "classical" if has_few_rows and estimator_for(config.fit).traits.has_classical_intervals else "calibrated"
        )
    factor = inference.fit.leverage_factor if inference else None
    if kind == "classical":
        assert inference
        return ClassicalIntervals(np.sqrt(inference.fit.residual_variance), factor, first_dense, inference.fit.df_resid)

    found = out_of_sample(problem, solution, sample)
    sigma, scores = _standardised(problem, solution, found, has_leverage=factor is not None)
    usable = np.isfinite(scores)
    if usable.sum() < 3:
        return NoIntervals()
    left_out = (found.fitted + found.residuals - found.errors) if config.split.method != "time" else found.fitted
    spreads = tuple(_spreads(found.encoded, left_out, np.abs(scores[usable]), usable))
    for spread in spreads:
        scores = scores / spread.of(found.encoded, left_out)
    return CalibratedIntervals(sigma, factor, first_dense, spreads, *_shapes(left_out[usable], scores[usable]))


def _standardised(problem: Problem, solution: Solution, found: OutOfSample, has_leverage: bool) -> tuple[Array, Array]:
    """Return each group's sigma, and the errors over what an interval will multiply them by."""
    weights, rest, pick = found.encoded.weights_or_ones, np.maximum(1 - found.leverage, 0.0), found.encoded.rows.pick
    scores = found.errors * np.sqrt(weights * rest if has_leverage else weights)
    if not problem.config.fit.by:
        return np.ones(1), scores
    # Groups share the shape of their errors, but not the size, which a row must have had no say in.
    sse, df = problem.root.sse(solution.coefficients), np.maximum(problem.row_counts - solution.rank, 1)
    without = ratio(pick(sse) - weights * found.residuals * found.errors, np.maximum(pick(df) - 1, 0))
    return np.sqrt(sse / df), ratio(scores, np.sqrt(np.maximum(without, 0.0)))


def _spreads(encoded: Encoded, fitted: Array, sizes: Array, usable: Array) -> Iterator[Spread]:
    """Yield what the errors' size depends on, strongest first, for as long as that is beyond chance."""
    count, layout = min(len(sizes) // _ROWS_FOR_A_SIZE, _MOST_SIZES), encoded.layout
    if count < 2 or not sizes.any():
        return
    numbers = [(None, fitted), *((each.name, encoded.number(at)) for at, each in enumerate(layout.basis.dense))]
    binned = {name: even_bins(values[usable], count) for name, values in numbers}
    binned |= {name: (codes[usable], np.zeros(layout.index[name,].size)) for name, codes in encoded.codes.items()}
    for _ in range(min(_MOST_SPREADS, len(binned))):
        capped = np.minimum(sizes, np.quantile(sizes[sizes > 0], 0.99))
        deviations = capped / capped.mean() - 1
        tests = {name: between_bins(keys, len(points), deviations) for name, (keys, points) in binned.items()}
        name = max(tests, key=lambda name: tests[name][0])
        excess, means = tests[name]
        if excess <= 0:
            return
        points, factors = binned.pop(name)[1], np.maximum(1 + means, 0.02)
        spread = Spread(name=name, points=() if name in encoded.codes else points.tolist(), sizes=factors.tolist())
        sizes = sizes / spread.of(encoded, fitted)[usable]
        yield spread


def _shapes(fitted: Array, scores: Array) -> tuple[Array, Array]:
    """Return some values of the fit, and the scores' quantiles at each. Differences by chance are shrunk away."""
    keys, points = even_bins(fitted, int(np.clip(len(scores) // _ROWS_FOR_A_SHAPE, 1, _MOST_SHAPES)))
    pooled, counts = _quantiles(scores), np.bincount(keys)[:, None]
    gaps = np.array([_quantiles(scores[keys == at]) for at in range(len(points))]) - pooled
    shares, density = special.ndtr(NORMAL_SCORES), np.exp(-(NORMAL_SCORES**2) / 2) / np.sqrt(2 * np.pi)
    noise = shares * (1 - shares) * (np.gradient(pooled, NORMAL_SCORES) / density) ** 2  # a quantile's variance × rows
    signal = np.maximum((counts * gaps**2).sum(axis=0) - (len(points) - 1) * noise, 0.0) / len(scores)
    return points, np.sort(pooled + gaps * ratio(signal * counts, signal * counts + noise, 0.0), axis=1)


def _quantiles(scores: Array) -> Array:
    """Return the quantiles at NORMAL_SCORES. Beyond the extreme scores, they go on as a normal's would."""
    ordered, middle = np.sort(scores), np.median(scores)
    # A new score is below the kth of n with probability k / (n + 1).
    known = special.ndtri(np.arange(1, len(scores) + 1) / (len(scores) + 1))
    stretch = np.maximum(ratio(np.abs(NORMAL_SCORES), known[-1], 1.0), 1.0)
    return np.asarray(middle + (np.interp(NORMAL_SCORES, known, ordered) - middle) * stretch)
