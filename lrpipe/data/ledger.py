"""What became of every row that was read."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lrpipe.data.columns import POSITION, POSITION_BITS
from lrpipe.data.stream import Origin
from lrpipe.data.totals import Tail
from lrpipe.numeric import Array


@dataclass(frozen=True)
class Ledger:
    by_file: Counter[int] = field(default_factory=Counter)
    dropped: int = 0
    train: int = 0
    test: int = 0
    tails: Mapping[int, Tail] = field(default_factory=dict)
    origins: tuple[Origin, ...] = ()

    def __add__(self, other: "Ledger") -> "Ledger":
        counts = self.dropped + other.dropped, self.train + other.train, self.test + other.test
        tails = {file: self.tails[file] + tail if file in self.tails else tail for file, tail in other.tails.items()}
        return Ledger(self.by_file + other.by_file, *counts, {**self.tails, **tails}, self.origins)

    @property
    def read(self) -> int:
        return self.by_file.total()

    @property
    def filtered(self) -> int:
        return self.read - self.dropped - self.train - self.test

    def numbers(self, ids: Array) -> Array:
        """Row ids as numbers from 0, in source order."""
        starts = np.cumsum([0, *(self.by_file[origin.number] for origin in self.origins)])
        result: Array = starts[ids >> POSITION_BITS] + (ids & POSITION)
        return result

    def metrics(self) -> dict[str, int]:
        return {f"rows_{name}": getattr(self, name) for name in ("read", "filtered", "dropped", "train", "test")}
