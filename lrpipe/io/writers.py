"""Tables out, as a stream. No CSV that lrpipe writes holds text that a spreadsheet would run."""

import errno
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from lrpipe import unstable
from lrpipe.errors import ConfigError
from lrpipe.stream.columns import is_scalar

_FORMULA = r"^(\s*[-+=@＝＋－＠]|[\t\r])"
_NUMBER = r"^\s*[-+](\d[\d.,' ]*|\.\d+)([eE][-+]?\d+)?\s*$"
SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*SEPARATORS, ".parquet")


def _inert(text: pl.Series) -> pl.Series:
    """Return the cells so that none runs as a formula.

    An apostrophe makes a spreadsheet show a cell as text. A signed number needs none.
    """
    risky = text.str.contains(_FORMULA)
    return ("'" + text).zip_with(risky & ~text.str.contains(_NUMBER), text) if risky.any() else text


def for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for name, cells in zip(_inert(pl.Series(frame.columns, dtype=pl.String)), frame, strict=True):
        if not is_scalar(cells.dtype):
            raise ConfigError(f"a CSV cannot hold column {name!r}, of type {cells.dtype}.", "Write Parquet instead.")
        cells = cells.alias("")
        if cells.dtype == pl.Duration:
            cells = cells.dt.to_string()
        is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns.append((_inert(cells.cast(pl.String)) if is_text else cells).alias(name))
    return pl.DataFrame(columns)


Write = Callable[[pl.DataFrame], None]


def write_csv(frames: Iterable[pl.DataFrame], path: Path) -> None:
    with table_writer(path, pl.Schema(), ".csv") as write:
        for frame in frames:
            write(for_spreadsheets(frame))


@contextmanager
def table_writer(
    path: Path,
    schema: pl.Schema,
    suffix: str = ".parquet",
    compress: bool = True,
    metadata: Mapping[str, str] | None = None,
) -> Iterator[Write]:
    """Yield a function that adds a frame to the file. For a CSV, it must have been through `for_spreadsheets`.

    Without `compress`, Parquet is written as fast as it can be, with statistics only for its first column.
    Only Parquet has a place for `metadata`.
    """
    try:
        if suffix in SEPARATORS:
            with path.open("wb", buffering=0) as file:
                yield lambda frame: frame.write_csv(file, include_header=not file.tell(), separator=SEPARATORS[suffix])
        else:
            with _parquet_writer(path, schema, compress, metadata or {}) as write:
                yield write
    except pl.exceptions.PolarsError as error:
        if "os error" not in str(error):
            raise
        raise OSError(errno.EIO, str(error).splitlines()[0]) from error


@contextmanager
def _parquet_writer(path: Path, schema: pl.Schema, compress: bool, metadata: Mapping[str, str]) -> Iterator[Write]:
    from pyarrow import parquet

    options = {
        "compression": "zstd" if compress else "none",
        "use_dictionary": [name for name, dtype in schema.items() if compress and not dtype.is_float()],
        "write_statistics": compress or schema.names()[:1],
    }
    described = _as_arrow(schema.to_frame()).schema.with_metadata(metadata)
    with parquet.ParquetWriter(path, described, **options) as writer:
        yield lambda frame: writer.write_table(_as_arrow(frame))


def _as_arrow(frame: pl.DataFrame) -> Any:
    """Arrow has no integers of 128 bits, but its decimals hold them."""
    wide = (unstable.Int128, unstable.UInt128)
    return pl.DataFrame([each.cast(pl.Decimal(38, 0)) if each.dtype in wide else each for each in frame]).to_arrow()
