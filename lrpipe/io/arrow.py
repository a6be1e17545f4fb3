"""Arrow's files and streams, and Arrow data from any other source as Polars frames."""

import re
from typing import Any

import polars as pl

from lrpipe.io.columnar import open_columnar
from lrpipe.io.files import File
from lrpipe.io.spilled import Spiller
from lrpipe.io.table import Request, Table, reading

_SLICE_ROWS = 2**16  # a file is read in slices, since one long scan keeps all of it mapped
_OFFSET_ZONE = re.compile(r"tz=[-+]\d")


def has_offset_zone(schema: Any) -> bool:
    """Return whether some column's times are in a zone such as +05:30, which Polars does not have."""
    return any(_OFFSET_ZONE.search(str(each)) for each in schema.types)


def from_arrow(table: Any) -> pl.DataFrame:
    """Return an Arrow table or batch as a frame whose columns are named by their place, since names may repeat."""
    return pl.DataFrame([as_series(cells).alias(str(at)) for at, cells in enumerate(table.columns)])


def as_series(cells: Any) -> pl.Series:
    import pyarrow as pa

    if _OFFSET_ZONE.search(str(cells.type)):
        if not pa.types.is_timestamp(cells.type):  # inside a list or a struct, which cannot be a feature
            return pl.Series([None] * len(cells), dtype=pl.List(pl.Null))
        cells = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
    return pl.Series(cells)


def open_arrow(file: File, request: Request) -> Table:
    from pyarrow import ipc

    with reading(file.name), file.open() as stream:
        is_stream = stream.read(6) != b"ARROW1"
        stream.seek(0)
        opened = ipc.open_stream(stream) if is_stream else ipc.open_file(stream)
        if is_stream or has_offset_zone(opened.schema):
            spiller = Spiller(request.scratch)
            for batch in opened if is_stream else map(opened.get_batch, range(opened.num_record_batches)):
                spiller.add(from_arrow(batch))
            return spiller.table(file.name, opened.schema.names, file=file)
        scan = pl.scan_ipc(file.location, glob=False)
        whole, rest = divmod(scan.select(pl.len()).collect().item(), _SLICE_ROWS)
    return open_columnar(file, scan, [_SLICE_ROWS] * whole + [rest])
