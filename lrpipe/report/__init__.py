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
    page: str
    summary: str  # the top of the page, for a notebook
    images: Mapping[str, str]


def _as_text(value: Any) -> Any:
    return printable(value[:_LONGEST_TEXT]) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("templates"))
    return jinja2.Environment(
        loader=loader, autoescape=True, finalize=_as_text, trim_blocks=True, undefined=jinja2.StrictUndefined
    )


def _filled(template: str, **values: Any) -> Markup:
    return Markup(_templates().get_template(template).render(**values))


def render(result: Result) -> Report:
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
