"""How many degrees of freedom some fixed effects take, from which of their levels share rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lrpipe.numeric import Array, even_parts
from lrpipe.numeric.level_equations import Table

_LINKS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Links:
    """Some categories without their singletons: the rows that are alone in a level, or are once others have gone."""

    rows: Mapping[int, Array]  # that each level of each category has left, by the category's number
    pairs: Mapping[tuple[int, int], Table]
    singletons: int
    _sets: dict[tuple[int, int], int] = field(default_factory=dict)

    @staticmethod
    def of(
        rows: Mapping[int, Array], partners: Mapping[tuple[int, int], Array], pairs: Mapping[tuple[int, int], Table]
    ) -> "Links":
        """Return what is left, given each level's rows and, in `partners[a, b]`, the sum of those rows' codes in b.

        Once a level has one row, those sums are that row's own codes, so it can be taken from its other levels.
        """
        rows, partners = {at: each.copy() for at, each in rows.items()}, {k: v.copy() for k, v in partners.items()}
        waiting, singletons = {at: np.flatnonzero(each == 1) for at, each in rows.items()}, 0
        while any(map(len, waiting.values())):
            for at in rows:
                alone = np.unique(waiting[at][rows[at][waiting[at]] == 1])
                codes = {other: alone if other == at else partners[at, other][alone] for other in rows}
                singletons += len(alone)
                for other in rows:
                    np.subtract.at(rows[other], codes[other], 1)
                    waiting[other] = alone[:0] if other == at else np.append(waiting[other], codes[other])
                    for third in rows.keys() - {other}:
                        np.subtract.at(partners[other, third], codes[other], codes[third])
        return Links(rows, pairs, singletons)

    def references(self, among: Sequence[int]) -> list[int]:
        """Return how many of each category's levels the constant and the categories before it determine.

        That is one for each set of levels that no row links to the rest. It is exact for two categories. For a third,
        it is the most that any one earlier category determines, which may be too few, and so errs toward caution.
        """
        return [
            max((self.sets(earlier, at) for earlier in among[:place]), default=int(self.rows[at].any()))
            for place, at in enumerate(among)
        ]

    def rank(self, among: Sequence[int]) -> int:
        """Return the degrees of freedom that these categories take, beyond the constant's."""
        return sum(int(np.count_nonzero(self.rows[at])) for at in among) - sum(self.references(among))

    def sets(self, left: int, right: int) -> int:
        """Return the number of connected sets of two categories' levels."""
        if (left, right) not in self._sets:
            self._sets[left, right] = self._count_sets(left, right)
        return self._sets[left, right]

    def _count_sets(self, left: int, right: int) -> int:
        from scipy.sparse import coo_array, csgraph  # slow to import, and needed by few runs

        table, has_left, has_right = self.pairs[left, right], self.rows[left] > 0, self.rows[right] > 0
        count, labels = table.shape[1], np.arange(table.shape[1])
        # Each level on the left joins its neighbours on the right, so only those need a label.
        for part in even_parts(table.shape[0], max(_LINKS_AT_ONCE * table.shape[0] // table.nnz, 1)):
            starts = table.indptr[part.start : part.stop + 1]
            owners = np.arange(part.start, part.stop).repeat(np.diff(starts))
            neighbours = table.indices[starts[0] : starts[-1]]
            is_left = has_left[owners] & has_right[neighbours]
            owners, ends = owners[is_left], labels[neighbours[is_left]]
            joins = np.flatnonzero((owners[1:] == owners[:-1]) & (ends[1:] != ends[:-1]))
            graph = coo_array((np.ones(len(joins)), (ends[joins], ends[joins + 1])), shape=(count, count))
            count, merged = csgraph.connected_components(graph, directed=False)
            labels = merged[labels]
            if len(np.unique(labels[has_right])) == 1:
                break
        return len(np.unique(labels[has_right]))
