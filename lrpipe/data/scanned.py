"""Tables that carry their own types: Parquet, Arrow IPC and Polars frames."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl
import xxhash

from lrpipe.data.table import HEAD_ROWS, Chunk, Span, Table, Wanted, batch_rows, renamed
from lrpipe.errors import DataError
from lrpipe.wording import first_line

_SPAN_CELLS = 22_000_000  # a larger row group is decoded in parts, which costs time and saves memory


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        advice = "Check the URL and the store's credentials." if "://" in name else "Copy or export it again."
        raise DataError(f"{name} is unreadable or truncated: {first_line(error)}.", advice) from error


@dataclass(frozen=True, kw_only=True)
class Scanned(Table):
    scan: Callable[[], pl.LazyFrame]
    groups: Sequence[int] | None = None  # the heights of the parts that can be read alone
    unit: str = "row"
    typed: bool = True

    def head(self, wanted: Wanted) -> Chunk:
        return next(self._slice(wanted, 0, HEAD_ROWS))

    def spans(self, wanted: Wanted, numbers: frozenset[str]) -> list[Span]:
        if self.groups is None:
            return [Span(partial(self._stream, wanted))]
        return [
            Span(partial(self._slice, wanted, first, rows), first, rows, rows * len(wanted))
            for first, rows in _cuts(self.groups, len(wanted))
        ]

    def digest(self) -> str:
        if self.path:
            return super().digest()
        everything = {str(at): at for at in range(len(self.header))}
        return _digest(self.header, (chunk.frame for chunk in self._stream(everything)))

    def _query(self, wanted: Wanted) -> pl.LazyFrame:
        return self.scan().select(pl.nth(at).alias(name) for name, at in wanted.items())

    def _slice(self, wanted: Wanted, first: int, rows: int) -> Iterator[Chunk]:
        with reading(self.name):
            yield Chunk(self._query(wanted).slice(first, rows).collect(), first + 1)

    def _stream(self, wanted: Wanted) -> Iterator[Chunk]:
        first = 1
        with reading(self.name):
            for frame in self._query(wanted).collect_batches(chunk_size=batch_rows(len(wanted)) // 2):
                yield Chunk(frame, first)
                first += frame.height


def _cuts(groups: Sequence[int], columns: int) -> Iterator[tuple[int, int]]:
    """Whole row groups, joined up to about a batch."""
    first = rows = 0
    for at, height in enumerate(groups):
        rows += height
        if at + 1 == len(groups) or rows + groups[at + 1] > 1.1 * batch_rows(columns):
            step = math.ceil(rows / math.ceil(rows * columns / _SPAN_CELLS)) if rows else 1
            yield from ((first + start, min(step, rows - start)) for start in range(0, rows, step))
            first, rows = first + rows, 0


def open_scan(name: str, scan: Callable[[], pl.LazyFrame]) -> Scanned:
    with reading(name):
        return Scanned(name=name, header=scan().collect_schema().names(), scan=scan)


def open_ipc(name: str, path: Path) -> Scanned:
    """In slices, since one long scan keeps the whole file mapped."""
    table = open_scan(name, partial(pl.scan_ipc, path, glob=False))
    with reading(name):
        whole, rest = divmod(table.scan().select(pl.len()).collect().item(), 2**16)
    return replace(table, path=path, groups=[2**16] * whole + [rest])


def open_parquet(name: str, path: Path) -> Scanned:
    from pyarrow import parquet  # Polars does not tell where row groups start

    table = open_scan(name, partial(pl.scan_parquet, path, glob=False, hive_partitioning=False))
    with reading(name):
        metadata = parquet.read_metadata(path)
    return replace(table, path=path, groups=[metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)])


@dataclass(frozen=True, kw_only=True)
class InMemory(Table):
    content: Chunk
    unit: str = "row"

    def head(self, wanted: Wanted) -> Chunk:
        return Chunk(renamed(self.content.frame.head(HEAD_ROWS), wanted), self.content.lines)

    def spans(self, wanted: Wanted, numbers: frozenset[str]) -> list[Span]:
        spans, first = [], 0
        for chunk in Chunk(renamed(self.content.frame, wanted), self.content.lines).slices(batch_rows(len(wanted))):
            spans.append(Span(partial(iter, [chunk]), first, chunk.frame.height))
            first += chunk.frame.height
        return spans

    def digest(self) -> str:
        if self.path:
            return super().digest()
        frame = renamed(self.content.frame, {str(at): at for at in range(len(self.header))})
        return _digest(self.header, frame.iter_slices(1_000_000))


def _digest(header: Sequence[str], frames: Iterator[pl.DataFrame]) -> str:
    """For data with no file to hash. Polars' row hashes are stable only within one of its versions."""
    digest = xxhash.xxh3_128(repr(list(header)).encode())
    for frame in frames:
        digest.update(frame.select(pl.exclude(pl.Object)).hash_rows().to_numpy().tobytes())
    return digest.hexdigest()
