"""A Parquet file that can still be read once it has been replaced or deleted."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl


class MappedParquet:
    """The file is mapped into memory, which holds no file open and takes no room until it is read."""

    def __init__(self, path: Path) -> None:
        import pyarrow

        with pyarrow.memory_map(str(path)) as file:
            self._content = file.read_buffer()

    def read(self) -> pl.DataFrame:
        return pl.read_parquet(self._content.to_pybytes())

    def frames(self) -> Iterator[pl.DataFrame]:
        import pyarrow
        from pyarrow import parquet

        return map(pl.DataFrame, parquet.ParquetFile(pyarrow.BufferReader(self._content)).iter_batches())
