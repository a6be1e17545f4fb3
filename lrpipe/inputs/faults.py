"""Cells that fail a check, as a frame with the columns of `NO_FAULTS`."""

from typing import Generic, NamedTuple, TypeVar

import polars as pl

from lrpipe.inputs.cells import as_text
from lrpipe.stream.columns import ROW


def faults_in(
    frame: pl.DataFrame, mask: pl.Series, cells: pl.Series, name: str, check: str, complaint: str
) -> pl.DataFrame:
    """Return the faults of the masked rows. `complaint` says what is wrong with a value, and follows it."""
    found = pl.DataFrame({ROW: frame[ROW].filter(mask), "value": as_text(cells.filter(mask))})
    return found.select(ROW, column=pl.lit(name), check=pl.lit(check), complaint=pl.lit(complaint), value="value")


def reasons(faults: pl.DataFrame) -> pl.Series:
    """Return each fault in words, such as `area "12O5" is not a number`."""
    value = pl.format('"{}" ', pl.col("value").str.slice(0, 80)).fill_null("")
    return faults.select(reason=pl.format("{} {}{}", "column", value, "complaint")).to_series()


T = TypeVar("T")


class Flagged(NamedTuple, Generic[T]):
    """What validation sets aside until every row has been read: frames from one batch, or spill files of them all."""

    faults: T  # one row for each check that a row fails
    warnings: T  # the same, for checks that only warn
    rejected: T  # the failing rows themselves
    keys: T  # the columns whose values may not repeat
