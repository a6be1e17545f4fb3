"""What every format's reader provides."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import xxhash

from lrpipe.numeric import Array

BATCH_CELLS = 5_000_000
FEWEST_BATCH_ROWS = 1024
HEAD_ROWS = 4096

Wanted = Mapping[str, int]  # the label to give a column, and its place in the header


def batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), FEWEST_BATCH_ROWS), 1_000_000)


@dataclass(frozen=True)
class Chunk:
    frame: pl.DataFrame
    lines: int | Array  # the first row's line if the rest follow on, or every row's

    def lines_of(self, offsets: Array) -> Array:
        return offsets + self.lines if isinstance(self.lines, int) else self.lines[offsets]

    def slices(self, most: int) -> Iterator["Chunk"]:
        height = self.frame.height
        step = -(-height // -(-height // most)) if height else 1
        for start in range(0, height, step):
            lines = self.lines + start if isinstance(self.lines, int) else self.lines[start : start + step]
            yield Chunk(self.frame.slice(start, step), lines)


@dataclass(frozen=True)
class Span:
    """A part of a table that can be read without the rest, in any process."""

    read: Callable[[], Iterator[Chunk]]
    first: int = 0  # its first row's position in the table
    rows: int = 0  # an estimate, for the progress bar
    cells: int | None = None  # set if it is read in one go


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    header: Sequence[str]
    path: Path | None = None
    unit: str = "line"  # what a message calls a row's place
    typed: bool = False  # whether text is text by the file's own word
    separator: str = ","
    kinds: Mapping[int, str] = field(default_factory=dict)  # what a database said of its columns

    def head(self, wanted: Wanted) -> Chunk:
        raise NotImplementedError

    def spans(self, wanted: Wanted, numbers: frozenset[str]) -> list[Span]:
        """`numbers` are the labels that a reader of text may parse itself, as plain floats."""
        raise NotImplementedError

    def digest(self) -> str:
        assert self.path is not None
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def renamed(frame: pl.DataFrame, places: Wanted) -> pl.DataFrame:
    """By position, since a name may be one that Polars takes for a pattern."""
    if list(places) == frame.columns and list(places.values()) == list(range(frame.width)):
        return frame
    return pl.DataFrame([frame.to_series(at).alias(name) for name, at in places.items()])
