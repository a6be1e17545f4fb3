"""Predictions as one CSV or Parquet file, which appears whole or not at all."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import polars as pl

from lrpipe.errors import ConfigError
from lrpipe.io.writers import SUFFIXES, Write, table_writer


class OutFile:
    partitions = None
    earlier_columns: Mapping[str, pl.DataType] = {}  # nothing of an earlier file is left to agree with

    def __init__(self, path: Path, metadata: Mapping[str, str]) -> None:
        self._path, self._suffix, self._metadata = path, path.suffix.lower(), metadata
        if self._suffix not in SUFFIXES or path.is_dir():
            raise ConfigError(
                f"--out {path}: this is not the name of a CSV or Parquet file.",
                "End it in .csv, .tsv or .parquet, or write a folder with --partition-by.",
            )
        self.is_parquet = self._suffix == ".parquet"
        self.scratch_parent = path.resolve().parent
        self.failed = path.with_name(f"{path.stem}.failed{path.suffix}")

    def holds(self, file: Path) -> bool:
        """Return whether writing here could replace a file."""
        return self._path.exists() and self._path.samefile(file)

    def writer(self, scratch: Path, schema: pl.Schema) -> AbstractContextManager[Write]:
        """Return what sets rows aside in `scratch`, in place of any that were there."""
        return table_writer(scratch / "staged", schema, self._suffix, metadata=self._metadata)

    def publish(self, scratch: Path) -> None:
        (scratch / "staged").replace(self._path.resolve())

    def publish_as_failed(self, scratch: Path) -> None:
        (scratch / "staged").replace(self.failed)

    def changed_columns(self) -> list[str]:
        return []
