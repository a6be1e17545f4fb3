"""Opened data: the one reader behind run, check, init and predict."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl
import xxhash

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect, Load
from lrpipe.errors import ConfigError
from lrpipe.inputs.kinds import native_kind, shows_decimal_point, text_kind, written
from lrpipe.inputs.prepare import Prepare, refuse_doubtful_points
from lrpipe.inputs.spec import InputSpec
from lrpipe.io.in_memory import InMemory
from lrpipe.io.locate import open_tables
from lrpipe.io.scanned import open_scan
from lrpipe.io.table import Chunk, Span, Table, Wanted, no_rows
from lrpipe.stream.batch import Batch, Origin, numbered, stamp
from lrpipe.stream.columns import column, find_columns, label, named
from lrpipe.stream.stream import Executor, Piece, Progress, Stream

Data = pl.DataFrame | pl.LazyFrame | str | os.PathLike[str]

_HEADER_HINT = "Correct the name, or set load.separator or load.skip_lines if that is not the header."


@dataclass(frozen=True)
class Workplace:
    scratch: Path
    cluster: Executor | None = None
    progress: Progress | None = None


@dataclass(frozen=True)
class Source:
    tables: Mapping[Origin, Table]
    dialect: Dialect
    workplace: Workplace
    _heads: dict[tuple[str, ...], Batch] = field(default_factory=dict, repr=False)

    @property
    def first(self) -> Table:
        return next(iter(self.tables.values()))

    @property
    def name(self) -> str:
        return self.first.name + (f" and {len(self.tables) - 1:,} more" if len(self.tables) > 1 else "")

    @cached_property
    def header(self) -> list[str]:
        return named(self.first.header)

    def places(self, names: Iterable[str], table: Table) -> Wanted:
        hint = _HEADER_HINT if table.unit == "line" else ""
        return {label(name): at for name, at in find_columns(names, table.header, table.name, hint).items()}

    def dtypes(self, table: Table | None = None) -> pl.Schema:
        """Of all the columns, as they are read from one file: by default the first."""
        return (table or self.first).dtypes(self.places(self.header, table or self.first))

    def head(self, names: Sequence[str]) -> Batch:
        """The first rows of the first file that has any, as they were read."""
        for known, batch in self._heads.items():
            if batch.raw and {*names} <= {*known}:
                return numbered(
                    Chunk(batch.raw.frame[[label(name) for name in names]], batch.raw.lines), batch.origin, 0
                )
        for origin, table in self.tables.items():
            batch = numbered(table.head(self.places(names, table)), origin, 0)
            if batch.size:
                return self._heads.setdefault(tuple(names), batch)
        raise no_rows(self.name)

    def raw(self, names: Sequence[str], numbers: frozenset[str] = frozenset()) -> Stream:
        pieces = tuple(
            Piece(origin, span)
            for origin, table in self.tables.items()
            for span in table.spans(self.places(names, table), numbers)
        )
        return Stream(pieces, (), self.head(names), self.workplace.cluster, self.workplace.progress)

    def stream(self, spec: InputSpec, where: str | None = None, as_written: Sequence[str] = ()) -> Stream:
        """With `as_written`, each batch's `raw` holds those columns too, and no text is parsed before it."""
        names = list(dict.fromkeys([*as_written, *spec.inputs]))
        head = self.head(names)
        texts = {name: column(head.frame, name) for name, kind in spec.inputs.items() if kind in ("float", "int")}
        texts = {name: cells for name, cells in texts.items() if cells.dtype == pl.String}
        doubtful = self._doubtful(head, texts)
        floats = {} if as_written or doubtful else {name: texts[name] for name in texts if spec.inputs[name] == "float"}
        plain = frozenset(label(name) for name, cells in floats.items() if self._is_plain(cells))
        return self.raw(names, plain).then(Prepare(spec, where, doubtful))

    def _is_plain(self, cells: pl.Series) -> bool:
        numbers = cells.str.replace(",", ".", literal=True) if self.dialect.decimal_mark == "," else cells
        return numbers.cast(pl.Float64, strict=False).null_count() == cells.null_count()

    def _doubtful(self, head: Batch, texts: Mapping[str, pl.Series]) -> tuple[str, ...]:
        """Refuse 1.234 where nothing settles it, and name the columns in which it may yet turn up."""
        table = self.tables[head.origin]
        if self.dialect.decimal or self.dialect.thousands or table.unit != "line":
            return ()
        if any(map(shows_decimal_point, texts.values())):
            return ()
        refuse_doubtful_points(head, texts, table.separator == ",")
        return tuple(texts) if table.separator == ";" else ()

    def kinds(
        self,
        names: Sequence[str],
        labels: Collection[str] = (),
        numeric: Collection[str] = (),
        stated: Mapping[str, Kind] | None = None,
    ) -> dict[str, Kind]:
        """`labels` are keys and categories. `numeric` may hold numbers even where the file says text."""
        head = self.head(names)
        table, found = self.tables[head.origin], dict(stated or {})
        places = self.places(names, table)
        for batch in self.raw(names).peek():  # goes past the head only for a column that is empty there
            for name in (name for name in names if name not in found):
                cells, said = column(batch.frame, name), table.kinds.get(places[label(name)])
                kind = "bool" if said == "bool" else native_kind(cells.dtype, name in labels)
                if kind is None and not (cells := written(cells, self.dialect)).is_empty():
                    kind = text_kind(cells, self.dialect, name in labels)
                    if (table.typed or said == "str") and name not in numeric and kind != "datetime":
                        kind = "str"
                if kind:
                    found[name] = kind
            if len(found) == len(names):
                break
        # A column with only words for "missing" is empty, unless it tells two of them apart.
        return {
            name: found.get(name) or ("str" if name in labels or _spellings(head, name) > 1 else "float")
            for name in names
        }

    def fingerprint(self) -> str:
        """32 hex digits that change when any byte of the data does."""
        if self.workplace.cluster:
            pieces = tuple(Piece(origin, Span(_Digest(table))) for origin, table in self.tables.items())
            digests = list(self.workplace.cluster(_only_cell, pieces, False))
        else:
            digests = [table.digest() for table in self.tables.values()]
        return digests[0] if len(digests) == 1 else xxhash.xxh3_128_hexdigest(" ".join(digests).encode())


def _spellings(batch: Batch, name: str) -> int:
    return len(set(column(batch.frame, name).str.strip_chars()) - {"", None})


@dataclass(frozen=True)
class _Digest:
    table: Table

    def __call__(self) -> Iterator[Chunk]:
        yield Chunk(pl.DataFrame({"digest": [self.table.digest()]}), 0)


def _only_cell(batch: Batch) -> str:
    return str(batch.frame.item(0, 0))


def open_source(load: Load, data: Data | None, names: Sequence[str], workplace: Workplace) -> Source:
    """`names` are columns that the data must have. They show which row is the header."""
    dialect = load.dialect()
    tables = _tables(load, data, names, workplace.scratch)
    if workplace.cluster and any(each.path and workplace.scratch in each.path.parents for each in tables.values()):
        problem = "--cluster cannot read a query, or text in an object store."
        raise ConfigError(problem, "Export the rows as Parquet, or leave out --cluster.")
    origins = {
        Origin(number, key, table.name, table.unit, table.path, stamp(table.path)): table
        for number, (key, table) in enumerate(tables.items())
    }
    return Source(origins, dialect, workplace)


def _tables(load: Load, data: Any, names: Sequence[str], scratch: Path) -> dict[str, Table]:
    if isinstance(data, pl.DataFrame):
        return {"": InMemory(name="the frame", header=data.columns, content=Chunk(data, 1), typed=True)}
    if isinstance(data, pl.LazyFrame):
        return {"": open_scan("the frame", data)}
    if isinstance(data, str | os.PathLike):
        return open_tables([os.fspath(data)], load.dialect(), names, scratch)
    if data is not None:
        problem = f"the data is a {type(data).__module__}.{type(data).__name__}."
        raise ConfigError(problem, "Pass a path or a Polars frame; polars.from_pandas converts from pandas.")
    if load.database and load.query:
        from lrpipe.io.database import snapshot

        return {"": snapshot(load.database, load.query, scratch)}
    if not load.path:
        raise ConfigError("load.path: is needed.", "Add it, or load.database and load.query.")
    return open_tables(load.path, load.dialect(), names, scratch)
