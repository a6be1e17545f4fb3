"""Which interactions would explain what a model leaves."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from lrpipe.design.encoding import Encoded
from lrpipe.design.features.curve import Curve
from lrpipe.numeric import Array
from lrpipe.numeric.product_screen import ProductScreen
from lrpipe.stages.fit.auto.trials import Trial

_MOST_ROWS = 6000
_MOST_FEATURES = 18
# What a pair must gain in log-likelihood. A gain of 0.01 for each row lowers the RMSE by about 1%.
_CHANCE = 0.65  # times the log of the number of pairs
_LEAST_GAIN, _GAIN_FOR_A_COLUMN = 0.0002, 0.00004  # for each row

Pair = tuple[str, str]


def pairs_among_strongest(trial: Trial, features: int, most_columns: int) -> list[Pair]:
    """Return the pairs, of no more than so many columns, among the features that have the largest effects."""
    layout = trial.layout
    unsigned = [name for name in layout.basis.named if not trial.config.all_features()[name].sign]
    strongest = sorted(unsigned, key=lambda name: -trial.sizes[name,])[:features]
    pairs = itertools.combinations((name for name in layout.basis.named if name in strongest), 2)
    return [(a, b) for a, b in pairs if len(layout.interacting(a)) * len(layout.interacting(b)) <= most_columns]


def promising_pairs(trial: Trial, most_columns: int) -> Iterator[Pair]:
    """Yield new pairs, each the one that best explains the residuals that those before it leave."""
    pairs = [each for each in pairs_among_strongest(trial, _MOST_FEATURES, most_columns) if each not in trial.edf]
    # The rows are evenly spaced by the target, so their order has no say.
    some = np.argsort(trial.fitted + trial.residuals, kind="stable")[:: -(-len(trial.fitted) // _MOST_ROWS)]
    roots = np.sqrt(trial.weights[some])
    residuals = trial.residuals[some] * roots
    limit = np.quantile(np.abs(residuals), 0.99)  # so that no pair is chosen for a few wild rows
    if not pairs or not limit:
        return
    residuals = np.clip(residuals, -limit, limit)
    columns = _columns(trial.encode(), {*itertools.chain(*pairs)}, some)
    screens = {(a, b): ProductScreen.of(columns[a], columns[b], roots) for a, b in pairs}
    by_chance = _CHANCE * np.log(len(pairs) + 10)
    costs = {
        pair: max(by_chance, len(some) * (_LEAST_GAIN + _GAIN_FOR_A_COLUMN * len(screen.strengths)))
        for pair, screen in screens.items()
    }
    gains = {pair: screen.fit(residuals)[0] - costs[pair] for pair, screen in screens.items()}
    while gains and gains[pair := max(gains, key=gains.__getitem__)] > 0:
        del gains[pair]
        gain, explained = screens[pair].fit(residuals)
        gain -= costs[pair]
        if gain < max(gains.values(), default=0.0):  # an earlier pair has taken some of its gain
            gains[pair] = gain
        elif gain > 0:
            residuals = residuals - explained
            yield pair


def _columns(encoded: Encoded, names: Iterable[str], some: Array) -> dict[str, Array]:
    """Return the columns of each feature that an interaction multiplies, times their prior SDs, as columns × rows."""
    layout, found = encoded.layout, {}
    for name in names:
        feature = layout.basis.named[name]
        if name in encoded.codes:
            levels = 1 + np.arange(len(layout.levels[name]))
            found[name] = np.equal.outer(levels, encoded.codes[name][some]).astype(float)
        else:
            columns = encoded.rows.dense[layout.interacting(name) - layout.constant][:, some]
            found[name] = (
                columns * np.sqrt(feature.pair_priors())[:, None] if isinstance(feature, Curve) else columns[:1]
            )
    return found
