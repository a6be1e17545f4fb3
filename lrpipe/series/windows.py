"""The lags at some origins, from which the steps after each are forecast.

A series that has not been negative is worked on as its square root, which evens out the noise of counts and of growth.
Each lag is measured from the level, with the seasonal index taken off, and then divided by the series' own scale. The
regression moves the coefficients from those of a rule like exponential smoothing, so with little data that rule stands.

An origin is the last step whose value a forecast may use, and a window is all that is known of one series there. The
working scale is the square root or the plain value. A lane is one series on one of those two scales.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from lrpipe import memory
from lrpipe.numeric import Array, ratio
from lrpipe.series.history import History
from lrpipe.series.plan import SeriesPlan
from lrpipe.series.smoothing import Decomposed, Traits, delayed, filled, running_sums
from lrpipe.stream.threads import thread_map

_SMOOTHING = 0.35  # the rule's weight on the last value
_TREND_KEPT = 0.5
_OLDER_CYCLES = 2


def own_terms(plan: SeriesPlan) -> list[str]:
    """Return the names of the terms that come from the series itself."""
    cycle = plan.cycle
    blocks = [*plan.lag_blocks, *(range(at * cycle + 1, (at + 1) * cycle + 1) for at in range(1, _OLDER_CYCLES + 1))]
    lags = [f"lag {each[0]}" if len(each) == 1 else f"lags {each[0]} to {each[-1]}" for each in blocks]
    seasonal = ["seasonal index", "a season before"] if plan.season > 1 else []
    longer = [f"{plan.longer_season} steps before"] if plan.longer_season else []
    varying = [f"persistence:{each}" for each in (lags[0], lags[len(plan.lag_blocks)], "trend")]
    return [*lags, "trend", *varying, *seasonal, *longer]


def known_terms(plan: SeriesPlan) -> list[str]:
    """Return the names of the terms that are known in advance.

    A feature may add the same amount to every series, or the same share of its level. A holiday adds a share.
    """
    features = [f"{term}, {how}" for each in plan.known for term in each.terms for how in ("amount", "share")]
    return [*features, *(plan.holidays.terms if plan.holidays else ())]


def rule(plan: SeriesPlan, step: int) -> Array:
    """Return the coefficients of the own terms before anything is learned."""
    lags = [sum(_SMOOTHING * (1 - _SMOOTHING) ** (lag - 1) for lag in each if lag <= 3) for each in plan.lag_blocks]
    older, trend, varying = [0.0] * _OLDER_CYCLES, _TREND_KEPT * step / plan.cycle, [0.5, 0.0, 0.0]
    seasonal = [1.0, 0.1] if plan.season > 1 else []
    longer = [0.0] if plan.longer_season else []
    return np.array([*lags, *older, trend, *varying, *seasonal, *longer])


@dataclass(frozen=True)
class Windows:
    """The last axis of each array runs over the origins. Values are on the working scale unless it says otherwise."""

    is_root: Array  # whether the working scale is the square root
    is_short: Array  # whether the history is too short for more than the rule
    scale: Array  # the series' usual change over a season
    shared: Array  # the own terms that are the same for every step
    by_step: Array  # steps × the other own terms, and then the known ones
    by_rule: Array  # steps: the rule's forecasts
    actual: Array  # steps, in the target's units; NaN where there is none
    naive: Array  # steps, in the target's units: the last season's values
    naive_error: Array  # the mean size of a change over a season so far, in the target's units, which MASE divides by

    def __getitem__(self, which: Array | slice) -> "Windows":
        return Windows(*(getattr(self, each.name)[..., which] for each in fields(self)))

    def terms(self, plan: SeriesPlan, step: int) -> Array:
        """Return the design of one step, counted from 1, as terms × origins. Its last term is the constant."""
        terms = np.vstack([self.shared, self.by_step[step - 1], self.scale])
        terms[: len(own_terms(plan)), self.is_short] = 0.0
        terms[-1, self.is_short] = 0.0
        return terms

    def to_working(self, values: Array) -> Array:
        return np.where(self.is_root, _root(values), values)

    def from_working(self, values: Array) -> Array:
        return np.where(self.is_root, np.maximum(values, 0.0) ** 2, values)


def _root(values: Array) -> Array:
    return np.asarray(np.copysign(np.sqrt(np.abs(values)), values))


def windows_at(history: History, series: Array, origins: Array) -> Windows:
    """Return the windows of some series at some origins, each counted in steps from its series' start."""
    holidays = None
    if history.plan.holidays:
        steps = np.arange(history.starts.min(), history.ends.max() + history.plan.horizon + 1)
        holidays = history.plan.holidays.columns(history.plan.grid, steps)
    chunks = list(_chunks(history, series))
    parts = thread_map(partial(_of_chunk, history, holidays, series, origins), chunks)
    whole: dict[str, Array] = {}
    for places, part in zip(chunks, parts, strict=True):
        for name, values in vars(part).items():
            if name not in whole:
                whole[name] = np.empty((*values.shape[:-1], len(series)), values.dtype)
            whole[name][..., places] = values
    return Windows(**whole)


def _chunks(history: History, series: Array) -> Iterator[Array]:
    """Yield the places of the windows of a few series at a time, which are of much the same length."""
    by_length = np.argsort(-history.lengths, kind="stable")
    ranks = np.argsort(by_length)[series]
    order, start = np.argsort(ranks, kind="stable"), 0
    ordered = ranks[order]
    while start < len(history):
        stop = start + max(memory.SERIES_CELLS // (history.lengths[by_length[start]] + history.plan.horizon), 1)
        first, last = ordered.searchsorted([start, stop])
        if last > first:
            yield order[first:last]
        start = stop


def _of_chunk(history: History, holidays: Array | None, series: Array, origins: Array, places: Array) -> Windows:
    """Return the windows at some places of `series` and `origins`."""
    plan, origins = history.plan, origins[places]
    members, rows = np.unique(series[places], return_inverse=True)
    width = int(origins.max()) + plan.horizon + 1
    raw = _table(history, history.values, members, width)
    is_root = np.ones(len(origins), bool)
    if (raw < 0).any():
        is_root = np.minimum.accumulate(np.nan_to_num(raw), axis=1)[rows, origins] >= 0
    # A series has two lanes if it turns negative: one of roots for the origins before that, and one of plain values.
    lanes, rows = np.unique(2 * rows + is_root, return_inverse=True)
    members, raw, lane_is_root = members[lanes // 2], raw[lanes // 2], lanes[:, None] % 2 == 1

    past = raw[:, : width - plan.horizon]
    is_seen, whole = ~np.isnan(past), filled(past, plan.season)
    parts = Decomposed.of(np.where(lane_is_root, _root(whole), whole), plan.season)
    traits = Traits.of(parts, is_seen, plan.season).at(rows, origins)
    lags = _Lags(plan, rows, origins, traits)
    shared, by_step, by_rule = lags.of(parts)

    # What a feature adds is what the rule, which has seen its past effects, would not have forecast of it.
    level = parts.level[rows, origins]
    to_amount = np.where(is_root, ratio(0.5, level, 0.0), 1.0)  # d√y = dy / 2√y
    to_share = np.where(is_root, level / 2, np.hypot(level, traits.scale))
    known = []
    for values, has_amount in _known_columns(history, holidays, members, width):
        _, _, foreseen = lags.of(Decomposed.of(values[:, : past.shape[1]], plan.season))
        surprise = lags.ahead(values) - foreseen
        known += [surprise * to_amount, surprise * to_share] if has_amount else [surprise * to_share]
    return Windows(
        is_root=is_root,
        is_short=origins + 1 < plan.fewest_steps,
        scale=traits.scale,
        shared=shared,
        by_step=np.concatenate([by_step, np.reshape(known, (-1, *by_rule.shape)).swapaxes(0, 1)], axis=1),
        by_rule=by_rule,
        actual=lags.ahead(raw),
        naive=lags.last_season(whole),
        naive_error=_naive_error(whole, is_seen, plan.season, rows, origins),
    )


def _table(history: History, cells: Array, members: Array, width: int) -> Array:
    """Return some series' cells as series × steps, each from its own start, with NaN after its last cell."""
    steps = np.arange(width)
    table = cells.take(history.offsets[members, None] + steps, mode="clip")
    table[steps >= history.lengths[members, None]] = np.nan
    return table


def _known_columns(
    history: History, holidays: Array | None, members: Array, width: int
) -> Iterator[tuple[Array, bool]]:
    """Yield each known column as lanes × steps, and whether it may add an amount. A gap has the last value."""
    for feature, cells in zip(history.plan.known, history.known, strict=True):
        table = filled(feature.filled(_table(history, cells, members, width)), season=1)
        # Before a feature's first value, it has that value.
        first = np.nan_to_num(table[np.arange(len(table)), (~np.isnan(table)).argmax(axis=1), None])
        yield from ((each, True) for each in feature.columns(np.where(np.isnan(table), first, table)))
    if holidays is not None:
        steps = (history.starts[members] - history.starts.min())[:, None] + np.arange(width)
        yield from ((each.take(steps, mode="clip"), False) for each in holidays)


def _naive_error(values: Array, is_seen: Array, season: int, rows: Array, origins: Array) -> Array:
    """Return each window's mean absolute change over a season, or over one step if no season has passed yet."""
    found = np.full(len(rows), np.nan)
    for period in (season, 1):
        if np.isnan(found).any():
            has_pair = is_seen & delayed(is_seen, period)
            sums = np.cumsum(np.abs(values - delayed(values, period)) * has_pair, axis=1)[rows, origins]
            found = np.where(np.isnan(found), ratio(sums, np.cumsum(has_pair, axis=1)[rows, origins]), found)
    return found


@dataclass(frozen=True)
class _Lags:
    """Picks values out of lanes × steps for each window. Before a series starts, it has its first value."""

    plan: SeriesPlan
    rows: Array  # the lane of each window
    origins: Array
    traits: Traits  # at the origins

    def _at(self, table: Array, steps: Array | Sequence[int] | int) -> Array:
        """Return the values so many steps after each origin, as steps × windows."""
        places = np.maximum(self.origins + np.reshape(steps, (-1, 1)), 0)
        return table.take(self.rows * table.shape[1] + places)

    @property
    def _steps(self) -> Array:
        return np.arange(1, self.plan.horizon + 1)

    def ahead(self, table: Array) -> Array:
        """Return the values at the steps that are forecast, as steps × windows."""
        return self._at(table, self._steps)

    def last_season(self, table: Array) -> Array:
        """Return each step's value in the last season, or the last value if there has not been one."""
        values = self._at(table, _latest(self._steps, self.plan.season))
        return np.where(self.origins + 1 >= self.plan.season, values, self._at(table, 0))

    def of(self, parts: Decomposed) -> tuple[Array, Array, Array]:
        """Return the shared terms, each step's own, and the rule's forecasts."""
        plan, origins, season, cycle = self.plan, self.origins, self.plan.season, self.plan.cycle
        values, indexes = np.ascontiguousarray(parts.values), np.ascontiguousarray(parts.index)
        level, index_mean = parts.level[self.rows, origins], parts.index_mean[self.rows, origins]

        def index(steps: Array) -> Array:
            """Return the latest seasonal index for steps after the origin, centred and shrunk by the series' trust."""
            return np.asarray(self.traits.trust * (self._at(indexes, _latest(steps, season)) - index_mean))

        lags = []
        for block in plan.lag_blocks:
            steps = 1 - np.array(block)  # lag 1 is the origin itself
            lags.append((self._at(values, steps) - index(steps)).mean(axis=0) - level)
        # An older cycle's term is its mean, or the first season's level if the series had not begun by then.
        sums, first = running_sums(values - values[:, :1]), parts.level[self.rows, np.minimum(origins, season - 1)]
        for at in range(1, _OLDER_CYCLES + 1):
            to_end, to_start = self._at(sums, [1 - at * cycle, 1 - (at + 1) * cycle])
            mean = (to_end - to_start) / cycle + values[self.rows, 0]
            lags.append(np.where(origins + 1 >= (at + 1) * cycle, mean, first) - level)
        trend = (level - first) * cycle / (np.maximum(origins - season + 1, 0) + cycle)
        varying = self.traits.persistence * np.array([lags[0], lags[len(plan.lag_blocks)], trend])
        shared = np.vstack([lags, trend, varying])

        ahead, naive = index(self._steps), self.last_season(values)
        by_step = [ahead, naive - level - ahead] if season > 1 else []
        if longer := plan.longer_season:
            then = _latest(self._steps, longer)
            before = self._at(values, then) - self._at(parts.level, then - self._steps) - ahead
            by_step.append(np.where(origins + (then - self._steps)[:, None] >= season - 1, before, 0.0))
        own = np.reshape(by_step, (-1, *ahead.shape)).swapaxes(0, 1)
        rules = np.array([rule(plan, step) for step in self._steps])
        by_rule = level + rules[:, : len(shared)] @ shared + np.einsum("hk,hkn->hn", rules[:, len(shared) :], own)
        return shared, own, by_rule


def _latest(steps: Array, period: int) -> Array:
    """Return the latest step that is no later than the origin, and is at the same point of a period as each."""
    return np.asarray((steps - 1) % period + 1 - period)
