"""Dates and times from text. Only spellings that have one meaning are read without `load.date_format`."""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial

import polars as pl

from lrpipe.config.settings import Dialect

DATETIME = pl.Datetime("us")

Reader = Callable[[pl.Series], pl.Series]

_ISO_TIMES = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M%#z")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
MONTH_NAME = (
    r"(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# Digits are [0-9] because a pattern with Unicode's digits takes milliseconds to compile, in every batch.
_YEAR, _NAME = r"(?P<year>(?:1[6-9]|2[01])[0-9][0-9])", rf"(?P<name>{MONTH_NAME})\.?"
_DAY, _MONTH = r"(?P<day>[0-9][0-9]?)(?:st|nd|rd|th)?", r"(?P<month>0?[1-9]|1[0-2])"
_TIME = r"(?:,? (?P<time>[0-9][0-9]?:[0-9][0-9](?::[0-9][0-9](?:\.[0-9]+)?)?))?"
# A month or a quarter stands for its first day.
_IN_WORDS = (
    rf"^{_YEAR}[-/](?P<month>0[1-9]|1[0-2])$",
    rf"^{_YEAR}[- ]?M{_MONTH}$",
    rf"^{_YEAR}[./]{_MONTH}[./]{_DAY}{_TIME}$",
    rf"^{_MONTH}[-/]{_YEAR}$",
    rf"^{_YEAR}[- ]?[Qq](?P<quarter>[1-4])$",
    rf"^[Qq](?P<quarter>[1-4])[- /]?{_YEAR}$",
    rf"^(?:{_DAY}\.?[- /]?)?{_NAME}[- /,]*{_YEAR}{_TIME}$",
    rf"^{_NAME}[- ]{_DAY}(?:,? |,|-){_YEAR}{_TIME}$",
    rf"^{_YEAR}[- /]{_NAME}(?:[- /]{_DAY})?{_TIME}$",
)
_START_OF_A_DATE = r"^([0-9]+[^0-9]|[A-Za-z]{3,9}\.?[- /,]*[0-9]|[Qq][0-9])"  # a quick look, which most text fails
_UNAMBIGUOUS = re.sub(r"\?P<\w+>", "?:", "|".join(_IN_WORDS))
IN_ANY_ORDER = (
    r"^([0-9]{1,2}[-/.][0-9]{1,2}[-/.]([0-9][0-9]|[0-9]{4})|[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}"
    rf"|[0-9]{{1,2}}[- ]{MONTH_NAME}\.?[- ,]+[0-9]{{2,4}}"
    rf"|{MONTH_NAME}\.? [0-9]{{1,2}},? [0-9]{{4}})([ T,]+[0-9]{{1,2}}:[0-9][0-9].*)?$"
)


def looks_like_date(text: pl.Series, dialect: Dialect) -> pl.Series:
    """Return a mask of the cells that are written as dates are, whether or not they can be read yet."""
    mask = text.str.contains(_START_OF_A_DATE)
    if mask.any():
        mask = text.str.contains(f"{IN_ANY_ORDER}|{_UNAMBIGUOUS}")
    if mask.any():  # 2010-11 is as likely a season, unless the months around it are there too
        years, ends = (text.str.extract(r"^\d\d(\d\d)[-/](\d\d)$", at).cast(pl.Int16, strict=False) for at in (1, 2))
        mask &= (years + 1 != ends).fill_null(True)
    if dialect.date_format:
        mask |= _in_form(dialect.date_format, text).is_not_null()
    return mask


def first_that_reads(text: pl.Series, readers: Sequence[Reader]) -> pl.Series:
    """Return the values of the cells. Each reader gets only those that the ones before it could not read."""
    values = readers[0](text)
    for reader in readers[1:]:
        if values.null_count() == text.null_count():
            break
        rest = (values.is_null() & text.is_not_null()).arg_true()
        values = values.scatter(rest, reader(text.gather(rest)))
    return values


def read_dates(text: pl.Series, dialect: Dialect) -> pl.Series:
    """Return the cells as times, with null for those that are not. Those with a zone become UTC."""
    readers: list[Reader] = [partial(_as_configured, dialect)] if dialect.date_format else []
    readers += [partial(_in_form, form) for form in ("%Y-%m-%d", *_ISO_TIMES, "%Y/%m/%d")]
    readers += [partial(_in_words, pattern) for pattern in _IN_WORDS]
    return first_that_reads(text.str.strip_chars(), readers)


def _in_form(form: str, text: pl.Series) -> pl.Series:
    if form in _ISO_TIMES:
        text = text.str.strip_suffix(" UTC").str.replace("T", " ", literal=True)
    try:
        values = text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
    except pl.exceptions.PolarsError:  # a form that Polars rejects reads no cell
        return pl.Series(dtype=DATETIME).extend_constant(None, len(text))
    return values.set(values.dt.year() < 1000, None)  # %Y would take 24 for the year 24


def _in_words(pattern: str, text: pl.Series) -> pl.Series:
    parts = text.str.extract_groups(pattern).struct.unnest()
    if "quarter" in parts:
        month = pl.col("quarter").cast(pl.Int8, strict=False) * 3 - 2
    elif "name" in parts:
        month = pl.lit(_MONTHS).str.find(pl.col("name").str.head(3).str.to_lowercase(), literal=True) // 4 + 1
    else:
        month = pl.col("month")
    day = pl.col("day").fill_null("1") if "day" in parts else pl.lit("1")
    time = pl.col("time").str.replace(r"^(\d+:\d+)$", "${1}:00") if "time" in parts else pl.lit(None, pl.String)
    iso = parts.select(pl.format("{}-{}-{} {}", "year", month, day, time.fill_null("00:00:00"))).to_series()
    return _in_form(_ISO_TIMES[0], iso)


def has_short_years(dialect: Dialect) -> bool:
    return bool(re.search(r"%[-_0]?y|%[Dx]", dialect.date_format or ""))


def _as_configured(dialect: Dialect, text: pl.Series) -> pl.Series:
    values = _in_form(dialect.date_format or "", text)
    if not has_short_years(dialect):
        return values
    years = values.dt.year()  # from 1970 to 2069
    if dialect.first_year is None:  # one that is far in the future was likelier meant for the last century
        return values.set(years > date.today().year + 1, None)
    meant = dialect.first_year + (years - dialect.first_year) % 100
    moved = values.dt.offset_by((meant - years).cast(pl.String) + "y")
    return moved.set(moved.dt.day() != values.dt.day(), None)  # 1900 had no 29 February


def needs_first_year(unread: pl.Series, dialect: Dialect) -> pl.Series:
    """Return a mask of the cells that could not be read only because their century is in doubt."""
    is_in_form = _in_form(dialect.date_format or "", unread).is_not_null()
    return is_in_form & (has_short_years(dialect) and dialect.first_year is None)


def nanoseconds(cells: pl.Series) -> pl.Series:
    """Return what each cell, as it was read, holds beyond the microseconds that a typed time keeps."""
    if cells.dtype == pl.Datetime:
        return (cells.dt.nanosecond() % 1000).cast(pl.Int16).fill_null(0)
    digits = cells.cast(pl.String).str.extract(r":\d\d\.\d{6}(\d{1,3})").str.pad_end(3, "0")
    return digits.cast(pl.Int16, strict=False).fill_null(0)
