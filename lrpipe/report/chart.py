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
_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Mark:
    """A `band` is an outline to fill. `bars` are lines between each two points in turn."""

    shape: Literal["dots", "line", "guide", "band", "bars"]
    x: Array
    y: Array
    colour: str = "#2563eb"
    legend: str = ""
    size: float = 2.3


@dataclass(frozen=True)
class Axis:
    label: str
    scale: Literal["linear", "log", "date"] = "linear"
    names: Sequence[str] = ()  # for one row to each name, from the top


@dataclass(frozen=True)
class Chart:
    name: str  # of its file
    title: str
    caption: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]


def _round_steps(low: float, high: float, most: int) -> Array:
    rough = (high - low) / most
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
    return np.multiply(np.arange(math.ceil(low / step), math.floor(high / step) + 1), step)


def _labels(ticks: Array) -> list[str]:
    size = np.abs(ticks).max(initial=0.0)
    unit, suffix = next(
        ((unit, end) for unit, end in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if 10 * unit <= size < 1e12), (1, "")
    )
    spelt = ([f"{tick / unit:.{digits}g}{suffix}" if tick else "0" for tick in ticks] for digits in (5, 8, 16))
    return next((each for each in spelt if len(set(each)) == len(each)), [""] * len(ticks))


def _ticks(axis: Axis, low: float, high: float) -> list[tuple[float, str]]:
    if axis.names:
        return [(-at, name if len(name) <= 28 else f"{name[:8]}…{name[-19:]}") for at, name in enumerate(axis.names)]
    if axis.scale == "date" and high - low > 4 and -300_000 < low < high < 2_000_000:
        first, last = (_EPOCH + timedelta(days=day) for day in (low, high))
        if high - low > 900:
            years = [
                int(year)
                for year in _round_steps(first.year + 1, max(last.year, first.year + 7), 6)
                if year <= last.year
            ]
            return [((date(year, 1, 1) - _EPOCH).days, str(year)) for year in years]
        return [(day, str(_EPOCH + timedelta(days=day))) for day in _round_steps(low, high, 4)]
    if axis.scale == "log":
        return [(math.log10(tick), _labels(np.array([tick]))[0]) for tick in _log_ticks(low, high)]
    ticks = _round_steps(low, high, 7)
    return list(zip(ticks, _labels(ticks), strict=True))


def _log_ticks(low: float, high: float) -> list[float]:
    low, high = max(low, -300), min(high, 300)
    if high - low > 2.5:
        return [10.0**power for power in _round_steps(low, high, 7) if power == round(power)]
    if high - low < 0.8:
        return list(_round_steps(10**low, 10**high, 6))
    ticks = [step * 10.0**power for power in range(math.floor(low), math.ceil(high)) for step in (1, 2, 5)]
    return [tick for tick in ticks if low <= math.log10(tick) <= high]


def _scaled(axis: Axis, values: Array) -> Array:
    values = np.asarray(values, float)
    return np.log10(np.where(values > 0, values, np.nan)) if axis.scale == "log" else values


def _extent(parts: list[Array]) -> tuple[float, float]:
    values = np.concatenate(parts)
    values = values[np.abs(values) < 1e300]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    margin = max(0.05 * (high - low), 1e-9 * max(abs(low), abs(high))) if high - low > 1e-300 else abs(low) / 10 + 0.5
    return low - margin, high + margin


def _placer(extent: tuple[float, float], start: float, end: float) -> Callable[[Any], Any]:
    return lambda values: np.round(start + (values - extent[0]) / (extent[1] - extent[0]) * (end - start), 1)


def placed(chart: Chart) -> dict[str, Any]:
    """Everything in the picture's own units."""
    xs, ys = ([_scaled(chart.x, each.x) for each in chart.marks], [_scaled(chart.y, each.y) for each in chart.marks])
    across, up = _extent(xs), _extent(ys)
    x_ticks, y_ticks = _ticks(chart.x, *across), _ticks(chart.y, *up)
    left = (12 if chart.y.names else 32) + 6.4 * max((len(text) for _, text in y_ticks), default=0)
    right, top, bottom = WIDTH - 14, 50, HEIGHT - 44
    x_of, y_of = _placer(across, left, right), _placer(up, bottom, top)
    marks = []
    for mark, x, y in zip(chart.marks, xs, ys, strict=True):
        finite = (np.abs(x) < 1e300) & (np.abs(y) < 1e300)
        marks.append((mark, list(zip(x_of(x[finite]).tolist(), y_of(y[finite]).tolist(), strict=True))))
    return {
        "chart": chart,
        "box": {"width": WIDTH, "height": HEIGHT, "left": left, "right": right, "top": top, "bottom": bottom},
        "x_ticks": [(x_of(tick), text) for tick, text in x_ticks],
        "y_ticks": [(y_of(tick), text) for tick, text in y_ticks],
        "marks": marks,
    }
