"""Ruling out the files of a lake that lie outside a window of dates, without decoding them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, Protocol
from urllib.parse import unquote

from lrpipe.io.files import File
from lrpipe.io.header import Header

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_EPOCH = date(1970, 1, 1)
_IN_A_DAY = {"milliseconds": 86_400 * 10**3, "microseconds": 86_400 * 10**6, "nanoseconds": 86_400 * 10**9}

Days = tuple[date, date]  # a first day and a last


class Pruning(Protocol):
    """What the listing of files asks of a window."""

    @property
    def stored_column(self) -> str | None:
        """The column of dates, if a file's own statistics of it can be taken at their word."""

    def days_of(self, folders: Sequence[Mapping[str, str | None]]) -> list[Days | None]:
        """Return the days that the rows under each folder can have, where its `key=value` names tell."""

    def rules_out(self, days: Days | None) -> bool: ...


def folder_values(path: str) -> dict[str, str | None]:
    """Return what the `key=value` folders above a file give it."""
    pairs = (folder.partition("=") for folder in path.split("/")[:-1])
    return {
        unquote(name): None if value == _NULL_PARTITION else unquote(value)
        for name, equals, value in pairs
        if name and equals
    }


def days_in_parquet(file: File, column: str) -> Days | None:
    """Return the first and last day that a Parquet file's footer gives for a column, if it gives them."""
    import pyarrow
    from pyarrow import parquet

    # A file that cannot be ruled out is opened next, which says what is wrong with it.
    with suppress(pyarrow.ArrowException, OSError, ValueError, OverflowError), file.open() as stream:
        metadata = parquet.read_metadata(stream)
        places = _places(tuple(each.path for each in metadata.schema), column)
        if len(places) != 1:
            return None
        groups = (metadata.row_group(at) for at in range(metadata.num_row_groups))
        days = [day for group in groups if group.num_rows for day in _ends(group.column(places[0]).statistics)]
        return (min(days), max(days)) if days else None
    return None


@lru_cache(maxsize=16)
def _places(names: tuple[str, ...], column: str) -> Sequence[int]:
    return Header(names).places(column)


def _ends(statistics: Any) -> Days:
    """Return a row group's first and last day in UTC, or raise a `ValueError`."""
    if statistics is None or not statistics.has_min_max:
        raise ValueError("no statistics")
    low, high, kind = statistics.min_raw, statistics.max_raw, statistics.logical_type
    if kind.type == "STRING":
        return days_between(low.decode(), high.decode())
    units = [count for name, count in _IN_A_DAY.items() if kind.type == "TIMESTAMP" and name in str(kind)]
    (in_a_day,) = [1] if kind.type == "DATE" else units
    return _EPOCH + timedelta(low // in_a_day), _EPOCH + timedelta(high // in_a_day)


def days_between(low: str, high: str) -> Days:
    """Return the days of the ISO dates or times that sort between two. A time's zone may move it by a day."""
    if low[4:8:3] != "--" or high[4:8:3] != "--":
        raise ValueError("not ISO dates")
    margin = timedelta(days=0 if len(low) == len(high) == 10 else 1)
    return date.fromisoformat(low[:10]) - margin, date.fromisoformat(high[:10]) + margin
