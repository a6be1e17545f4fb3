"""`unique` across batches and files, without holding all the keys in memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from lrpipe import memory
from lrpipe.inputs.rules import Unique
from lrpipe.numeric import Array
from lrpipe.stream.columns import ROW, label
from lrpipe.stream.spill import SpillFile

NANOSECONDS = "\x1fnanoseconds of "  # before a time's name, labels the digits that its typed value leaves out

_FAN_OUT = 64


def find_repeats(keys: SpillFile, uniques: Iterable[Unique], scratch: Path) -> dict[Unique, Array]:
    """Return the sorted ids of the rows that fail, for each set of columns that has any."""
    found = {}
    for unique in uniques:
        own = partial(_own_keys, unique)
        if len(unique.names) == 1 and _always_rising(own(frame).to_series(1) for frame in keys.frames()):
            continue
        parts = _copies(unique, map(own, keys.frames()), keys.rows, scratch, depth=0)
        rows = np.sort(np.concatenate([np.zeros(0, np.int64), *parts]))
        if len(rows):
            found[unique] = rows
    return found


def _own_keys(unique: Unique, frame: pl.DataFrame) -> pl.DataFrame:
    finer = [NANOSECONDS + name for name in unique.names if NANOSECONDS + name in frame]
    keys = frame[[ROW, *map(label, unique.names), *finer]]
    return keys if unique.nulls_repeat else keys.drop_nulls()


def _always_rising(parts: Iterable[pl.Series]) -> bool:
    """Return whether each key is above the last, which is the usual case for an id and needs no more than one look."""
    last = None
    for part in filter(len, parts):
        if part.null_count() or (last is not None and not last < part[0]) or not (part[:-1] < part[1:]).all():
            return False
        last = part[-1]
    return True


def _copies(unique: Unique, frames: Iterable[pl.DataFrame], rows: int, scratch: Path, depth: int) -> Iterator[Array]:
    key = pl.struct(pl.exclude(ROW))
    if rows <= memory.KEYS_AT_ONCE or depth > 3:
        is_valid = {"first": key.is_first_distinct(), "last": key.is_last_distinct(), None: key.is_unique()}
        if parts := list(frames):
            yield pl.concat(parts).filter(~is_valid[unique.valid_copy])[ROW].to_numpy()
        return
    # Equal keys hash alike, so each share can be searched by itself.
    shares = [SpillFile(scratch, in_memory=0) for _ in range(min(rows // memory.KEYS_AT_ONCE + 2, _FAN_OUT))]
    for frame in frames:
        marked = frame.with_columns(key.hash(depth).alias("\x1fshare") % len(shares))
        for (share,), part in marked.partition_by("\x1fshare", as_dict=True, include_key=False).items():
            shares[share].add(part)
    for each in shares:
        yield from _copies(unique, each.frames(), each.rows, scratch, depth + 1)
