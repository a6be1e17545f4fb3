"""Excel workbooks. A sheet is read whole, and its text is treated as a CSV's cells are."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.config.settings import Dialect
from lrpipe.errors import DataError
from lrpipe.io.files import File
from lrpipe.io.frames import InMemory
from lrpipe.io.header import TITLE_LINES, Header, header_score, is_full_row, is_units_row, refuse_headerless
from lrpipe.io.table import Request, Table, no_rows
from lrpipe.stream.partition import RawRows
from lrpipe.wording import first_line, listed, quoted

Row = list[Any]  # of Python's numbers, dates and text. An empty cell or an error is ""


@dataclass(frozen=True)
class _Sheet:
    name: str
    content: Any
    header_at: int  # among the rows of its used range
    rank: tuple[int, bool, bool]  # the config's columns that it has, whether it has several, and whether it is visible


def open_workbook(file: File, request: Request) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    path, dialect = file.on_disk(request.scratch), request.dialect
    try:
        _check_size(file.name, path)
        sheet = _chosen_sheet(file.name, CalamineWorkbook.from_path(path), request)
    except (CalamineError, zipfile.BadZipFile, OSError) as error:
        problem = f"{file.name} is not a readable workbook: {first_line(error)}."
        raise DataError(problem, "Save it again, without a password.") from error
    rows, top = sheet.content.to_python(), sheet.content.start[0]
    header = _texts(rows[sheet.header_at], ".")
    refuse_headerless(header, request.names, file.name)
    filled = [at for at in range(sheet.header_at + 1, len(rows)) if not _is_blank(rows[at])]
    for _ in range(dialect.units_row):
        if filled and is_units_row(_texts(rows[filled[0]], ".")):
            del filled[0]
    footer = filled[-1] - dialect.skip_footer if filled else 0
    while filled and filled[-1] > footer:
        if request.is_one_of_many and is_full_row(_texts(rows[filled[-1]], "."), len(header)):
            break
        del filled[-1]
    if not filled:
        raise no_rows(file.name)
    _fill_merged_cells(
        rows, sheet.content, filled[0], {at for name in request.targets for at in Header(header).places(name)}
    )
    columns = zip(*(rows[at] for at in filled), strict=True)
    frame = pl.DataFrame([_column(cells, dialect).alias(str(at)) for at, cells in enumerate(columns)])
    content = RawRows(frame, np.array(filled) + top + 1)
    return InMemory(
        name=file.name, header=header, file=file, untyped=range(len(header)), is_sheet=True, content=content
    )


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


def _chosen_sheet(name: str, book: Any, request: Request) -> _Sheet:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    asked = request.dialect.sheet
    if asked and asked not in book.sheet_names:
        raise DataError(
            f"{name} has no sheet {quoted(asked)}.", f"Set load.sheet to one of {listed(book.sheet_names)}."
        )
    sheets = []
    for each in book.sheets_metadata:
        if each.typ == SheetTypeEnum.WorkSheet and asked in (None, each.name):
            content = book.get_sheet_by_name(each.name, load_merged_cells=True)
            if found := _header(content, request):
                sheets.append(
                    _Sheet(each.name, content, found[1], (*found[0], each.visible == SheetVisibleEnum.Visible))
                )
    if not sheets:
        raise no_rows(name)
    visible = [sheet for sheet in sheets if sheet.rank[0] and sheet.rank[2]]
    sheets = visible or sheets  # a hidden sheet is read only if no other has any of the columns
    best = max(sheets, key=lambda sheet: sheet.rank)
    rivals = [sheet.name for sheet in sheets if sheet.rank == best.rank]
    if len(rivals) > 1 and best.rank[0] == len(request.names):
        problem = f"{name} has these columns on several sheets: {listed(rivals)}."
        raise DataError(problem, "Set load.sheet to the one to read.")
    return best


def _header(content: Any, request: Request) -> tuple[tuple[int, bool], int] | None:
    """Return the score and the place of the row that is most like the header, if the sheet has any rows."""
    skip = max(request.dialect.skip_lines - content.start[0], 0) if content.start else 0
    rows = content.to_python(nrows=skip + 20 * TITLE_LINES)
    filled = [at for at in range(skip, len(rows)) if not _is_blank(rows[at])][:TITLE_LINES]
    scores = [(header_score(_texts(rows[at], "."), request.names), at) for at in filled]
    return max(scores, key=lambda pair: pair[0], default=None)


def _is_blank(row: Row) -> bool:
    return not any(not isinstance(cell, str) or cell.strip() for cell in row)


def _fill_merged_cells(rows: list[Row], content: Any, first: int, targets: set[int]) -> None:
    """Give a cell that is merged downward to each of its rows, from the row `first` on. The file has it only once.

    A merged target stays one value, since a copy would pass for another observation.
    """
    top, left = content.start
    for (start, column), (end, _) in content.merged_cell_ranges or ():
        if first <= start - top < len(rows) and 0 <= column - left < len(rows[0]) and column - left not in targets:
            for row in rows[start - top + 1 : end - top + 1]:
                row[column - left] = rows[start - top][column - left]


def _column(cells: Sequence[Any], dialect: Dialect) -> pl.Series:
    """Return cells of one type as that type, and any others as text that loses nothing."""
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        return pl.Series(values, dtype=pl.Float64)
    if types == {date, datetime}:
        return pl.Series([datetime.combine(each, time()) if type(each) is date else each for each in values])
    if types in ({str}, {bool}, {date}, {datetime}, {timedelta}):
        return pl.Series(values)
    return pl.Series([text or None for text in _texts(cells, dialect.decimal_mark)], dtype=pl.String)


def _texts(cells: Sequence[Any], decimal_mark: str) -> list[str]:
    numbers = (cell / timedelta(days=1) if isinstance(cell, timedelta) else cell for cell in cells)
    return [
        repr(cell).removesuffix(".0").replace(".", decimal_mark) if isinstance(cell, float) else str(cell)
        for cell in numbers
    ]
