"""JSON Lines: one object to a line. Values are read as text, so that no stray type is lost."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.config.settings import Dialect
from lrpipe.errors import DataError
from lrpipe.io import text, text_table
from lrpipe.io.table import Chunk, Wanted, no_rows, renamed
from lrpipe.io.text import TextFile
from lrpipe.io.text_table import BadLine, TextTable, decoded
from lrpipe.wording import first_line

_BOM = "\ufeff".encode()


@dataclass(frozen=True, kw_only=True)
class JsonLines(TextTable):
    respelt: frozenset[str]  # keys that hold JSON numbers, where text is read with a decimal comma

    def parse(self, wanted: Wanted, numbers: frozenset[str], block: bytes) -> tuple[Chunk, int]:
        block = block.removeprefix(_BOM)
        length = text.count(block, b"\n") + (not block.endswith(b"\n"))
        numbers = frozenset() if self.decimal_comma else numbers
        for typed, is_plain in ((numbers, True), (frozenset[str](), True), (frozenset[str](), False)):
            schema = {self.header[at]: pl.Float64 if name in typed else pl.String for name, at in wanted.items()}
            with suppress(pl.exceptions.PolarsError):
                # Python writes NaN and Infinity, which are not JSON. Written again, they are text.
                content = block if is_plain else "\n".join(map(json.dumps, _objects(block))).encode()
                frame = pl.read_ndjson(content, schema=schema)
                for key in self.respelt.intersection(schema):
                    frame = frame.with_columns(frame[key].str.replace(".", ",", literal=True))
                frame = renamed(frame, {name: frame.columns.index(self.header[at]) for name, at in wanted.items()})
                if frame.height == length:
                    return Chunk(frame, 0), length
                lines = np.flatnonzero([bool(line.strip()) for line in block.split(b"\n")])
                if frame.height == len(lines):
                    return Chunk(frame, lines), length
        raise BadLine(0, "the lines from here on cannot be read as JSON", "Export the file again.")


def _objects(block: bytes) -> Iterator[dict[str, object]]:
    for offset, line in enumerate(decoded(block.split(b"\n"))):
        try:
            if line.strip():
                yield {**json.loads(line, parse_constant=str)}
        except (ValueError, TypeError, RecursionError) as error:
            advice = "JSON Lines holds one whole object on each line. If this is the last, the file may be truncated."
            raise BadLine(offset, f"this is not a JSON object ({first_line(error)})", advice) from None


def open_json_lines(file: TextFile, dialect: Dialect) -> JsonLines:
    recode = file.encoding != "utf-8"
    block = next(file.blocks(0, text_table.HEAD_BYTES, recode), b"")
    if block.removeprefix(_BOM).lstrip().startswith(b"["):
        advice = "Save one object to a line, as pandas does with to_json(orient='records', lines=True)."
        raise DataError(f"{file.name} holds a JSON array, not JSON Lines.", advice)
    try:
        pairs = [pair for each in _objects(block.removeprefix(_BOM)) for pair in each.items()]
    except BadLine as fault:
        raise fault.located(file, 1) from None
    if not pairs:
        raise no_rows(file.name)
    decimal_comma = dialect.decimal_mark == ","
    respelt = frozenset(key for key, value in pairs if isinstance(value, int | float) and decimal_comma)
    return JsonLines(
        name=file.name,
        path=file.path,
        header=list(dict(pairs)),
        file=file,
        recode=recode,
        decimal_comma=decimal_comma,
        row_bytes=len(block) // (block.count(b"\n") or 1),
        respelt=respelt,
    )
