"""The report of a forecast: history, backtest and forecast, for the total and for the series that matter most."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from scipy import special

from lrpipe.inputs.cells import as_numbers
from lrpipe.numeric import Array, ratio
from lrpipe.report import forecast_tables
from lrpipe.report.chart import BLUE, DARK, GREY, ORANGE, Axis, Chart, Mark
from lrpipe.report.pages import Report, drawn, filled
from lrpipe.runs import files
from lrpipe.runs.result import ForecastResult
from lrpipe.series.smoothing import filled as without_gaps
from lrpipe.stages.forecast import Outlook

_MOST_STEPS = 400  # of history in a plot


def render_forecast(result: ForecastResult) -> Report:
    groups = {"total": [*_total(result), _by_step(result)], "largest": [], "worst": []}
    if len(result.history) > 1:
        sizes = np.add.reduceat(np.abs(np.nan_to_num(result.history.values)), result.history.offsets[:-1])
        live = np.flatnonzero(result.history.is_live)
        largest = live[np.argsort(-sizes[live], kind="stable")][: len(files.LARGEST_PLOTS)]
        worst = [each for each in forecast_tables.worst(result)[:10] if each not in largest]
        groups["largest"] = [_one(result, *each) for each in zip(files.LARGEST_PLOTS, largest, strict=False)]
        groups["worst"] = [_one(result, *each) for each in zip(files.WORST_PLOTS, worst, strict=False)]
    charts = {title: {each.name: each for each in own} for title, own in groups.items()}
    images = drawn({name: each for own in charts.values() for name, each in own.items()})
    context = {"result": result, "tables": forecast_tables}
    return Report(
        filled("forecast.html", charts=charts, images=images, **context),
        filled("forecast_summary.html", **context),
        images,
    )


def _shape(result: Outlook) -> Literal["line", "dots"]:
    return "line" if result.model.plan.horizon > 1 else "dots"


def _shown_steps(result: Outlook) -> int:
    plan = result.model.plan
    return min(max(int(result.backtest.backs.max()) + plan.season, 4 * plan.horizon, 3 * plan.season, 24), _MOST_STEPS)


def _past(result: Outlook, series: int, steps: int) -> Array:
    """Return a series' last values up to the origin of its forecast, with NaN before it starts."""
    history = result.history
    values = history.of_series(series)[: history.past_steps[series]][-steps:]
    return np.pad(values, (steps - len(values), 0), constant_values=np.nan)


def _future(result: Outlook) -> Array:
    """Return the prediction, the lower and the upper bound, each as live series × steps."""
    return result.forecast.select("prediction", "lower", "upper").to_numpy().T.reshape(3, -1, result.model.plan.horizon)


def _one(result: Outlook, name: str, series: int) -> Chart:
    tested, own = result.backtest, result.backtest.series == series
    backtests = dict(zip(tested.backs[own].tolist(), tested.forecasts.prediction[:, own].T, strict=True))
    future = _future(result)[:, result.history.is_live[:series].sum()]
    mase, naive = result.series.select("test_mase", "baseline_mase").row(int(series))
    caption = "" if mase is None else f"Its MASE is {mase:.2f}, and seasonal naive's {naive:.2f}."
    past, end = _past(result, series, _shown_steps(result)), result.history.ends[series]
    return _chart(result, name, result.history.names(np.array([series]))[0], caption, end, past, backtests, future)


def _total(result: Outlook) -> Iterator[Chart]:
    history, tested, level = result.history, result.backtest, result.model.level
    if len(history) == 1:
        yield _one(result, "forecast", 0)
    if len(history) == 1 or history.is_staggered:
        return
    table = np.array([_past(result, each, _shown_steps(result)) for each in np.flatnonzero(history.is_live).tolist()])
    past = np.nansum(without_gaps(table, history.plan.season), axis=0)
    backtests, errors = {}, []
    for back in np.unique(tested.backs).tolist():
        own = (tested.backs == back) & history.is_live[tested.series]
        backtests[back] = tested.forecasts.prediction[:, own].sum(axis=1)
        errors.append(np.nansum((tested.actual - tested.forecasts.prediction)[:, own], axis=1))
    prediction, lower, upper = _future(result)
    # The series' errors partly cancel. The total's own errors in the backtest show by how much.
    widest = np.nansum(upper - lower, axis=0) / 2
    share = np.sqrt(np.mean(ratio(np.array(errors), widest, 0.0) ** 2)) * special.stdtrit(
        len(errors) + 2, (1 + level) / 2
    )
    future = prediction.sum(axis=0) + np.outer([0, -1, 1], min(share, 1.0) * widest)
    caption = "The sum of the series that are forecast. Its band is from the sum's own errors in the backtest."
    yield _chart(
        result,
        "forecast",
        "Total",
        caption,
        history.ends[0],
        past[np.argmax(~np.isnan(table).all(axis=0)) :],
        backtests,
        future,
    )


def _chart(
    result: Outlook,
    name: str,
    title: str,
    caption: str,
    end: int,
    past: Array,
    backtests: dict[int, Array],
    future: Array,
) -> Chart:
    plan = result.model.plan
    ahead = np.arange(1, plan.horizon + 1)

    def times(steps: Array) -> Array:
        return as_numbers(plan.grid.times(end + steps)).to_numpy()

    prediction, lower, upper = future
    marks = [
        Mark("band", times(np.r_[ahead, ahead[::-1]]), np.r_[lower, upper[::-1]], BLUE),
        Mark("line", times(np.arange(1 - len(past), 1)), past, DARK, "history", 1.3),
    ]
    shape, covered = _shape(result), 0
    for back in sorted(backtests):  # only those that do not overlap
        if covered + min(plan.horizon, back) <= back < len(past):
            marks.append(
                Mark(shape, times(ahead - back)[:back], backtests[back][:back], ORANGE, "" if covered else "backtest")
            )
            covered = back
    marks.append(Mark(shape, times(ahead), prediction, BLUE, "forecast"))
    is_dated = plan.grid.kind != "numbers"
    return Chart(name, title[:45], caption, Axis(plan.time, "date" if is_dated else "linear"), Axis(plan.target), marks)


def _by_step(result: Outlook) -> Chart:
    steps, own, naive = result.steps.select("step", "test_mase", "baseline_mase").to_numpy().T
    shape = _shape(result)
    marks = [Mark(shape, steps, naive, GREY, "seasonal naive"), Mark(shape, steps, own, ORANGE, "model")]
    caption = "MASE is the error over a series' usual change in a season. Lower is better."
    return Chart("steps", "The error by step", caption, Axis("steps ahead"), Axis("MASE"), marks)
