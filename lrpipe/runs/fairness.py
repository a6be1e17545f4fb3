"""Whether a run's held-out rows are sure to be none that an earlier model trained on."""

from collections import Counter
from collections.abc import Mapping
from datetime import date
from functools import partial

import numpy as np
import polars as pl

from lrpipe.design.encoding import actual
from lrpipe.model.lineage import checksums_by_day, checksums_by_file, file_checksum, stored_by_day
from lrpipe.model.model import Model
from lrpipe.numeric import Array
from lrpipe.runs.record import Period
from lrpipe.stages.scan import Scan
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import POSITION, POSITION_BITS, ROW
from lrpipe.stream.row_counts import RowCounts
from lrpipe.wording import quoted


def overlap(holder: Model, then: Period | None, new: Model, now: Period, scanned: Scan) -> str | None:
    """Return the reason, if there is one, why the holder's training rows may be among the held-out ones.

    `then` is the period of the holder's run, and `now` is that of this one.
    """
    old, split = holder.lineage.split, new.lineage.split
    same_column = holder.lineage.split_formula == new.lineage.split_formula
    if (old.method, old.column) != (split.method, split.column):
        return f"it was split by {old.method}{f' on {quoted(old.column)}' if old.column else ''}"
    if split.method == "group":
        is_safe = same_column and old.seed == split.seed and split.test <= old.test
        return None if is_safe else "split.seed, split.test or the key has changed"
    if split.method == "time":
        last_time, held_out = holder.lineage.last_time, scanned.times.held_out
        is_safe = same_column and last_time is not None and held_out is not None and held_out[0] > last_time
        return None if is_safe else "its training rows reach into the held-out period"
    if then and "window" in then and "window" in now and then["window"]["column"] == now["window"]["column"]:
        is_safe = _same_on_shared_days(holder, then, now, scanned)
    else:
        is_safe = _same_in_every_file(holder, scanned)
    return None if is_safe else "rows that it was trained from have since moved, changed or changed sides"


def _extents(holder: Model, counts: RowCounts) -> Array:
    """Return, for each of this run's files, how many of its rows the holder's run had."""
    files = holder.lineage.files
    return np.array([files[each.key].rows if each.key in files else 0 for each in counts.origins])


def _old_rows(extents: Array, batch: Batch) -> pl.DataFrame:
    ids = batch.frame[ROW].to_numpy()
    return batch.frame.filter((ids & POSITION) < extents[ids >> POSITION_BITS])


def _same_in_every_file(holder: Model, scanned: Scan) -> bool:
    """Return whether, among the rows that the holder read, this run holds out exactly the ones that it did."""
    counts = scanned.row_counts
    files, numbers = holder.lineage.files, {origin.key: origin.number for origin in counts.origins}
    if any(key not in numbers or counts.rows_of(numbers[key]) < file.rows for key, file in files.items()):
        return False
    sums = scanned.test.total(partial(_by_file, holder, _extents(holder, counts)), "Checking the holder")
    return all(file_checksum(sums, numbers[key]) == file.held_out for key, file in files.items())


def _by_file(holder: Model, extents: Array, batch: Batch) -> Counter[int]:
    old = _old_rows(extents, batch)
    ids, values = old[ROW].to_numpy(), actual(old, holder.layout.basis)
    return Counter(checksums_by_file(ids, values))


def _same_on_shared_days(holder: Model, then: Period, now: Period, scanned: Scan) -> bool:
    """Return whether both runs held out the same rows on the days that are in both of their windows."""
    counts, name = scanned.row_counts, now["window"]["column"]
    first, last = max(then["window"]["first"], now["window"]["first"]), min(then["as_of"], now["as_of"])

    def shared(checksums: Mapping[str, int]) -> dict[str, int]:
        return {day: checksum for day, checksum in checksums.items() if first <= day <= last}

    sums = scanned.test.total(partial(_by_day, holder, _extents(holder, counts), counts, name), "Checking the holder")
    return shared(stored_by_day(sums)) == shared(then["window"]["held_out"])


def _by_day(holder: Model, extents: Array, counts: RowCounts, name: str, batch: Batch) -> Counter[date]:
    old = _old_rows(extents, batch)
    return Counter(checksums_by_day(old, name, actual(old, holder.layout.basis), counts.origins))
