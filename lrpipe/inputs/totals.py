"""A spreadsheet's closing row of totals, which would pass for one enormous observation."""

import math
from dataclasses import dataclass

import numpy as np

from lrpipe.errors import DataError
from lrpipe.inputs.cells import as_numbers
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW, column
from lrpipe.wording import figure

_LAST_ROWS = 3  # a row of averages may follow the totals


@dataclass(frozen=True)
class Tail:
    """A file's last targets, beside the sum and the largest of those before them. Filtered rows count."""

    total: float
    largest: float
    last: tuple[tuple[float, str | None], ...]  # each with its place, unless the run leaves it out anyway

    @staticmethod
    def of(batch: Batch, target: str) -> "Tail":
        assert batch.unfiltered is not None
        ids, cells = batch.unfiltered[ROW], as_numbers(column(batch.unfiltered, target))
        if cells.null_count():
            ids, cells = ids.filter(cells.is_not_null()), cells.drop_nulls()
        values, used = cells.to_numpy(), set(batch.frame[ROW].tail(_LAST_ROWS))
        ending = ids.tail(_LAST_ROWS).to_frame()
        rows = zip(values[-_LAST_ROWS:].tolist(), ending[ROW], batch.offsets(ending), strict=True)
        last = tuple((value, batch.place(at, target) if row in used else None) for value, row, at in rows)
        earlier = values[:-_LAST_ROWS]
        with np.errstate(over="ignore", invalid="ignore"):
            return Tail(float(earlier.sum()), float(max(earlier.max(initial=0), -earlier.min(initial=0))), last)

    def __add__(self, later: "Tail") -> "Tail":
        both = self.last + later.last
        passed = [value for value, _ in both[:-_LAST_ROWS]]
        largest = max(self.largest, later.largest, *map(abs, passed))
        return Tail(self.total + later.total + sum(passed), largest, both[-_LAST_ROWS:])

    def check(self) -> None:
        total, largest = self.total, self.largest
        for value, where in self.last:
            is_sum = math.isclose(value, total, rel_tol=1e-5) or (
                value % 1 == 0 and abs(value - total) <= min(0.5, abs(total) / 200)
            )
            # A series that doubles also ends in the sum of the rest, but at only twice the largest of them.
            if where and is_sum and abs(value) > 2.5 * largest:
                raise DataError(
                    f"{where}: {figure(value)} is the sum of the rows above, so this is a row of totals.",
                    "Delete it, or leave it out with load.where.",
                )
            total, largest = total + value, max(largest, abs(value))
