"""The grid that some times lie on, read from the gaps between them or from `forecast.every`."""

import re

import numpy as np

from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.cells import MICROSECONDS_A_DAY as DAY
from lrpipe.numeric import Array
from lrpipe.series.grids import Clock, Grid, Months, Numbers, Weekdays, as_day, as_month

_LENGTHS = {"min": DAY / 1440, "h": DAY / 24, "d": DAY, "w": 7 * DAY}
_MONTHS = {"mo": 1, "q": 3, "y": 12}
_FEWEST_DAYS = 15  # to tell that a day of the week never occurs


def grid_of(times: Array, is_dated: bool, every: str | None, where: str) -> Grid:
    """Return the grid of some distinct times, which are in order."""
    if every:
        return _given(times, is_dated, every)
    if len(times) < 2:
        raise DataError(f"{where} has only one time, so there is nothing to forecast from.", "Give a longer history.")
    gaps = np.diff(times)
    if not is_dated:
        return _of_numbers(times, gaps, where)
    if np.median(gaps) >= 27 * DAY and (gaps % (7 * DAY) != 0).any():  # months, and not periods of whole weeks
        return _months(times, int(_commonest(np.maximum(np.round(gaps / (30.44 * DAY)), 1))))
    step = _commonest(np.where(gaps > 0.9 * DAY, np.round(gaps / DAY) * DAY, gaps))
    return _days(times) if step == DAY else _clock(times, step)


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])


def _clock(times: Array, step: float) -> Clock:
    return Clock(first=_commonest(times % step), step=step)


def _days(times: Array) -> Grid:
    occurs = np.bincount((as_day(times).astype(np.int64) + 3) % 7, minlength=7) > 0  # 1970 began on a Thursday
    if occurs.all() or len(times) < _FEWEST_DAYS or np.ptp(times % DAY):
        return _clock(times, DAY)
    return Weekdays(mask="".join("1" if each else "0" for each in occurs))


def _months(times: Array, step: int) -> Months:
    months, days = as_month(times), as_day(times)
    days_in = (days - days.astype("datetime64[M]")).astype(np.int64) + 1
    is_month_end = days_in.min() >= 26 and np.ptp(days_in)  # which may be the last working day
    day = 31 if is_month_end else int(_commonest(days_in))
    return Months(first=int(_commonest(months % step)), step=step, day=day)


def _of_numbers(times: Array, gaps: Array, where: str) -> Numbers:
    if (times % 1 == 0).all():
        # Numbers such as 201512 or 20151231 jump at the end of a year or a month.
        is_calendar = 180_001 <= times[0] < 3e7 and 1 <= (times % 100).min() <= (times % 100).max() <= 31
        if is_calendar and gaps.max() >= 60:
            raise DataError(
                f"{where} holds numbers such as {times[0]:.0f}, which look like dates and do not count evenly.",
                "Set load.date_format, as in '%Y%m%d', or derive a date, as by make_date(year, month, 1).",
            )
        step = _commonest(gaps)
        return Numbers(first=_commonest(times % step), step=step)
    usual = float(np.median(gaps))
    return Numbers(first=float(times[0]), step=1 / round(1 / usual) if usual < 0.6 else usual)


def _given(times: Array, is_dated: bool, every: str) -> Grid:
    found = re.fullmatch(r"(\d+) ?([a-z]*)", every)
    assert found
    count, unit = int(found[1]), found[2]
    if is_dated != bool(unit):
        wanted = "dates. Give a length such as 1d or 1mo" if is_dated else "numbers. Give a whole number"
        raise ConfigError(f"forecast.every: {every} does not suit a column of {wanted}.")
    if not unit:
        return Numbers(first=float(times[0]), step=count)
    if unit in _MONTHS:
        return _months(times, count * _MONTHS[unit])
    return _clock(times, count * _LENGTHS[unit])
