"""report.html: one file with no script and no link, made from the result alone."""

from lrpipe.report import model_tables, tables
from lrpipe.report.effect_plots import effect_plots
from lrpipe.report.pages import Report, drawn, filled
from lrpipe.report.plots import PLOTTED_ROWS, Sample, by_name, detail_plots, error_plots, fit_plots
from lrpipe.runs.result import Result

__all__ = ["Report", "render"]

_MOST_ROWS = 300


def render(result: Result) -> Report:
    """Return the report of a run: its page, its summary and its plots."""
    sample = Sample.of(result)
    of_fit = fit_plots(result, sample)
    charts = {
        "lead": by_name(*of_fit[:1]),
        "effects": effect_plots(result, sample),
        "errors": by_name(*of_fit[1:]) | error_plots(result, sample),
        "details": detail_plots(result),
    }
    images = drawn({name: chart for part in charts.values() for name, chart in part.items()})
    rows = (result.metrics["rows_train"] or 0) + (result.metrics["rows_test"] or 0)
    context = {"result": result, "tables": tables, "model_tables": model_tables, "most": _MOST_ROWS}
    page = filled("report.html", charts=charts, images=images, rows=rows, plotted=min(rows, PLOTTED_ROWS), **context)
    return Report(page, filled("summary.html", **context), images)
