"""Parquet files, by their row groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import polars as pl

from lrpipe.io.arrow import from_arrow, has_offset_zone
from lrpipe.io.columnar import open_columnar
from lrpipe.io.files import File
from lrpipe.io.header import refuse_duplicates
from lrpipe.io.table import HEAD_ROWS, Numbers, Request, Table, Wanted, reading, renamed
from lrpipe.stream.partition import Partition, RawRows, batch_rows, miscounted


def open_parquet(file: File, request: Request) -> Table:
    from pyarrow import parquet  # Polars does not tell where row groups start

    with reading(file.name), file.open() as stream:
        opened = parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
        metadata, schema = opened.metadata, opened.schema_arrow
    refuse_duplicates(schema.names, file.name)
    groups = [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)]
    if sum(groups) != metadata.num_rows:
        raise miscounted(file.name, metadata.num_rows, sum(groups))
    if has_offset_zone(schema) or any(each.physical_type == "INT96" for each in opened.schema):
        return _ByArrow(name=file.name, header=schema.names, file=file, schema=schema, groups=groups)
    scan = pl.scan_parquet(file.location, glob=False, hive_partitioning=False)
    return open_columnar(file, scan, groups, _text_widths(metadata, schema.names))


def _text_widths(metadata: Any, names: list[str]) -> dict[int, int]:
    """Return the cells that a value of each column of text or bytes takes, in the row group where that is most."""
    texts = {at: each.path for at, each in enumerate(metadata.schema) if each.physical_type == "BYTE_ARRAY"}
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)] if texts else []
    return {
        names.index(name): max(
            (each.column(at).total_uncompressed_size // (8 * each.num_rows) for each in groups if each.num_rows),
            default=0,
        )
        for at, name in texts.items()
        if name in names
    }


@dataclass(frozen=True, kw_only=True)
class _ByArrow(Table):
    """A file that Polars misreads: it has no zones such as +05:30, and ends INT96 times at the year 2262."""

    file: File
    schema: Any
    groups: Sequence[int]

    def head(self, wanted: Wanted) -> RawRows:
        rows = (each for group in range(len(self.groups)) for each in self._read(wanted, group, 0, HEAD_ROWS))
        return next(rows, RawRows(self.dtypes(wanted).to_frame(), 1))

    def dtypes(self, wanted: Wanted) -> pl.Schema:
        return renamed(from_arrow(self.schema.empty_table()), wanted).schema

    def partitions(self, wanted: Wanted, numbers: Numbers) -> Sequence[Partition]:
        starts = accumulate(self.groups, initial=0)
        return [
            Partition(partial(self._read, wanted, group, first, batch_rows(len(wanted))), first, rows)
            for group, (first, rows) in enumerate(zip(starts, self.groups, strict=False))
        ]

    def _read(self, wanted: Wanted, group: int, first: int, most: int) -> Iterator[RawRows]:
        from pyarrow import parquet

        names = list(dict.fromkeys(self.header[at] for at in wanted.values()))
        with reading(self.name), self.file.open() as stream:
            opened = parquet.ParquetFile(stream, coerce_int96_timestamp_unit="us")
            for batch in opened.iter_batches(most, [group], names):
                places = {label: batch.schema.names.index(self.header[at]) for label, at in wanted.items()}
                yield RawRows(renamed(from_arrow(batch), places), first + 1)
                first += batch.num_rows
