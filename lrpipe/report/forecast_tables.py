"""A forecast in words and small tables, which the terminal and the report share."""

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_text
from lrpipe.report.tables import Table, cut, share
from lrpipe.runs import files
from lrpipe.stages.forecast import Outlook
from lrpipe.wording import counted, figure

_COLUMNS = ["MASE", "naive's", "WAPE", "bias", "in intervals"]


def headline(result: Outlook) -> str:
    plan, count = result.model.plan, int(result.metrics["series"] or 0)
    series = f" for {count:,} series" if plan.series else ""
    season = f"a season of {plan.season}" if plan.season > 1 else "no season"
    return f"{plan.target}{series}, {counted(plan.horizon, 'step')} of {plan.grid.name} ahead, with {season}"


def verdict(result: Outlook) -> str:
    own, naive = result.metrics["test_mase"], result.metrics["baseline_mase"]
    start = f"From {counted(int(result.metrics['backtests'] or 0), 'past origin')}"
    if own is None or not naive:
        return f"{start}, seasonal naive made no error to measure against."
    return (
        f"{start}, its errors were {abs(1 - own / naive):.0%} {'below' if own <= naive else 'above'} seasonal naive's."
    )


def metrics(result: Outlook) -> Table:
    found = result.metrics
    measures = {"MASE": "mase", "WAPE": "wape", "bias": "bias", "RMSE": "rmse", "MSE": "mse", "R²": "r2"}
    rows = [
        [title, *((share if name == "wape" else figure)(found[f"{side}_{name}"]) for side in ("test", "baseline"))]
        for title, name in measures.items()
    ]
    rows.append([f"inside the {result.model.level * 100:g}% intervals", share(found["test_coverage"]), ""])
    return Table(["backtest", "model", "seasonal naive"], rows)


def _scores(table: pl.DataFrame, names: list[str]) -> list[list[str]]:
    columns = table.select("test_mase", "baseline_mase", "test_wape", "test_bias", "test_coverage").iter_rows()
    return [
        [name, figure(own, 3), figure(naive, 3), share(wape), figure(bias, 3), share(coverage)]
        for name, (own, naive, wape, bias, coverage) in zip(names, columns, strict=True)
    ]


def _spread(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int)).tolist()


def steps(result: Outlook, most: int) -> Table:
    table = result.steps[_spread(result.steps.height, most)]
    return Table(["step", *_COLUMNS], _scores(table, [str(each) for each in table["step"]]))


def worst(result: Outlook) -> np.ndarray:
    """Return the series that are forecast and were judged, from the highest MASE down."""
    mase = result.series["test_mase"].to_numpy()
    judged = np.flatnonzero(~np.isnan(mase) & result.history.is_live)
    return judged[np.argsort(-mase[judged], kind="stable")]


def worst_series(result: Outlook, most: int) -> Table | None:
    if len(result.history) < 2 or not len(ranked := worst(result)):
        return None
    rows = _scores(result.series[ranked[:most]], result.history.names(ranked[:most]))
    return cut(Table(["worst series", *_COLUMNS], rows), most, len(ranked), files.SERIES)


def next_periods(result: Outlook, most: int) -> Table | None:
    """Return one series' forecasts, or the total of several."""
    if result.history.is_staggered:
        return None
    time = result.forecast.columns[len(result.model.plan.series)]
    columns = ["prediction", "lower", "upper"] if result.metrics["series"] == 1 else ["prediction"]
    table = result.forecast.group_by(time, maintain_order=True).agg(
        pl.col(columns).sum() if len(columns) == 1 else pl.col(columns).first()
    )
    rows = [
        [when, *map(figure, rest)] for when, *rest in table.with_columns(as_text(table[time])).head(most).iter_rows()
    ]
    return cut(Table([time, *(columns if len(columns) > 1 else ["total"])], rows), most, table.height, files.FORECAST)


def coefficients(result: Outlook) -> Table:
    shown = [each + 1 for each in _spread(result.model.plan.horizon, 4)]
    by_term = (
        result.coefficients.filter(pl.col("step").is_in(shown)).group_by("term", maintain_order=True).agg("estimate")
    )
    rows = [[term, *(figure(each, 3) for each in estimates)] for term, estimates in by_term.iter_rows()]
    return Table(["term", *(f"step {each}" for each in shown)], rows)
