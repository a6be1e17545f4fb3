"""The part of a table that can be read by itself, and the rows that a reader makes of it."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import polars as pl
import xxhash

from lrpipe import memory
from lrpipe.errors import DataError
from lrpipe.numeric import Array, even_parts

BATCH_SLACK = 1.3  # a batch may be this much larger, where that saves cutting or joins two row groups
FEWEST_BATCH_ROWS = 1024
_WIDE = 200  # columns

Bounds = Mapping[str, tuple[float, float]]  # for some columns of finite floats with no gaps: limits on the values


def batch_rows(columns: int) -> int:
    """Return how many rows of this many columns make a batch."""
    return min(max(memory.BATCH_CELLS // max(columns, 1), FEWEST_BATCH_ROWS), 1_000_000)


@dataclass(frozen=True)
class RawRows:
    """Rows as a reader found them, with the line of each."""

    frame: pl.DataFrame
    lines: int | Array  # the first row's line if the rest follow on, or every row's
    bounds: Bounds = field(default_factory=dict)

    def lines_of(self, offsets: Array) -> Array:
        return offsets + self.lines if isinstance(self.lines, int) else self.lines[offsets]

    def with_bounds(self) -> "RawRows":
        """Return them with their bounds, found while each column is in cache. Later steps then skip most values."""
        columns, bounds = [], {}
        for cells in self.frame:
            if isinstance(cells.dtype, pl.Float64) and len(cells) and not cells.null_count():
                cells = cells.rechunk()
                values = cells.to_numpy()
                low, high = float(values.min()), float(values.max())
                if math.isfinite(high - low):
                    bounds[cells.name] = low, high
            columns.append(cells)
        return RawRows(pl.DataFrame(columns), self.lines, bounds) if columns else self

    def in_batches(self) -> Iterator["RawRows"]:
        height = self.frame.height
        most = batch_rows(max(self.frame.width, int(self.frame.estimated_size()) // (16 * height or 1)))  # long text
        if self.frame.width > _WIDE:  # a batch then costs most for each column, however few its rows
            most = most * 3 // 2
        for part in even_parts(height, most if height > BATCH_SLACK * most else height):
            yield self.part(part)

    def part(self, rows: slice) -> "RawRows":
        lines = self.lines + rows.start if isinstance(self.lines, int) else self.lines[rows]
        return RawRows(self.frame.slice(rows.start, rows.stop - rows.start), lines, self.bounds)


class Changeable(Protocol):
    def check_unchanged(self) -> None:
        """Raise a `DataError` if it is no longer as it was when it was listed."""


@dataclass(frozen=True)
class Origin:
    """The table that rows came from."""

    number: int = 0
    key: str = ""  # stays the same when other files are added, and salts a random split
    name: str = ""
    unit: str = "row"  # what a message calls a row's place
    file: Changeable | None = None
    untyped: frozenset[str] = frozenset()  # the folded names of the columns whose text may stand for numbers

    @property
    def seed(self) -> int:
        """A number that sets the file's random draws apart from other files', whichever those are."""
        return xxhash.xxh64_intdigest(self.key.encode()) if self.key else 0

    def check_unchanged(self) -> None:
        if self.file:
            self.file.check_unchanged()


@dataclass(frozen=True)
class Partition:
    """A part of a table that can be read without the rest, in any process."""

    read: Callable[[], Iterator[RawRows]]
    first: int = 0  # its first row's position in the table
    rows: int = 0
    is_estimate: bool = False  # whether `rows` is only a guess for the progress bar, and not the source's own count
    cells: int | None = None  # set if it is read in one go
    origin: Origin = Origin()

    @property
    def is_small(self) -> bool:
        return self.cells is not None and self.cells <= memory.SMALL_PARTITION_CELLS

    def checked_rows(self) -> Iterator[tuple[int, RawRows]]:
        """Yield each batch of rows after its position, and then make sure that they were all and only the rows."""
        position = self.first
        try:
            for found in self.read():
                for part in found.in_batches():
                    yield position, part
                    position += part.frame.height
        except DataError:
            self.origin.check_unchanged()  # the likelier cause
            raise
        self.origin.check_unchanged()
        if not self.is_estimate and position - self.first != self.rows:
            raise miscounted(self.origin.name, self.rows, position - self.first)


def miscounted(name: str, stated: int, found: int) -> DataError:
    return DataError(f"{name} is damaged: it states {stated:,} rows where {found:,} were found.", "Write it again.")
