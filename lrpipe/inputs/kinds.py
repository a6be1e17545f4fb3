"""What kind of values a column holds, judged from its first rows, and why a cell is not of that kind."""

import re

import polars as pl

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.inputs.cells import convert, is_missing, moments
from lrpipe.wording import quoted

_UNIT = r"[$€£¥₹₩₽%]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY|kr\.?|zł"
_SPELT_NUMBER = rf"^[-+−(]?\s*({_UNIT})?\s*[-+−]?[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?\s*({_UNIT})?[-)]?$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]{0,6}\.?"
_SPELT_DATE = (
    r"^(\d{1,2}[-/.]\d{1,2}[-/.](\d\d|\d{4})|\d{4}[-/.]\d{1,2}[-/.]\d{1,2}"
    rf"|\d{{1,2}}[- ]{_MONTH}[- ,]+\d{{2,4}}|{_MONTH} \d{{1,2}},? \d{{4}})([ T,]+\d{{1,2}}:\d\d.*)?$"
)


def native_kind(dtype: pl.DataType, is_label: bool) -> Kind | None:
    """None for text, whose kind depends on what it says."""
    if is_label and (dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale)):
        return "str" if dtype in (pl.UInt64, pl.Int128, pl.Decimal) else "int"
    if dtype.is_numeric() or dtype == pl.Duration or dtype == pl.Null:
        return "float"
    if dtype in (pl.Date, pl.Datetime):
        return "datetime"
    return "bool" if dtype == pl.Boolean else None if dtype == pl.String else "str"


def written(text: pl.Series, dialect: Dialect) -> pl.Series:
    return text.filter(~is_missing(text, dialect)).str.strip_chars()


def text_kind(cells: pl.Series, dialect: Dialect, is_label: bool) -> Kind:
    """The kind of at least half of the written cells, so that a bad cell stays a bad cell.

    A label (a key or a declared category) is a number only if nothing of its spelling would be lost.
    """
    if is_label:
        if cells.str.contains(r"^(0|-?[1-9][0-9]{0,17})$").all():
            return "int"
        if cells.str.contains(r"^-?(0|[1-9][0-9]{0,14})(\.0|\.[0-9]*[1-9])?$").all():
            return "float"
        return "datetime" if moments(cells, dialect.date_format).null_count() == 0 else "str"
    if (has_content := cells.str.contains(r"[\p{L}\p{N}]")).any():  # a dash or a question mark has no vote
        cells = cells.filter(has_content)
    if cells.str.to_lowercase().is_in(["true", "false"]).all():
        return "bool"
    dates = cells.str.contains(_SPELT_DATE)
    if dialect.date_format:
        dates |= moments(cells, dialect.date_format).is_not_null()
    if 2 * dates.sum() >= len(cells):
        return "datetime"
    numbers = convert(cells, "float", dialect)[0].is_not_null() | cells.str.contains(_SPELT_NUMBER)
    return "float" if 2 * numbers.sum() >= len(cells) else "str"


def is_padded_code(cells: pl.Series) -> bool:
    """Whether text is all digits of one length, some with zeros in front, as postcodes are and months are not."""
    if cells.dtype != pl.String or not cells.str.contains(r"^\s*0\d{2}").any():
        return False
    digits = written(cells, Dialect())
    return bool(digits.str.contains(r"^\d+$").all() and digits.str.len_bytes().n_unique() == 1)


def shows_decimal_point(cells: pl.Series) -> bool:
    """Whether some cell's point cannot be a thousands mark."""
    return bool((cells.str.contains(r"^\s*[-+]?\d*\.\d+") & ~_grouped_by_points(cells)).any())


def doubtful_point(cells: pl.Series, comma_separated: bool) -> int | None:
    """The place of a cell such as 1.234, if the column reads as well with the point marking thousands."""
    grouped = _grouped_by_points(cells)
    if not grouped.any() or shows_decimal_point(cells) or cells.str.contains(r"^\s*[-+]?\d{4}").any():
        return None
    # Where commas separate fields, points are decimal marks, unless 1.234 stands beside 987.
    beside_hundreds = cells.str.contains(r"^\s*[-+]?\d{3}\s*$").any()
    return int(grouped.arg_true()[0]) if beside_hundreds or not comma_separated else None


def _grouped_by_points(cells: pl.Series) -> pl.Series:
    return cells.str.contains(r"^\s*[-+]?[1-9]\d{0,2}(\.\d{3})+\s*$")


def setting_for(cell: str, kind: Kind, dialect: Dialect) -> str | None:
    """Advice for a cell that is not bad, but written in a form that needs a setting."""
    cell = cell.strip()
    if kind in ("date", "datetime"):
        if not re.match(_SPELT_DATE, cell) or re.match(r"\d{4}-", cell) or dialect.date_format:
            return None
        if re.search(_MONTH, cell):
            return 'Set load.date_format to the dates\' form, such as "%d %b %Y" or "%B %d, %Y".'
        parts = re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d+)", cell)
        mark, year = (parts[1], "%Y" if len(parts[2]) == 4 else "%y") if parts else ("/", "%Y")
        return (
            f'Set load.date_format to the dates\' form, such as "%d{mark}%m{mark}{year}" for day first or '
            f'"%m{mark}%d{mark}{year}" for month first.'
        )
    if kind not in ("float", "int") or not re.match(_SPELT_NUMBER, cell) or re.match(_SPELT_DATE, cell):
        return None
    needs = []
    if (unit := re.search(_UNIT, cell)) and not dialect.currency:
        needs.append(f"load.currency: {quoted(unit[0])}")
    marks = [" " if mark.isspace() else mark for mark in re.findall(r"(?<=\d)[.,'\s](?=\d)", cell.replace("’", "'"))]
    if marks == [","] and re.search(r"(?<!\d)[1-9]\d{0,2},\d{3}(?!\d)", cell):
        if not dialect.thousands and dialect.decimal != ",":
            needs.append('either load.thousands: "," or load.decimal: ",", whichever the comma is')
    elif marks:
        ends_in_decimal = marks[-1] in ".," and marks.count(marks[-1]) == 1
        if dialect.decimal == "," and marks == ["."]:
            ends_in_decimal = not re.search(r"\.\d{3}(?!\d)", cell)
        if ends_in_decimal and marks[-1] == "," and not dialect.decimal:
            needs.append('load.decimal: ","')
        if (len(marks) > 1 or not ends_in_decimal) and not dialect.thousands:
            needs.append(f"load.thousands: {quoted(marks[0])}")
    return f"Set {' and '.join(needs)}." if needs else None
