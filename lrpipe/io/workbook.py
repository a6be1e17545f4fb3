"""Excel workbooks. A sheet is read whole, and whatever is not a number is treated as a CSV's cells are."""

import logging
import re
import zipfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import fastexcel
import polars as pl

from lrpipe import limits
from lrpipe.config.settings import Dialect
from lrpipe.errors import DataError
from lrpipe.inputs.cells import as_text
from lrpipe.inputs.kinds import shows_decimal_point
from lrpipe.io.delimited import TITLE_LINES, is_units_row
from lrpipe.io.in_memory import InMemory
from lrpipe.io.table import Chunk, no_rows
from lrpipe.stream.columns import header_score
from lrpipe.wording import first_line, listed, quoted

_LINE = "line"

logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of every empty column


def open_workbook(name: str, path: Path, dialect: Dialect, names: Sequence[str]) -> InMemory:
    try:
        _check_size(name, path)
        book = fastexcel.read_excel(path)
        if dialect.sheet and dialect.sheet not in book.sheet_names:
            problem = f"{name} has no sheet {quoted(dialect.sheet)}."
            raise DataError(problem, f"Set load.sheet to one of {listed(book.sheet_names)}.")
        sheets = {
            each: _cells(book, each, dialect) for each in ([dialect.sheet] if dialect.sheet else book.sheet_names)
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile, OSError) as error:
        problem = f"{name} is not a readable workbook: {first_line(error)}."
        raise DataError(problem, "Save it again, without a password.") from error
    headers = {each: _header(cells, names) for each, cells in sheets.items() if cells.height}
    if not headers:
        raise no_rows(name)
    best = max(score for score, _ in headers.values())
    sheet, *others = [each for each, (score, _) in headers.items() if score == best]
    if others and best[0] == len(names):
        problem = f"{name} has these columns on several sheets: {listed([sheet, *others])}."
        raise DataError(problem, "Set load.sheet to the one to read.")
    at = headers[sheet][1]
    header, rows = [field or "" for field in sheets[sheet].row(at)[1:]], sheets[sheet].slice(at + 1)
    if dialect.units_row and rows.height and is_units_row(rows.row(0)[1:]):
        rows = rows.slice(1)
    return InMemory(name=name, path=path, header=header, content=_with_numbers(book, sheet, rows, dialect))


def _check_size(name: str, path: Path) -> None:
    if path.suffix.lower() == ".xls":  # not packed, and at most 65,536 rows
        return
    with zipfile.ZipFile(path) as archive:
        too_large = sum(part.file_size for part in archive.infolist()) > limits.WORKBOOK_BYTES
        for part in archive.namelist():
            with archive.open(part) as file:
                if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096)):
                    width = sum((letter - 64) * 26**at for at, letter in enumerate(corner[1][::-1]))
                    too_large |= width * int(corner[2]) > limits.WORKBOOK_CELLS
    if too_large:
        raise DataError(
            f"{name} is over the limit for a workbook: {limits.WORKBOOK_BYTES:,} bytes unpacked, and "
            f"{limits.WORKBOOK_CELLS:,} cells in a sheet's used range.",
            "Save the sheet as CSV, which has no such limit.",
        )


def _cells(book: fastexcel.ExcelReader, sheet: str, dialect: Dialect) -> pl.DataFrame:
    """The rows that are not blank, as text, after their numbers."""
    words = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    if words.is_empty():
        return words
    filled = pl.any_horizontal(pl.exclude(_LINE).str.strip_chars() != "")
    return words.with_row_index(_LINE, 1).slice(dialect.skip_lines).filter(filled)


def _with_numbers(book: fastexcel.ExcelReader, sheet: str, rows: pl.DataFrame, dialect: Dialect) -> Chunk:
    """As text, a number keeps only nine decimals. So columns of numbers are read again, as what they are."""
    lines = rows[_LINE].to_numpy().astype(int)

    @cache
    def again(dtype: Literal["float"] | None) -> pl.DataFrame:
        options: dict[str, Any] = {"header_row": None, "skip_rows": int(lines[0]) - 1, "schema_sample_rows": None}
        return pl.DataFrame(book.load_sheet(sheet, dtypes=dtype, **options).to_polars()[lines - lines[0]])

    columns = rows.drop(_LINE).get_columns()
    for at, text in enumerate(columns if len(lines) else ()):
        own, rounded = again(None).to_series(at), text.cast(pl.Float64, strict=False)
        if own.dtype.is_numeric() or own.dtype == pl.Duration:
            columns[at] = own
        elif 2 * rounded.count() >= text.count() and shows_decimal_point(text):  # numbers, and some stray text
            floats = again("float").to_series(at)
            full = as_text(floats).zip_with((rounded != floats).fill_null(False), text)
            columns[at] = full.str.replace(".", dialect.decimal_mark, literal=True).zip_with(floats.is_not_null(), text)
    return Chunk(pl.DataFrame([each.alias(str(at)) for at, each in enumerate(columns)]), lines)


def _header(cells: pl.DataFrame, names: Sequence[str]) -> tuple[tuple[int, bool], int]:
    scores = [header_score([field or "" for field in row[1:]], names) for row in cells.head(TITLE_LINES).rows()]
    return max(scores), scores.index(max(scores))
