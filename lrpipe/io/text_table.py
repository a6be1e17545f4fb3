"""What CSV and JSON Lines share: a text file whose blocks are parsed side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import polars as pl

from lrpipe import memory
from lrpipe.errors import DataError
from lrpipe.io.table import AS_TEXT, Numbers, Table, Wanted
from lrpipe.io.text import TextFile, without_footer
from lrpipe.stream.partition import Partition, RawRows
from lrpipe.stream.threads import thread_map

HEAD_BYTES = 1_000_000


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
    content: TextFile
    unit: str = "line"
    skip: int = 0  # lines before the first row
    footer: int = 0  # lines after the last
    recode: bool
    decimal_comma: bool
    row_bytes: int  # roughly

    def parse(self, wanted: Wanted, numbers: Numbers, block: bytes) -> tuple[RawRows, int]:
        """Return a block's rows, with lines counted from 0, and its number of lines."""
        raise NotImplementedError

    def is_data(self, line: bytes) -> bool:
        """Return whether a line must be read although it is among the footer's."""
        return False

    def head(self, wanted: Wanted) -> RawRows:
        empty = RawRows(pl.DataFrame(schema=dict.fromkeys(wanted, pl.String)), 0)
        return next(self._read(wanted, AS_TEXT, HEAD_BYTES, 1), empty)

    def dtypes(self, wanted: Wanted) -> pl.Schema:
        return pl.Schema(dict.fromkeys(wanted, pl.String()))

    def partitions(self, wanted: Wanted, numbers: Numbers) -> Sequence[Partition]:
        read = partial(self._read, wanted, numbers, memory.TEXT_BLOCK_BYTES, None)
        return [Partition(read, rows=self.content.path.stat().st_size // self.row_bytes, is_estimate=True)]

    def _read(self, wanted: Wanted, numbers: Numbers, size: int, most: int | None) -> Iterator[RawRows]:
        blocks, line = self.content.blocks(self.skip, size, self.recode), self.skip + 1
        blocks = islice(without_footer(blocks, self.footer, self.is_data) if self.footer else blocks, most)
        try:
            for found, length in thread_map(partial(self.parse, wanted, numbers), blocks):
                yield replace(found, lines=found.lines + line)
                line += length
        except BadLine as fault:
            raise fault.located(self.content, line) from None
