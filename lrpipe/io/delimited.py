"""CSV and its relatives.

Polars parses each block. It pads short rows and trips on stray quotes, so its result is taken only when the
block's lines and separators add up. Python's csv module reads any other block.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.io import text
from lrpipe.io.files import File
from lrpipe.io.header import TITLE_LINES, header_score, is_full_row, is_units_row, refuse_headerless
from lrpipe.io.table import Numbers, Request, Table, Wanted, no_rows, renamed
from lrpipe.io.text import TextFile
from lrpipe.io.text_table import BadLine, TextTable, decoded
from lrpipe.numeric import Array
from lrpipe.stream.partition import RawRows
from lrpipe.wording import counted, quoted

SEPARATORS = "\t;|,"  # a comma comes last, as the likeliest to be part of a name
_FOOTER_LINES = 20  # a fault this near the end may be a note under the table


@dataclass(frozen=True, kw_only=True)
class Delimited(TextTable):
    separator: str
    may_lack_footer: bool
    width: int  # fields in a row, which a trailing separator makes differ from the header's

    def is_data(self, line: bytes) -> bool:
        fields: list[str] = next(_reader([line.decode(errors="replace").strip()], self.separator), [])
        return self.may_lack_footer and is_full_row(fields, len(self.header))

    def parse(self, wanted: Wanted, numbers: Numbers, block: bytes) -> tuple[RawRows, int]:
        # With a decimal comma, Polars would take a point for the mark too.
        has_doubtful_point = (self.decimal_comma or not numbers.trust_points) and b"." in block
        floats = set() if has_doubtful_point else {wanted[name] for name in numbers.labels}
        block = block if block.endswith(b"\n") else block + b"\n"
        rows = block.lstrip(b"\r\n")  # Polars takes the number of fields from the first line
        quote = '"' if b'"' in rows else None
        skipped = block.count(b"\n", 0, len(block) - len(rows))
        for typed in (floats, set[int]()) if floats else (floats,):
            schema = {str(at): pl.Float64 if at in typed else pl.String for at in range(self.width)}
            with suppress(pl.exceptions.PolarsError, OSError):
                marks: dict[str, Any] = {"quote_char": quote, "decimal_comma": self.decimal_comma and bool(typed)}
                frame = pl.read_csv(rows, has_header=False, separator=self.separator, schema=schema, **marks)
                if not (verified := self._verified(frame, rows, bool(quote))):
                    break
                found, length = verified
                return RawRows(renamed(found.frame, wanted), found.lines + skipped).with_bounds(), length + skipped
        return self._parse_carefully(wanted, block)

    def _verified(self, frame: pl.DataFrame, block: bytes, has_quotes: bool) -> tuple[RawRows, int] | None:
        """Return the rows that are not blank and the number of lines, if every such row has all its fields."""
        if frame.is_empty() or any(extra.null_count() < frame.height for extra in frame[:, len(self.header) :]):
            return None
        words = [cells for cells in frame if cells.dtype == pl.String] if has_quotes else []
        if any(cells.str.starts_with(" ").any() and cells.str.contains('^ +"').any() for cells in words):
            return None  # Polars takes a quote after a space as part of the value
        blank = _is_blank(frame.to_series(self.width - 1))  # only such a row can be short or blank
        if not blank.any() and not (has_quotes and text.count(block, b"\n") != frame.height):
            return RawRows(frame, 0), frame.height
        for cells in frame:
            blank = blank & _is_blank(cells) if blank.any() else blank
        starts, fields, length = _layout(block, self.separator.encode())
        filled = ~blank.to_numpy()
        if len(starts) != frame.height or (fields[filled] != self.width).any():
            return None
        return RawRows(frame.filter(filled), starts[filled]), length

    def _parse_carefully(self, wanted: Wanted, block: bytes) -> tuple[RawRows, int]:
        records, schema = self._records(block), dict.fromkeys(wanted, pl.String)
        frames, lines = [pl.DataFrame(schema=schema)], list[int]()
        while some := list(islice(records, 2000)):  # as Python's strings, a whole block would take gigabytes
            columns = {name: [fields[at] or None for _, fields in some] for name, at in wanted.items()}
            frames.append(pl.DataFrame(columns, schema))
            lines += (line for line, _ in some)
        return RawRows(pl.concat(frames, rechunk=True), np.array(lines, np.int64)), len(block.splitlines())

    def _records(self, block: bytes) -> Iterator[tuple[int, list[str]]]:
        """Yield each row that is not blank, after its line."""
        lines = block.splitlines(keepends=True)
        reader, line, named = _reader(decoded(lines), self.separator, strict=True), 0, len(self.header)
        try:
            for fields in reader:
                if any(map(str.strip, fields)):
                    if len(fields) not in (self.width, named) or any(map(str.strip, fields[named:])):
                        raise self._ragged(line, fields, len(b"".join(lines[line:]).rstrip(text.BLANK).splitlines()))
                    yield line, fields
                line = reader.line_num
        except csv.Error as error:
            advice = 'If the file is truncated, copy it again. A quote inside a quoted field is written "".'
            raise BadLine(line, f"a quoted field is not closed properly ({error})", advice) from None

    def _ragged(self, line: int, fields: list[str], lines_left: int) -> BadLine:
        problem = f"the row has {counted(len(fields), 'field')} and the header has {len(self.header)}"
        if len(fields) > len(self.header):
            advice = f"Put quotes around values that hold {quoted(self.separator)}, or set load.separator."
        else:
            problem += f"; it ends before column {quoted(self.header[len(fields)])}"
            advice = "Complete or remove the row. If it is the last one, the file may be truncated."
        if lines_left <= _FOOTER_LINES:
            advice += f" If it starts a note under the table, set load.skip_footer: {self.footer + lines_left}."
        return BadLine(line, f"{problem}: {quoted(self.separator.join(fields))}", advice)


def _layout(block: bytes, separator: bytes) -> tuple[Array, Array, int]:
    """Return each row's first line and its number of fields, and the number of lines. Nothing inside quotes counts."""
    content = np.frombuffer(block, np.uint8)
    breaks, is_separator = np.flatnonzero(content == ord("\n")), content == separator[0]
    ends = np.arange(len(breaks))
    if b'"' in block:
        outside = ~np.logical_xor.accumulate(content == ord('"'))
        ends, is_separator = ends[outside[breaks]], is_separator & outside
    fields = np.diff(np.searchsorted(np.flatnonzero(is_separator), breaks[ends]), prepend=0) + 1
    return np.append(0, ends + 1)[:-1], fields, len(breaks)


def _is_blank(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().fill_null("") == "" if cells.dtype == pl.String else cells.is_null()


def _reader(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 4 * limits.LINE_BYTES))
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


@lru_cache(maxsize=8)  # the files of a folder mostly have one header
def _sniff(line: str) -> str:
    if re.fullmatch(r'"[^"]*"( "[^"]*")+\s*', line):  # as R's write.table writes it
        return " "
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATORS)
    try:
        return sniffer.sniff(line[:2000], SEPARATORS).delimiter
    except csv.Error:  # one column has no separator
        return ","


def open_delimited(file: File, request: Request) -> Table:
    content, dialect = TextFile.of(file, request), request.dialect
    lines = content.first_lines(dialect.skip_lines, 2 * TITLE_LINES)
    header, separator, end = _find_header(lines, request, file.name)
    refuse_headerless(header, request.names, file.name)
    for _ in range(dialect.units_row):
        reader = _reader(lines[end:], separator)
        if (row := next(reader, None)) is not None and is_units_row(row):
            end += reader.line_num
    rows = [row for row in _reader(lines[end:], separator) if any(map(str.strip, row))]
    widths = Counter(map(len, rows))
    width = max(sorted(widths), key=widths.__getitem__, default=0)
    if width == len(header) + 1 and _has_row_names(rows, lines[end:], separator):
        header = ["", *header]
    return Delimited(
        name=file.name,
        header=header,
        file=file,
        untyped=range(len(header)),
        separator=separator,
        is_copy=content.is_copy,
        content=content,
        skip=dialect.skip_lines + end,
        may_lack_footer=request.is_one_of_many,
        footer=dialect.skip_footer,
        width=max(len(header), width),
        recode=content.encoding != "utf-8" or any(line.endswith("\r") for line in lines),
        decimal_comma=dialect.decimal_mark == ",",
        row_bytes=len(lines[-1]),
    )


def _find_header(lines: list[str], request: Request, name: str) -> tuple[list[str], str, int]:
    """Return the header's names, its separator, and the number of lines up to its end."""
    found = []
    for start, line in enumerate(lines[:TITLE_LINES]):
        if line.strip(f" \r\n{SEPARATORS}"):
            separator = request.dialect.separator or _sniff(line)
            reader = _reader(lines[start:], separator)
            header = next(reader)
            score = header_score(header, request.names)
            found.append((score, -start, header, separator, start + reader.line_num))
            if score == (len(request.names), True):
                break
    if not found:
        raise no_rows(name)
    _, _, header, separator, end = max(found)
    last = max((at for at, field in enumerate(header) if field.strip()), default=0)
    return header[: last + 1], separator, end


def _has_row_names(rows: list[list[str]], lines: list[str], separator: str) -> bool:
    """Whether rows that are one field longer than the header start with R's row names, which have no heading.

    R quotes them by default. Bare and before a comma, one could as well be the start of a value such as 1,5.
    """
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not any(row[-1].strip() for row in rows):
        return False
    are_quoted = lines[0].startswith('"')
    are_counted = names == [str(number) for number in range(1, len(names) + 1)]
    return are_quoted or (separator != "," and (are_counted or is_units_row(names)))
