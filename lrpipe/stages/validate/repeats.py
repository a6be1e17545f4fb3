"""`unique` across batches and files, without holding all the keys in memory."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from lrpipe.numeric import Array
from lrpipe.stream.columns import ROW, label
from lrpipe.stream.spill import SpillFile

_ROWS_AT_ONCE = 2_000_000
_FAN_OUT = 64


def find_repeats(keys: SpillFile, unique: Iterable[tuple[str, ...]], scratch: Path) -> dict[tuple[str, ...], Array]:
    """For each set of columns that repeats, the sorted ids of all copies but the first."""
    found: dict[tuple[str, ...], Array] = {}
    for names in unique:
        labels = [label(name) for name in names]

        def frames(labels: list[str] = labels) -> Iterator[pl.DataFrame]:
            return (frame.select(ROW, *labels).drop_nulls() for frame in keys.frames())

        if len(names) > 1 or not _always_rising(frame.to_series(1) for frame in frames()):
            rows = np.sort(np.concatenate([np.zeros(0, np.int64), *_later_copies(frames(), keys.rows, scratch, 0)]))
            found |= {names: rows} if len(rows) else {}
    return found


def _always_rising(parts: Iterable[pl.Series]) -> bool:
    """The usual case for an id, which needs no more than one look."""
    last = None
    for part in filter(len, parts):
        if (last is not None and not last < part[0]) or not (part[:-1] < part[1:]).all():
            return False
        last = part[-1]
    return True


def _later_copies(frames: Iterable[pl.DataFrame], rows: int, scratch: Path, depth: int) -> Iterator[Array]:
    key = pl.struct(pl.exclude(ROW))
    if rows <= _ROWS_AT_ONCE or depth > 3:
        if parts := list(frames):
            yield pl.concat(parts).filter(~key.is_first_distinct())[ROW].to_numpy()
        return
    # Equal keys hash alike, so each share can be searched by itself.
    shares = [SpillFile(scratch, memory=0) for _ in range(min(-(-rows // _ROWS_AT_ONCE) + 1, _FAN_OUT))]
    for frame in frames:
        marked = frame.with_columns(key.hash(depth).alias("\x1fshare") % len(shares))
        for (share,), part in marked.partition_by("\x1fshare", as_dict=True, include_key=False).items():
            shares[share].add(part)
    yield from itertools.chain.from_iterable(
        _later_copies(each.frames(), each.rows, scratch, depth + 1) for each in shares
    )
