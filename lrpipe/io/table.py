"""What every format's reader provides."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from lrpipe.config.settings import Dialect
from lrpipe.errors import NoRows
from lrpipe.io.files import File, unreadable
from lrpipe.stream.partition import Partition, RawRows

HEAD_ROWS = 4096

Wanted = Mapping[str, int]  # the label to give a column, and its place in the header


@dataclass(frozen=True)
class Numbers:
    """The labels of the columns that a reader of text may parse itself, as plain floats."""

    labels: frozenset[str] = frozenset()
    trust_points: bool = True  # if not, rows that hold a point are left as text, since it may mark thousands


AS_TEXT = Numbers()


@dataclass(frozen=True)
class Request:
    """What a reader needs to know in order to open a table."""

    dialect: Dialect
    names: Sequence[str]  # the columns that the config names, which show the header's row and the right sheet
    targets: Sequence[str]  # the columns that the target comes from
    every_column: bool  # whether columns that it does not name matter too
    scratch: Path
    is_one_of_many: bool = False  # if so, a setting may be meant for the other files


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    header: Sequence[str]
    file: File | None = None
    unit: str = "row"  # what a message calls a row's place
    untyped: Collection[int] = ()  # the columns whose text may stand for numbers; in the rest, text is text
    separator: str | None = None  # of delimited text
    is_sheet: bool = False  # of a workbook, whose text cells hold numbers as somebody typed them
    is_copy: bool = False  # whether it is read from a copy that only this machine has

    def head(self, wanted: Wanted) -> RawRows:
        """Return the first rows."""
        raise NotImplementedError

    def partitions(self, wanted: Wanted, numbers: Numbers) -> Sequence[Partition]:
        """Return all the rows, in parts that can be read alone."""
        raise NotImplementedError

    def dtypes(self, wanted: Wanted) -> pl.Schema:
        return self.head(wanted).frame.schema

    def digest(self) -> str:
        """Return 32 hex digits that change when any of its values does."""
        assert self.file
        return self.file.digest()


def row_hashes(frame: pl.DataFrame) -> bytes:
    """Return what stands for a file's bytes where there is no file. It is stable only within one version of Polars."""
    return frame.select(pl.exclude(pl.Object)).hash_rows().to_numpy().tobytes()


@contextmanager
def reading(name: str, advice: str = "") -> Iterator[None]:
    """Turn a library's failure to read a table into a message that names it."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError, NotImplementedError) as error:
        raise unreadable(name, error, advice) from error


def no_rows(name: str) -> NoRows:
    return NoRows(f"{name} has no rows.", "Check the export or the query that made it, and any load.skip_lines.")


def renamed(frame: pl.DataFrame, places: Wanted) -> pl.DataFrame:
    """Return the wanted columns. They are taken by position, since Polars takes some names for patterns."""
    if list(places) == frame.columns and list(places.values()) == list(range(frame.width)):
        return frame
    return pl.DataFrame([frame.to_series(at).alias(name) for name, at in places.items()])
