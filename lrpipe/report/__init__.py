"""report.html: one file with no script and no link, made from the result alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from lrpipe.report import tables
from lrpipe.report.chart import placed
from lrpipe.report.plots import PLOTTED_ROWS, plots
from lrpipe.runs.result import Result
from lrpipe.wording import figure, printable

__all__ = ["Report", "render"]

_MOST_ROWS = 300
_LONGEST_TEXT = 600


@dataclass(frozen=True)
class Report:
    """A run's report, as HTML and SVG text."""

    page: str
    summary: str  # the top of the page, for a notebook
    images: Mapping[str, str]  # each plot's SVG, by its name


def _as_text(value: Any) -> Any:
    """Return a template's value with users' text shortened and made printable. Anything else is unchanged."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value[:_LONGEST_TEXT])
    return value


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(
        loader=loader, autoescape=True, finalize=_as_text, trim_blocks=True, undefined=jinja2.StrictUndefined
    )


def _filled(template: str, **values: Any) -> Markup:
    """Return the named template, rendered with the values."""
    return Markup(_templates().get_template(template).render(**values))


def render(result: Result) -> Report:
    """Return the report of a run: its page, its summary and its plots."""
    charts = plots(result)
    images = {name: _filled("chart.svg", **placed(chart)) for name, chart in charts.items()}
    rows = (result.metrics["rows_train"] or 0) + (result.metrics["rows_test"] or 0)
    context = {"result": result, "tables": tables, "figure": figure, "most": _MOST_ROWS}
    page = _filled(
        "report.html",
        charts=charts,
        images=images,
        rows=rows,
        plotted=min(rows, PLOTTED_ROWS),
        notebook=False,
        **context,
    )
    return Report(page, _filled("report.html", notebook=True, **context), images)
