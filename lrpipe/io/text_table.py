"""What CSV and JSON Lines share: a text file whose blocks are parsed side by side."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import polars as pl

from lrpipe.errors import DataError
from lrpipe.io.table import Chunk, Span, Table, Wanted
from lrpipe.io.text import TextFile
from lrpipe.stream.threads import thread_map

HEAD_BYTES = 1_000_000
BLOCK_BYTES = 28_000_000


class BadLine(Exception):
    """A fault in a block, at a line counted from the block's start. With no problem, it is a bad byte."""

    def __init__(self, offset: int, problem: str = "", advice: str = "") -> None:
        self.offset, self.problem, self.advice = offset, problem, advice

    def located(self, file: TextFile, first: int) -> DataError:
        if not self.problem:
            return file.undecodable(first + self.offset)
        return DataError(f"{file.name}, line {first + self.offset:,}: {self.problem}.", self.advice)


def decoded(lines: list[bytes]) -> Iterator[str]:
    for offset, line in enumerate(lines):
        try:
            yield line.decode()
        except UnicodeDecodeError:
            raise BadLine(offset) from None


@dataclass(frozen=True, kw_only=True)
class TextTable(Table):
    file: TextFile
    skip: int = 0  # lines before the first row
    recode: bool
    decimal_comma: bool
    row_bytes: int  # roughly

    def parse(self, wanted: Wanted, numbers: frozenset[str], block: bytes) -> tuple[Chunk, int]:
        """A block's rows, with lines counted from 0, and its number of lines."""
        raise NotImplementedError

    def head(self, wanted: Wanted) -> Chunk:
        empty = Chunk(pl.DataFrame(schema=dict.fromkeys(wanted, pl.String)), 0)
        return next(self._read(wanted, frozenset(), HEAD_BYTES, 1), empty)

    def dtypes(self, wanted: Wanted) -> pl.Schema:
        return pl.Schema(dict.fromkeys(wanted, pl.String()))

    def spans(self, wanted: Wanted, numbers: frozenset[str]) -> list[Span]:
        read = partial(self._read, wanted, numbers, BLOCK_BYTES, None)
        return [Span(read, rows=self.file.path.stat().st_size // self.row_bytes)]

    def _read(self, wanted: Wanted, numbers: frozenset[str], size: int, most: int | None) -> Iterator[Chunk]:
        blocks, line = islice(self.file.blocks(self.skip, size, self.recode), most), self.skip + 1
        try:
            for chunk, length in thread_map(partial(self.parse, wanted, numbers), blocks):
                yield replace(chunk, lines=chunk.lines + line)
                line += length
        except BadLine as fault:
            raise fault.located(self.file, line) from None
