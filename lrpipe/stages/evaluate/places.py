"""Where in their files some rows are, which takes reading those parts again."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from lrpipe.inputs.cells import as_numbers
from lrpipe.numeric import Array
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import POSITION, POSITION_BITS, ROW, column
from lrpipe.stream.partition import Partition
from lrpipe.stream.stream import Stream


def located(rows: Stream, ids: Array) -> tuple[pl.DataFrame, list[str]]:
    """Return the rows that have these ids, in that order, and each one's place as a message names it."""

    def may_hold(partition: Partition) -> bool:
        own = ids[ids >> POSITION_BITS == partition.origin.number] & POSITION
        is_within = (own >= partition.first) & (own < partition.first + partition.rows)
        return bool(len(own) if partition.is_estimate else is_within.any())

    some = replace(rows, partitions=tuple(filter(may_hold, rows.partitions)), is_whole=False)
    found: dict[int, tuple[pl.DataFrame, str]] = {}
    for batch in some.batches():
        found |= _chosen(partial(_has_id, ids), len(ids), batch)
        if len(found) == len(ids):
            break
    return pl.concat(found[each][0] for each in ids), [found[each][1] for each in ids]


def first_place(rows: Stream, name: str, value: float) -> str | None:
    """Return the place of the first row that has a value in a column."""

    def is_wanted(frame: pl.DataFrame) -> pl.Series:
        return (as_numbers(column(frame, name)) - value).abs() <= 1e-9 * abs(value)

    return next((place for batch in rows.batches() for _, place in _chosen(is_wanted, 1, batch).values()), None)


def _has_id(ids: Array, frame: pl.DataFrame) -> pl.Series:
    return pl.Series(np.isin(frame[ROW].to_numpy(), ids))


def _chosen(
    is_wanted: Callable[[pl.DataFrame], pl.Series], most: int, batch: Batch
) -> dict[int, tuple[pl.DataFrame, str]]:
    frame = batch.frame.filter(is_wanted(batch.frame)).head(most)
    return {frame[ROW][at]: (frame[at], batch.place(offset)) for at, offset in enumerate(batch.offsets(frame))}
