"""A table with columns that its file does not hold: those of its folders, and nulls for those that others have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import polars as pl
import xxhash

from lrpipe.io.table import Numbers, Table, Wanted
from lrpipe.stream.partition import Partition, RawRows


@dataclass(frozen=True, kw_only=True)
class WithConstants(Table):
    inner: Table
    values: Sequence[pl.Series]  # one cell each, for the columns that follow the inner table's

    def head(self, wanted: Wanted) -> RawRows:
        return _completed(self._constants(wanted), list(wanted), self.inner.head(self._own(wanted)))

    def dtypes(self, wanted: Wanted) -> pl.Schema:
        constants = {label: value.dtype for label, value in self._constants(wanted).items()}
        found = {**self.inner.dtypes(self._own(wanted)), **constants}
        return pl.Schema({label: found[label] for label in wanted})

    def partitions(self, wanted: Wanted, numbers: Numbers) -> Sequence[Partition]:
        own, complete = self._own(wanted), partial(_completed, self._constants(wanted), list(wanted))
        partitions = self.inner.partitions(own, replace(numbers, labels=numbers.labels.intersection(own)))
        return [replace(each, read=partial(_read, complete, each.read)) for each in partitions]

    def digest(self) -> str:
        values = repr([each[0] for each in self.values])
        return xxhash.xxh3_128_hexdigest(f"{self.inner.digest()} {values}".encode())

    def _own(self, wanted: Wanted) -> Wanted:
        """Return the wanted columns that the file holds. If there are none, any one tells how many rows it has."""
        return {label: at for label, at in wanted.items() if at < len(self.inner.header)} or {"\x1fany": 0}

    def _constants(self, wanted: Wanted) -> dict[str, pl.Series]:
        own = len(self.inner.header)
        return {label: self.values[at - own].alias(label) for label, at in wanted.items() if at >= own}


def _read(complete: Callable[[RawRows], RawRows], read: Callable[[], Iterator[RawRows]]) -> Iterator[RawRows]:
    return map(complete, read())


def _completed(constants: Mapping[str, pl.Series], labels: list[str], rows: RawRows) -> RawRows:
    height = rows.frame.height
    columns = [constants[each].new_from_index(0, height) if each in constants else rows.frame[each] for each in labels]
    return replace(rows, frame=pl.DataFrame(columns))


def with_constants(table: Table, constants: Mapping[str, pl.Series], are_untyped: bool = False) -> Table:
    if not constants:
        return table
    header = [*table.header, *constants]
    untyped = {*table.untyped, *range(len(table.header), len(header))} if are_untyped else table.untyped
    shared: dict[str, Any] = {field.name: getattr(table, field.name) for field in fields(Table)}
    shared |= {"header": header, "untyped": untyped}
    return WithConstants(**shared, inner=table, values=list(constants.values()))
