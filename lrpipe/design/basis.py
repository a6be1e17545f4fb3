"""The columns in which rows are summarised and scored.

A basis is fixed before the data is read, so it holds nothing that a fold must relearn: centred powers, a
flag for a missing value, and one column for every level. `terms.py` maps a model's terms onto it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.config.base import Section
from lrpipe.errors import DataError
from lrpipe.inputs.levels import Group, Level, factorise, in_order, places, without_case
from lrpipe.numeric import Array
from lrpipe.stream.columns import label
from lrpipe.wording import quoted

Effect = tuple[str, ...]  # no input for the constant, one for a feature, two for an interaction

_TILE_CELLS = 1_200_000


class Input(Section):
    name: str
    categorical: bool = False
    fold_case: bool = False
    degree: int = 1
    missing: Literal["error", "mean"] | float = "error"

    def linear(self) -> list[int]:
        """Which of a numeric input's columns an interaction multiplies: the first power, and the flag."""
        return [0, self.degree] if self.missing == "mean" else [0]

    def fill(self, values: Array) -> None:
        """Put the config's number, if it gives one, in place of the missing values."""
        if not isinstance(self.missing, str):
            values[np.isnan(values)] = self.missing

    def expand(self, out: Array) -> None:
        """From z in the first of its columns, fill in all of them. A row that is to get the mean has z = 0."""
        if self.missing == "mean":
            gaps = np.isnan(out[0])
            out[0, gaps], out[self.degree] = 0.0, gaps
        for power in range(1, self.degree):
            np.multiply(out[power - 1], out[0], out=out[power])

    def spelt(self, level: Level) -> Level:
        return without_case(level) if self.fold_case and level else level

    def labels(self, cells: pl.Series) -> tuple[list[Level], Array]:
        labels, codes = factorise(cells)
        return list(map(self.spelt, labels)) if self.fold_case else labels.to_list(), codes


class Basis(Section):
    inputs: tuple[Input, ...]
    interactions: tuple[tuple[str, str], ...]
    target: str
    log: bool
    weights: str | None = None
    by: tuple[str, ...] = ()

    @cached_property
    def named(self) -> dict[str, Input]:
        return {each.name: each for each in self.inputs}

    @cached_property
    def only_layout(self) -> "Layout":
        """Without categories or groups, every batch has this one."""
        return Layout(self, {})

    @cached_property
    def numeric(self) -> list[Input]:
        return [each for each in self.inputs if not each.categorical]

    @cached_property
    def numeric_labels(self) -> list[str]:
        return [label(each.name) for each in self.numeric]

    @property
    def effects(self) -> list[Effect]:
        return [(), *((each.name,) for each in self.inputs), *self.interactions]

    def is_like(self, other: "Basis") -> bool:
        return self is other or self.model_dump() == other.model_dump()

    def columns(self) -> list[str]:
        """What a row needs in order to be scored."""
        return [*self.named, *self.by]


@dataclass(frozen=True)
class Layout:
    """Where each column of a basis is, given the levels. A category's column 0 is for unseen levels."""

    basis: Basis
    levels: Mapping[str, tuple[Level, ...]]
    groups: tuple[Group, ...] = ((),)

    def shape(self, effect: Effect) -> tuple[int, ...]:
        def size(each: Input) -> int:
            if each.categorical:
                return len(self.levels[each.name]) + 1
            return len(each.linear()) if len(effect) == 2 else each.degree + (each.missing == "mean")

        return tuple(size(self.basis.named[name]) for name in effect)

    def _order(self, effect: Effect) -> int:
        """Indicators come first, then slopes by level, then the dense columns."""
        coded = sum(name in self.levels for name in effect)
        return 2 if not coded else 0 if coded == len(effect) else 1

    @cached_property
    def index(self) -> dict[Effect, Array]:
        """Each effect's columns, with an axis for each of its inputs."""
        self.check_size()
        found, start = {}, 0
        for effect in sorted(self.basis.effects, key=self._order):
            shape = self.shape(effect)
            # The levels of a slope lie side by side, whichever of the pair is the category.
            level_first = self._order(effect) == 1 and effect[0] in self.levels
            found[effect] = np.arange(start, start + math.prod(shape)).reshape(shape, order="F" if level_first else "C")
            start += math.prod(shape)
        return found

    @cached_property
    def width(self) -> int:
        return sum(math.prod(self.shape(effect)) for effect in self.basis.effects)

    @cached_property
    def indicators(self) -> int:
        return sum(columns.size for effect, columns in self.index.items() if self._order(effect) == 0)

    @property
    def constant(self) -> int:
        """The column of ones, which is the first dense one."""
        return int(self.index[()])

    @cached_property
    def group_numbers(self) -> dict[Group, int]:
        return {group: at for at, group in enumerate(self.groups)}

    @cached_property
    def first_powers(self) -> Array:
        """Where the ones, each numeric input and the target are among the dense columns."""
        columns = [self.constant, *(self.index[each.name,][0] for each in self.basis.numeric), self.width]
        return np.subtract(columns, self.constant)

    def check_size(self, folds: int = 1) -> None:
        for name, levels in self.levels.items():
            if len(levels) > limits.LEVELS:
                raise DataError(
                    f"column {quoted(name)} has more than {limits.LEVELS:,} levels, which is the limit.",
                    "If it is an identifier, take it out of features. If not, derive a coarser column or use fit.by.",
                )
        if self.width > limits.TERMS:
            raise DataError(
                f"the model needs at least {self.width:,} terms; the limit is {limits.TERMS:,}.",
                "Remove features or interactions, or derive coarser categories.",
            )
        if len(self.groups) * folds * self.width**2 > limits.SUMMARY_CELLS:
            raise DataError(
                f"{len(self.groups):,} groups × {folds} folds × {self.width:,}² terms is over the limit of "
                f"{limits.SUMMARY_CELLS:,}.",
                "Use fewer groups in fit.by, fewer split.folds or fewer terms.",
            )

    def tile_rows(self, folds: int = 1) -> int:
        """How many rows to encode at a time: few, to save memory, but enough to outweigh their summary."""
        dense = self.width - self.constant
        return max(_TILE_CELLS // dense, 4 * len(self.groups) * folds * self.width**2 // dense)

    def is_like(self, other: "Layout") -> bool:
        return self.levels == other.levels and self.groups == other.groups

    def joined(self, other: "Layout") -> "Layout":
        """With the levels and groups of both."""
        if self.is_like(other):
            return self
        levels = {name: in_order(each + other.levels[name]) for name, each in self.levels.items()}
        return Layout(self.basis, levels, tuple(dict.fromkeys(self.groups + other.groups)))

    def places_in(self, wider: "Layout") -> Array:
        """Where each of these columns, and last the target, is in a layout with more levels."""
        moves = {name: np.r_[0, places(levels, wider.levels[name], 1)] for name, levels in self.levels.items()}
        found = np.full(self.width + 1, wider.width)
        for effect, columns in self.index.items():
            axes = [moves.get(name, np.arange(size)) for name, size in zip(effect, columns.shape, strict=True)]
            found[columns] = wider.index[effect][np.ix_(*axes)]
        return found
