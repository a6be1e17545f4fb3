"""How often the intervals hold, from the lowest predictions to the highest."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.numeric import Array
from lrpipe.numeric.quantiles import Quantiles

_MOST_BINS = 2**13


@dataclass(frozen=True)
class Coverage:
    predictions: Quantiles  # of the rows that have an interval
    missed: Quantiles  # of those that are outside it

    @staticmethod
    def of(predictions: Array, misses: Array) -> "Coverage":
        return Coverage(*(Quantiles.of(predictions[rows], _MOST_BINS) for rows in (misses >= 0, misses == 1)))

    def __add__(self, other: "Coverage") -> "Coverage":
        return Coverage(self.predictions + other.predictions, self.missed + other.missed)

    def by_fifth(self) -> pl.DataFrame | None:
        """Return a row for each fifth, or None if there are no intervals. Equal predictions stay together."""
        every = self.predictions
        if not every.size:
            return None
        tops = np.unique([every.top_of_bin(max(every.size * fifth // 5 - 1, 0)) for fifth in range(1, 6)])
        rows, missed = (np.diff([0, *map(each.count_up_to, tops)]) for each in (every, self.missed))
        return pl.DataFrame({"prediction_up_to": tops, "rows": rows, "coverage": 1 - missed / rows})
