"""What became of every row that was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lrpipe.numeric import Array
from lrpipe.stream.columns import POSITION, POSITION_BITS
from lrpipe.stream.merging import by_key
from lrpipe.stream.partition import Origin


@dataclass(frozen=True)
class RowCounts:
    by_file: Mapping[int, int] = field(default_factory=dict)
    dropped: int = 0
    train: int = 0
    test: int = 0
    extents: Mapping[int, int] = field(default_factory=dict)  # for each file that has rows in use, where the last ends
    test_files: frozenset[int] = frozenset()  # those that have held-out rows
    origins: tuple[Origin, ...] = ()

    @staticmethod
    def of_file(file: int, read: int, dropped: int, train: int, test: int, extent: int) -> "RowCounts":
        extents, test_files = {file: extent} if extent else {}, frozenset([file] if test else [])
        return RowCounts({file: read}, dropped, train, test, extents, test_files)

    def __add__(self, other: "RowCounts") -> "RowCounts":
        counts = self.dropped + other.dropped, self.train + other.train, self.test + other.test
        extents = {**self.extents, **other.extents}
        return RowCounts(by_key(self.by_file, other.by_file), *counts, extents, self.test_files | other.test_files)

    @property
    def read(self) -> int:
        return sum(self.by_file.values())

    @property
    def filtered(self) -> int:
        return self.read - self.dropped - self.train - self.test

    def rows_of(self, file: int) -> int:
        return self.by_file.get(file, 0)

    @cached_property
    def _starts(self) -> Array:
        return np.cumsum([0, *(self.rows_of(origin.number) for origin in self.origins)])

    def numbers(self, ids: Array) -> Array:
        """Row ids as numbers from 0, in source order."""
        return self._starts[ids >> POSITION_BITS] + (ids & POSITION)

    def ids(self, numbers: Array) -> Array:
        """The reverse of `numbers`."""
        files = self._starts.searchsorted(numbers, "right") - 1
        return np.asarray((files << POSITION_BITS) + numbers - self._starts[files])

    def metrics(self) -> dict[str, int]:
        return {f"rows_{name}": getattr(self, name) for name in ("read", "filtered", "dropped", "train", "test")}
