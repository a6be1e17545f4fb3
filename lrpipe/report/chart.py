"""A chart's marks and axes, placed for the SVG template.

Drawing these directly takes milliseconds and keeps labels as text. A plotting library's import alone takes
half as long as a small run.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, Literal

import numpy as np

from lrpipe.numeric import Array

WIDTH, HEIGHT = 460, 330
MOST_NAMES = 15  # on an axis
BLUE, ORANGE, GREY, DARK = "#2563eb", "#ea580c", "#94a3b8", "#0f172a"
_EPOCH = date(1970, 1, 1)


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


def _labels(ticks: Array) -> list[str]:
    """Return the ticks' labels with few digits but enough to tell them apart, or blanks if no number is enough."""
    size = np.abs(ticks).max(initial=0.0)
    unit, suffix = _unit(size)
    for digits in (5, 8, 16):
        labels = [f"{tick / unit:.{digits}g}{suffix}" if tick else "0" for tick in ticks]
        if len(set(labels)) == len(labels):
            return labels
    return [""] * len(ticks)


def _unit(size: float) -> tuple[float, str]:
    """Return the divisor and the suffix for labels up to this size, such as 1e3 and "k"."""
    for unit, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 10 * unit <= size < 1e12:
            return unit, suffix
    return 1, ""


def _ticks(axis: Axis, low: float, high: float) -> list[tuple[float, str]]:
    """Return each tick's position and label. On a log axis, the limits and the positions are in log₁₀."""
    if axis.names:
        return [(-at, name if len(name) <= 28 else f"{name[:8]}…{name[-19:]}") for at, name in enumerate(axis.names)]
    if axis.scale == "date" and high - low > 4 and -300_000 < low < high < 2_000_000:
        first, last = (_EPOCH + timedelta(days=day) for day in (low, high))
        if high - low > 900:
            steps = _round_steps(first.year + 1, max(last.year, first.year + 7), 6)
            years = [int(year) for year in steps if year <= last.year]
            return [((date(year, 1, 1) - _EPOCH).days, str(year)) for year in years]
        return [(day, str(_EPOCH + timedelta(days=day))) for day in _round_steps(low, high, 4)]
    if axis.scale == "log":
        return [(math.log10(tick), _labels(np.array([tick]))[0]) for tick in _log_ticks(low, high)]
    ticks = _round_steps(low, high, 7)
    return list(zip(ticks, _labels(ticks), strict=True))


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
    x_ticks, y_ticks = _ticks(chart.x, *x_extent), _ticks(chart.y, *y_extent)
    longest_label = max((len(text) for _, text in y_ticks), default=0)
    left = (12 if chart.y.names else 32) + 6.4 * longest_label  # a character is about 6.4 pixels wide
    right, top, bottom = WIDTH - 14, 50, HEIGHT - 44
    x_of, y_of = _placer(x_extent, left, right), _placer(y_extent, bottom, top)
    marks = []
    for mark, x, y in zip(chart.marks, xs, ys, strict=True):
        finite = (np.abs(x) < 1e300) & (np.abs(y) < 1e300)
        points = list(zip(x_of(x[finite]).tolist(), y_of(y[finite]).tolist(), strict=True))
        marks.append((mark, points))
    return {
        "chart": chart,
        "box": {"width": WIDTH, "height": HEIGHT, "left": left, "right": right, "top": top, "bottom": bottom},
        "x_ticks": [(x_of(tick), text) for tick, text in x_ticks],
        "y_ticks": [(y_of(tick), text) for tick, text in y_ticks],
        "marks": marks,
    }
