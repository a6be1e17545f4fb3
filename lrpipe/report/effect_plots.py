"""What drives the target: each feature's importance, and the effects of the most important."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lrpipe.report.chart import BLUE, DARK, MOST_NAMES, Axis, Chart, Mark, guide
from lrpipe.report.tables import effect_units
from lrpipe.runs import files
from lrpipe.stages.evaluate.evaluation import Evaluation


def effect_plots(result: Evaluation) -> dict[str, Chart]:
    importance = result.importance.filter(pl.col("importance") > 0)
    if (
        len(result.config.all_features()) < 2 and not result.model.absorbed
    ) or importance.is_empty():  # the fitted line says it all
        return {}
    charts = [_importance(importance.head(MOST_NAMES), effect_units(result)), *_effects(result, importance)]
    return {chart.name: chart for chart in charts}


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


def _effects(result: Evaluation, importance: pl.DataFrame) -> Iterator[Chart]:
    if result.effects is None:
        return
    features, units = result.config.all_features(), Axis(f"effect, {effect_units(result)}")
    names = (name for name in importance["feature"] if name in features)
    for file, name in zip(files.EFFECT_PLOTS, names, strict=False):
        table, title = result.effects.filter(pl.col("feature") == name), name[:45]
        if name in result.model.levels:
            caption = "Each level, against the average row."
            if table.height > MOST_NAMES:
                caption += f" These are the highest and the lowest of {table.height:,}."
            labels, marks = _levels(table)
            yield Chart(file, title, caption, units, Axis("", names=labels), marks)
        else:
            x_axis = Axis(name, "date" if result.model.spec.kinds[name].startswith("date") else "linear")
            yield Chart(file, title, "Each value, against the average row.", x_axis, units, _curve(table))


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
    x, effect, low, high = table.drop_nulls("value").select("value", "effect", "conf_low", "conf_high").to_numpy().T
    band = Mark("band", np.r_[x, x[::-1]], np.r_[low, high[::-1]], BLUE)
    return [guide([x[0], x[-1]], [0, 0]), band, Mark("line", x, effect, BLUE)]
