"""A table that is already a frame: the caller's own, or a workbook's sheet."""

from dataclasses import dataclass
from functools import partial

from lrpipe.io.table import HEAD_ROWS, Chunk, Span, Table, Wanted, renamed


@dataclass(frozen=True, kw_only=True)
class InMemory(Table):
    content: Chunk
    unit: str = "row"

    def head(self, wanted: Wanted) -> Chunk:
        return Chunk(renamed(self.content.frame.head(HEAD_ROWS), wanted), self.content.lines)

    def spans(self, wanted: Wanted, numbers: frozenset[str]) -> list[Span]:
        spans, first = [], 0
        for chunk in Chunk(renamed(self.content.frame, wanted), self.content.lines).batches():
            spans.append(Span(partial(iter, [chunk]), first, chunk.frame.height))
            first += chunk.frame.height
        return spans
