"""CSV and its relatives.

Polars parses each block. It pads short rows, keeps blank ones and trips on stray quotes, so its result is
taken only when the block's lines and separators add up. Python's csv module reads any other block.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.config.settings import Dialect
from lrpipe.data import text
from lrpipe.data.columns import header_score
from lrpipe.data.table import Chunk, Span, Table, Wanted, renamed
from lrpipe.data.text import BadLine, TextFile
from lrpipe.errors import DataError
from lrpipe.wording import counted, quoted

SEPARATORS = "\t;|,"  # a comma comes last, as the likeliest to be part of a name
TITLE_LINES = 50


@dataclass(frozen=True, kw_only=True)
class Delimited(Table):
    file: TextFile
    skip: int  # lines before the first row
    width: int  # fields in a row, which a trailing separator makes differ from the header's
    recode: bool
    row_bytes: int

    def head(self, wanted: Wanted) -> Chunk:
        empty = Chunk(pl.DataFrame(schema=dict.fromkeys(wanted, pl.String)), 0)
        return next(self._read(wanted, frozenset(), text.HEAD_BYTES, 1), empty)

    def spans(self, wanted: Wanted, numbers: frozenset[str]) -> list[Span]:
        read = partial(self._read, wanted, numbers, text.BLOCK_BYTES, None)
        return [Span(read, rows=self.file.path.stat().st_size // self.row_bytes)]

    def _read(self, wanted: Wanted, numbers: frozenset[str], size: int, most: int | None) -> Iterator[Chunk]:
        blocks = islice(self.file.blocks(self.skip, size, self.recode), most)
        return text.parsed(self.file, blocks, partial(self._parse, wanted, numbers), self.skip + 1)

    def _parse(self, wanted: Wanted, numbers: frozenset[str], block: bytes) -> tuple[Chunk, int]:
        floats = {wanted[name] for name in numbers}
        rows = block.rstrip(b"\r\n") + b"\n" if block.endswith((b"\n\n", b"\n\r\n")) or block[-1] != 10 else block
        for typed in (floats, set[int]()) if floats else (floats,):
            schema = {str(at): pl.Float64 if at in typed else pl.String for at in range(self.width)}
            with suppress(pl.exceptions.PolarsError, OSError):
                frame = pl.read_csv(rows, has_header=False, separator=self.separator, schema=schema)
                if not self._is_regular(frame, rows):
                    break
                length = frame.height if rows is block else text.count(block, b"\n")
                return Chunk(renamed(frame, wanted), 0), length
        return self._parse_carefully(wanted, block)

    def _is_regular(self, frame: pl.DataFrame, block: bytes) -> bool:
        """Whether every line gave one row, with all its fields and something in them."""
        separator, has_quotes = self.separator.encode(), b'"' in block
        if frame.height == 0 or any(extra.null_count() < frame.height for extra in frame[:, len(self.header) :]):
            return False
        if has_quotes and (text.count(block, b"\n") != frame.height or separator + b' "' in block):
            return False
        if _is_blank(frame.to_series(self.width - 1)).any():  # only then can a row be short or blank
            words = [each for each in frame if each.dtype == pl.String] if has_quotes else []
            quoted_ones = sum(each.str.count_matches(self.separator, literal=True).sum() for each in words)
            if text.count(block, separator) - quoted_ones != frame.height * (self.width - 1):
                return False
            for each in range(self.width):
                frame = frame.filter(_is_blank(frame.to_series(each)))
                if frame.is_empty():
                    return True
            return False
        return True

    def _parse_carefully(self, wanted: Wanted, block: bytes) -> tuple[Chunk, int]:
        reader = _reader(io.StringIO(text.decoded(block), newline=""), self.separator, strict=True)
        rows, lines, line, named = [], [], 0, len(self.header)
        try:
            for fields in reader:
                if any(map(str.strip, fields)):
                    if len(fields) not in (self.width, named) or any(map(str.strip, fields[named:])):
                        raise self._ragged(line, fields)
                    rows.append(fields)
                    lines.append(line)
                line = reader.line_num
        except csv.Error as error:
            advice = 'If the file is truncated, copy it again. A quote inside a quoted field is written "".'
            raise BadLine(line, f"a quoted field is not closed properly ({error})", advice) from None
        columns = {name: [row[at] or None for row in rows] for name, at in wanted.items()}
        return Chunk(pl.DataFrame(columns, dict.fromkeys(wanted, pl.String)), np.array(lines, np.int64)), line

    def _ragged(self, line: int, fields: list[str]) -> BadLine:
        problem = f"the row has {counted(len(fields), 'field')} and the header has {len(self.header)}"
        if len(fields) > len(self.header):
            advice = f"Put quotes around values that hold {quoted(self.separator)}, or set load.separator."
        else:
            problem += f"; it ends before column {quoted(self.header[len(fields)])}"
            advice = "Complete or remove the row. If it is the last one, the file may be truncated."
        return BadLine(line, f"{problem}: {quoted(self.separator.join(fields))}", advice)


def _is_blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") == "" if cells.dtype == pl.String else cells.is_null()


def _reader(lines: Sequence[str] | io.StringIO, separator: str, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LINE_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _sniff(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff(line[:2000], SEPARATORS).delimiter
    except csv.Error:  # one column has no separator
        return ","


def is_units_row(fields: Sequence[str | None]) -> bool:
    """A row of data is never passed over, as when a model meets a file that has no units row."""
    return not any(re.fullmatch(r"[-+]?[\d.,]*\d", (field or "").strip()) for field in fields)


def open_delimited(file: TextFile, dialect: Dialect, names: Sequence[str]) -> Delimited:
    lines = file.first_lines(dialect.skip_lines, 2 * TITLE_LINES)
    found = []
    for start, line in enumerate(lines[:TITLE_LINES]):
        if line.strip(f" \r\n{SEPARATORS}"):
            separator = dialect.separator or _sniff(line)
            reader = _reader(lines[start:], separator)
            header = next(reader)
            found.append((header_score(header, names), -start, header, separator, start + reader.line_num))
            if found[-1][0] == (len(names), True):
                break
    if not found:
        raise DataError(f"{file.name} has no rows.", "Check the export that made it, and load.skip_lines.")
    *_, header, separator, end = max(found)
    if dialect.units_row and lines[end:] and is_units_row(next(_reader(lines[end:], separator))):
        end += 1
    header = header[: max((at + 1 for at, name in enumerate(header) if name.strip()), default=1)]
    widths = Counter(len(row) for row in _reader(lines[end:], separator) if any(map(str.strip, row)))
    return Delimited(
        name=file.name,
        path=file.path,
        header=header,
        separator=separator,
        file=file,
        skip=dialect.skip_lines + end,
        width=max(len(header), max(sorted(widths), key=widths.__getitem__, default=0)),
        recode=file.encoding != "utf-8" or any(line.endswith("\r") for line in lines),
        row_bytes=len(lines[-1]),
    )
