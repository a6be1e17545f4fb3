"""Some rows on their way through the stages, with where they came from and what is wrong with them."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from lrpipe.errors import DataError
from lrpipe.inputs.cells import as_text
from lrpipe.io.table import Bounds, Chunk
from lrpipe.numeric import Array
from lrpipe.stream.columns import POSITION, POSITION_BITS, ROW
from lrpipe.wording import quoted

_NO_FAULTS = pl.DataFrame(schema={ROW: pl.Int64, "column": pl.String, "check": pl.String, "value": pl.String})


def stamp(path: Path | None) -> tuple[int, ...]:
    """What changes when a file does."""
    if path is None or not path.exists():
        return ()
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Origin:
    """The file that rows came from."""

    number: int = 0
    key: str = ""
    name: str = ""
    unit: str = "row"
    path: Path | None = None
    stamp: tuple[int, ...] = ()

    def check_unchanged(self) -> None:
        if stamp(self.path) != self.stamp:
            raise DataError(
                f"{self.name} changed or went missing while it was being read.",
                "Run again when whatever writes it has finished. Every worker of a cluster must see it too.",
            )


@dataclass(frozen=True)
class Batch:
    frame: pl.DataFrame
    origin: Origin = Origin()
    start: int = 0  # the position in its file of the first row read
    raw: Chunk | None = None  # the rows as they were read
    faults: pl.DataFrame = field(default_factory=lambda: _NO_FAULTS)
    unfiltered: pl.DataFrame | None = None  # the rows typed and derived, before `where`
    checked: pl.DataFrame | None = None  # the rows that met validation, failing ones included
    bounds: Bounds = field(default_factory=dict)  # by name, of typed columns

    @property
    def size(self) -> int:
        return self.raw.frame.height if self.raw else self.frame.height

    def line(self, offset: int) -> int:
        assert self.raw
        return int(self.raw.lines_of(np.array([offset]))[0])

    def place(self, offset: int, name: str | None = None) -> str:
        """A row or a cell, as a message names it."""
        row = f"{self.origin.name}, {self.origin.unit} {self.line(offset):,}"
        return f"{row}, column {quoted(name)}" if name else row

    def with_faults(self, more: list[pl.DataFrame]) -> pl.DataFrame:
        """Its faults and these. A bad cell was made null, and is not also reported as missing."""
        found = pl.concat([self.faults, *more])
        return found.filter((pl.col("check") != "not_nullable") | pl.struct(ROW, "column").is_first_distinct())

    def offsets(self, frame: pl.DataFrame) -> Array:
        """Where some of its rows are among those read."""
        return (frame[ROW].to_numpy() & POSITION) - self.start


def numbered(chunk: Chunk, origin: Origin, start: int) -> Batch:
    first = (origin.number << POSITION_BITS) + start
    ids = pl.Series(ROW, np.arange(first, first + chunk.frame.height))
    return Batch(chunk.frame.hstack([ids]), origin, start, chunk)


def as_faults(ids: pl.Series, name: str, check: str, cells: pl.Series) -> pl.DataFrame:
    found = pl.DataFrame({ROW: ids, "value": as_text(cells)})
    return found.select(ROW, pl.lit(name).alias("column"), pl.lit(check).alias("check"), "value")


def faults_in(frame: pl.DataFrame, mask: pl.Series, name: str, check: str, cells: pl.Series) -> pl.DataFrame:
    return as_faults(frame[ROW].filter(mask), name, check, cells.filter(mask))
