"""CSV and its relatives.

Polars parses each block. It pads short rows and trips on stray quotes, so its result is taken only when the
block's lines and separators add up. Python's csv module reads any other block.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.config.settings import Dialect
from lrpipe.io import text
from lrpipe.io.table import Chunk, Wanted, no_rows, renamed
from lrpipe.io.text import TextFile
from lrpipe.io.text_table import BadLine, TextTable, decoded
from lrpipe.numeric import Array
from lrpipe.stream.columns import header_score
from lrpipe.wording import counted, quoted

SEPARATORS = "\t;|,"  # a comma comes last, as the likeliest to be part of a name
TITLE_LINES = 50


@dataclass(frozen=True, kw_only=True)
class Delimited(TextTable):
    width: int  # fields in a row, which a trailing separator makes differ from the header's

    def parse(self, wanted: Wanted, numbers: frozenset[str], block: bytes) -> tuple[Chunk, int]:
        # With a decimal comma, Polars would take a point for the mark too.
        floats = set() if self.decimal_comma and b"." in block else {wanted[name] for name in numbers}
        block = block if block.endswith(b"\n") else block + b"\n"
        rows = block.lstrip(b"\r\n")  # Polars takes the number of fields from the first line
        quote = '"' if b'"' in rows else None
        skipped = block.count(b"\n", 0, len(block) - len(rows))
        for typed in (floats, set[int]()) if floats else (floats,):
            schema = {str(at): pl.Float64 if at in typed else pl.String for at in range(self.width)}
            with suppress(pl.exceptions.PolarsError, OSError):
                marks: dict[str, Any] = {"quote_char": quote, "decimal_comma": self.decimal_comma and bool(typed)}
                frame = pl.read_csv(rows, has_header=False, separator=self.separator, schema=schema, **marks)
                if not (found := self._verified(frame, rows, bool(quote))):
                    break
                chunk, length = found
                return Chunk(renamed(chunk.frame, wanted), chunk.lines + skipped).measured(), length + skipped
        return self._parse_carefully(wanted, block)

    def _verified(self, frame: pl.DataFrame, block: bytes, has_quotes: bool) -> tuple[Chunk, int] | None:
        """The rows that are not blank and the number of lines, if every such row has all its fields."""
        if frame.is_empty() or any(extra.null_count() < frame.height for extra in frame[:, len(self.header) :]):
            return None
        words = [cells for cells in frame if cells.dtype == pl.String] if has_quotes else []
        if any(cells.str.starts_with(" ").any() and cells.str.contains('^ +"').any() for cells in words):
            return None  # Polars takes a quote after a space as part of the value
        blank = _is_blank(frame.to_series(self.width - 1))  # only such a row can be short or blank
        if not blank.any() and not (has_quotes and text.count(block, b"\n") != frame.height):
            return Chunk(frame, 0), frame.height
        for cells in frame:
            blank = blank & _is_blank(cells) if blank.any() else blank
        starts, fields, length = _layout(block, self.separator.encode())
        filled = ~blank.to_numpy()
        if len(starts) != frame.height or (fields[filled] != self.width).any():
            return None
        return Chunk(frame.filter(filled), starts[filled]), length

    def _parse_carefully(self, wanted: Wanted, block: bytes) -> tuple[Chunk, int]:
        records, schema = self._records(block), dict.fromkeys(wanted, pl.String)
        frames, lines = [pl.DataFrame(schema=schema)], list[int]()
        while some := list(islice(records, 2000)):  # as Python's strings, a whole block would take gigabytes
            columns = {name: [fields[at] or None for _, fields in some] for name, at in wanted.items()}
            frames.append(pl.DataFrame(columns, schema))
            lines += (line for line, _ in some)
        return Chunk(pl.concat(frames, rechunk=True), np.array(lines, np.int64)), len(block.splitlines())

    def _records(self, block: bytes) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not blank, after its line."""
        lines = decoded(block.splitlines(keepends=True))
        reader, line, named = _reader(lines, self.separator, strict=True), 0, len(self.header)
        try:
            for fields in reader:
                if any(map(str.strip, fields)):
                    if len(fields) not in (self.width, named) or any(map(str.strip, fields[named:])):
                        raise self._ragged(line, fields)
                    yield line, fields
                line = reader.line_num
        except csv.Error as error:
            advice = 'If the file is truncated, copy it again. A quote inside a quoted field is written "".'
            raise BadLine(line, f"a quoted field is not closed properly ({error})", advice) from None

    def _ragged(self, line: int, fields: list[str]) -> BadLine:
        problem = f"the row has {counted(len(fields), 'field')} and the header has {len(self.header)}"
        if len(fields) > len(self.header):
            advice = f"Put quotes around values that hold {quoted(self.separator)}, or set load.separator."
        else:
            problem += f"; it ends before column {quoted(self.header[len(fields)])}"
            advice = "Complete or remove the row. If it is the last one, the file may be truncated."
        return BadLine(line, f"{problem}: {quoted(self.separator.join(fields))}", advice)


def _layout(block: bytes, separator: bytes) -> tuple[Array, Array, int]:
    """Each row's first line and its number of fields, and the number of lines. Nothing inside quotes counts."""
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
        raise no_rows(file.name)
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
        decimal_comma=dialect.decimal_mark == ",",
        row_bytes=len(lines[-1]),
    )
