"""The columns in which rows are summarised and scored.

A basis holds nothing that a fold must relearn: powers, splines, a flag for a missing value, and one column for every
level. `terms.py` maps a model's terms onto it.
"""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lrpipe import limits, memory
from lrpipe.config.base import Section
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Config
from lrpipe.design.features import Absorbed, CodedFeature, DenseFeature, FeatureKind, Polynomial, feature_for
from lrpipe.design.features.dense import Dense
from lrpipe.design.group_index import GroupIndex
from lrpipe.design.many_levels import Levels
from lrpipe.design.scale import Scale, scale_for
from lrpipe.errors import DataError, TooManyLevels
from lrpipe.inputs.levels import Group, Level, in_order, places
from lrpipe.numeric import Array
from lrpipe.stream.columns import label
from lrpipe.wording import quoted

Effect = tuple[str, ...]  # no name for the constant, one for a feature, two for an interaction

CROWDED_FROM = 1000  # levels, past which a column for each is so slow that it is avoided where that can be


class Basis(Section):
    features: tuple[FeatureKind, ...]
    interactions: tuple[tuple[str, str], ...]
    target: str
    scale: Scale
    weights: str | None = None
    by: tuple[str, ...] = ()
    absorbed: tuple[Absorbed, ...] = ()

    @staticmethod
    def of(config: Config, kinds: Mapping[str, Kind], crowded: Container[str] = ()) -> "Basis":
        """Return a config's basis. A `crowded` category has its rare levels pooled first, or else is absorbed."""
        features, absorbed = [], []
        for name, options in config.all_features().items():
            feature = feature_for(name, options, kinds[name], config.fit.shrink)
            if name in crowded and options.min_count > 1:
                features.append(feature.model_copy(update={"pooled_below": options.min_count}))
            elif name in crowded or options.absorb:
                absorbed.append(Absorbed(name=name, fold_case=options.case == "fold", is_shrunk=not options.absorb))
            else:
                features.append(feature)
        return Basis(
            features=tuple(features),
            absorbed=tuple(absorbed),
            interactions=config.interactions,
            target=config.target.column,
            scale=scale_for(config.target),
            weights=config.fit.weights,
            by=config.fit.by,
        )

    @property
    def has_penalties(self) -> bool:
        return any(each.is_penalised for each in self.features) or any(each.is_shrunk for each in self.absorbed)

    @property
    def needs_rows(self) -> bool:
        """Whether it changes a number or learns from all the rows, and so is summarised after the scan."""
        return any(each.is_transformed or each.needs_quantiles for each in self.dense) or bool(self.pooled_first)

    @property
    def pooled_first(self) -> list[CodedFeature]:
        return [each for each in self.coded if each.pooled_below]

    def as_scanned(self) -> "Basis":
        """Return the basis of the scan, which sees numbers as they are, and only counts levels that will be pooled."""
        if not self.needs_rows:
            return self
        plain = {each.name: Polynomial(name=each.name, missing=each.missing) for each in self.dense}
        counted = {each.name: Absorbed(name=each.name, fold_case=each.fold_case) for each in self.pooled_first}
        features = tuple(each for name, each in (self.named | plain).items() if name not in counted)
        return self.with_features({}, features=features, interactions=(), absorbed=(*self.absorbed, *counted.values()))

    def as_counted(self) -> "Basis":
        """Return the basis of a deferred scan, which summarises all the groups together and only counts levels."""
        plain = tuple(Polynomial(name=each.name, missing=each.missing) for each in self.dense)
        counted = (Absorbed(name=each.name, fold_case=each.fold_case) for each in self.coded)
        return self.with_features({}, features=plain, interactions=(), by=(), absorbed=(*self.absorbed, *counted))

    def with_features(self, changed: Mapping[str, FeatureKind], **others: Any) -> "Basis":
        features = tuple((self.named | {**changed}).values())
        settings: dict[str, Any] = {name: getattr(self, name) for name in Basis.model_fields}
        settings["features"] = features
        return Basis(**(settings | others))

    def is_penalised(self, effect: Effect) -> bool:
        return any(self.named[name].is_penalised for name in effect)

    @cached_property
    def named(self) -> dict[str, FeatureKind]:
        return {each.name: each for each in self.features}

    @cached_property
    def dense(self) -> list[DenseFeature]:
        return [each for each in self.features if isinstance(each, Dense)]

    @cached_property
    def coded(self) -> list[CodedFeature]:
        return [each for each in self.features if isinstance(each, CodedFeature)]

    @cached_property
    def dense_labels(self) -> list[str]:
        return [label(each.name) for each in self.dense]

    @cached_property
    def only_layout(self) -> "Layout":
        """The layout that every batch has, if there are no categories or groups."""
        return Layout(self, {})

    @property
    def effects(self) -> list[Effect]:
        return [(), *((each.name,) for each in self.features), *self.interactions]

    def is_like(self, other: "Basis") -> bool:
        return self is other or self.model_dump() == other.model_dump()

    def columns(self) -> list[str]:
        """Return the data's columns that a row needs in order to be scored."""
        return [*self.named, *(each.name for each in self.absorbed), *self.by]


class _Storage(IntEnum):
    """How an effect's columns are held, in the order in which they are laid out."""

    INDICATORS = 0
    SLOPES_BY_LEVEL = 1
    DENSE = 2


@dataclass(frozen=True)
class Layout:
    """Where each column of a basis is, given the levels. The target is one more column, after the last."""

    basis: Basis
    levels: Mapping[str, tuple[Level, ...]]  # of each coded feature
    groups: tuple[Group, ...] = ((),)

    def _shape(self, effect: Effect) -> tuple[int, ...]:
        members = [(self.basis.named[name], len(self.levels.get(name, ()))) for name in effect]
        if len(effect) == 2:
            return tuple(len(feature.interacting(levels)) for feature, levels in members)
        return tuple(feature.width(levels) for feature, levels in members)

    def _storage(self, effect: Effect) -> _Storage:
        coded = sum(name in self.levels for name in effect)
        if not coded:
            return _Storage.DENSE
        return _Storage.INDICATORS if coded == len(effect) else _Storage.SLOPES_BY_LEVEL

    @cached_property
    def index(self) -> dict[Effect, Array]:
        """The places of each effect's columns, with an axis for each of its members."""
        self.check_size()
        found, start = {}, 0
        for effect in sorted(self.basis.effects, key=self._storage):
            shape = self._shape(effect)
            # The levels of a slope lie side by side, whichever of the pair is the category.
            level_first = self._storage(effect) == _Storage.SLOPES_BY_LEVEL and effect[0] in self.levels
            found[effect] = np.arange(start, start + math.prod(shape)).reshape(shape, order="F" if level_first else "C")
            start += math.prod(shape)
        return found

    def interacting(self, name: str) -> Array:
        """Return the places of those of a feature's own columns that an interaction multiplies."""
        return self.index[name,][self.basis.named[name].interacting(len(self.levels.get(name, ())))]

    @cached_property
    def width(self) -> int:
        return sum(math.prod(self._shape(effect)) for effect in self.basis.effects)

    @cached_property
    def indicators(self) -> int:
        """The number of columns that hold only 0 or 1, which come first."""
        return sum(each.size for effect, each in self.index.items() if self._storage(effect) == _Storage.INDICATORS)

    @property
    def constant(self) -> int:
        """The place of the column of ones, which is the first dense one."""
        return int(self.index[()])

    @cached_property
    def numbers(self) -> Array:
        """The place of each dense feature's first column, and then the target's."""
        return np.array([*(self.index[each.name,][0] for each in self.basis.dense), self.width])

    @cached_property
    def of_numbers(self) -> Array:
        """The places of all the dense features' own columns, which follow the constant."""
        return self.constant + 1 + np.arange(sum(self.index[each.name,].size for each in self.basis.dense))

    @cached_property
    def group_index(self) -> GroupIndex:
        return GroupIndex.of(self.keys)

    def codes(self, name: str, cells: pl.Series) -> Array:
        """Return each cell's column among a category's, which is 0 for a level that is not one of them."""
        known, codes = self._lookups[name]
        return codes.take(known.codes(cells))

    @cached_property
    def _lookups(self) -> dict[str, tuple[Levels, Array]]:
        """For each category, its levels and then those that are pooled with one, and the code that each comes to."""
        found = {}
        for each in self.basis.coded:
            levels, rare = self.levels[each.name], each.rare or ()
            (pool,) = places(rare[:1], levels, start=1) if rare else (0,)
            known = Levels(each, pl.Series([*levels, *rare[1:]], dtype=pl.String), np.zeros(0))
            found[each.name] = known, np.append(np.arange(1 + len(levels)), np.full(len(rare[1:]), pool))
        return found

    @cached_property
    def keys(self) -> dict[str, tuple[Level, ...]]:
        """Each `fit.by` column's value in each group."""
        return dict(zip(self.basis.by, zip(*self.groups, strict=True), strict=True))

    def check_size(self, folds: int = 1, watched: Container[str] = ()) -> None:
        """Refuse a layout that is too large, or in which a `watched` category has become crowded."""
        error = None
        if self.width > limits.TERMS:
            error = TooManyLevels(
                f"the model needs at least {self.width:,} terms; the limit is {limits.TERMS:,}.",
                "Remove features or interactions, or set absorb: true or min_count on the largest categories.",
            )
        for name, levels in self.levels.items():
            if len(levels) > (CROWDED_FROM if name in watched else limits.LEVELS):
                error = TooManyLevels(
                    f"column {quoted(name)} has more than {limits.LEVELS:,} levels, which is the limit for a category "
                    "with a coefficient for each.",
                    f"In features.{name}, set one of absorb: true for fixed effects, shrink: true for random ones, or "
                    "a min_count that pools enough of the rare levels. The first two need one model by least squares "
                    "with an intercept and calibrated intervals, and no min_count, interaction or hc3. If it is an "
                    "identifier, take it out of features.",
                )
        if error:
            error.levels = {name: len(levels) for name, levels in self.levels.items()}
            raise error
        for count, what, limit, setting in (
            (len(self.groups), "groups", limits.GROUP_CELLS, "groups in fit.by"),
            (folds, "folds", limits.FOLD_CELLS, "split.folds"),
        ):
            if count * self.width**2 > limit:
                problem = f"{count:,} {what} × {self.width:,}² terms is over the limit of {limit:,}."
                raise DataError(problem, f"Use fewer {setting}, or fewer terms.")

    def cells(self, folds: int) -> int:
        """Return the size of a summary's cross-products."""
        return len(self.groups) * folds * (self.width + 1) ** 2

    def tile_rows(self, folds: int = 1) -> int:
        """Return how many rows to encode at a time: few, to save memory, but enough to outweigh their summary."""
        dense = self.width - self.constant
        return max(memory.SUMMARY_TILE_CELLS // dense, 4 * len(self.groups) * folds * self.width**2 // dense)

    def is_like(self, other: "Layout") -> bool:
        return self.levels == other.levels and self.groups == other.groups

    def joined(self, other: "Layout") -> "Layout":
        """Return the layout with the levels and groups of both."""
        if self.is_like(other):
            return self
        levels = {name: in_order(each + other.levels[name]) for name, each in self.levels.items()}
        return Layout(self.basis, levels, tuple(dict.fromkeys(self.groups + other.groups)))

    def places_in(self, wider: "Layout") -> Array:
        """Return where each of these columns, and last the target, is in a layout with more levels."""
        moves = {name: np.r_[0, places(levels, wider.levels[name], 1)] for name, levels in self.levels.items()}
        found = np.full(self.width + 1, wider.width)
        for effect, columns in self.index.items():
            axes = [moves.get(name, np.arange(size)) for name, size in zip(effect, columns.shape, strict=True)]
            found[columns] = wider.index[effect][np.ix_(*axes)]
        return found
