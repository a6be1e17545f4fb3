"""Findings about a history and its forecasts."""

from collections.abc import Iterator, Mapping
from datetime import date

import numpy as np

from lrpipe.config.periods import today
from lrpipe.numeric import Array
from lrpipe.series.history import History
from lrpipe.stages.evaluate import Finding
from lrpipe.wording import counted, figure, listed, quoted


def history_findings(history: History, as_of: date) -> Iterator[Finding]:
    plan, later = history.plan, history.later
    if_zero = "If a time with no row had none of the target, set forecast.gaps: zero."
    if later and as_of == today():
        text = f"The history has {counted(later, 'value')} dated after today, and the forecasts follow those."
        yield Finding(
            "future_values", text, "If they are plans or placeholders, empty them or give an earlier --as-of."
        )
    if history.is_staggered:
        text = "Most series end long before the latest does, so each is forecast and backtested from its own end."
        yield Finding("staggered_series", text, "If they have ended, leave them out with load.where.")
    if len(ended := np.flatnonzero(~history.is_live)):
        text = f"No forecast, since their last value is over {counted(plan.longest_gap, 'step')} old"
        yield Finding("ended_series", f"{text}: {_some(history, ended)}. They were still learned from.", if_zero)
    seen = np.add.reduceat(~np.isnan(history.values), history.offsets[:-1], dtype=np.int64)
    gaps = np.where(history.is_live, history.ends, history.lasts) - history.starts + 1 - seen
    if gaps.any():
        yield Finding(
            "gaps",
            f"There is no value for {counted(int(gaps.sum()), 'step')} in {_some(history, np.flatnonzero(gaps))}. As "
            "lags, those have the value of a season before. They are neither learned from nor judged.",
            if_zero,
        )
    if len(short := np.flatnonzero(history.is_live & (history.past_steps < plan.fewest_steps))):
        text = f"Forecast by smoothing alone, since they have under {plan.fewest_steps} steps: {_some(history, short)}."
        yield Finding("short_series", text, "Trust their forecasts less, until they have more history.")
    for feature, values in zip(plan.known, history.known, strict=True):
        if feature.fill is None and (count := int((np.isnan(values) & ~np.isnan(history.values)).sum())):
            text = f"{quoted(feature.name)} is missing for {counted(count, 'past step')}, which got its last value."
            yield Finding(
                "missing_features", text, f"If it has a usual value, set features.{feature.name}.missing to that."
            )


def _some(history: History, series: Array) -> str:
    """Return the first few series' names and a count of the rest, without spelling out the names of them all."""
    more = f" and {len(series) - 5:,} more" if len(series) > 5 else ""
    return listed(history.names(series[:5])) + more


def backtest_findings(history: History, metrics: Mapping[str, float | None], level: float) -> Iterator[Finding]:
    own, naive, coverage = metrics["test_mase"], metrics["baseline_mase"], metrics["test_coverage"]
    if own is not None and naive is not None and own > naive * 1.001:
        what = "the last season" if history.plan.season > 1 else "the last value"
        yield Finding(
            "worse_than_naive",
            f"Repeating {what} did better in the backtest: its MASE is {figure(naive, 3)}, against {figure(own, 3)}.",
            f"Check that the season is {counted(history.plan.season, 'step')}, and add features that are known ahead.",
        )
    if coverage is not None and 1 - coverage > 3 * (1 - level):
        text = f"The {level:.0%} intervals held only {coverage:.0%} of the backtest, whose errors grew over time."
        yield Finding("low_coverage", text, "The forecast's intervals allow for those errors, but not for more growth.")
