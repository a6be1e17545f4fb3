"""The input's columns as they are written beside the predictions. Text gets a type only where that loses nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.errors import DataError
from lrpipe.inputs.cells import DTYPES, convert
from lrpipe.inputs.kinds import lossless_kind, written
from lrpipe.inputs.source import Source
from lrpipe.io.header import folded
from lrpipe.model.scoring import beside
from lrpipe.stream.columns import column


class NotOfKind(Exception):
    """A column of text turned out to hold something that its type would lose. It has the name and a kind to try."""


@dataclass(frozen=True)
class KeptColumns:
    dtypes: Mapping[str, pl.DataType]  # as they are read
    read_as: Mapping[str, Kind]  # the kinds of those that the model reads
    dialect: Dialect
    parsed: Mapping[str, Kind]  # the columns of text that are written as numbers or dates
    failed: frozenset[tuple[str, Kind]] = frozenset()  # each kind that a column has proved not to be

    @staticmethod
    def of(source: Source, names: Sequence[str], inputs: Mapping[str, Kind]) -> "KeptColumns":
        """Return these columns of a source in the types that they are read in, given the kinds of a model's inputs."""
        return KeptColumns(_common_types(source, names), _read_as(names, inputs), source.dialect, {})

    def schema(self, scored: pl.Schema) -> pl.Schema:
        """Return the output's columns: these, and then the model's."""
        return _before_the_models({**self.dtypes, **{name: DTYPES[kind] for name, kind in self.parsed.items()}}, scored)

    def typed(self, source: Source, earlier: Mapping[str, pl.DataType]) -> "KeptColumns":
        """Return them with a kind for each column of text: the one it had in `earlier` output, or else a guess."""
        kind_of = {dtype: kind for kind, dtype in DTYPES.items()}
        kinds = {}
        for name, dtype in self.dtypes.items():
            if dtype != pl.String or not all(folded(name) in origin.untyped for origin in source.tables):
                continue
            kinds[name] = self._guess(name, column(source.head([name]).frame, name).cast(pl.String))
            if name in earlier and earlier[name] in (pl.String, pl.Int64, pl.Float64, DTYPES["datetime"]):
                kinds[name] = kind_of[earlier[name]]
        return replace(self, parsed={name: kind for name, kind in kinds.items() if kind not in ("str", "long")})

    def _guess(self, name: str, first_cells: pl.Series) -> Kind:
        kind = lossless_kind(written(first_cells, Dialect()), Dialect())
        if kind == "int" and self.read_as.get(name) == "float":  # whole numbers stay whole, though read as floats
            return "int"
        return self.read_as.get(name, kind)

    def widened(self, name: str, kind: Kind) -> "KeptColumns":
        """Return them with a type that holds more for one column, given what its `NotOfKind` said."""
        failed = self.failed | {(name, self.parsed[name])}
        if (self.parsed[name], kind) == ("int", "str") and name in self.read_as:
            kind = "float"
        parsed = {**self.parsed, name: kind}
        if kind in ("str", "long") or (name, kind) in failed:
            del parsed[name]
        return replace(self, parsed=parsed, failed=failed)

    def taken_from(self, raw: pl.DataFrame) -> list[pl.Series]:
        """Return the columns of some rows that are as they were read."""
        return [self._values(name, column(raw, name)).alias(name) for name in self.dtypes]

    def _values(self, name: str, cells: pl.Series) -> pl.Series:
        if name not in self.parsed:
            return cells if cells.dtype == self.dtypes[name] else cells.cast(self.dtypes[name])
        kind, is_input, cells = self.parsed[name], name in self.read_as, cells.cast(pl.String)
        values, bad = convert(cells, kind, self.dialect if is_input else Dialect())
        if is_input:  # read as the model reads it, but 02139 is still more than a number
            survives = kind not in ("float", "int") or not cells.str.contains(r"^\s*0\d{2}\d*\s*$").any()
        else:
            survives = _spelling_survives(cells.filter(values.is_not_null()), kind)
        if bad is not None or not survives:
            raise NotOfKind(name, "str" if is_input else lossless_kind(written(cells, Dialect()), Dialect()))
        return values


def _spelling_survives(cells: pl.Series, kind: Kind) -> bool:
    """Return whether nothing is lost as a value, as it would be from 007, +44 20, 1.10 or a time with a zone."""
    found = lossless_kind(cells.str.strip_chars(), Dialect())
    if kind == "datetime":
        return cells.is_empty() or (found == kind and not cells.str.contains(r":\d\d(\.\d+)?\s*(Z|[-+]\d)").any())
    return found in (kind, "int") and (kind == "int" or not cells.str.contains(r"^-?\d{16}").any())


def _common_types(source: Source, names: Sequence[str]) -> dict[str, pl.DataType]:
    heads = [table.dtypes(source.places(names, table)).to_frame() for table in source.tables.values()]
    try:
        return dict(zip(names, pl.concat(heads, how="vertical_relaxed").dtypes, strict=True))
    except pl.exceptions.PolarsError as error:
        raise DataError(
            f"{source.name}: a column's type differs between the files.", "Score them one by one."
        ) from error


def _read_as(names: Sequence[str], inputs: Mapping[str, Kind]) -> dict[str, Kind]:
    known = {folded(name): kind for name, kind in inputs.items()}
    return {name: known[folded(name)] for name in names if folded(name) in known}


def _before_the_models(dtypes: Mapping[str, pl.DataType], scored: pl.Schema) -> pl.Schema:
    return beside([pl.Series(name, dtype=each) for name, each in dtypes.items()], scored.to_frame()).schema


def schema_without_rows(dtypes: Mapping[str, pl.DataType], inputs: Mapping[str, Kind], scored: pl.Schema) -> pl.Schema:
    """Return the output's columns where no value shows what text stands for. The model knows that of its inputs."""
    read_as = _read_as(list(dtypes), inputs)
    known = {name: DTYPES[kind] for name, kind in read_as.items() if dtypes[name] == pl.String}
    return _before_the_models({**dtypes, **known}, scored)
