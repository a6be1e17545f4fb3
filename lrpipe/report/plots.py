"""The report's plots. Those of rows use a fixed sample, so their size does not grow with the data."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from lrpipe.config.metrics import MEASURES, criterion
from lrpipe.inputs.cells import as_numbers
from lrpipe.numeric import Array
from lrpipe.numeric.splitmix import lowest
from lrpipe.report.chart import BLUE, DARK, GREY, MOST_NAMES, ORANGE, Axis, Chart, Mark, guide
from lrpipe.report.tables import at_best_alpha, has_learned_penalties, searched_keys, target_name
from lrpipe.stages.evaluate.evaluation import Evaluation
from lrpipe.stream.columns import ROW, column, label
from lrpipe.stream.sample import draws_for

PLOTTED_ROWS = 1500
_MOST_TIMES = 150
_SERIES = (BLUE, "#0d9488", "#9333ea", "#ca8a04", "#db2777")


@dataclass(frozen=True)
class Sample:
    """The rows that are plotted."""

    rows: pl.DataFrame  # each row's diagnostics, such as its residual and leverage
    values: pl.DataFrame  # the same rows' columns of the data

    @staticmethod
    def of(result: Evaluation) -> "Sample":
        """Return a fixed random sample, with any rows that a finding names."""
        rows, values = result.diagnostics.rows, result.diagnostics.values
        chosen = lowest(draws_for(values[ROW].to_numpy()), PLOTTED_ROWS)
        chosen = np.union1d(chosen, np.flatnonzero(rows["is_named"].to_numpy()))
        return Sample(rows[chosen], values[chosen])

    def __getitem__(self, name: str) -> Array:
        return self.rows[name].to_numpy()

    def dots(self, x: Array, y: Array) -> list[Mark]:
        """Return the points as one series for the training rows and one for the held-out rows, if each has any."""
        held, size = self["held_out"], dot_size(x)
        marks = []
        for mask, colour, legend in ((~held, BLUE, "training"), (held, ORANGE, "held out")):
            if mask.any():
                marks.append(Mark("dots", x[mask], y[mask], colour, legend, size))
        return marks


def dot_size(values: Array) -> float:
    return 2.3 if len(values) > 200 else 3.5


def _ends(values: Array) -> list[float]:
    """Return the least and the greatest value."""
    return [values.min(), values.max()]


def _axis(name: str, values: pl.Series) -> Axis:
    return Axis(name, "date" if values.dtype.is_temporal() else "linear")


def by_name(*charts: Chart) -> dict[str, Chart]:
    return {chart.name: chart for chart in charts}


def fit_plots(result: Evaluation, sample: Sample) -> list[Chart]:
    """Return the charts of how close the predictions come, with the most telling first."""
    charts = [*_over_time(result), *_fit(result, sample)] if sample.rows.height else []
    return sorted(charts, key=lambda chart: chart.name != "fit")


def error_plots(result: Evaluation, sample: Sample) -> dict[str, Chart]:
    """Return the charts of where they miss."""
    of_rows = [*_residuals(result, sample), *_influence(result, sample)] if sample.rows.height else []
    return by_name(*of_rows, *_groups(result))


def detail_plots(result: Evaluation) -> dict[str, Chart]:
    return by_name(*_fitting(result), *_coefficients(result))


def _time_column(result: Evaluation) -> str | None:
    split, kinds = result.config.split, result.model.spec.kinds
    dates = (each.name for each in result.model.layout.basis.dense if kinds[each.name].startswith("date"))
    return split.column if split.method == "time" else next(dates, None)


def _over_time(result: Evaluation) -> Iterator[Chart]:
    """Yield the mean of the actual and of the predicted values at each time, or over short spans if there are many."""
    if not (time := _time_column(result)):
        return
    rows, cells = result.diagnostics.rows, column(result.diagnostics.values, time)
    rows = rows.with_columns(time=as_numbers(cells)).drop_nulls("time")
    span = (pl.col("time").rank("dense") - 1) * _MOST_TIMES // pl.col("time").n_unique()
    is_cut = result.config.split.method == "time" and rows["held_out"].any()
    means = rows.group_by(pl.col("held_out") & is_cut, span=span).agg(pl.mean("time", "actual", "prediction"))
    x, actual, prediction = means.sort("time").select("time", "actual", "prediction").to_numpy().T
    marks = [Mark("line", x, actual, DARK, "actual", 1.3), Mark("line", x, prediction, ORANGE, "predicted", 1.6)]
    caption = "The mean of the sampled rows at each time."
    if is_cut:
        marks.append(guide([rows.filter("held_out")["time"].min()] * 2, _ends(np.r_[actual, prediction])))
        caption += " The rows right of the dashed line were held out."
    y_axis = Axis(result.config.target.column)
    yield Chart("over_time", "Actual and predicted over time", caption, _axis(time, cells), y_axis, marks)


def _fit(result: Evaluation, sample: Sample) -> Iterator[Chart]:
    """Yield the fitted line if the model has one numeric feature and no groups, then predicted against actual."""
    model, target = result.model, result.config.target.column
    basis = model.layout.basis
    if len(basis.columns()) == 1 and basis.features and basis.features[0].name in model.ranges:
        name = basis.features[0].name
        known = model.ranges[name]
        cells = column(sample.values, name)
        x = as_numbers(cells).to_numpy()
        grid = np.linspace(np.nanmin(x, initial=known.low), np.nanmax(x, initial=known.high), 100)
        scores = model.score(pl.DataFrame({label(name): grid}))
        marks = [*sample.dots(x, sample["actual"]), Mark("line", grid, scores.prediction, DARK, "fit")]
        caption = "The data and the fitted line."
        lower, upper = model.intervals.bounds(scores.encoded, scores.fitted, 1.0, result.config.evaluate.level)
        if not np.isnan(lower).any() and not basis.weights:
            outline = basis.scale.from_fitted(np.r_[lower, upper[::-1]])
            marks.insert(0, Mark("band", np.r_[grid, grid[::-1]], outline, GREY))
            caption = f"The band should hold {result.config.evaluate.level * 100:g}% of new rows."
        yield Chart("fit", "The fitted line", caption, _axis(name, cells), Axis(target), marks)
    actual, prediction = sample["actual"], sample["prediction"]
    yield predicted_against_actual(target, actual, prediction, sample.dots(actual, prediction))


def predicted_against_actual(target: str, actual: Array, prediction: Array, dots: list[Mark]) -> Chart:
    ends = _ends(np.r_[actual, prediction])
    return Chart(
        "predicted",
        "Predicted against actual",
        "A perfect model would put every row on the line.",
        Axis(f"actual {target}"),
        Axis(f"predicted {target}"),
        [*dots, guide(ends, ends)],
    )


def _residuals(result: Evaluation, sample: Sample) -> Iterator[Chart]:
    """Yield residuals against fitted, then the normal Q-Q plot and residuals over time where they apply."""
    name, residuals = target_name(result), sample["residual"]
    y_axis = Axis(f"{'weighted ' if result.config.fit.weights else ''}residual of {name}")
    marks = [*sample.dots(sample["fitted"], residuals), guide(_ends(sample["fitted"]), [0, 0])]
    yield Chart(
        "residuals",
        "Residuals against fitted",
        "Look for an even band. A bend is a missed curve, and a funnel is uneven variance.",
        Axis(f"fitted {name}"),
        y_axis,
        marks,
    )
    ordered = np.sort(residuals[~sample["held_out"]])
    if len(ordered) > 2:
        normal = special.ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
        low, middle, high = np.quantile(ordered, [0.25, 0.5, 0.75])
        # The slope is a robust SD: a normal distribution's quartiles are 1.349 SDs apart.
        line = guide(_ends(normal), middle + np.array(_ends(normal)) * (high - low) / 1.349)
        marks = [Mark("dots", normal, ordered, BLUE, "training", dot_size(ordered)), line]
        yield Chart(
            "qq",
            "Normal Q-Q",
            "Ends that leave the line mean more extreme errors than the intervals assume.",
            Axis("normal quantile"),
            y_axis,
            marks,
        )
    if time := _time_column(result):
        cells = column(sample.values, time)
        x = as_numbers(cells).to_numpy()
        marks = [
            *sample.dots(x, residuals),
            guide([np.nanmin(x, initial=np.inf), np.nanmax(x, initial=-np.inf)], [0, 0]),
        ]
        yield Chart(
            "time",
            "Residuals over time",
            "A drift or a wave is a trend or a season that the model misses.",
            _axis(time, cells),
            y_axis,
            marks,
        )


def _influence(result: Evaluation, sample: Sample) -> Iterator[Chart]:
    """Yield standardised residuals against leverage, with the rows of largest Cook's distance picked out."""
    leverage, scale = sample["leverage"], result.diagnostics.residual_rms
    usable = ~sample["held_out"] & (leverage < 1 - 1e-9) & (leverage > 0)
    rows, rank = result.metrics["rows_train"] or 0, result.metrics["rank"] or 1
    if usable.any() and scale > 0 and rows > rank:
        leverage = leverage[usable]
        studentised = sample["residual"][usable] / (scale * np.sqrt((1 - leverage) * rows / (rows - rank)))
        cook = studentised**2 * leverage / (1 - leverage) / rank
        influential = np.zeros(len(cook), bool)
        influential[lowest(-cook, min(5, len(cook) // 5))] = True
        marks = [
            Mark("dots", leverage[~influential], studentised[~influential], BLUE, "training", dot_size(cook)),
            Mark("dots", leverage[influential], studentised[influential], "#be123c", "most influential", 4),
            guide(_ends(leverage), [0, 0]),
        ]
        caption = "Rows far to the right and far from 0 steer the fit. "
        caption += f"The largest Cook's distance shown is {cook.max():.2g}; near 1 is a concern."
        x_axis = Axis("leverage", "log" if leverage.max() > 30 * leverage.min() else "linear")
        yield Chart(
            "influence",
            "Leverage and influence",
            caption,
            x_axis,
            Axis(f"standardised residual of {target_name(result)}"),
            marks,
        )


def _coefficients(result: Evaluation) -> Iterator[Chart]:
    """Yield the largest standardised coefficients with their intervals, unless there is a model for each group."""
    if result.config.fit.by or has_learned_penalties(result):
        return
    table = result.coefficients.filter(pl.col("std_estimate") != 0)
    if table.is_empty():
        return
    table = table.sort(-pl.col("std_estimate").abs(), maintain_order=True).head(MOST_NAMES)
    positions = -np.arange(table.height)  # from the top down
    scale = (table["std_estimate"] / table["estimate"]).to_numpy()
    ends = table.select("conf_low", "conf_high").to_numpy() * scale[:, None]
    marks = [
        guide([0, 0], [0.5, 0.5 - table.height]),
        Mark("bars", ends.ravel(), positions.repeat(2), BLUE),
        Mark("dots", table["std_estimate"].to_numpy(), positions, DARK, size=3.5),
    ]
    intervals = f", with {result.config.evaluate.level * 100:g}% intervals" if np.isfinite(ends).any() else ""
    x_axis = Axis(f"SDs of {target_name(result)} per SD of the term")
    yield Chart(
        "coefficients",
        "Largest coefficients",
        f"Standardised, so that their sizes compare{intervals}.",
        x_axis,
        Axis("", names=table["term"].to_list()),
        marks,
    )


def _fitting(result: Evaluation) -> Iterator[Chart]:
    """Yield the descent's cost and the search's scores, where there are any."""
    target = result.config.target.column
    if result.history is not None:
        # The points are closest together at the start, where the cost changes fastest.
        shown = np.unique(np.geomspace(1, result.history.height, 400).round().astype(int) - 1)
        history = result.history[shown]
        marks = [Mark("line", history["iteration"].to_numpy(), history["cost"].to_numpy())]
        y_axis = Axis(f"cost for {target_name(result)}", "log")
        yield Chart("cost", "The descent's cost", "It should fall, then flatten.", Axis("iteration"), y_axis, marks)
    if result.candidates is not None:
        score = criterion(result.candidates.columns)
        measure = f"cross-validated {MEASURES[result.model.loss.name].label} of {target}"
        yield _search(result.candidates.drop_nulls(score).with_columns(cv_loss=score), measure)


def _groups(result: Evaluation) -> Iterator[Chart]:
    target = result.config.target.column
    if result.groups is not None:
        side = "test" if result.groups["test_rmse"].count() else "train"
        errors = np.sort(result.groups[f"{side}_rmse"].drop_nulls().to_numpy())
        shown = np.unique(np.linspace(0, len(errors) - 1, 400).round().astype(int))
        marks = [Mark("dots", 100 * (shown + 1) / len(errors), errors[shown], size=3)]
        x_axis = Axis(f"% of the groups of {' and '.join(result.config.fit.by)}, best first")
        y_axis = Axis(f"{'held-out' if side == 'test' else 'training'} RMSE of {target}")
        yield Chart("groups", "The spread over groups", "groups.csv has each group's metrics.", x_axis, y_axis, marks)


def _search(trials: pl.DataFrame, measure: str) -> Chart:
    """Return the search's chart: a dot for each candidate, or a curve over alpha if candidates have a path."""
    best, keys = at_best_alpha(trials, "cv_loss"), searched_keys(trials)
    names = [", ".join(str(row[key]) for key in keys if row[key] is not None) for row in best.iter_rows(named=True)]
    caption = f"Labels give {', '.join(keys)}. " if keys else ""
    if best.height == trials.height:
        scores = best["cv_loss"].to_numpy()[:MOST_NAMES]
        positions = -np.arange(len(scores))
        marks = [
            Mark("dots", scores[1:], positions[1:], size=4),
            Mark("dots", scores[:1], positions[:1], ORANGE, "chosen", 5),
        ]
        return Chart(
            "search",
            "The search",
            f"{caption}Lower is better.",
            Axis(measure),
            Axis("", names=names[:MOST_NAMES]),
            marks,
        )
    marks = []
    for number, name, colour in zip(best["candidate"], names, _SERIES[:4], strict=False):
        path = trials.filter(pl.col("candidate") == number)
        marks.insert(0, Mark("line", path["alpha"].to_numpy(), path["cv_loss"].to_numpy(), colour, name[:20]))
    marks.append(Mark("dots", best["alpha"].to_numpy()[:1], best["cv_loss"].to_numpy()[:1], ORANGE, size=5))
    which = "The best four candidates are drawn. " if best.height > 4 else ""
    return Chart(
        "search",
        "The search",
        f"{which}{caption}The dot is the one chosen.",
        Axis("alpha", "log"),
        Axis(measure, "log"),
        marks,
    )
