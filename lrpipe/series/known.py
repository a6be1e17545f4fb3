"""What is known in advance of each time: the config's features, and holidays."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl

from lrpipe.config.base import Section
from lrpipe.errors import ConfigError
from lrpipe.inputs.cells import as_numbers, as_text
from lrpipe.inputs.text_index import TextIndex
from lrpipe.numeric import Array
from lrpipe.series.grids import Grid, Months
from lrpipe.wording import quoted


class Known(Section):
    """A feature that is known in advance: a number, or a category whose first level is its reference."""

    name: str
    levels: tuple[str, ...] | None = None
    transform: Literal["none", "log"] = "none"
    fill: float | None = None  # stands for a missing number, before any log

    @property
    def terms(self) -> list[str]:
        if self.levels is None:
            return [f"log({self.name})" if self.transform == "log" else self.name]
        return [f"{self.name}={level}" for level in self.levels[1:]]

    def filled(self, values: Array) -> Array:
        """Return values that are already transformed, with `fill` in place of each NaN if there is one."""
        if self.fill is None:
            return values
        return np.nan_to_num(values, nan=np.log(self.fill) if self.transform == "log" else self.fill)

    def values(self, cells: pl.Series) -> Array:
        """Return the numbers or the levels' places, with NaN for a missing one. An unseen level is the reference."""
        if self.levels is None:
            numbers = as_numbers(cells).fill_null(np.nan if self.fill is None else self.fill).to_numpy()
            return np.log(numbers) if self.transform == "log" else numbers
        places = TextIndex.of(pl.Series(self.levels, dtype=pl.String)).find(as_text(cells))
        return np.where(cells.is_null().to_numpy(), np.nan, np.maximum(places, 0))

    def columns(self, values: Array) -> Iterator[Array]:
        """Yield a column for each term, given what `values` returned."""
        if self.levels is None:
            yield values
        else:
            yield from ((values == place).astype(float) for place in range(1, len(self.levels)))


class Holidays(Section):
    """A column for any holiday, one for each by its name, and one each for the days before and after."""

    region: str
    names: tuple[str, ...] = ()

    @property
    def terms(self) -> list[str]:
        return ["holiday", "day before a holiday", "day after a holiday", *(f"holiday={each}" for each in self.names)]

    def with_names(self, grid: Grid, steps: Array) -> "Holidays":
        """Return these holidays with the names of all that fall in the years of some steps."""
        _, names = self._days(_days_of(grid, steps))
        return Holidays(region=self.region, names=tuple(sorted(set(names))))

    def columns(self, grid: Grid, steps: Array) -> Array:
        """Return how many holidays fall in each of some consecutive steps, as terms × steps."""
        edges = _days_of(grid, np.append(steps, steps[-1] + 1))
        starts, ends = edges[:-1], np.maximum(edges[1:], edges[:-1] + 1)  # an hour has all of its day's
        days, names = self._days(edges)
        every = np.unique(days)
        sets = [every, every - 1, every + 1, *(days[names == each] for each in self.names)]
        return np.array([each.searchsorted(ends) - each.searchsorted(starts) for each in sets], float)

    def _days(self, covering: Array) -> tuple[Array, Array]:
        """Return the holidays of some days' years in order, and their names."""
        import holidays  # slow to import, and needed by few runs

        country, _, part = self.region.upper().partition("-")
        years = np.array([covering[0] - 1, covering[-1] + 1]).astype("datetime64[Y]").astype(int) + 1970
        try:
            found = holidays.country_holidays(country, part or None, range(years[0], years[1] + 1), language="en_US")
        except NotImplementedError as error:
            problem = f"forecast.holidays: {quoted(self.region)} is not a known country or region."
            raise ConfigError(problem, "Give an ISO code, such as US, GB or DE-BY.") from error
        pairs = [(day, name.partition(" (")[0]) for day in sorted(found) for name in found.get_list(day)]
        return np.array([day for day, _ in pairs], "datetime64[D]"), np.array([name for _, name in pairs], object)


def _days_of(grid: Grid, steps: Array) -> Array:
    """Return the first day of each step. Months are whole, and a step that is named by a month's end ends there."""
    if isinstance(grid, Months):
        months = grid.first + steps * grid.step
        if grid.day == 31:
            months -= grid.step - 1
        return months.astype("datetime64[M]").astype("datetime64[D]")
    return grid.times(steps).cast(pl.Date).to_numpy()
