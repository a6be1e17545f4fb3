"""What every report shares: its templates, and how users' text goes into them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from lrpipe.report.chart import Chart, placed
from lrpipe.wording import figure, printable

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


def filled(template: str, **values: Any) -> Markup:
    """Return the named template, rendered with the values."""
    return Markup(_templates().get_template(template).render(figure=figure, **values))


def drawn(charts: Mapping[str, Chart]) -> dict[str, Markup]:
    """Return each chart as SVG."""
    return {name: filled("chart.svg", **placed(chart)) for name, chart in charts.items()}
