"""Tables out, as a stream. No CSV that lrpipe writes holds text that a spreadsheet would run."""

import errno
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from lrpipe.errors import ConfigError
from lrpipe.inputs.cells import is_scalar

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
        if not is_scalar(cells.dtype):
            raise ConfigError(f"a CSV cannot hold column {name!r}, of type {cells.dtype}.", "Write Parquet instead.")
        cells = cells.alias("")
        if cells.dtype == pl.Duration:
            cells = cells.dt.to_string()
        is_text = cells.dtype in (pl.String, pl.Categorical, pl.Enum)
        columns.append((_inert(cells.cast(pl.String)) if is_text else cells).alias(name))
    return pl.DataFrame(columns)


Write = Callable[[pl.DataFrame], None]


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    with table_writer(path, frame.schema, ".csv") as write:
        write(for_spreadsheets(frame))


@contextmanager
def table_writer(path: Path, schema: pl.Schema, suffix: str = ".parquet", compress: bool = True) -> Iterator[Write]:
    """For a CSV, the frames must have been through `for_spreadsheets`."""
    try:
        if suffix in SEPARATORS:
            with path.open("wb", buffering=0) as file:
                yield lambda frame: frame.write_csv(file, include_header=not file.tell(), separator=SEPARATORS[suffix])
        else:
            with _parquet_writer(path, schema, compress) as write:
                yield write
    except pl.exceptions.PolarsError as error:
        if "os error" not in str(error):
            raise
        raise OSError(errno.EIO, str(error).splitlines()[0]) from error


@contextmanager
def _parquet_writer(path: Path, schema: pl.Schema, compress: bool) -> Iterator[Write]:
    """Polars writes from another thread, so that this one goes on answering signals and raising its own errors."""
    waiting: queue.Queue[pl.DataFrame | None] = queue.Queue(1)
    plain = pl.Schema({str(at): dtype for at, dtype in enumerate(schema.dtypes())})

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := waiting.get()) is not None:
            yield pl.DataFrame([cells.alias(name) for name, cells in zip(plain, frame, strict=True)])

    def hand_over(frame: pl.DataFrame | None) -> None:
        while not writing.done():
            with suppress(queue.Full):
                return waiting.put(frame, timeout=0.1)
        with suppress(queue.Full):
            waiting.put_nowait(None)  # for a source that is still waiting after the writer failed
        return writing.result()

    query = register_io_source(source, schema=plain).select(pl.nth(at).alias(name) for at, name in enumerate(schema))
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: query.sink_parquet(path, compression="zstd" if compress else "uncompressed"))
        try:
            yield hand_over
        finally:
            hand_over(None)
    writing.result()
