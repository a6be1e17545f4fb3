"""Finding each row's group among those of a model, which may be very many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.design.features.categorical import Labelled
from lrpipe.design.many_levels import Levels
from lrpipe.inputs.levels import Level, factorise
from lrpipe.numeric import Array
from lrpipe.stream.columns import column


@dataclass(frozen=True)
class GroupIndex:
    """Each column's code refines the combination of those before it, until that names one group."""

    columns: Sequence[Levels]
    combinations: Sequence[Array]  # that the groups have, in order, with each column after the first
    groups: Array  # the place of each whole combination's group, after −1 for any other

    @staticmethod
    def of(keys: Mapping[str, Sequence[Level]]) -> "GroupIndex":
        """Return the index, given each column's value in each group."""
        columns, combinations, numbers = list[Levels](), [], np.zeros(0, np.int64)
        for name, values in keys.items():
            labels, codes = factorise(pl.Series(values, dtype=pl.String))
            if columns:
                distinct, codes = np.unique(numbers * (len(labels) + 1) + codes + 1, return_inverse=True)
                combinations.append(distinct)
            numbers = codes + 1
            columns.append(Levels(Labelled(kind="group", name=name), labels, np.zeros(0)))
        return GroupIndex(columns, combinations, np.append(-1, np.argsort(numbers)))

    def find(self, frame: pl.DataFrame) -> Array:
        """Return each row's place among the groups, or −1."""
        numbers, *others = (each.codes(column(frame, each.feature.name)) for each in self.columns)
        for codes, levels, known in zip(others, self.columns[1:], self.combinations, strict=True):
            wanted = numbers * (len(levels.labels) + 1) + codes
            at = np.minimum(known.searchsorted(wanted), len(known) - 1)
            numbers = np.where(known[at] == wanted, at + 1, 0)
        return self.groups.take(numbers)
