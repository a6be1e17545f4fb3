"""A chart's marks and axes, placed for the SVG template.

Drawing these directly takes milliseconds and keeps labels as text. A plotting library's import alone takes
half as long as a small run.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

import numpy as np

from lrpipe.numeric import Array

WIDTH, _PLOT_HEIGHT = 460, 236
MOST_NAMES = 15  # on an axis
BLUE, ORANGE, GREY, DARK = "#2563eb", "#ea580c", "#94a3b8", "#0f172a"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k"))
_NAME_PIXELS, _LINE_PIXELS = 190, 13
# The steps of a time axis, in minutes or in months, with how a tick is then written.
_CLOCK_STEPS = ((1, 2, 5, 15, 30, 60, 120, 180, 360, 720), "%b %d %H:%M"), ((1440, 2880, 10_080, 20_160), "%Y-%m-%d")
_MONTH_STEPS = ((1, 2, 3, 6), "%b %Y"), ((12, 24, 60, 120, 240, 600, 1200, 2400, 6000, 12_000, 24_000), "%Y")


@dataclass(frozen=True)
class Mark:
    """One series of points. A `band` is an outline to fill, and `bars` join the points in pairs."""

    shape: Literal["dots", "line", "guide", "band", "bars"]
    x: Array
    y: Array
    colour: str = BLUE
    legend: str = ""
    size: float = 2.3


@dataclass(frozen=True)
class Axis:
    """An axis of numbers, of dates as days since 1970, or of names."""

    label: str
    scale: Literal["linear", "log", "date"] = "linear"
    names: Sequence[str] = ()  # in place of numbers: the labels at 0, −1, −2 and so on


@dataclass(frozen=True)
class Chart:
    """A plot in the data's own units."""

    name: str  # of its file
    title: str
    caption: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]


def guide(x: Any, y: Any) -> Mark:
    """Return a reference line through the points."""
    return Mark("guide", np.array(x, float), np.array(y, float), DARK)


def _round_steps(low: float, high: float, most: int) -> Array:
    """Return the multiples between low and high of a step of 1, 2 or 5 × 10ⁿ, with at most `most` steps in all."""
    rough = (high - low) / most
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
    return np.multiply(np.arange(math.ceil(low / step), math.floor(high / step) + 1), step)


def _labels(ticks: Array, is_log: bool = False) -> list[str]:
    """Return the ticks' labels in one style, with few digits but enough to tell them apart, or blanks if none are."""
    size = np.abs(ticks).max(initial=0.0)
    for digits in (5, 8, 16):
        labels = [_label(tick, abs(tick) if is_log else size, digits, 10_000 <= size < 1e15) for tick in ticks]
        if len(set(labels)) == len(labels):
            break
    else:
        return [""] * len(ticks)
    if any(re.search(r"\.\d\d+k", each) for each in labels):  # 19,783 reads better than 19.783k
        return [f"{tick:,.{max(digits, 8)}g}" for tick in ticks]
    return labels


def _label(tick: float, size: float, digits: int, has_unit: bool) -> str:
    unit, suffix = next((each for each in _UNITS if has_unit and size >= each[0]), (1, ""))
    return f"{tick / unit:.{digits}g}{suffix}" if tick else "0"


def _time_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """Return round times between two that are given in days since 1970."""
    for steps, style in _CLOCK_STEPS:
        for days in (step / 1440 for step in steps if (high - low) * 1440 / step <= 4.5):
            ticks = np.arange(math.ceil(low / days), math.floor(high / days) + 1) * days
            return [(tick, f"{_EPOCH + timedelta(minutes=round(tick * 1440)):{style}}") for tick in ticks]
    first, last = (each.year * 12 + each.month - 1 for each in (_EPOCH + timedelta(day) for day in (low, high)))
    step, style = next((step, style) for steps, style in _MONTH_STEPS for step in steps if last - first <= 6 * step)
    months = (
        datetime(at // 12, at % 12 + 1, 1, tzinfo=UTC) for at in range((first // step + 1) * step, last + 1, step)
    )
    return [((each - _EPOCH).days, f"{each:{style}}") for each in months]


def _ticks(axis: Axis, low: float, high: float) -> list[tuple[float, str]]:
    """Return each tick's position and label. On a log axis, the limits and the positions are in log₁₀."""
    if axis.names:
        return [(-at, name) for at, name in enumerate(axis.names)]
    if axis.scale == "date" and high - low > 1 / 720 and -300_000 < low < high < 2_000_000:
        return _time_ticks(low, high)
    if axis.scale == "log":
        values = np.array(_log_ticks(low, high))
        return list(zip(np.log10(values), _labels(values, is_log=high - low > 2.5), strict=True))
    ticks = _round_steps(low, high, 7)
    if max(map(len, _labels(ticks)), default=0) > 6:
        ticks = _round_steps(low, high, 4)
    return list(zip(ticks, _labels(ticks), strict=True))


def _pixels(text: str) -> float:
    """Return how wide a label is at most, in the common sans-serif fonts."""
    return sum(
        11.6 if unicodedata.east_asian_width(each) in "WF" or each in "MWmw@%" else 8.9 if each.isupper() else 7.2
        for each in text
    )


def _lines(text: str, pixels: float, most: int = 3) -> list[str]:
    """Return a label in lines of a width. Only one that needs more than `most` of them is cut, in the middle."""
    letters = max(int(len(text) * pixels / max(_pixels(text), 1)), 1)
    if len(text) > letters * most:
        text = f"{text[: letters - 1]}…{text[-letters * (most - 1) :]}"
    lines = [""]
    for word in re.findall(rf".{{1,{letters}}}?(?:[ _=:]|$)|.{{1,{letters}}}", text):
        if lines[-1] and len(lines[-1] + word.rstrip()) > letters:
            lines.append("")
        lines[-1] += word
    return (
        [*filter(None, lines)]
        if len(lines) <= most
        else [text[at : at + letters] for at in range(0, len(text), letters)]
    )


def _log_ticks(low: float, high: float) -> list[float]:
    """Return round values between 10^low and 10^high."""
    low, high = max(low, -300), min(high, 300)
    if high - low > 2.5:
        return [10.0**power for power in _round_steps(low, high, 7) if power == round(power)]
    if high - low < 0.8:
        return list(_round_steps(10**low, 10**high, 6))
    ticks = [step * 10.0**power for power in range(math.floor(low), math.ceil(high)) for step in (1, 2, 5)]
    return [tick for tick in ticks if low <= math.log10(tick) <= high]


def _scaled(axis: Axis, values: Array) -> Array:
    """Return the values as floats, or their log₁₀ on a log axis, where one that is not positive becomes NaN."""
    values = np.asarray(values, float)
    return np.log10(np.where(values > 0, values, np.nan)) if axis.scale == "log" else values


def _extent(parts: list[Array]) -> tuple[float, float]:
    """Return an axis's limits: the range of the finite values, with a margin."""
    values = np.concatenate(parts)
    values = values[np.abs(values) < 1e300]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    if high - low > 1e-300:
        magnitude = max(abs(low), abs(high))
        margin = max(0.05 * (high - low), 1e-9 * magnitude)
    else:  # a single value still needs an axis of some length
        margin = abs(low) / 10 + 0.5
    return low - margin, high + margin


def _placer(extent: tuple[float, float], start: float, end: float) -> Callable[[Any], Any]:
    """Return the linear map that takes `extent` to the pixels from `start` to `end`."""
    return lambda values: np.round(start + (values - extent[0]) / (extent[1] - extent[0]) * (end - start), 1)


def placed(chart: Chart) -> dict[str, Any]:
    """Return the values for the SVG template: the chart's box, ticks and points, all in pixels."""
    xs = [_scaled(chart.x, mark.x) for mark in chart.marks]
    ys = [_scaled(chart.y, mark.y) for mark in chart.marks]
    x_extent, y_extent = _extent(xs), _extent(ys)
    if chart.y.names:
        y_extent = 0.5 - len(chart.y.names), 0.5
    x_ticks, y_ticks = _ticks(chart.x, *x_extent), _ticks(chart.y, *y_extent)
    names = [_lines(text, _NAME_PIXELS) for _, text in y_ticks]
    title, x_label, y_label = _lines(chart.title, 330, 2), _lines(chart.x.label, 400, 2), _lines(chart.y.label, 260, 2)
    widest = max((_pixels(line) for lines in names for line in lines), default=0)
    left, right, top = 12 + 14 * len(y_label) + widest, WIDTH - 24, 32 + 18 * max(len(title), 1)
    row = _LINE_PIXELS * max(map(len, names), default=1) + 2.5
    bottom = top + (max(len(names) * row, min(len(names) * 40, _PLOT_HEIGHT)) if chart.y.names else _PLOT_HEIGHT)
    height = round(bottom + 30 + 14 * len(x_label))
    x_of, y_of = _placer(x_extent, left, right), _placer(y_extent, bottom, top)
    marks = []
    for mark, x, y in zip(chart.marks, xs, ys, strict=True):
        finite = (np.abs(x) < 1e300) & (np.abs(y) < 1e300)
        points = list(zip(x_of(x[finite]).tolist(), y_of(y[finite]).tolist(), strict=True))
        marks.append((mark, points))
    return {
        "chart": chart,
        "box": {"width": WIDTH, "height": height, "left": left, "right": right, "top": top, "bottom": bottom},
        "x_ticks": [(x_of(tick), text) for tick, text in x_ticks],
        "y_ticks": [(y_of(tick), lines) for (tick, _), lines in zip(y_ticks, names, strict=True)],
        "labels": {"title": title, "x": x_label, "y": y_label},
        "marks": marks,
    }
