"""The columns in which rows are summarised and scored.

A basis is fixed before the data is read, so it holds nothing that a fold must relearn: shifted powers, a
flag for a missing value, and one column for every level. `terms.py` maps a model's terms onto it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.config.base import Section
from lrpipe.data.cells import as_matrix, as_numbers
from lrpipe.data.columns import BLOCK, ROW, column, label
from lrpipe.data.levels import Group, Level, factorise, factorise_together, in_order, level_codes, places, without_case
from lrpipe.errors import DataError
from lrpipe.numeric import Array
from lrpipe.numeric.rows import Coded, Rows
from lrpipe.wording import quoted

Effect = tuple[str, ...]  # no input for the constant, one for a feature, two for an interaction


class Input(Section):
    name: str
    categorical: bool = False
    fold_case: bool = False
    degree: int = 1
    missing: Literal["error", "mean"] | float = "error"
    centre: float = 0.0
    scale: float = 1.0  # a power of two, so that dividing by it is exact

    def linear(self) -> list[int]:
        """Which of a numeric input's columns an interaction multiplies: the first power, and the flag."""
        return [0, self.degree] if self.missing == "mean" else [0]

    def expand(self, out: Array) -> None:
        """From x − centre in the first of its columns, to all of them. A row that is to get the mean has 0."""
        if self.missing != "error":
            gaps = np.isnan(out[0])
            out[0, gaps] = 0.0 if isinstance(self.missing, str) else self.missing - self.centre
            out[self.degree :] = gaps
        if self.degree > 1:
            out[0] /= self.scale
            for power in range(1, self.degree):
                np.multiply(out[power - 1], out[0], out=out[power])

    def spelt(self, level: Level) -> Level:
        return without_case(level) if self.fold_case and level else level

    def labels(self, frame: pl.DataFrame) -> tuple[list[Level], Array]:
        labels, codes = factorise(column(frame, self.name))
        return list(map(self.spelt, labels)) if self.fold_case else labels.to_list(), codes


class Basis(Section):
    inputs: tuple[Input, ...]
    interactions: tuple[tuple[str, str], ...]
    target: Input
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

    @property
    def effects(self) -> list[Effect]:
        return [(), *((each.name,) for each in self.inputs), *self.interactions]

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
    def shifts(self) -> tuple[Array, Array]:
        """For the ones, each numeric input and the target: its place among the dense columns, and its centre."""
        numeric = self.basis.numeric
        columns = np.array([self.constant, *(self.index[each.name,][0] for each in numeric), self.width])
        return columns - self.constant, np.array([0.0, *(each.centre for each in (*numeric, self.basis.target))])

    def check_size(self, blocks: int = 1) -> None:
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
        if len(self.groups) * blocks * self.width**2 > limits.SUMMARY_CELLS:
            raise DataError(
                f"{len(self.groups):,} groups × {blocks} folds × {self.width:,}² terms is over the limit of "
                f"{limits.SUMMARY_CELLS:,}.",
                "Use fewer groups in fit.by, fewer split.folds or fewer terms.",
            )

    def places_in(self, wider: "Layout") -> Array:
        """Where each of these columns, and last the target, is in a layout with more levels."""
        moves = {name: np.r_[0, places(levels, wider.levels[name], 1)] for name, levels in self.levels.items()}
        found = np.full(self.width + 1, wider.width)
        for effect, columns in self.index.items():
            axes = [moves.get(name, np.arange(size)) for name, size in zip(effect, columns.shape, strict=True)]
            found[columns] = wider.index[effect][np.ix_(*axes)]
        return found


@dataclass(frozen=True)
class Encoded:
    layout: Layout
    rows: Rows  # the basis, then the target less its centre; keyed by group if there are groups
    codes: Mapping[str, Array]
    known_group: Array | None
    weights: Array | None
    extremes: Array | None  # when the layout is this frame's own: as in `Summary`

    @property
    def inputs(self) -> Rows:
        return self.rows.without_last()


def encode(frame: pl.DataFrame, known: Basis | Layout, scoring: bool = False) -> Encoded:
    """With only a basis, the levels and groups are the ones in this frame. `scoring` needs no target."""
    basis = known.basis if isinstance(known, Layout) else known
    labelled = {each.name: each.labels(frame) for each in basis.inputs if each.categorical}
    groups, keys = factorise_together([column(frame, name) for name in basis.by]) if basis.by else ([()], None)
    if isinstance(known, Layout):
        layout = known
    elif labelled or basis.by:
        layout = Layout(basis, {name: in_order(labels) for name, (labels, _) in labelled.items()}, tuple(groups))
    else:
        layout = basis.only_layout
    codes = {name: level_codes(labels, layout.levels[name])[at] for name, (labels, at) in labelled.items()}
    known_group = None
    if keys is not None and layout is known:
        keys = np.array([layout.group_numbers.get(each, -1) for each in groups], np.int64)[keys]
        known_group, keys = keys >= 0, np.maximum(keys, 0)
    numbers, extremes = _numbers(frame, basis, scoring), None
    if layout is not known:
        extremes = np.column_stack([np.fmin.reduce(numbers[1:-1], axis=1), -np.fmax.reduce(numbers[1:-1], axis=1)])
    with np.errstate(over="ignore", invalid="ignore"):  # what overflows is refused where it is summed
        dense = _dense(numbers, layout)
    coded = tuple(part for effect in layout.index for part in _coded(effect, layout, codes, dense)) if codes else ()
    has_weights = basis.weights and not scoring
    weights = as_numbers(column(frame, basis.weights or "")).to_numpy() if has_weights else None
    return Encoded(
        layout, Rows(coded, dense, layout.width + 1, keys, len(layout.groups)), codes, known_group, weights, extremes
    )


def actual(frame: pl.DataFrame, basis: Basis) -> Array:
    return as_numbers(column(frame, basis.target.name)).to_numpy()


def fitted_scale(frame: pl.DataFrame, basis: Basis) -> Array:
    return np.log(actual(frame, basis)) if basis.log else actual(frame, basis)


def _linear(name: str, layout: Layout, dense: Array) -> Sequence[Array]:
    return [dense[layout.index[name,][at] - layout.constant] for at in layout.basis.named[name].linear()]


def _numbers(frame: pl.DataFrame, basis: Basis, scoring: bool) -> Array:
    """Ones, each numeric input and the target on the fitted scale."""
    ones = pl.Series(ROW, np.ones(frame.height))
    target = (ones if scoring else pl.Series(fitted_scale(frame, basis))).alias(BLOCK)
    inputs = frame[[label(each.name) for each in basis.numeric]] if basis.numeric else pl.DataFrame(height=frame.height)
    return as_matrix(inputs.hstack([target]).insert_column(0, ones))


def _dense(numbers: Array, layout: Layout) -> Array:
    first, (own, centres) = layout.constant, layout.shifts
    numbers -= centres[:, None]
    dense = numbers
    if len(numbers) < layout.width + 1 - first:
        dense = np.empty((layout.width + 1 - first, numbers.shape[1]))
        dense[own] = numbers
    for at, each in enumerate(layout.basis.numeric, 1):
        if each.degree > 1 or each.missing != "error":
            each.expand(dense[own[at] : own[at] + layout.index[each.name,].size])
    for pair in layout.basis.interactions:
        if not any(name in layout.levels for name in pair):
            left, right = (_linear(name, layout, dense) for name in pair)
            for (i, j), at in np.ndenumerate(layout.index[pair]):
                np.multiply(left[i], right[j], out=dense[at - first])
    return dense


def _coded(effect: Effect, layout: Layout, codes: Mapping[str, Array], dense: Array) -> list[Coded]:
    categories = [name for name in effect if name in codes]
    if not categories:
        return []
    columns = layout.index[effect]
    start = int(columns.flat[0])
    if len(categories) == 2:
        return [Coded(start, columns.size, codes[effect[0]] * columns.shape[1] + codes[effect[1]])]
    size = len(layout.levels[categories[0]]) + 1
    slopes = [values for name in effect if name not in codes for values in _linear(name, layout, dense)]
    return [Coded(start + at * size, size, codes[categories[0]], each) for at, each in enumerate(slopes or [None])]
