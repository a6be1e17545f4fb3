"""Files of columns that Polars decodes, in slices that follow their row groups: Parquet and Arrow."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.io.files import File
from lrpipe.io.table import AS_TEXT, HEAD_ROWS, Numbers, Table, Wanted, reading
from lrpipe.numeric import even_parts
from lrpipe.stream.partition import BATCH_SLACK, Partition, RawRows, batch_rows
from lrpipe.stream.threads import thread_map

# A large row group is decoded in parts. Parts that share a page each unpack all of it, so where memory allows, a
# part is no shorter than a page.
_PAGE_ROWS = 2**17
_TEXT_CELLS = 4  # what a cell of text counts as, at least


@dataclass(frozen=True, kw_only=True)
class Columnar(Table):
    scan: pl.LazyFrame  # which keeps the file's metadata once it is parsed
    types: Sequence[pl.DataType]
    groups: Sequence[int]  # the heights of the parts that can be read alone
    widths: Mapping[int, int]  # of columns that are not numbers, by place: a value's size in cells, where it is known
    _first_partition: list[RawRows] = field(default_factory=list)  # from `head`, until the next read

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_first_partition": []}

    def head(self, wanted: Wanted) -> RawRows:
        """Return the first rows.

        A very wide partition's first rows cost as much as all of it, so it is kept for the pass that follows.
        """
        partitions, rows = (
            self.partitions(wanted, AS_TEXT),
            min(HEAD_ROWS, memory.HEAD_CELLS // (self._width(wanted) or 1) + 1),
        )
        if not partitions or not partitions[0].cells or partitions[0].is_small or partitions[0].rows > _PAGE_ROWS:
            return self._decode(wanted, 0, rows)
        self._first_partition[:] = partitions[0].read()
        copy = self._first_partition[0].frame[np.arange(rows)]  # a slice would hold on to it all
        return RawRows(copy, 1)

    def dtypes(self, wanted: Wanted) -> pl.Schema:
        return pl.Schema({name: self.types[at] for name, at in wanted.items()})

    def partitions(self, wanted: Wanted, numbers: Numbers) -> Sequence[Partition]:
        sizes, width = self._sizes(wanted), self._width(wanted)
        size, page = sum(sizes) or 1, _PAGE_ROWS * _TEXT_CELLS // max([_TEXT_CELLS, *sizes])
        longest = min(max(memory.ROW_GROUP_PART_CELLS // size, page), memory.MOST_ROW_GROUP_PART_CELLS // size)
        return [
            Partition(partial(self._slice, wanted, first, rows), first, rows, cells=rows * width)
            for first, rows in _cuts(self.groups, batch_rows(width), max(longest, 1))
        ]

    def _sizes(self, wanted: Wanted) -> list[int]:
        least = {at: _TEXT_CELLS if self.types[at] == pl.String else 1 for at in wanted.values()}
        return [max(least[at], self.widths.get(at, 0)) for at in wanted.values()]

    def _width(self, wanted: Wanted) -> int:
        """Return how many columns a row counts as, which is more than it has only if some text is long."""
        return sum(max(size // 2, 1) if size > _TEXT_CELLS else 1 for size in self._sizes(wanted))

    def _query(self, wanted: Wanted) -> pl.LazyFrame:
        return self.scan.select(pl.nth(at).alias(name) for name, at in wanted.items())

    def _decode(self, wanted: Wanted, first: int, rows: int) -> RawRows:
        with reading(self.name):
            return RawRows(self._query(wanted).slice(first, rows).collect(), first + 1).with_bounds()

    def _slice(self, wanted: Wanted, first: int, rows: int) -> Iterator[RawRows]:
        decode = self._decode if rows * len(wanted) <= memory.SMALL_PARTITION_CELLS else self._in_stripes
        yield self._kept(wanted, first, rows) or decode(wanted, first, rows)

    def _kept(self, wanted: Wanted, first: int, rows: int) -> RawRows | None:
        with suppress(IndexError):  # there is none, or another thread has taken it
            decoded = self._first_partition.pop()
            if (first, rows) == (0, decoded.frame.height) and wanted.keys() <= set(decoded.frame.columns):
                return replace(decoded, frame=decoded.frame[list(wanted)])
        return None

    def _in_stripes(self, wanted: Wanted, first: int, rows: int) -> RawRows:
        """Decode a few columns at a time, or all their compressed bytes would be in memory too."""
        pairs = list(wanted.items())
        stripes = (dict(pairs[each]) for each in even_parts(len(pairs), max(memory.STRIPE_CELLS // rows, 1)))
        parts = list(thread_map(partial(self._decode, first=first, rows=rows), stripes))
        bounds = {name: ends for part in parts for name, ends in part.bounds.items()}
        return RawRows(pl.DataFrame([cells for part in parts for cells in part.frame]), first + 1, bounds)


def _cuts(groups: Sequence[int], batch: int, longest: int) -> Iterator[tuple[int, int]]:
    """Whole row groups, joined up to about a batch, or equal parts of one that is too long."""
    first = rows = 0
    for at, height in enumerate(groups):
        rows += height
        if at + 1 == len(groups) or rows + groups[at + 1] > BATCH_SLACK * batch:
            yield from ((first + part.start, part.stop - part.start) for part in even_parts(rows, longest))
            first, rows = first + rows, 0


def open_columnar(
    file: File, scan: pl.LazyFrame, groups: Sequence[int], widths: Mapping[int, int] | None = None
) -> Table:
    with reading(file.name):
        schema = scan.collect_schema()
    return Columnar(
        name=file.name,
        header=schema.names(),
        file=file,
        types=schema.dtypes(),
        scan=scan,
        groups=groups,
        widths=widths or {},
    )
