"""Predictions as a folder of Hive-style partitions, such as `day=2026-06-30/predictions.parquet`.

A partition is one file, always of the same name, so that one rename replaces it. It is then whole whenever a job is
killed, and however many run at once. The file holds the partition's column too, from which readers learn its type.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from urllib.parse import quote

import polars as pl

from lrpipe import limits
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.cells import as_text
from lrpipe.io.files import LocalDisk
from lrpipe.io.formats import is_for_people
from lrpipe.io.header import Header
from lrpipe.io.writers import SEPARATORS, Write, table_writer
from lrpipe.jobs.load_model import VERSION_KEY
from lrpipe.runs.atomic import whole_file
from lrpipe.stream.columns import is_scalar
from lrpipe.stream.partition import batch_rows
from lrpipe.wording import listed, quoted

_FILE = "predictions.parquet"
_NULL = "__HIVE_DEFAULT_PARTITION__"
_FOLDER = "\x1ffolder"
_LONGEST_NAME = 255  # bytes
_COARSER = "Partition by a column with few and short values, such as a date."


class OutFolder:
    is_parquet = True

    def __init__(self, path: Path, metadata: Mapping[str, str], by: str) -> None:
        if path.is_file() or path.suffix.lower() in SEPARATORS:
            raise ConfigError(
                f"--out {path} names a file.", "With --partition-by, name a folder. It will hold Parquet."
            )
        if re.search(r"^\.|[/\\=%?*\x00-\x1f]", by):  # readers agree on how a value is escaped, but not a name
            raise ConfigError(f"--partition-by {quoted(by)} cannot be part of a folder's name.", "Rename the column.")
        self._path, self._metadata, self._by = path, metadata, by
        self._schema = pl.Schema()
        self.partitions: list[str] = []  # the folders that this job writes
        real = path.resolve()
        # Scratch files stay where readers of the folder do not meet them, but a rename cannot leave its disk.
        self.scratch_parent = real if real.is_mount() else real.parent
        self.failed = real.parent / f"{real.name}.failed.parquet"
        self._earlier = sorted(each for each in path.glob("*=*") if each.is_dir())

    def holds(self, file: Path) -> bool:
        """Return whether a file is in the folder."""
        return file.resolve().is_relative_to(self._path.resolve())

    @cached_property
    def earlier_columns(self) -> Mapping[str, pl.DataType]:
        """The columns of the last partition that was there already."""
        return _columns_of_last(self._earlier)

    def changed_columns(self) -> list[str]:
        """Return the columns in which the new partitions differ from the last of those that were left alone."""
        written = {self._path / name for name in self.partitions}
        new = _columns_of_last(list(written))
        old = _columns_of_last([each for each in self._earlier if each not in written])
        return [name for name in {**new, **old} if new.get(name) != old.get(name)] if new and old else []

    @contextmanager
    def writer(self, scratch: Path, schema: pl.Schema) -> Iterator[Write]:
        """Yield a function that sets rows aside in `scratch`, by partition, in place of any that were there."""
        self._schema, self.partitions = schema, []
        shutil.rmtree(scratch / "rows", ignore_errors=True)
        (scratch / "rows").mkdir()
        yield partial(self._set_aside, scratch / "rows", self._column_in(schema))

    def _column_in(self, schema: pl.Schema) -> str:
        """Return the partitions' column as the output spells it, having checked that the folder can be split by it."""
        names = schema.names()
        place = Header(names).find([self._by], "the output")[self._by]
        name = names[place]
        if place >= names.index("prediction"):  # the first of the model's columns, which follow the input's
            raise ConfigError(f"--partition-by {name}: the output has its own {name}.", "Rename the input's column.")
        if not is_scalar(schema[name]) or schema[name] in (pl.Duration, pl.Time):
            raise ConfigError(f"--partition-by {name}: its values are of type {schema[name]}.", _COARSER)
        if others := [each.name for each in self._earlier if not each.name.startswith(f"{name}=")]:
            problem = f"--out {self._path} is partitioned by another column: it holds {listed(others, 3)}."
            raise ConfigError(problem, "Choose another --out.")
        return name

    def _set_aside(self, rows: Path, by: str, frame: pl.DataFrame) -> None:
        values = as_text(frame[by]).alias(_FOLDER)
        names = {value: _folder_name(by, value) for value in values.unique().head(limits.PARTITIONS + 1)}
        new = sorted({*names.values()} - {*self.partitions})
        if len(self.partitions) + len(new) > limits.PARTITIONS:
            raise DataError(f"--partition-by {by} gives over {limits.PARTITIONS:,} partitions, the limit.", _COARSER)
        self._refuse_others_data(new)  # now, and not only when every row has been scored
        self.partitions = sorted([*self.partitions, *new])
        for (value,), part in frame.hstack([values]).partition_by(_FOLDER, include_key=False, as_dict=True).items():
            _append(rows / names[value], part)

    def publish(self, scratch: Path) -> None:
        """Replace the partitions that have rows. All that is likely to fail is done before the first is replaced."""
        (scratch / "staged").mkdir()
        for name in self.partitions:
            self._write(scratch / "staged" / name, [scratch / "rows" / name])
        self._refuse_others_data(self.partitions)
        for name in self.partitions:
            (self._path / name).mkdir(parents=True, exist_ok=True)
        for name in self.partitions:
            (scratch / "staged" / name).replace(self._path / name / _FILE)

    def publish_as_failed(self, scratch: Path) -> None:
        with whole_file(self.failed) as staged:
            self._write(staged, [scratch / "rows" / name for name in self.partitions])

    def _write(self, target: Path, set_aside: Iterable[Path]) -> None:
        """Move rows that were set aside into a Parquet file, joining small pieces into row groups."""
        with table_writer(target, self._schema, metadata=self._metadata) as write:
            for path in set_aside:
                for frame in _joined(_pieces(path), batch_rows(len(self._schema))):
                    write(frame)
                path.unlink()

    def _refuse_others_data(self, names: Iterable[str]) -> None:
        for folder in (self._path / name for name in names):
            if folder.is_symlink() or (folder.exists() and not (folder.is_dir() and os.access(folder, os.W_OK))):
                raise ConfigError(f"{folder} is a link, a file or read-only.", "Move it, or choose another --out.")
            if others := sorted(each.name for each in folder.glob("*") if _is_others_data(each)):
                problem = f"{folder} holds {listed(others, 3)}, which lrpipe predict did not write as a partition."
                raise ConfigError(problem, "Choose another --out. lrpipe replaces only its own partitions.")


def _folder_name(column: str, value: str | None) -> str:
    """Return the name of a value's folder, escaped as in a URL."""
    text = _NULL if value is None else quote(value, safe="")
    if value is not None and (value == _NULL or value.lower() == "null"):  # readers would take these for a null
        text = f"%{ord(text[0]):02X}{text[1:]}"
    if len(os.fsencode(f"{column}={text}")) > _LONGEST_NAME:
        raise DataError(f"--partition-by {column}: {quoted(value)} is too long for a folder's name.", _COARSER)
    return f"{column}={text}"


def _is_ours(path: Path) -> bool:
    from pyarrow import parquet

    try:
        return path.name == _FILE and VERSION_KEY.encode() in (parquet.read_metadata(path).metadata or {})
    except (OSError, ValueError):
        return False


def _is_others_data(path: Path) -> bool:
    """Return whether something in a partition's folder may hold another program's rows, as a note or a mark cannot."""
    if path.name.startswith((".", "_")) or _is_ours(path):
        return False
    file = LocalDisk().file(str(path))
    return file is None or not is_for_people(file)


def _columns_of_last(folders: list[Path]) -> dict[str, pl.DataType]:
    """Return the columns of the last of these partitions that lrpipe wrote, or none."""
    for folder in reversed(folders):
        if _is_ours(folder / _FILE):
            return dict(pl.scan_parquet(folder / _FILE, glob=False, hive_partitioning=False).collect_schema())
    return {}


def _append(path: Path, frame: pl.DataFrame) -> None:
    """Add a frame to a file, after its length. No file stays open, however many partitions there are."""
    content = frame.write_ipc_stream(None).getbuffer()
    with path.open("ab") as file:
        file.write(len(content).to_bytes(8))
        file.write(content)


def _pieces(path: Path) -> Iterator[pl.DataFrame]:
    with path.open("rb") as file:
        while length := int.from_bytes(file.read(8)):
            yield pl.read_ipc_stream(file.read(length))


def _joined(pieces: Iterable[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Yield the same rows in frames of at least this height, but for the last."""
    waiting, height = [], 0
    for piece in pieces:
        waiting.append(piece)
        height += piece.height
        if height >= rows:
            yield pl.concat(waiting, rechunk=True)
            waiting, height = [], 0
    if waiting:
        yield pl.concat(waiting, rechunk=True)
