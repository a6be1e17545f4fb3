"""A spreadsheet's closing row of totals, which would pass for one enormous observation."""

import math
from dataclasses import dataclass

import numpy as np

from lrpipe.data.cells import as_numbers
from lrpipe.data.columns import column
from lrpipe.data.recipe import place
from lrpipe.data.stream import Batch
from lrpipe.errors import DataError
from lrpipe.wording import figure


@dataclass(frozen=True)
class Tail:
    """A file's last target, beside the sum and the largest of those before it."""

    total: float
    largest: float
    last: float
    where: str

    @staticmethod
    def of(batch: Batch, target: str) -> "Tail":
        values = as_numbers(column(batch.frame, target)).to_numpy()
        where = place(batch, batch.offsets(batch.frame[-1:])[0], target)
        with np.errstate(over="ignore", invalid="ignore"):
            return Tail(float(values[:-1].sum()), float(abs(values[:-1]).max(initial=0)), float(values[-1]), where)

    def __add__(self, later: "Tail") -> "Tail":
        largest = max(self.largest, abs(self.last), later.largest)
        return Tail(self.total + self.last + later.total, largest, later.last, later.where)

    def check(self) -> None:
        # A series that doubles also ends in the sum of the rest, but at only twice the largest of them.
        if abs(self.last) > 2.5 * self.largest and math.isclose(self.last, self.total, rel_tol=1e-6):
            raise DataError(
                f"{self.where}: {figure(self.last)} is the sum of the rows above, so this is a row of totals.",
                "Delete it, or leave it out with load.where.",
            )
