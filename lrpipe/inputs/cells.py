"""Cells to values of one kind. Nothing is rounded, guessed or silently made null."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce

import polars as pl

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.numeric import Array

DTYPES: dict[Kind, pl.DataType] = {
    "float": pl.Float64(),
    "int": pl.Int64(),
    "str": pl.String(),
    "bool": pl.Boolean(),
    "date": pl.Date(),
    "datetime": pl.Datetime("us"),
}
MICROSECONDS_A_DAY = 86_400e6
_MISSING = ["na", "n/a", "#n/a", "n.a.", "<na>", "null", "none", "nan", "\\n"]  # not in columns of text
_TRUTH = {"true": True, "false": False, "t": True, "f": False, "1": True, "0": False}
_ISO_TIMES = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M%#z")


def convert(cells: pl.Series, kind: Kind, dialect: Dialect) -> tuple[pl.Series, pl.Series | None]:
    """The values, and a mask of the cells that hold something else. Those become null."""
    if isinstance(cells.dtype, pl.Categorical | pl.Enum):
        cells = cells.cast(pl.String)
    if kind == "str":
        return _words(cells, dialect), None
    if cells.dtype == pl.String:
        values = _from_text(cells, kind, dialect)
    else:
        values = cells if cells.dtype == DTYPES[kind] else _from_values(cells, kind)
    bad = None
    if values.null_count() > cells.null_count():
        bad = values.is_null() & cells.is_not_null()
        bad = bad.scatter(bad.arg_true(), ~is_missing(cells.filter(bad).cast(pl.String), dialect))
    if dialect.null_values and kind in ("float", "int"):
        sentinels = _numbers(pl.Series(dialect.null_values), dialect).drop_nulls().to_list()
        values = values.set(values.cast(pl.Float64).is_in(sentinels), None)
    return values, bad if bad is not None and bad.any() else None


def is_scalar(dtype: pl.DataType) -> bool:
    return not (dtype.is_nested() or isinstance(dtype, pl.Binary | pl.Object | pl.BaseExtension))


def is_missing(text: pl.Series, dialect: Dialect) -> pl.Series:
    stripped = text.str.strip_chars()
    return stripped.is_in(["", *dialect.null_values]) | stripped.str.to_lowercase().is_in(_MISSING)


def as_text(values: pl.Series) -> pl.Series:
    """One spelling for each value, whatever type it was stored as: 3.0 is `3`, and midnight is its date."""
    if values.dtype.is_float():
        return (values.fill_nan(None) + 0.0).cast(pl.String).str.strip_suffix(".0")
    if values.dtype == pl.Datetime:
        return values.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    return values.cast(pl.String)


def side_by_side(texts: Iterable[pl.Series]) -> pl.Series:
    """Each row's texts as one, with commas between."""
    return reduce(lambda joined, text: joined + ", " + text, texts)


def as_numbers(values: pl.Series) -> pl.Series:
    """Floats, with dates and times as days since 1970-01-01."""
    if isinstance(values.dtype, pl.Float64):
        return values
    numbers = values.to_physical()
    return numbers / MICROSECONDS_A_DAY if values.dtype == pl.Datetime else numbers.cast(pl.Float64)


def as_times(values: pl.Series) -> Array:
    """Floats that keep the values' order exactly: numbers as they are, and dates in microseconds."""
    values = values.cast(DTYPES["datetime"]) if values.dtype == pl.Date else values
    return values.to_physical().cast(pl.Float64).to_numpy()


def _words(cells: pl.Series, dialect: Dialect) -> pl.Series:
    text = as_text(cells)
    distinct = text.unique().drop_nulls()
    clean = distinct.str.strip_chars()
    if (clean.str.len_bytes() != clean.str.len_chars()).any():
        clean = clean.str.normalize("NFC")
    clean = clean.set(clean.is_in(["", *dialect.null_values]), None)
    changed = distinct.ne_missing(clean)
    return text.replace(distinct.filter(changed), clean.filter(changed)) if changed.any() else text


def _from_values(cells: pl.Series, kind: Kind) -> pl.Series:
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / MICROSECONDS_A_DAY
    elif cells.dtype == pl.Decimal:
        cells = cells.cast(pl.Float64)
    elif isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
        cells = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if cells.dtype.is_temporal() != (kind in ("date", "datetime")):
        return pl.Series(cells.name, dtype=DTYPES[kind]).extend_constant(None, len(cells))
    values = cells.cast(DTYPES[kind], strict=False)
    if kind in ("float", "datetime") or cells.dtype == pl.Null:
        return values
    return values.set(values.cast(cells.dtype) != cells, None)  # 2.5 is no int, and noon is no date


def _from_text(text: pl.Series, kind: Kind, dialect: Dialect) -> pl.Series:
    if kind == "bool":
        return text.str.strip_chars().str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=pl.Boolean)
    if kind == "float":
        return _numbers(text, dialect)
    if kind == "int":

        def by_way_of_float(rest: pl.Series) -> pl.Series:
            numbers = _numbers(rest, dialect)
            return _from_values(numbers.set(numbers.abs() >= 2**53, None), "int")

        return _first_that_reads(text, [lambda s: s.str.strip_chars().cast(pl.Int64, strict=False), by_way_of_float])
    return _from_values(moments(text, dialect.date_format), kind)


def _first_that_reads(text: pl.Series, readers: list[Callable[[pl.Series], pl.Series]]) -> pl.Series:
    """Each reader gets only the cells that the ones before it could not read."""
    values = readers[0](text)
    for reader in readers[1:]:
        if values.null_count() == text.null_count():
            break
        rest = (values.is_null() & text.is_not_null()).arg_true()
        values = values.scatter(rest, reader(text.gather(rest)))
    return values


def _numbers(text: pl.Series, dialect: Dialect) -> pl.Series:
    decimal = dialect.decimal_mark

    def spelt(cells: pl.Series) -> pl.Series:
        if dialect.currency:
            sign = pl.escape_regex(dialect.currency)
            cells = cells.str.replace(rf"^\s*([-+−]?)\s*{sign}\s*|{sign}\s*$", "${1}")
        cells = cells.str.strip_chars().str.replace("−", "-", literal=True)
        if dialect.thousands:
            mark = {" ": r"\s", "'": "['’]"}.get(dialect.thousands, re.escape(dialect.thousands))
            grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}([{decimal}]\d*)?$")
            cells = cells.str.replace_all(mark, "").zip_with(grouped, cells)
        if decimal == ",":  # a point that is left over must not pass for the decimal mark
            cells = cells.str.replace_many([".", ","], ["?", "."])
        return cells.cast(pl.Float64, strict=False)

    if decimal == ",":
        return spelt(text)
    return _first_that_reads(text, [lambda cells: cells.cast(pl.Float64, strict=False), spelt])


def moments(text: pl.Series, date_format: str | None = None) -> pl.Series:
    """Dates and times in the given form or in ISO's. Those with a zone become UTC."""

    def reader(form: str) -> Callable[[pl.Series], pl.Series]:
        def read(cells: pl.Series) -> pl.Series:
            if form in _ISO_TIMES:
                cells = cells.str.replace("T", " ", literal=True)
            with suppress(pl.exceptions.PolarsError):  # a form that Polars rejects reads no cell
                values = cells.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
                return values.set(values.dt.year() < 1000, None)  # %Y would take 24 for the year 24
            return pl.Series(dtype=DTYPES["datetime"]).extend_constant(None, len(cells))

        return read

    forms = [*([date_format] if date_format else []), "%Y-%m-%d", *_ISO_TIMES, "%Y/%m/%d"]
    return _first_that_reads(text.str.strip_chars(), [reader(form) for form in forms])
