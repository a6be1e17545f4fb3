"""The evenly spaced times of a series. Each kind of grid numbers its steps with whole numbers.

Every grid has a `name` for its step, a default `season` in steps, and three methods: `steps` gives the step that each
time falls in, `fits` says whether each time lies on the grid, and `times` gives the time that names each step.
Times come in as `as_times` gives them: numbers as they are, and dates in microseconds.
"""

from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import Field

from lrpipe.config.base import Section
from lrpipe.inputs.cells import MICROSECONDS_A_DAY as DAY
from lrpipe.numeric import Array
from lrpipe.wording import counted

_UNITS = {"week": 7 * DAY, "day": DAY, "hour": DAY / 24, "minute": DAY / 1440, "second": DAY / 86_400}


class Numbers(Section):
    """Whole numbers, or fractions of a year such as 2015.25."""

    kind: Literal["numbers"] = "numbers"
    first: float
    step: float = Field(gt=0)

    @property
    def name(self) -> str:
        return f"{self.step:.4g}"

    @property
    def season(self) -> int:
        return max(round(1 / self.step), 1)

    def steps(self, times: Array) -> Array:
        rounding = 0.0 if self._is_whole else 0.2  # of a step, since a twelfth may be written as 0.08
        return np.floor((times - self.first) / self.step + rounding).astype(np.int64)

    def fits(self, times: Array) -> Array:
        return np.asarray(np.abs((times - self.first) / self.step - self.steps(times)) < 0.1)

    def times(self, steps: Array) -> pl.Series:
        values = pl.Series(self.first + steps * self.step)
        return values.cast(pl.Int64) if self._is_whole else values.round(6)

    @property
    def _is_whole(self) -> bool:
        return self.step.is_integer() and self.first.is_integer()


class Clock(Section):
    """A fixed length of time. A day or a week may be an hour off, as it is in UTC when the clocks change."""

    kind: Literal["clock"] = "clock"
    first: float
    step: float = Field(gt=0)

    @property
    def name(self) -> str:
        unit = next((unit for unit, length in _UNITS.items() if self.step % length == 0), "second")
        return counted(round(self.step / _UNITS[unit]), unit)

    @property
    def season(self) -> int:
        """The steps in a day, or else in a week, or else in 52 weeks."""
        cycles = (length / self.step for length in (DAY, 7 * DAY, 364 * DAY) if length > self.step)
        return next((int(each) for each in cycles if each.is_integer()), 1)

    def steps(self, times: Array) -> Array:
        return np.floor((times - self.first + self._lead) / self.step).astype(np.int64)

    def fits(self, times: Array) -> Array:
        return np.asarray(np.abs(times - self.first - self.steps(times) * self.step) <= self._slack)

    def times(self, steps: Array) -> pl.Series:
        moments = pl.Series((self.first + steps * self.step).astype(np.int64)).cast(pl.Datetime("us"))
        return moments.cast(pl.Date) if self.first % DAY == self.step % DAY == 0 else moments

    @property
    def _slack(self) -> float:
        return min(self.step / 20, DAY / 20)

    @property
    def _lead(self) -> float:
        """How long before the time that names it a step begins. Whole days begin at midnight, unless that is near."""
        time_of_day = self.first % DAY
        is_within_the_day = self.step % DAY == 0 and self._slack < time_of_day < DAY - self._slack
        return time_of_day if is_within_the_day else self._slack


class Weekdays(Section):
    """Days, without those of the week that never occur."""

    kind: Literal["weekdays"] = "weekdays"
    mask: str = Field(pattern=r"^[01]{7}$")  # from Monday

    @property
    def name(self) -> str:
        return f"1 day, on {self.season} days of the week"

    @property
    def season(self) -> int:
        return self.mask.count("1")

    def steps(self, times: Array) -> Array:
        return np.busday_count(self._first, as_day(times), self.mask).astype(np.int64)

    def fits(self, times: Array) -> Array:
        return np.is_busday(as_day(times), self.mask)

    def times(self, steps: Array) -> pl.Series:
        return pl.Series(np.busday_offset(self._first, steps, weekmask=self.mask))

    @property
    def _first(self) -> np.datetime64:
        return np.busday_offset(np.datetime64("1900-01-01"), 0, "forward", self.mask)


class Months(Section):
    """Months, quarters or years."""

    kind: Literal["months"] = "months"
    first: int  # in months since 1970
    step: int = Field(gt=0)
    day: int = Field(ge=1, le=31)  # the day of the month that names each step; 31 is the last, however long the month

    @property
    def name(self) -> str:
        return counted(self.step // 12, "year") if self.step % 12 == 0 else counted(self.step, "month")

    @property
    def season(self) -> int:
        return 12 // self.step if 12 % self.step == 0 else 1

    def steps(self, times: Array) -> Array:
        return np.asarray((as_month(times) - self.first) // self.step)

    def fits(self, times: Array) -> Array:
        return np.asarray((as_month(times) - self.first) % self.step == 0)

    def times(self, steps: Array) -> pl.Series:
        months = (self.first + steps * self.step).astype("datetime64[M]")
        first_days, last_days = months.astype("datetime64[D]"), (months + 1).astype("datetime64[D]") - 1
        return pl.Series(np.minimum(first_days + self.day - 1, last_days))


Grid = Annotated[Numbers | Clock | Weekdays | Months, Field(discriminator="kind")]


def as_day(times: Array) -> Array:
    return np.floor(times / DAY).astype(np.int64).astype("datetime64[D]")


def as_month(times: Array) -> Array:
    return as_day(times).astype("datetime64[M]").astype(np.int64)
