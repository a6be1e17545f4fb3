"""Tables out, as a stream. No CSV that lrpipe writes holds text that a spreadsheet would run."""

import errno
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from lrpipe.errors import ConfigError

_FORMULA = r"^(\s*[-+=@＝＋－＠]|[\t\r])"
_NUMBER = r"^\s*[-+](\d[\d.,' ]*|\.\d+)([eE][-+]?\d+)?\s*$"
SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*SEPARATORS, ".parquet")


def _inert(text: pl.Series) -> pl.Series:
    """An apostrophe makes a spreadsheet show a cell as text. A signed number needs none."""
    risky = text.str.contains(_FORMULA)
    return ("'" + text).zip_with(risky & ~text.str.contains(_NUMBER), text) if risky.any() else text


def for_spreadsheets(frame: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for name, cells in zip(_inert(pl.Series(frame.columns, dtype=pl.String)), frame, strict=True):
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            raise ConfigError(f"a CSV cannot hold column {name!r}, of type {cells.dtype}.", "Write Parquet instead.")
        cells = cells.alias("")
        if cells.dtype == pl.Duration:
            cells = cells.dt.to_string()
        is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns.append((_inert(cells.cast(pl.String)) if is_text else cells).alias(name))
    return pl.DataFrame(columns)


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    write_frames([for_spreadsheets(frame)], frame.schema, path, ".csv")


def write_frames(
    frames: Iterable[pl.DataFrame],
    schema: pl.Schema,
    path: Path,
    suffix: str = ".parquet",
    compress: bool = True,
) -> None:
    """For a CSV, the frames must have been through `for_spreadsheets`."""
    try:
        if suffix in SEPARATORS:
            with path.open("wb") as file:
                for at, frame in enumerate(frames):
                    frame.write_csv(file, include_header=at == 0, separator=SEPARATORS[suffix])
        else:
            _write_parquet(iter(frames), schema, path, compress)
    except pl.exceptions.PolarsError as error:
        if "os error" not in str(error):
            raise
        raise OSError(errno.EIO, str(error).splitlines()[0]) from error


def _write_parquet(frames: Iterator[pl.DataFrame], schema: pl.Schema, path: Path, compress: bool) -> None:
    """Polars pulls the frames from a thread of its own, and would wrap their errors in one of its own."""
    failures: list[BaseException] = []
    names = schema.names()
    plain = pl.Schema({str(at): dtype for at, dtype in enumerate(schema.dtypes())})

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            for frame in frames:
                yield pl.DataFrame([cells.alias(name) for name, cells in zip(plain, frame, strict=True)])
        except Exception as error:
            failures.append(error)

    query = register_io_source(source, schema=plain).select(pl.nth(at).alias(name) for at, name in enumerate(names))
    query.sink_parquet(path, compression="zstd" if compress else "uncompressed")
    if failures:
        raise failures[0]
