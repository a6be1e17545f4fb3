"""A category, with a term for each level but the reference."""

from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from lrpipe.config.base import Section
from lrpipe.config.settings import CATEGORICAL_OPTIONS
from lrpipe.design.features.coding import Coding, Learning
from lrpipe.inputs.levels import Level, factorise, without_case
from lrpipe.numeric import Array, ratio


class Labelled(Section):
    """Any kind of category."""

    kind: str
    name: str
    fold_case: bool = False

    def spelt(self, level: Level) -> Level:
        return without_case(level) if self.fold_case and level else level


class Category(Labelled):
    """Its first column is for unseen levels, and then each level has one."""

    pooled_below: int | None = None  # its `min_count`, if it has so many levels that the rare ones share a column
    rare: tuple[Level, ...] | None = None  # those levels, whose column is named for the first

    options: ClassVar[tuple[str, ...]] = CATEGORICAL_OPTIONS
    is_penalised: ClassVar[bool] = False

    def width(self, levels: int) -> int:
        return 1 + levels

    def interacting(self, levels: int) -> list[int]:
        """Return the places of the columns that an interaction multiplies, which is all of them."""
        return list(range(1 + levels))

    def priors_in_pair(self, learning: Learning) -> list[tuple[str, float]]:
        """Return a name and a prior variance for each of those columns, in a penalised interaction. 0 leaves it out."""
        return [("", 0.0), *((self._term(level), 1.0) for level in learning.levels)]

    def _term(self, level: Level) -> str:
        return f"{self.name}={'(null)' if level is None else level}"

    @cached_property
    def rare_set(self) -> frozenset[Level]:
        return frozenset(self.rare or ())

    def labels(self, cells: pl.Series) -> tuple[list[Level], Array]:
        """Return the levels among some cells, and each row's place among them."""
        labels, codes = factorise(cells)
        levels = list(map(self.spelt, labels)) if self.fold_case else labels.to_list()
        return [self.rare[0] if each in self.rare_set else each for each in levels] if self.rare else levels, codes

    def coding(self, learning: Learning) -> Coding:
        """Return a term for each level and one for the pool. That of a reference or a pooled level is all zero."""
        counts = learning.sums[:, 1:]
        groups, size = counts.shape
        has_term, is_pooled = self._terms_and_pool(learning, counts)
        # The rows are the constant, the unseen column and the levels. The columns are the constant, levels and pool.
        in_basis = np.zeros((groups, 2 + size, 2 + size))
        each = np.arange(size)
        in_basis[:, 2 + each, 1 + each] = has_term
        in_basis[:, 2:, -1] = is_pooled
        # A level's term has its column's coefficient, and the pool's has the one that all its columns share.
        reporting = np.zeros(in_basis.shape)
        reporting[:, 1 + each, 2 + each] = has_term
        reporting[:, -1, 2:] = ratio(is_pooled, is_pooled.sum(axis=1, keepdims=True), 0.0)
        # A level with no training rows in a group gets the average of that group's rows in every term.
        shares = ratio(counts, counts.sum(axis=1, keepdims=True), 0.0)
        average = (shares[:, None, :] @ in_basis[:, 2:])[:, 0]
        group, empty = np.nonzero(np.column_stack([np.zeros(groups), counts]) == 0)
        in_basis[group, 1 + empty] = average[group]
        in_basis[:, 0, 0] = reporting[:, 0, 0] = 1.0
        names = [self._term(level) for level in (*learning.levels, "(other)")]
        return Coding(names, in_basis, reporting, np.ones((groups, size + 1)))

    def _terms_and_pool(self, learning: Learning, counts: Array) -> tuple[Array, Array]:
        """Return two masks of groups × levels: those with a term of their own, and those that share the pool's."""
        options = learning.options
        has_term = counts >= options.min_count
        if self.rare:
            has_term &= np.array([each not in self.rare_set for each in learning.levels])
        is_pooled = (counts > 0) & ~has_term
        if learning.has_reference:
            reference = has_term.argmax(axis=1)  # the first level that has enough rows
            if options.reference and self.spelt(options.reference) in learning.levels:
                chosen = learning.levels.index(self.spelt(options.reference))
                reference = np.where(has_term[:, chosen], chosen, reference)
            is_pooled &= has_term.any(axis=1, keepdims=True)  # a pool of every level is its own reference
            has_term[np.arange(len(counts)), reference] = False
        return has_term, is_pooled


class Categorical(Category):
    kind: Literal["categorical"] = "categorical"
