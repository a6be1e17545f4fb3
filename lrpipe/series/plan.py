"""All that is settled about a forecast before it is fitted. A model carries this, to treat newer history alike."""

import math
from functools import cached_property
from typing import Literal

from lrpipe.config.base import Section
from lrpipe.inputs.cells import MICROSECONDS_A_DAY as DAY
from lrpipe.series.grids import Clock, Grid, Weekdays
from lrpipe.series.known import Holidays, Known


class SeriesPlan(Section):
    target: str
    time: str
    series: tuple[str, ...]
    horizon: int
    grid: Grid
    is_spacing_given: bool  # by `forecast.every`, so that a time may lie anywhere within its step
    season: int
    lags: int
    gaps: Literal["missing", "zero"]
    known: tuple[Known, ...] = ()
    holidays: Holidays | None = None

    def columns(self) -> list[str]:
        return [*self.series, self.time, self.target, *(each.name for each in self.known)]

    @property
    def longer_season(self) -> int:
        """The steps in a week of hours or in a year of days, or 0 if there is no such second cycle."""
        if self.season != self.grid.season or self.season == 1 or not isinstance(self.grid, Clock | Weekdays):
            return 0
        step = self.grid.step if isinstance(self.grid, Clock) else DAY
        if step > DAY:
            return 0
        return self.season * (7 if step < DAY else 52)

    @property
    def cycle(self) -> int:
        """The steps in the fewest whole seasons that have four or more. Older history and the trend go by these."""
        return self.season * math.ceil(4 / self.season)

    @cached_property
    def lag_blocks(self) -> list[range]:
        """The recent lags one by one, and then in runs that double, as far as one cycle. Lag 1 is the last value."""
        blocks, last = [range(lag, lag + 1) for lag in range(1, self.lags + 1)], self.lags
        while 2 * last <= self.cycle:
            blocks.append(range(last + 1, 2 * last + 1))
            last *= 2
        return blocks

    @property
    def fewest_steps(self) -> int:
        """The history that a series needs for its lags to be learned from, and to be forecast by what was learned."""
        return self.season + max(self.season // 2, 2)

    @property
    def longest_gap(self) -> int:
        """The most steps without a value that a series may end with, and still be forecast."""
        return max(self.horizon, min(self.season, 12), 2)
