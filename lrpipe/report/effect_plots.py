"""What drives the target: each feature's importance, and the effects of the most important."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_numbers
from lrpipe.model.effects import Effects
from lrpipe.numeric import Array
from lrpipe.report.chart import BLUE, DARK, GREY, MOST_NAMES, Axis, Chart, Mark, guide
from lrpipe.report.plots import Sample, by_name, dot_size
from lrpipe.report.tables import effect_units
from lrpipe.runs import files
from lrpipe.stages.evaluate.evaluation import Evaluation
from lrpipe.stream.columns import column
from lrpipe.wording import figure

_MOST_DOTS = 400


def effect_plots(result: Evaluation, sample: Sample) -> dict[str, Chart]:
    importance = result.importance.filter(pl.col("importance") > 0)
    if importance.is_empty():
        return {}
    effects = _effects(result, importance, sample)
    if len(result.config.all_features()) < 2 and not result.model.absorbed:
        return by_name(*(() if result.model.ranges else effects))  # one number's is the fitted line
    return by_name(_importance(importance.head(MOST_NAMES), effect_units(result)), *effects)


def _importance(table: pl.DataFrame, units: str) -> Chart:
    ends = np.column_stack([np.zeros(table.height), table["importance"]]).ravel()
    return Chart(
        "importance",
        "Importance",
        "How far each feature typically moves a prediction: the SD of its effect over the training rows.",
        Axis(units),
        Axis("", names=table["feature"].to_list()),
        [Mark("bars", ends, -np.arange(table.height).repeat(2), size=9)],
    )


def _effects(result: Evaluation, importance: pl.DataFrame, sample: Sample) -> Iterator[Chart]:
    if result.effects is None:
        return
    features, units = result.config.all_features(), Axis(f"effect, {effect_units(result)}")
    names = (name for name in importance["feature"] if name in features)
    rows = _with_residuals(result, sample)
    for file, name in zip(files.EFFECT_PLOTS, names, strict=False):
        table = result.effects.filter(pl.col("feature") == name)
        if name in result.model.levels:
            caption = "Each level, against the average row."
            if table.height > MOST_NAMES:
                caption += f" These are the highest and the lowest of {table.height:,}."
            labels, marks = _levels(table)
            yield Chart(file, name, caption, units, Axis("", names=labels), marks)
        else:
            x_axis = Axis(name, "date" if result.model.spec.kinds[name].startswith("date") else "linear")
            table = table.drop_nulls("value")
            marks = [_dots(table, as_numbers(column(sample.values, name)).to_numpy(), rows[name])] if rows else []
            yield Chart(file, name, _slope(result, name, table), x_axis, units, [*marks, *_curve(table)])


def _with_residuals(result: Evaluation, sample: Sample) -> dict[str, Array]:
    """Return each feature's partial residuals: its effect on each row, and what the model left of that row."""
    model = result.model
    if not sample.rows.height or model.layout.basis.by:
        return {}
    effects = Effects(model)
    parts = effects.on_fitted_scale(model.score(sample.values))[1:] + sample["target"] - sample["fitted"]
    return dict(zip(effects.names, model.layout.basis.scale.as_effect(parts), strict=True))


def _dots(curve: pl.DataFrame, x: Array, y: Array) -> Mark:
    """Return some of the rows, without those that would squeeze the curve into a corner."""
    low, high = np.quantile(np.nan_to_num(y), [0.01, 0.99])
    least, most = curve.select(least=pl.min("effect"), most=pl.max("effect")).row(0)
    is_within = (y >= min(low, least)) & (y <= max(high, most)) & (x >= curve["value"][0]) & (x <= curve["value"][-1])
    shown = np.flatnonzero(is_within)[:: -(-len(x) // _MOST_DOTS)]
    return Mark("dots", x[shown], y[shown], GREY, size=dot_size(shown))


def _slope(result: Evaluation, name: str, curve: pl.DataFrame) -> str:
    """Return a sentence with the slope at the feature's mean, which no one coefficient of a curve gives."""
    (x, y), mean = curve.select("value", "effect").to_numpy().T, result.model.ranges[name].mean
    if len(x) < 2:
        return ""
    is_linear = result.model.layout.basis.scale.is_linear
    heights = y if is_linear else 100 * np.log(np.maximum(1 + y / 100, 1e-300))
    slope = float(np.interp(mean, x, np.gradient(heights, x)))
    is_date = result.model.spec.kinds[name].startswith("date")
    step = "Midway, one more day" if is_date else f"At its mean of {figure(mean)}, one more unit"
    change = f"{'adds' if slope >= 0 else 'takes off'} {figure(abs(slope), 3)}{'' if is_linear else '%'}"
    return f"{step} {change}."


def _levels(table: pl.DataFrame) -> tuple[list[str], list[Mark]]:
    table = table.sort("effect", descending=True, maintain_order=True)
    if table.height > MOST_NAMES:
        table = pl.concat([table.head(MOST_NAMES // 2), table.tail(MOST_NAMES // 2)])
    positions = -np.arange(table.height)
    return table["level"].to_list(), [
        guide([0, 0], [0.5, 0.5 - table.height]),
        Mark("bars", table.select("conf_low", "conf_high").to_numpy().ravel(), positions.repeat(2)),
        Mark("dots", table["effect"].to_numpy(), positions, DARK, size=3.5),
    ]


def _curve(table: pl.DataFrame) -> list[Mark]:
    x, effect, low, high = table.select("value", "effect", "conf_low", "conf_high").to_numpy().T
    band = Mark("band", np.r_[x, x[::-1]], np.r_[low, high[::-1]], BLUE)
    return [guide([x[0], x[-1]], [0, 0]), band, Mark("line", x, effect, BLUE)]
