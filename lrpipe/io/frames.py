"""Tables that are handed over in Python: Polars and pandas frames, and dicts of columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import polars as pl
import xxhash

from lrpipe import unstable
from lrpipe.errors import ConfigError, DataError
from lrpipe.io.arrow import as_series
from lrpipe.io.header import refuse_duplicates
from lrpipe.io.spilled import Spiller
from lrpipe.io.table import HEAD_ROWS, Numbers, Table, Wanted, reading, renamed, row_hashes
from lrpipe.stream.partition import Partition, RawRows

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pl.DataFrame | pl.LazyFrame | pd.DataFrame | Mapping[str, Any]"

_NAME = "the frame"
_LAZY_ADVICE = "Check the query, and the files that it scans."


@dataclass(frozen=True, kw_only=True)
class InMemory(Table):
    """The caller's own frame, or a workbook's sheet."""

    content: RawRows

    def head(self, wanted: Wanted) -> RawRows:
        return RawRows(renamed(self.content.frame.head(HEAD_ROWS), wanted), self.content.lines)

    def partitions(self, wanted: Wanted, numbers: Numbers) -> Sequence[Partition]:
        partitions, first = [], 0
        for rows in RawRows(renamed(self.content.frame, wanted), self.content.lines).in_batches():
            partitions.append(Partition(partial(iter, [rows]), first, rows.frame.height))
            first += rows.frame.height
        return partitions

    def digest(self) -> str:
        if self.file:
            return self.file.digest()
        digest = xxhash.xxh3_128(repr(list(self.header)).encode())
        for rows in RawRows(
            renamed(self.content.frame, {str(at): at for at in range(len(self.header))}), 1
        ).in_batches():
            digest.update(row_hashes(rows.frame))
        return digest.hexdigest()


def open_frame(data: Frame, scratch: Path) -> Table:
    if not isinstance(data, pl.LazyFrame):
        frame = as_polars(data)
        return InMemory(name=_NAME, header=frame.columns, content=RawRows(frame, 1))
    spiller = Spiller(scratch)
    with reading(_NAME, _LAZY_ADVICE):
        query = data.select(pl.exclude(pl.Object))  # which no file can hold, and no model can use
        unstable.sink_batches(query, spiller.add)
        return spiller.table(_NAME, query.collect_schema().names())


def as_polars(data: Frame) -> pl.DataFrame:
    """Return any kind of frame as a Polars one. A pandas index becomes columns only if it has a name."""
    if isinstance(data, pl.DataFrame):
        return data
    if isinstance(data, pl.LazyFrame):
        with reading(_NAME, _LAZY_ADVICE):
            return data.collect()
    if not isinstance(data, Mapping):
        if not hasattr(data, "reset_index") or not hasattr(data, "columns"):
            problem = f"the data is a {type(data).__module__}.{type(data).__name__}."
            raise ConfigError(
                problem, "Pass a Polars or pandas frame, a dict of columns, or a dict of one row's values."
            )
        levels = [name for name in data.index.names if name is not None and name not in data.columns]
        data = data.reset_index(levels) if levels else data
    pairs = list(data.items())
    indexes = [values.index for _, values in pairs if hasattr(values, "reindex")]
    if any(isinstance(values, Mapping) for _, values in pairs) or not all(
        map(indexes[0].equals, indexes) if indexes else ()
    ):
        problem = f"{_NAME}: its columns are dicts, or pandas series with unlike indexes, so their rows may not match."
        raise DataError(problem, "Pass pandas.DataFrame(data), which aligns them.")
    refuse_duplicates([str(name) for name, _ in pairs], _NAME)
    columns = [_column(values).alias(str(name)) for name, values in pairs]
    for each in columns:
        if len(each) != len(columns[0]):
            sizes = f"{each.name!r} has {len(each):,} values, and {columns[0].name!r} has {len(columns[0]):,}"
            raise DataError(f"{_NAME}: column {sizes}.", "Give every column one value for each row.")
    return pl.DataFrame(columns)


def _column(values: Any) -> pl.Series:
    """Return a column, or a lone value as a column of one row. Values of mixed types become text, losing nothing."""
    import pyarrow as pa

    if isinstance(values, pl.Series):
        return values
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    if str(getattr(values, "dtype", "")) == "category":  # its values are labels, even if they are numbers or ranges
        values = values.map(str, na_action="ignore")
    try:
        return as_series(pa.array(values, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        gaps = values.isna() if hasattr(values, "isna") else [each is None or each != each for each in values]
        return pl.Series([None if gap else str(each) for each, gap in zip(values, gaps, strict=True)], dtype=pl.String)
