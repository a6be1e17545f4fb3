"""The report of a saved model on new rows."""

from collections.abc import Iterator

from lrpipe.config.settings import Dialect
from lrpipe.inputs.cells import as_numbers
from lrpipe.inputs.dates import read_dates
from lrpipe.report import tables
from lrpipe.report.chart import ORANGE, Axis, Chart, Mark
from lrpipe.report.pages import Report, drawn, filled
from lrpipe.report.plots import PLOTTED_ROWS, dot_size, predicted_against_actual
from lrpipe.runs.result import AssessmentResult


def render_assessment(result: AssessmentResult) -> Report:
    sample = result.sample.gather_every(-(-result.sample.height // PLOTTED_ROWS))
    actual, prediction = sample["actual"].to_numpy(), sample["prediction"].to_numpy()
    dots = [Mark("dots", actual, prediction, size=dot_size(actual))]
    found = [predicted_against_actual(result.config.target.column, actual, prediction, dots), *_over_time(result)]
    charts = {chart.name: chart for chart in found}
    images = drawn(charts)
    page = filled("assessment.html", result=result, tables=tables, charts=charts, images=images, plotted=sample.height)
    return Report(page, "", images)


def _over_time(result: AssessmentResult) -> Iterator[Chart]:
    """Yield the errors along the first of the slices whose values are dates, if there is one."""
    if result.slices is None:
        return
    for part in result.slices.drop_nulls(["value", "test_rmse"]).partition_by("column"):
        times = read_dates(part["value"], Dialect())
        if part.height > 1 and not times.null_count():
            part = part.with_columns(day=as_numbers(times)).sort("day")
            days, rmse, bias = (part[name].to_numpy() for name in ("day", "test_rmse", "test_bias"))
            marks = [Mark("line", days, rmse, legend="RMSE"), Mark("line", days, bias, ORANGE, "bias")]
            caption = "A bias above zero means that the predictions were too high."
            x, y = Axis(part["column"][0], "date"), Axis(f"error in {result.config.target.column}")
            yield Chart("time", "The error over time", caption, x, y, marks)
            return
