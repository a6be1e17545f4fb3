"""Cells to values of one kind. Nothing is rounded, guessed or silently made null."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import reduce

import polars as pl

from lrpipe import unstable
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.inputs.dates import DATETIME, first_that_reads, read_dates
from lrpipe.numeric import Array

DTYPES: dict[Kind, pl.DataType] = {
    "float": pl.Float64(),
    "int": pl.Int64(),
    "long": unstable.Int128(),
    "str": pl.String(),
    "bool": pl.Boolean(),
    "date": pl.Date(),
    "datetime": DATETIME,
}
NOUNS: dict[Kind, str] = {
    "float": "a number",
    "int": "a whole number",
    "long": "a whole number",
    "str": "text",
    "bool": "true or false",
    "date": "a date",
    "datetime": "a date or time",
}
MICROSECONDS_A_DAY = 86_400e6
_MISSING = ["na", "n/a", "#n/a", "n.a.", "<na>", "null", "none", "nan", "\\n"]  # not in columns of text
_MAY_BE_UNTIDY = r"^$|^\s|\s$|[^\x00-\x7f]"
_TRUTH = {"true": True, "false": False, "t": True, "f": False, "1": True, "0": False}


def convert(cells: pl.Series, kind: Kind, dialect: Dialect) -> tuple[pl.Series, pl.Series | None]:
    """Return the values, and a mask of the cells that hold something else. Those become null."""
    if isinstance(cells.dtype, pl.Categorical | pl.Enum):
        cells = cells.cast(pl.String)
    if kind == "str":
        text = as_text(cells)
        return tidied(text, text.unique(), dialect), None
    if cells.dtype == pl.String:
        values = _from_text(cells, kind, dialect)
    else:
        values = cells if cells.dtype == DTYPES[kind] else _from_values(cells, kind)
    bad = None
    if values.null_count() > cells.null_count():
        bad = values.is_null() & cells.is_not_null()
        bad = bad.scatter(bad.arg_true(), ~is_missing(cells.filter(bad).cast(pl.String), dialect))
    if dialect.null_values and kind in ("float", "int", "long"):
        words = pl.Series(dialect.null_values)
        sentinels = _numbers(words.filter(words.str.contains(r"\d|(?i)inf")), dialect).drop_nulls().to_list()
        values = values.set(values.cast(pl.Float64).is_in(sentinels), None)
        if dialect.accounting and cells.dtype == pl.String:  # a dash that is listed means missing, and not 0
            values = values.set(is_missing(cells, dialect), None)
    return values, bad if bad is not None and bad.any() else None


def is_missing(text: pl.Series, dialect: Dialect) -> pl.Series:
    stripped = text.str.strip_chars()
    return stripped.is_in(["", *dialect.null_values]) | stripped.str.to_lowercase().is_in(_MISSING)


def as_text(values: pl.Series) -> pl.Series:
    """Return one spelling for each value, whatever its type: 3.0 is `3`, −0 is `0`, and midnight is its date."""
    if values.dtype.is_float():
        return values.fill_nan(None).cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    if values.dtype == pl.Datetime:
        return values.cast(pl.String).str.replace(r"( 00:00:00)?\.0+$", "")
    return values.cast(pl.String)


def side_by_side(texts: Iterable[pl.Series]) -> pl.Series:
    """Return each row's texts as one, with commas between."""
    return reduce(lambda joined, text: joined + ", " + text, texts)


def as_numbers(values: pl.Series) -> pl.Series:
    """Floats, with dates and times as days since 1970-01-01."""
    if isinstance(values.dtype, pl.Float64):
        return values
    numbers = values.to_physical()
    return numbers / MICROSECONDS_A_DAY if values.dtype == pl.Datetime else numbers.cast(pl.Float64)


def as_days(values: pl.Series) -> pl.Series:
    """Return the day of each date or time, within the years that Python has."""
    return values.cast(pl.Date).clip(date.min, date.max)


def day_range(values: pl.Series) -> tuple[date, date] | None:
    """Return the first and the last of the days that `as_days` gives, if there are any."""
    numbers = (values.drop_nulls() if values.has_nulls() else values).cast(pl.Date).cast(pl.Int32).to_numpy()
    if not len(numbers):
        return None
    ordinals = (int(each) + date(1970, 1, 1).toordinal() for each in (numbers.min(), numbers.max()))
    first, last = (date.fromordinal(min(max(each, 1), date.max.toordinal())) for each in ordinals)
    return first, last


def distinct_days(values: pl.Series) -> frozenset[date]:
    ends = day_range(values)
    if ends and ends[0] == ends[1]:  # as in a daily file, and far quicker to tell
        return frozenset(ends)
    return frozenset(as_days(values.cast(pl.Date).unique().drop_nulls()))


def day_of(time: float) -> date:
    """Return the day of a time on the scale of `as_times`."""
    return date(1970, 1, 1) + timedelta(days=time // MICROSECONDS_A_DAY)


def as_times(values: pl.Series) -> Array:
    """Floats that keep the values' order exactly: numbers as they are, and dates in microseconds."""
    values = values.cast(DTYPES["datetime"]) if values.dtype == pl.Date else values
    return values.to_physical().cast(pl.Float64).to_numpy()


def tidied(text: pl.Series, distinct: pl.Series, dialect: Dialect) -> pl.Series:
    """Return text without spaces around it, with accents composed and null for empty, given its distinct values."""
    if not dialect.null_values and not distinct.str.contains(_MAY_BE_UNTIDY).any():
        return text
    distinct = distinct.drop_nulls()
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
    if cells.dtype == pl.Time or cells.dtype.is_temporal() != (kind in ("date", "datetime")):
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
    if kind in ("int", "long"):

        def by_way_of_float(rest: pl.Series) -> pl.Series:
            numbers = _numbers(rest, dialect)
            return _from_values(numbers.set(numbers.abs() >= 2**53, None), kind)

        return first_that_reads(text, [lambda s: s.str.strip_chars().cast(DTYPES[kind], strict=False), by_way_of_float])
    return _from_values(read_dates(text, dialect), kind)


def _numbers(text: pl.Series, dialect: Dialect) -> pl.Series:
    decimal = dialect.decimal_mark

    def spelt(cells: pl.Series) -> pl.Series:
        if dialect.accounting:  # the currency may stand on either side of the bracket
            cells = cells.str.replace(r"^([^\d(-]*)\(([^()-]*)\)([^\d)]*)$|^([^-]*\d[^-]*)-\s*$", "-${1}${2}${3}${4}")
            cells = cells.str.replace(r"^-\s+", "-")
        if dialect.currency:
            sign = pl.escape_regex(dialect.currency)
            cells = cells.str.replace(rf"^\s*([-+−]?)\s*{sign}\s*|{sign}\s*$", "${1}")
        cells = cells.str.strip_chars().str.replace("−", "-", literal=True)
        if dialect.accounting:
            cells = cells.str.replace(r"^[-–—]$", "0").str.replace(r"^-\s+", "-")
        if dialect.thousands:
            mark = {" ": r"\s", "'": "['’]"}.get(dialect.thousands, re.escape(dialect.thousands))
            grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}([{decimal}]\d*)?$")
            cells = cells.str.replace_all(mark, "").zip_with(grouped, cells)
        if decimal == ",":  # a point that is left over must not pass for the decimal mark
            cells = cells.str.replace_many([".", ","], ["?", "."])
        return cells.cast(pl.Float64, strict=False)

    if decimal == ",":
        return spelt(text)
    return first_that_reads(text, [lambda cells: cells.cast(pl.Float64, strict=False), spelt])
