"""What every format's reader provides."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
import xxhash

from lrpipe.errors import DataError
from lrpipe.numeric import Array, even_parts
from lrpipe.wording import first_line

BATCH_CELLS = 4_200_000
SMALL_CELLS = 10_000_000  # every thread may hold a span of this size
BATCH_SLACK = 1.3  # a batch may be this much larger, where that saves cutting or joins two row groups
FEWEST_BATCH_ROWS = 1024
HEAD_ROWS = 4096

Wanted = Mapping[str, int]  # the label to give a column, and its place in the header
Bounds = Mapping[str, tuple[float, float]]  # for some columns of finite floats with no gaps: limits on the values


def batch_rows(columns: int) -> int:
    return min(max(BATCH_CELLS // max(columns, 1), FEWEST_BATCH_ROWS), 1_000_000)


@dataclass(frozen=True)
class Chunk:
    frame: pl.DataFrame
    lines: int | Array  # the first row's line if the rest follow on, or every row's
    bounds: Bounds = field(default_factory=dict)

    def lines_of(self, offsets: Array) -> Array:
        return offsets + self.lines if isinstance(self.lines, int) else self.lines[offsets]

    def measured(self) -> "Chunk":
        """With its bounds, found while each column is in cache. They spare later steps a look at every value."""
        columns, bounds = [], {}
        for cells in self.frame:
            if isinstance(cells.dtype, pl.Float64) and len(cells) and not cells.null_count():
                values = (cells := cells.rechunk()).to_numpy()
                low, high = float(values.min()), float(values.max())
                if math.isfinite(high - low):
                    bounds[cells.name] = low, high
            columns.append(cells)
        return Chunk(pl.DataFrame(columns), self.lines, bounds) if columns else self

    def batches(self) -> Iterator["Chunk"]:
        height, most = self.frame.height, batch_rows(self.frame.width)
        if height > 8 * most:  # so large that it leaves little memory for its batches
            most = most * 3 // 5
        for part in even_parts(height, most if height > BATCH_SLACK * most else height):
            lines = self.lines + part.start if isinstance(self.lines, int) else self.lines[part]
            yield Chunk(self.frame.slice(part.start, part.stop - part.start), lines, self.bounds)


@dataclass(frozen=True)
class Span:
    """A part of a table that can be read without the rest, in any process."""

    read: Callable[[], Iterator[Chunk]]
    first: int = 0  # its first row's position in the table
    rows: int = 0  # an estimate, for the progress bar
    cells: int | None = None  # set if it is read in one go

    @property
    def is_small(self) -> bool:
        return self.cells is not None and self.cells <= SMALL_CELLS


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

    def dtypes(self, wanted: Wanted) -> pl.Schema:
        return self.head(wanted).frame.schema

    def spans(self, wanted: Wanted, numbers: frozenset[str]) -> list[Span]:
        """`numbers` are the labels that a reader of text may parse itself, as plain floats."""
        raise NotImplementedError

    def digest(self) -> str:
        """Of the file, or else of Polars' row hashes, which are stable only within one of its versions."""
        if self.path:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
        digest = xxhash.xxh3_128(repr(list(self.header)).encode())
        for span in self.spans({str(at): at for at in range(len(self.header))}, frozenset()):
            for chunk in span.read():
                digest.update(chunk.frame.select(pl.exclude(pl.Object)).hash_rows().to_numpy().tobytes())
        return digest.hexdigest()


def no_rows(name: str) -> DataError:
    return DataError(f"{name} has no rows.", "Check the export or the query that made it, and any load.skip_lines.")


def unreadable(name: str, error: BaseException) -> DataError:
    advice = "Check the URL and the store's credentials." if "://" in name else "Copy or export it again."
    return DataError(f"{name} is unreadable or truncated: {first_line(error)}.", advice)


def renamed(frame: pl.DataFrame, places: Wanted) -> pl.DataFrame:
    """By position, since a name may be one that Polars takes for a pattern."""
    if list(places) == frame.columns and list(places.values()) == list(range(frame.width)):
        return frame
    return pl.DataFrame([frame.to_series(at).alias(name) for name, at in places.items()])
