"""report.html: one file with no script and no link, made from the result alone."""

from lrpipe.report import tables
from lrpipe.report.effect_plots import effect_plots
from lrpipe.report.pages import Report, drawn, filled
from lrpipe.report.plots import PLOTTED_ROWS, plots
from lrpipe.runs.result import Result

__all__ = ["Report", "render"]

_MOST_ROWS = 300


def render(result: Result) -> Report:
    """Return the report of a run: its page, its summary and its plots."""
    charts, effects = plots(result), effect_plots(result)
    images = drawn(charts | effects)
    rows = (result.metrics["rows_train"] or 0) + (result.metrics["rows_test"] or 0)
    context = {"result": result, "tables": tables, "most": _MOST_ROWS}
    page = filled(
        "report.html",
        charts=charts,
        effects=effects,
        images=images,
        rows=rows,
        plotted=min(rows, PLOTTED_ROWS),
        **context,
    )
    return Report(page, filled("summary.html", **context), images)
