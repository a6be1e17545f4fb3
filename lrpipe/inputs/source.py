"""Opened data: the one reader behind run, check, init and predict."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from pathlib import Path
from typing import TypeAlias

import polars as pl
import xxhash

from lrpipe.config.settings import Dialect, Load
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.choice import Choice
from lrpipe.inputs.kinds import Guess, Use, Votes
from lrpipe.inputs.points import shows_decimal_point, with_point_doubt
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.spec import InputSpec
from lrpipe.inputs.window import DateWindow
from lrpipe.io.cache import Cache
from lrpipe.io.constants import WithConstants, with_constants
from lrpipe.io.database import open_query
from lrpipe.io.frames import Frame, open_frame
from lrpipe.io.header import Header, folded, named, refuse_duplicates
from lrpipe.io.paths import Opened, open_paths
from lrpipe.io.table import AS_TEXT, Numbers, Request, Table, Wanted, no_rows
from lrpipe.stream.batch import Batch, numbered
from lrpipe.stream.columns import column, label
from lrpipe.stream.merging import by_key
from lrpipe.stream.partition import Origin, Partition, RawRows
from lrpipe.stream.stream import Executor, Progress, Stream
from lrpipe.wording import quoted

Data: TypeAlias = "Frame | str | os.PathLike[str]"

_HEADER_HINT = "Correct the name, or set load.separator or load.skip_lines if that is not the header."


@dataclass(frozen=True)
class Workplace:
    scratch: Path
    cluster: Executor | None = None
    progress: Progress | None = None
    cache: Cache | None = None


@dataclass(frozen=True)
class Source:
    tables: Mapping[Origin, Table]  # each has every column, with nulls for those that its file lacks
    header: list[str]
    lacking: Mapping[str, str]  # for each column that some files lack, by its folded name, the first of them
    opened: Opened
    dialect: Dialect
    workplace: Workplace
    _heads: dict[tuple[str, ...], Batch] = field(default_factory=dict, repr=False)
    _places: dict[tuple[tuple[str, ...], ...], Wanted] = field(default_factory=dict, repr=False)

    @property
    def first(self) -> Table:
        return next(iter(self.tables.values()))

    @property
    def name(self) -> str:
        return self.first.name + (f" and {len(self.tables) - 1:,} more" if len(self.tables) > 1 else "")

    @property
    def cache(self) -> Cache | None:
        """The cache, if the source is a folder, a glob or a list of files. A lone file has to be read anyway."""
        return self.workplace.cache if any(origin.key for origin in self.tables) else None

    def check_unchanged(self) -> None:
        for origin in self.tables:
            origin.check_unchanged()

    def local_files(self) -> list[Path]:
        locations = (table.file.location for table in self.tables.values() if table.file)
        return [Path(each) for each in locations if "://" not in each]

    def _alone(self, origin: Origin) -> Table:
        """Return a table without the nulls that stand for other files' columns, which come and go with those files."""
        return self.opened.tables[origin.key]

    def identity(self, origin: Origin) -> str:
        """Return all that decides a file's rows, given the settings: the file, and how it was opened."""
        table = self._alone(origin)
        assert table.file
        constants = [(each.dtype, each[0]) for each in table.values] if isinstance(table, WithConstants) else []
        return repr((table.file.identity, origin.key, len(self.tables) > 1, table.header, constants))

    def places(self, names: Iterable[str], table: Table) -> Wanted:
        """Return where columns are in one of the tables, or refuse a name that is not there."""
        key = tuple(names), tuple(table.header)
        if key not in self._places:
            hint = _HEADER_HINT if table.separator else "Correct the name."
            found = Header(table.header).find(key[0], table.name, hint)
            self._places[key] = {label(name): at for name, at in found.items()}
        return self._places[key]

    def require_in_every_file(self, names: Iterable[str]) -> None:
        for name in names:
            if file := self.lacking.get(folded(name)):
                raise DataError(
                    f"{file}: there is no column {quoted(name)}, though other files have it.",
                    f"If it is missing there, set features.{name}.missing, or validate.columns.{name}.nullable: true. "
                    "Otherwise list the features without it, or leave the file out.",
                )

    def dtypes(self, table: Table | None = None) -> pl.Schema:
        """Return the types of all the columns, as they are read from one file: by default the first."""
        return (table or self.first).dtypes(self.places(self.header, table or self.first))

    def head(self, names: Sequence[str]) -> Batch:
        """Return the first rows of the first file that has any, as they were read."""
        for known, batch in self._heads.items():
            if batch.raw and {*names} <= {*known}:
                rows = RawRows(batch.raw.frame[[label(name) for name in names]], batch.raw.lines)
                return numbered(rows, batch.origin, 0)
        for origin, table in self.tables.items():
            batch = numbered(table.head(self.places(names, table)), origin, 0)
            if batch.size:
                return self._heads.setdefault(tuple(names), batch)
        raise no_rows(self.name)

    def votes(self, uses: Mapping[str, Use], every_row: bool) -> dict[str, Votes]:
        """Return each column's votes on its kind, from the first rows or from all of them."""
        if not uses:
            return {}
        count = partial(_votes, uses, self.dialect)
        if every_row:
            return reduce(by_key, self.raw(list(uses)).map(count, "Finding the columns' types"))
        return count(self.head(list(uses)))

    def raw(self, names: Sequence[str], numbers: Numbers = AS_TEXT) -> Stream:
        """Return the stream of some columns as they are in the files."""
        partitions = tuple(
            replace(partition, origin=origin)
            for origin, table in self.tables.items()
            for partition in table.partitions(self.places(names, table), numbers)
        )
        return Stream(partitions, (), self.workplace.cluster, self.workplace.progress)

    def stream(
        self, prepare: Prepare, as_written: Sequence[str] = (), check_points: bool = True, choice: Choice | None = None
    ) -> Stream:
        """Return the stream of prepared rows.

        With `as_written`, each batch's `raw` holds those columns too, and no text is parsed before it.
        """
        spec = prepare.spec
        names = list(dict.fromkeys([*as_written, *spec.inputs, *(choice.prepare.spec.inputs if choice else ())]))
        self.head(names)
        numeric, texts = self._numbers(spec)
        is_settled = not check_points or not self.doubts_points(spec)
        plain = () if as_written else self._plain_floats(texts, spec, prepare.guesses)
        rows = self.raw(names, Numbers(frozenset(map(label, plain)), trust_points=is_settled))
        if not is_settled:
            rows = rows.then(partial(with_point_doubt, numeric, self._separators == {","}))
        return rows.then(partial(choice.before, prepare) if choice else prepare)

    @property
    def _separators(self) -> set[str | None]:
        return {table.separator for table in self.tables.values()} - {None}

    def _numbers(self, spec: InputSpec) -> tuple[list[str], dict[str, pl.Series]]:
        """Return the inputs that are numbers, and the first cells of those of them that are written as text."""
        head = self.head(list(spec.inputs)).frame
        numeric = [name for name, kind in spec.inputs.items() if kind in ("float", "int", "long")]
        return numeric, {name: column(head, name) for name in numeric if column(head, name).dtype == pl.String}

    def doubts_points(self, spec: InputSpec) -> bool:
        """Return whether it takes every row to tell if the point in 1.234 marks decimals."""
        may_be_grouped = self._separators or any(table.is_sheet for table in self.tables.values())
        if self.dialect.decimal or self.dialect.thousands or not may_be_grouped:
            return False
        return not any(map(shows_decimal_point, self._numbers(spec)[1].values()))

    def _plain_floats(self, heads: Mapping[str, pl.Series], spec: InputSpec, guesses: Mapping[str, Guess]) -> list[str]:
        """Return the columns that a reader should try to parse itself, which saves time and changes no value."""
        plain = []
        for name, cells in heads.items():
            guess = guesses.get(name)
            if spec.inputs[name] == "float" and not (guess and guess.needs_the_text):
                numbers = cells.str.replace(",", ".", literal=True) if self.dialect.decimal_mark == "," else cells
                if numbers.cast(pl.Float64, strict=False).null_count() == cells.null_count():
                    plain.append(name)
        return plain

    def fingerprint(self) -> str:
        """Return 32 hex digits that change when any byte of the data does, or the folders that give it columns."""
        if self.workplace.cluster and all(table.file for table in self.tables.values()):
            partitions = (Partition(_Digest(self._alone(each)), rows=1, origin=each) for each in self.tables)
            digests = list(self.workplace.cluster(_only_cell, tuple(partitions), False))
        else:
            digests = list(map(self._digest, self.tables))
        return digests[0] if len(digests) == 1 else xxhash.xxh3_128_hexdigest(" ".join(digests).encode())

    def _digest(self, origin: Origin) -> str:
        if self.cache is None:
            return self._alone(origin).digest()
        key = f"digest {self.identity(origin)}"
        if (digest := self.cache.facts(key)) is None:
            digest = self._alone(origin).digest().encode()
            self.cache.put(key, digest, {})
        return digest.decode()


def _votes(uses: Mapping[str, Use], dialect: Dialect, batch: Batch) -> dict[str, Votes]:
    untyped = batch.origin.untyped
    return {name: use.votes(column(batch.frame, name), folded(name) in untyped, dialect) for name, use in uses.items()}


@dataclass(frozen=True)
class _Digest:
    table: Table

    def __call__(self) -> Iterator[RawRows]:
        yield RawRows(pl.DataFrame({"digest": [self.table.digest()]}), 0)


def _only_cell(batch: Batch) -> str:
    return str(batch.frame.item(0, 0))


def open_source(
    load: Load,
    data: "Data | None",
    workplace: Workplace,
    names: Sequence[str],
    targets: Sequence[str] = (),
    every_column: bool = False,
) -> Source:
    """Open the data, or else what `load` names. The last three arguments are as in `Request`."""
    opened = _open(load, data, Request(load.dialect(), names, targets, every_column, workplace.scratch))
    if workplace.cluster and any(table.is_copy for table in opened.tables.values()):
        problem = "--cluster cannot read text in an object store."
        raise ConfigError(problem, "Export the rows as Parquet, or leave out --cluster.")
    header, lacks = _all_columns(opened.tables.values())
    tables, lacking = {}, dict[str, str]()
    untyped = cache(
        lambda fields, places: frozenset(folded(name) for at, name in enumerate(named(fields)) if at in places)
    )
    for number, (key, table) in enumerate(opened.tables.items()):
        fields = tuple(table.header)
        origin = Origin(number, key, table.name, table.unit, table.file, untyped(fields, frozenset(table.untyped)))
        tables[origin] = with_constants(table, dict.fromkeys(lacks[fields], pl.Series([None])))
        lacking = dict.fromkeys(map(folded, lacks[fields]), table.name) | lacking
    return Source(tables, header, lacking, opened, load.dialect(), workplace)


def _all_columns(tables: Iterable[Table]) -> tuple[list[str], dict[tuple[str, ...], list[str]]]:
    """Return the names of the columns that any table has, and for each distinct header those that it lacks."""
    headers: dict[tuple[str, ...], Header] = {}
    names: list[str] = []
    for table in tables:
        if tuple(table.header) not in headers:
            refuse_duplicates(table.header, table.name)
            header = headers[tuple(table.header)] = Header(table.header)
            known = Header(names)
            names += [name for name in header.names if not known.places(name)]
    return names, {fields: [name for name in names if not each.places(name)] for fields, each in headers.items()}


def _open(load: Load, data: "Data | None", request: Request) -> Opened:
    if isinstance(data, str | os.PathLike):
        return open_paths([os.fspath(data)], request, DateWindow.of(load))
    if data is not None:
        return Opened({"": open_frame(data, request.scratch)})
    if load.database and load.query:
        return Opened({"": open_query(load.database, load.query, request.scratch)}, is_query=True)
    if not load.path:
        raise ConfigError("load.path: is needed.", "Add it, or load.database and load.query.")
    return open_paths(load.path, request, DateWindow.of(load))
