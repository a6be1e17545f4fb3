"""JSON Lines: one object to a line. Values are read as text, so that no stray type is lost."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.errors import DataError
from lrpipe.io import text, text_table
from lrpipe.io.files import File
from lrpipe.io.header import header_score
from lrpipe.io.table import Numbers, Request, Table, Wanted, no_rows, renamed
from lrpipe.io.text import TextFile
from lrpipe.io.text_table import BadLine, TextTable, decoded
from lrpipe.stream.partition import RawRows
from lrpipe.stream.threads import thread_map
from lrpipe.wording import first_line

_BOM = "\ufeff".encode()


@dataclass(frozen=True, kw_only=True)
class JsonLines(TextTable):
    def parse(self, wanted: Wanted, numbers: Numbers, block: bytes) -> tuple[RawRows, int]:
        block, length = block.removeprefix(_BOM), _lines_in(block)
        frame = None
        if not self.decimal_comma:
            frame = self._read_json(block, wanted, numbers.labels)
        if frame is None:  # Python writes NaN and Infinity, which are not JSON. Written again, they are text.
            rewritten = "\n".join(map(json.dumps, _objects(block, self.decimal_comma))).encode()
            frame = self._read_json(rewritten, wanted, frozenset())
        if frame is not None:
            if frame.height == length:
                return RawRows(frame, 0), length
            lines = np.flatnonzero([bool(line.strip()) for line in block.split(b"\n")])
            if frame.height == len(lines):
                return RawRows(frame, lines), length
        raise BadLine(0, "the lines from here on cannot be read as JSON", "Export the file again.")

    def _read_json(self, block: bytes, wanted: Wanted, floats: frozenset[str]) -> pl.DataFrame | None:
        """Return a block's rows, with the `floats` as such if they all are, or None if Polars cannot read it."""
        schema = {self.header[at]: pl.Float64 if label in floats else pl.String for label, at in wanted.items()}
        try:
            frame = pl.read_ndjson(block, schema=schema) if block.strip() else pl.DataFrame(schema=schema)
        except pl.exceptions.PolarsError:
            return self._read_json(block, wanted, frozenset()) if floats else None
        return renamed(frame, {label: frame.columns.index(self.header[at]) for label, at in wanted.items()})


def _lines_in(block: bytes) -> int:
    return text.count(block, b"\n") + (not block.endswith(b"\n"))


def _objects(block: bytes, decimal_comma: bool = False) -> Iterator[dict[str, object]]:
    """Yield each line's object. With `decimal_comma`, JSON's own numbers are spelt as the file's text is."""
    parse_float = (lambda number: number.replace(".", ",")) if decimal_comma else None
    loads = partial(json.loads, parse_constant=str, parse_float=parse_float)
    for offset, line in enumerate(decoded(block.split(b"\n"))):
        try:
            if line.strip():
                yield {**loads(line)}
        except (ValueError, TypeError, RecursionError) as error:
            advice = "JSON Lines holds one whole object on each line. If this is the last, the file may be truncated."
            raise BadLine(offset, f"this is not a JSON object ({first_line(error)})", advice) from None


def _keys(block: bytes) -> tuple[list[str], int]:
    """Return the keys in a block, and its number of lines."""
    block = block.removeprefix(_BOM)
    with suppress(pl.exceptions.PolarsError):
        return pl.scan_ndjson(block, infer_schema_length=None).collect_schema().names(), _lines_in(block)
    return [key for each in _objects(block) for key in each], _lines_in(block)


def _header(content: TextFile, blocks: Iterator[bytes]) -> list[str]:
    keys, line = dict[str, None](), 1
    try:
        for found, length in thread_map(_keys, blocks):
            keys |= dict.fromkeys(found)
            line += length
    except BadLine as fault:
        raise fault.located(content, line) from None
    return list(keys)


def open_json_lines(file: File, request: Request) -> Table:
    content, dialect = TextFile.of(file, request), request.dialect
    recode = content.encoding != "utf-8"
    head = next(content.blocks(0, text_table.HEAD_BYTES, recode), b"")
    if head.removeprefix(_BOM).lstrip().startswith(b"["):
        advice = "Save one object to a line, as pandas does with to_json(orient='records', lines=True)."
        raise DataError(f"{file.name} holds a JSON array, not JSON Lines.", advice)
    header = _header(content, iter([head]))
    if request.every_column or header_score(header, request.names)[0] < len(request.names):
        header = _header(content, content.blocks(0, memory.TEXT_BLOCK_BYTES // 4, recode))  # a key may come late
    if not header:
        raise no_rows(file.name)
    return JsonLines(
        name=file.name,
        header=header,
        file=file,
        untyped=range(len(header)),
        is_copy=content.is_copy,
        content=content,
        recode=recode,
        decimal_comma=dialect.decimal_mark == ",",
        row_bytes=len(head) // _lines_in(head),
    )
