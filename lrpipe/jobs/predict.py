"""Loading a model, and scoring a file into a file."""

import operator
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import polars as pl

from lrpipe.config.reading import read_load
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.cells import DTYPES, convert
from lrpipe.inputs.kinds import lossless_kind, written
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Source, Workplace, open_source
from lrpipe.io.header import folded
from lrpipe.io.writers import SUFFIXES, Write, for_spreadsheets, table_writer
from lrpipe.model.drift import Profile
from lrpipe.model.model import Model
from lrpipe.model.scoring import OUTPUT, Scorer, beside
from lrpipe.model.storage import read_model
from lrpipe.runs.atomic import whole_file
from lrpipe.stream.batch import Batch
from lrpipe.stream.cluster import connected
from lrpipe.stream.columns import column
from lrpipe.stream.stream import Progress
from lrpipe.tracking import requests
from lrpipe.tracking.address import resolve
from lrpipe.tracking.client import client_for


def load_model(reference: str | os.PathLike[str]) -> Model:
    """Return the model in a run folder, a model.json, or an MLflow URI such as `models:/housing@champion`."""
    reference = os.fspath(reference)
    if not reference.startswith(("models:/", "runs:/")):
        return read_model(Path(reference))
    with client_for(resolve()) as client, tempfile.TemporaryDirectory() as copy:
        return read_model(Path(client.ask(requests.FetchModel(reference, copy))), reference)


@dataclass(frozen=True)
class Tally:
    rows: int
    unscored: int
    noted: int
    first_unscored: str | None
    profile: Profile

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.rows + other.rows, self.unscored + other.unscored, self.noted + other.noted
        return Tally(*counts, self.first_unscored or other.first_unscored, self.profile + other.profile)


@dataclass(frozen=True)
class Scored:
    tally: Tally
    has_intervals: bool
    passed_over: Sequence[str]


class _NotOfKind(Exception):
    """A column of text turned out to hold something that its type would lose. It has the name and a kind to try."""


@dataclass(frozen=True)
class _Output:
    """One batch of the output: the input's columns in their types, then the model's."""

    scorer: Scorer
    dtypes: Mapping[str, pl.DataType]
    parsed: Mapping[str, Kind]
    inputs: frozenset[str]  # the columns that the model reads as numbers or dates
    dialect: Dialect
    is_csv: bool

    @property
    def schema(self) -> pl.Schema:
        dtypes = {**self.dtypes, **{name: DTYPES[kind] for name, kind in self.parsed.items()}}
        return beside([pl.Series(name, dtype=each) for name, each in dtypes.items()], OUTPUT.to_frame()).schema

    def __call__(self, batch: Batch) -> tuple[pl.DataFrame, Tally]:
        assert batch.raw
        scored, scores = self.scorer(batch)
        frame = beside([self._kept(name, column(batch.raw.frame, name)).alias(name) for name in self.dtypes], scored)
        unscored, first = scored["prediction"].null_count(), None
        if unscored:
            at = scored["prediction"].is_null().arg_true()[0]
            first = f"{batch.place(at)}: {scored['note'][at]}"
        noted = scored.height - scored["note"].null_count() - unscored
        tally = Tally(scored.height, unscored, noted, first, Profile.of(self.scorer.model, batch.frame, scores))
        return for_spreadsheets(frame) if self.is_csv else frame, tally

    def _kept(self, name: str, cells: pl.Series) -> pl.Series:
        if name not in self.parsed:
            return cells if cells.dtype == self.dtypes[name] else cells.cast(self.dtypes[name])
        kind, is_input, cells = self.parsed[name], name in self.inputs, cells.cast(pl.String)
        values, bad = convert(cells, kind, self.dialect if is_input else Dialect())
        if is_input:  # read as the model reads it, but 02139 is still more than a number
            survives = kind not in ("float", "int") or not cells.str.contains(r"^\s*0\d{2}\d*\s*$").any()
        else:
            survives = _spelling_survives(cells.filter(values.is_not_null()), kind)
        if bad is not None or not survives:
            raise _NotOfKind(name, "str" if is_input else lossless_kind(written(cells, Dialect()), Dialect()))
        return values


def _spelling_survives(cells: pl.Series, kind: Kind) -> bool:
    """Return whether nothing is lost as a value, as it would be from 007, +44 20, 1.10 or a time with a zone."""
    found = lossless_kind(cells.str.strip_chars(), Dialect())
    if kind == "datetime":
        return cells.is_empty() or (found == kind and not cells.str.contains(r":\d\d(\.\d+)?\s*(Z|[-+]\d)").any())
    return found in (kind, "int") and (kind == "int" or not cells.str.contains(r"^-?\d{16}").any())


def predict_file(
    model: Model,
    data: str,
    out: Path,
    level: float = 0.95,
    max_unscored: float = 0.05,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Scored:
    """Score a source into a file. Past `max_unscored`, `out` is left as it was."""
    suffix = out.suffix.lower()
    if suffix not in SUFFIXES or out.is_dir():
        raise ConfigError(
            f"--out {out}: this is not the name of a CSV or Parquet file.", "End it in .csv, .tsv or .parquet."
        )
    load = read_load(model.spec.dialect.model_dump(exclude_defaults=True), overrides or {})
    with whole_file(out.resolve()) as staged, connected(address) as cluster:
        source = open_source(load, data, Workplace(staged.parent, cluster, progress), model.inputs, every_column=True)
        source.require_in_every_file(name for name in model.inputs if not _may_be_missing(model, name))
        if _is_input(out, source):
            raise ConfigError(f"--out {out} is also an input.", "Write the predictions somewhere else.")
        scorer = model.scorer(source.header, level)
        tally = _write(scorer, source, staged, suffix)
        if tally.unscored > max_unscored * tally.rows * (1 + 1e-12):
            kept = out.with_name(f"{out.stem}.failed{out.suffix}")
            is_free = not _is_input(kept, source)
            if is_free:
                staged.replace(kept)
            raise DataError(
                f"{tally.unscored:,} of {tally.rows:,} rows ({tally.unscored / tally.rows:.1%}) could not be "
                f"scored, over --max-unscored {max_unscored:g}. The first is {tally.first_unscored}.",
                "Correct them, or raise --max-unscored." + (f" Every row and its note is in {kept}" if is_free else ""),
            )
    return Scored(tally, scorer.level is not None, source.opened.passed_over)


def _may_be_missing(model: Model, name: str) -> bool:
    return name in model.spec.defaults or all(rule.nullable for rule in model.rules.get(name, ()))


def _is_input(path: Path, source: Source) -> bool:
    files = (table.file.location for table in source.tables.values() if table.file)
    return path.exists() and any("://" not in file and path.samefile(file) for file in files)


def _write(scorer: Scorer, source: Source, path: Path, suffix: str) -> Tally:
    spec = scorer.spec.model_copy(update={"dialect": source.dialect})
    rows = source.stream(Prepare(spec), as_written=source.header)
    dtypes = _common_types(source)
    known = {folded(name): kind for name, kind in spec.inputs.items()}
    read_as = {name: known[folded(name)] for name in dtypes if folded(name) in known}
    parsed = _kinds_of_text(source, dtypes, read_as) if suffix == ".parquet" else {}
    tried = set(parsed.items())
    while True:
        output = _Output(scorer, dtypes, parsed, frozenset(read_as), source.dialect, suffix != ".parquet")
        try:
            with table_writer(path, output.schema, suffix) as write:
                return reduce(operator.add, _tallies(rows.map(output, "Scoring"), write))
        except _NotOfKind as surprise:  # start again, with a type that holds more
            name, kind = surprise.args
            if (parsed[name], kind) == ("int", "str") and name in read_as and (name, "float") not in tried:
                kind = "float"
            parsed = {**parsed, name: kind}
            if kind in ("str", "long") or (name, kind) in tried:
                del parsed[name]
            tried.add((name, kind))


def _tallies(batches: Iterator[tuple[pl.DataFrame, Tally]], write: Write) -> Iterator[Tally]:
    for frame, tally in batches:
        write(frame)
        yield tally


def _common_types(source: Source) -> dict[str, pl.DataType]:
    heads = [source.dtypes(table).to_frame() for table in source.tables.values()]
    try:
        return dict(zip(source.header, pl.concat(heads, how="vertical_relaxed").dtypes, strict=True))
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{source.name}: a column's type differs between the files.", "Score them one by one."
        ) from error


def _kinds_of_text(source: Source, dtypes: Mapping[str, pl.DataType], read_as: Mapping[str, Kind]) -> dict[str, Kind]:
    """Return the columns of text that Parquet can store as numbers or dates."""
    kinds = {}
    for name, dtype in dtypes.items():
        if dtype == pl.String and all(folded(name) in origin.untyped for origin in source.tables):
            cells = column(source.head([name]).frame, name).cast(pl.String)
            kind = lossless_kind(written(cells, Dialect()), Dialect())
            kinds[name] = kind if (kind, read_as.get(name)) == ("int", "float") else read_as.get(name, kind)
    return {name: kind for name, kind in kinds.items() if kind not in ("str", "long")}
