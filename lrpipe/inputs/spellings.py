"""Cells that are not bad, but are written in a form that needs a setting, and which setting that is."""

import re

import polars as pl

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.inputs.dates import IN_ANY_ORDER, MONTH_NAME, needs_first_year
from lrpipe.wording import quoted

_UNIT = r"[$€£¥₹₩₽%]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY|kr\.?|zł"
_ACCOUNTING_ZERO = rf"^(({_UNIT})\s*[-–—]|[-–—]\s*({_UNIT}))$"
SPELT_NUMBER = (
    rf"^[-+−(]?\s*({_UNIT})?\s*[-+−(]?[.,]?[0-9][0-9.,'’\s]*([eE][-+]?[0-9]+)?\)?\s*({_UNIT})?[-)]?$|{_ACCOUNTING_ZERO}"
)
_FIRST_YEAR = "load.first_year to the earliest year that they could mean, such as 1950"


def first_needing_a_setting(cells: pl.Series, kind: Kind, dialect: Dialect) -> tuple[int, str] | None:
    """Return the place of the first cell that a setting would make readable, and the advice for it."""
    text, is_date = cells.str.strip_chars(), kind in ("date", "datetime")
    if is_date and dialect.date_format:
        at = needs_first_year(text, dialect).arg_true()
        return (at[0], f"Its year has two digits, so its century is in doubt. Set {_FIRST_YEAR}.") if len(at) else None
    is_new_shape = text.str.replace_all(r"[1-9]", "1").is_first_distinct()  # cells of one shape get the same advice
    for place in (text.str.contains(IN_ANY_ORDER if is_date else SPELT_NUMBER) & is_new_shape).arg_true():
        if advice := _for_date(text[place]) if is_date else _for_number(text[place], dialect):
            return place, advice
    return None


def _for_date(cell: str) -> str | None:
    if re.match(r"\d{4}-", cell):
        return None
    if re.search(MONTH_NAME, cell):
        return 'Set load.date_format to the dates\' form, such as "%d-%b-%y" or "%B %d, %Y %I:%M %p".'
    parts = re.fullmatch(r"\d\d?([-/.])\d\d?\1(\d+)", cell)
    mark, year = (parts[1], "%Y" if len(parts[2]) == 4 else "%y") if parts else ("/", "%Y")
    return (
        f'Set load.date_format to the dates\' form, such as "%d{mark}%m{mark}{year}" for day first or '
        f'"%m{mark}%d{mark}{year}" for month first.' + (f" Set {_FIRST_YEAR}." if year == "%y" else "")
    )


def _for_number(cell: str, dialect: Dialect) -> str | None:
    if re.match(IN_ANY_ORDER, cell):
        return None
    needs = []
    if not dialect.accounting and (re.search(r"\(.*\)|\d\D*-$", cell) or re.match(_ACCOUNTING_ZERO, cell)):
        needs.append("load.accounting: true")
    if (unit := re.search(_UNIT, cell)) and not dialect.currency:
        needs.append(f"load.currency: {quoted(unit[0])}")
    needs += _for_marks(cell, dialect)
    return f"Set {' and '.join(needs)}." if needs else None


def _for_marks(cell: str, dialect: Dialect) -> list[str]:
    """Return the settings that the marks between a number's digits need."""
    marks = [" " if mark.isspace() else mark for mark in re.findall(r"(?<=\d)[.,'\s](?=\d)", cell.replace("’", "'"))]
    if not marks:
        return []
    if marks == [","] and re.search(r"(?<!\d)[1-9]\d{0,2},\d{3}(?!\d)", cell):
        is_settled = dialect.thousands or dialect.decimal == ","
        return [] if is_settled else ['either load.thousands: "," or load.decimal: ",", whichever the comma is']
    needs = []
    ends_in_decimal = marks[-1] in ".," and marks.count(marks[-1]) == 1
    if dialect.decimal == "," and marks == ["."]:
        ends_in_decimal = not re.search(r"\.\d{3}(?!\d)", cell)
    if ends_in_decimal and marks[-1] == "," and not dialect.decimal:
        needs.append('load.decimal: ","')
    if (len(marks) > 1 or not ends_in_decimal) and not dialect.thousands:
        needs.append(f"load.thousands: {quoted(marks[0])}")
    return needs
