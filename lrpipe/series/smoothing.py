"""Running summaries of some series, as series × steps. The value at a step depends on no later one."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array, ratio

_SEASON_MEMORY = 0.75  # the weight of each season in the seasonal index, beside the one after it
_MEMORY = 0.9  # the same in a series' traits
_USUAL_TRUST, _USUAL_AUTOCORRELATION = 0.7, -0.3
_DOUBT = 8  # the steps that it takes for a series' own traits to count as much as the usual ones


def fading_sums(values: Array, memory: float) -> Array:
    """Return running sums along the second axis, in which each step counts `memory` times as much as the next."""
    sums, span = np.empty_like(values), max(int(-100 / np.log(memory)), 1)
    growth = memory ** -np.arange(min(span, values.shape[1]), dtype=float).reshape(-1, *[1] * (values.ndim - 2))
    for start in range(0, values.shape[1], span):  # short enough that the weights do not overflow
        part, own = sums[:, start : start + span], growth[: values.shape[1] - start]
        np.multiply(values[:, start : start + span], own, out=part)
        if start:
            part[:, 0] += memory * sums[:, start - 1]
        np.cumsum(part, axis=1, out=part)
        part /= own
    return sums


def delayed(values: Array, steps: int) -> Array:
    """Return the values of so many steps earlier, which are 0 before a series starts."""
    result = np.zeros_like(values)
    result[:, steps:] = values[:, : max(values.shape[1] - steps, 0)]
    return result


def _by_season(values: Array, season: int) -> Array:
    """Return the values as series × seasons × steps of a season. The last value pads out the last season."""
    return np.pad(values, ((0, 0), (0, -values.shape[1] % season)), mode="edge").reshape(len(values), -1, season)


def filled(values: Array, season: int) -> Array:
    """Return the values with each gap holding the value of a season earlier, or failing that the last one."""
    for period in (season, 1):
        if np.isnan(values).any():
            table = _by_season(values, period)
            sources = np.maximum.accumulate(~np.isnan(table) * np.arange(table.shape[1])[:, None], axis=1)
            values = np.take_along_axis(table, sources, axis=1).reshape(len(values), -1)[:, : values.shape[1]]
    return values


def running_sums(values: Array) -> Array:
    """Return the sum of the values before each step, and in one more column the sum of them all."""
    sums = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(values, axis=1, out=sums[:, 1:])
    return sums


def _means_of_last(values: Array, count: int) -> Array:
    """Return the moving average of the last `count` values, or of all that there have been if those are fewer."""
    sums = np.cumsum(values - values[:, :1], axis=1)  # from the first value, so that a large level loses no digits
    counts = np.minimum(np.arange(1, values.shape[1] + 1), count)
    return np.asarray((sums - delayed(sums, count)) / counts + values[:, :1])


@dataclass(frozen=True)
class Decomposed:
    """Some series, each with its level and its additive seasonal index at every step."""

    values: Array
    level: Array  # the mean of the last season
    index: Array  # how far this step of the season has been from the level. It is known once one season has passed
    index_mean: Array  # over the last season

    @staticmethod
    def of(values: Array, season: int) -> "Decomposed":
        level = _means_of_last(values, season)
        deviations = values - level
        deviations[:, :season] = values[:, :season] - level[:, min(season, values.shape[1]) - 1, None]
        table = _by_season(deviations, season)
        weights = fading_sums(np.ones((1, table.shape[1], 1)), _SEASON_MEMORY)
        index = (fading_sums(table, _SEASON_MEMORY) / weights).reshape(len(values), -1)[:, : values.shape[1]]
        return Decomposed(values, level, index, _means_of_last(index, season))


@dataclass(frozen=True)
class Traits:
    """How each series has behaved so far, by which one set of coefficients can suit unlike series."""

    scale: Array  # the usual change over a season
    trust: Array  # how much of its seasonal index has come true, from 0 to 1
    persistence: Array  # whether its changes last, or are noise that is taken back at the next step

    @staticmethod
    def of(parts: Decomposed, is_seen: Array, season: int) -> "Traits":
        values, steps, memory = parts.values, np.arange(parts.values.shape[1]), _MEMORY ** (1 / max(season, 4))
        has_change, has_season = is_seen & delayed(is_seen, 1), is_seen & delayed(is_seen, season)
        change = (values - delayed(values, 1)) * has_change
        count = fading_sums(has_change.astype(float), memory)

        # Trust is the slope of the changes on those that last season's index foretold, shrunk toward the usual one.
        expected = delayed(parts.index - delayed(parts.index, 1), season) * (has_change & (steps > season))
        slope = ratio(fading_sums(expected * change, memory), fading_sums(expected**2, memory), _USUAL_TRUST)
        seasons = fading_sums(has_season.astype(float), memory)
        trust = (np.clip(1.1 * slope, 0, 1) * seasons + _USUAL_TRUST * _DOUBT) / (seasons + _DOUBT)
        trust[:, : season - 1] = 0.0  # there is no index until a season has passed

        # Persistence is the autocorrelation of what is left of the changes, less the usual one, shrunk toward 0.
        surprise = change - trust * expected
        lag_1 = ratio(fading_sums(surprise * delayed(surprise, 1), memory), fading_sums(surprise**2, memory), 0.0)
        persistence = (np.clip(lag_1, -0.6, 0.6) - _USUAL_AUTOCORRELATION) * count / (count + _DOUBT)

        naive = fading_sums(np.abs(values - delayed(values, season)) * has_season, memory)
        scale = np.where(seasons > 0, ratio(naive, seasons), ratio(fading_sums(np.abs(change), memory), count, 0.0))
        return Traits(scale, trust, persistence)

    def at(self, rows: Array, steps: Array) -> "Traits":
        """Return the traits of each of some series at one step."""
        return Traits(self.scale[rows, steps], self.trust[rows, steps], self.persistence[rows, steps])
