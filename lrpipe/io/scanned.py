"""Tables that Polars scans, and that carry their own types: Parquet, Arrow IPC and lazy frames."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lrpipe.io.table import BATCH_SLACK, HEAD_ROWS, SMALL_CELLS, Chunk, Span, Table, Wanted, batch_rows, unreadable
from lrpipe.numeric import even_parts
from lrpipe.stream.threads import thread_map

# A large row group is decoded in parts. Parts that share a page each unpack all of it, so where memory allows, a
# part is no shorter than a page.
_PART_CELLS, _MOST_PART_CELLS = 22_000_000, 64_000_000
_PAGE_ROWS = 2**17
_TEXT_CELLS = 4  # what a cell of text counts as
_STRIPE_CELLS = 2_000_000
_HEAD_CELLS = 600_000


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise unreadable(name, error) from error


@dataclass(frozen=True, kw_only=True)
class Scanned(Table):
    scan: pl.LazyFrame  # which keeps the file's metadata once it is parsed
    types: Sequence[pl.DataType]
    groups: Sequence[int] | None = None  # the heights of the parts that can be read alone
    unit: str = "row"
    typed: bool = True
    _first_span: list[Chunk] = field(default_factory=list)  # from `head`, until the next read

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first_span": []}

    def head(self, wanted: Wanted) -> Chunk:
        """The first rows of a very wide span cost as much as all of it, so it is kept for the pass that follows."""
        spans, rows = self.spans(wanted, frozenset()), min(HEAD_ROWS, _HEAD_CELLS // (len(wanted) or 1) + 1)
        if not spans or not spans[0].cells or spans[0].is_small or spans[0].rows > _PAGE_ROWS:
            return self._chunk(wanted, 0, rows)
        self._first_span[:] = spans[0].read()
        return Chunk(self._first_span[0].frame[np.arange(rows)], 1)  # a copy, since a slice would hold on to it all

    def dtypes(self, wanted: Wanted) -> pl.Schema:
        return pl.Schema({name: self.types[at] for name, at in wanted.items()})

    def spans(self, wanted: Wanted, numbers: frozenset[str]) -> list[Span]:
        if self.groups is None:
            return [Span(partial(self._stream, wanted))]
        size = sum(_TEXT_CELLS if self.types[at] == pl.String else 1 for at in wanted.values()) or 1
        longest = min(max(_PART_CELLS // size, _PAGE_ROWS), _MOST_PART_CELLS // size)
        return [
            Span(partial(self._slice, wanted, first, rows), first, rows, rows * len(wanted))
            for first, rows in _cuts(self.groups, batch_rows(len(wanted)), longest)
        ]

    def _query(self, wanted: Wanted) -> pl.LazyFrame:
        return self.scan.select(pl.nth(at).alias(name) for name, at in wanted.items())

    def _chunk(self, wanted: Wanted, first: int, rows: int) -> Chunk:
        with reading(self.name):
            return Chunk(self._query(wanted).slice(first, rows).collect(), first + 1).measured()

    def _stream(self, wanted: Wanted) -> Iterator[Chunk]:
        first = 1
        with reading(self.name):
            for frame in self._query(wanted).collect_batches(chunk_size=batch_rows(len(wanted)) // 2):
                yield Chunk(frame, first)
                first += frame.height

    def _slice(self, wanted: Wanted, first: int, rows: int) -> Iterator[Chunk]:
        decode = self._chunk if rows * len(wanted) <= SMALL_CELLS else self._in_stripes
        yield self._kept(wanted, first, rows) or decode(wanted, first, rows)

    def _kept(self, wanted: Wanted, first: int, rows: int) -> Chunk | None:
        with suppress(IndexError):  # there is none, or another thread has taken it
            chunk = self._first_span.pop()
            if (first, rows) == (0, chunk.frame.height) and wanted.keys() <= set(chunk.frame.columns):
                return replace(chunk, frame=chunk.frame[list(wanted)])
        return None

    def _in_stripes(self, wanted: Wanted, first: int, rows: int) -> Chunk:
        """A few columns at a time, or all their compressed bytes would be in memory too."""
        pairs = list(wanted.items())
        stripes = (dict(pairs[each]) for each in even_parts(len(pairs), max(_STRIPE_CELLS // rows, 1)))
        parts = list(thread_map(partial(self._chunk, first=first, rows=rows), stripes))
        bounds = {name: ends for part in parts for name, ends in part.bounds.items()}
        return Chunk(pl.DataFrame([cells for part in parts for cells in part.frame]), first + 1, bounds)


def _cuts(groups: Sequence[int], batch: int, longest: int) -> Iterator[tuple[int, int]]:
    """Whole row groups, joined up to about a batch, or equal parts of one that is too long."""
    first = rows = 0
    for at, height in enumerate(groups):
        rows += height
        if at + 1 == len(groups) or rows + groups[at + 1] > BATCH_SLACK * batch:
            yield from ((first + part.start, part.stop - part.start) for part in even_parts(rows, longest))
            first, rows = first + rows, 0


def open_scan(name: str, scan: pl.LazyFrame) -> Scanned:
    with reading(name):
        schema = scan.collect_schema()
    return Scanned(name=name, header=schema.names(), types=schema.dtypes(), scan=scan)


def open_ipc(name: str, path: Path) -> Scanned:
    """In slices, since one long scan keeps the whole file mapped."""
    table = open_scan(name, pl.scan_ipc(path, glob=False))
    with reading(name):
        whole, rest = divmod(table.scan.select(pl.len()).collect().item(), 2**16)
    return replace(table, path=path, groups=[2**16] * whole + [rest])


def open_parquet(name: str, path: Path) -> Scanned:
    from pyarrow import parquet  # Polars does not tell where row groups start

    table = open_scan(name, pl.scan_parquet(path, glob=False, hive_partitioning=False))
    with reading(name):
        metadata = parquet.read_metadata(path)
    groups = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
    return replace(table, path=path, groups=groups)
