"""Some rows on their way through the stages, with where they came from and what is wrong with them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.numeric import Array, even_parts
from lrpipe.stream.columns import POSITION, POSITION_BITS, ROW
from lrpipe.stream.partition import Bounds, Origin, RawRows
from lrpipe.wording import quoted

NO_FAULTS = pl.DataFrame(
    schema={ROW: pl.Int64, "column": pl.String, "check": pl.String, "complaint": pl.String, "value": pl.String}
)


class Doubt(Protocol):
    """A question that only all the rows together can answer. The stream adds them up, and asks at its end."""

    def __add__(self, other: Self) -> Self: ...

    def settle(self) -> None:
        """Raise a `DataError` if the rows have left it open."""


class NeedsSmallerBatches(Exception):
    """A step would make too much of a batch, and asks the stream for its rows a few at a time."""


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one source, with the faults that have been found in them."""

    frame: pl.DataFrame
    origin: Origin = field(default_factory=Origin)
    start: int = 0  # the position in its file of the first row read
    raw: RawRows | None = None
    faults: pl.DataFrame = field(default_factory=lambda: NO_FAULTS)
    warnings: pl.DataFrame = field(default_factory=lambda: NO_FAULTS)  # as faults, for checks that fail no row
    unfiltered: pl.DataFrame | None = None  # the rows typed and derived, before `where`
    checked: pl.DataFrame | None = None  # the rows that met validation, failing ones included
    bounds: Bounds = field(default_factory=dict)  # by name, of typed columns
    doubt: Doubt | None = None

    @property
    def size(self) -> int:
        """Return the number of rows that were read, before any were left out."""
        return self.raw.frame.height if self.raw else self.frame.height

    def line(self, offset: int) -> int:
        """Return the line in its file of the row at this offset among those read."""
        assert self.raw
        return int(self.raw.lines_of(np.array([offset]))[0])

    def place(self, offset: int, name: str | None = None) -> str:
        """Return a row or a cell as a message names it."""
        row = f"{self.origin.name}, {self.origin.unit} {self.line(offset):,}"
        return f"{row}, column {quoted(name)}" if name else row

    def with_faults(self, more: list[pl.DataFrame]) -> pl.DataFrame:
        """Return the batch's faults followed by `more`. A bad cell was made null, and is not also listed as missing."""
        found = pl.concat([self.faults, *more])
        if self.faults.is_empty():
            return found
        is_first_for_cell = pl.struct(ROW, "column").is_first_distinct()
        return found.filter((pl.col("check") != "not_nullable") | is_first_for_cell)

    def only(self, mask: pl.Series) -> "Batch":
        """Return the batch with only the masked rows and their faults. The others count as filtered out."""
        frame = self.frame.filter(mask)
        faults = self.faults
        if faults.height:
            faults = faults.filter(pl.col(ROW).is_in(frame[ROW].implode()))
        return replace(self, frame=frame, faults=faults)

    def in_slices(self) -> Iterator["Batch"]:
        """Yield the rows as they were read, in batches that no step finds too large."""
        assert self.raw
        for part in even_parts(self.size, memory.FAULTY_BATCH_ROWS):
            yield numbered(self.raw.part(part), self.origin, self.start + part.start)

    def offsets(self, frame: pl.DataFrame) -> Array:
        """Return the offset among the rows read of each row in `frame`, which holds some of this batch's rows."""
        return (frame[ROW].to_numpy() & POSITION) - self.start


def numbered(rows: RawRows, origin: Origin, start: int) -> Batch:
    """Return a batch of rows with their ids. Rows that were set aside in an earlier pass have theirs already."""
    if ROW in rows.frame:
        return Batch(rows.frame)
    first = (origin.number << POSITION_BITS) + start
    ids = pl.Series(ROW, np.arange(first, first + rows.frame.height))
    return Batch(rows.frame.hstack([ids]), origin, start, rows)
