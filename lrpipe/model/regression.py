"""Fitted coefficients, and what they make of rows that are already typed and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lrpipe.config.base import Section
from lrpipe.design.basis import Effect, Layout
from lrpipe.design.centring import Centring
from lrpipe.design.encoding import Encoded, encode
from lrpipe.design.features.dense import Dense
from lrpipe.design.many_levels import Levels
from lrpipe.inputs.respelling import Spellings
from lrpipe.model.intervals import Intervals
from lrpipe.model.level_effects import LevelEffects
from lrpipe.numeric import Array
from lrpipe.stream.columns import column


class FeatureRange(Section):
    """A numeric feature in the training rows."""

    low: float
    high: float
    mean: float
    sd: float


Ranges = Mapping[str, FeatureRange]


@dataclass(frozen=True)
class Scores:
    encoded: Encoded
    fitted: Array  # on the fitted scale; NaN where there is no model for the row's group
    prediction: Array  # in the target's own units
    unseen: Mapping[Effect, Array]  # a mask of the rows with an unseen level, for each effect that has any
    codes: Mapping[str, Array]  # of every category
    variances: Array | float  # that each row has from its absorbed levels' effects, over that of the errors

    def weights(self, own: Array | float) -> Array:
        """Return the rows' weights for an interval, which fall as their levels' effects are less certain."""
        return np.asarray(own / (1 + own * self.variances))

    @property
    def any_unseen(self) -> Array:
        return np.any([np.zeros(len(self.fitted), bool), *self.unseen.values()], axis=0)


@dataclass(frozen=True)
class Regression:
    layout: Layout
    centring: Centring
    coefficients: Array  # groups × the basis's columns
    has_model: Array  # whether each group had the rows for one
    smearing: Array  # for each group, what multiplies a prediction once it is back in the target's units
    counts: Array  # groups × indicator columns: the training rows of each level
    ranges: Ranges
    strict: tuple[str, ...]  # categories whose unseen levels cannot be scored
    intervals: Intervals
    means: Array | None  # groups × each dense feature's columns in turn, in the training rows; None in format 1
    absorbed: Mapping[str, LevelEffects]
    ties: Array | None  # groups × columns: a mix that was 0 in every training row, if terms were left out for that

    @cached_property
    def levels(self) -> dict[str, Levels]:
        """Those of every category, with their training rows in all the groups."""
        layout, found = self.layout, {}
        for each in layout.basis.coded:
            labels = pl.Series(layout.levels[each.name], dtype=pl.String)
            found[each.name] = Levels(each, labels, self.counts[:, layout.index[each.name,]].sum(axis=0))
        return found | {name: each.levels for name, each in self.absorbed.items()}

    @cached_property
    def spellings(self) -> dict[str, Spellings]:
        """Every label that the training rows had, in each category and each column of `fit.by`."""
        found = {name: each.labels for name, each in self.levels.items()}
        for each in self.layout.basis.pooled_first:
            found[each.name] = pl.concat([found[each.name], pl.Series(each.rare, dtype=pl.String)]).unique()
        found |= {name: pl.Series(keys, dtype=pl.String).unique() for name, keys in self.layout.keys.items()}
        return {name: Spellings(labels) for name, labels in found.items()}

    def missing_share(self, name: str) -> float | None:
        """Return the share of the training rows that lacked a number, if the model fills its gaps with the mean."""
        layout, number = self.layout, self.layout.basis.named[name]
        if self.means is None or not isinstance(number, Dense) or not number.has_flag:
            return None
        return float(self.means[:, layout.index[name,][number.degree] - layout.of_numbers[0]].mean())

    def score(self, frame: pl.DataFrame) -> Scores:
        encoded = encode(frame, self.layout, self.centring, scoring=True)
        rows = encoded.inputs
        codes = {name: each.levels.codes(column(frame, name)) for name, each in self.absorbed.items()}
        with np.errstate(over="ignore", invalid="ignore"):
            fitted = rows.times(self.coefficients)
            for name, each in self.absorbed.items():
                fitted += each.effects.take(codes[name])
            if encoded.known_group is not None:
                fitted[~(encoded.known_group & rows.pick(self.has_model))] = np.nan
            prediction = self.layout.basis.scale.from_fitted(fitted) * rows.pick(self.smearing)
        unseen = self._unseen(encoded) | {(name,): each == 0 for name, each in codes.items() if not each.all()}
        variances = sum(each.variances.take(codes[name]) for name, each in self.absorbed.items())
        return Scores(encoded, fitted, prediction, unseen, {**encoded.codes, **codes}, variances)

    def is_inestimable(self, scores: Scores) -> Array:
        """Return a mask of the rows whose prediction depends on which terms were left out."""
        if self.ties is None:
            return np.zeros(len(scores.fitted), bool)
        with np.errstate(over="ignore", invalid="ignore"):
            is_broken = np.abs(scores.encoded.inputs.times(self.ties)) > 1e-4
        return np.asarray(is_broken & ~scores.any_unseen & ~np.isnan(scores.fitted))

    def _unseen(self, encoded: Encoded) -> dict[Effect, Array]:
        layout, rows = self.layout, encoded.rows
        indicators = [effect for effect, columns in layout.index.items() if columns.flat[0] < layout.indicators]
        groups = 0 if rows.keys is None else rows.keys
        masks = (self.counts[groups, part.start + part.codes] == 0 for part in rows.coded[: len(indicators)])
        found = {effect: mask for effect, mask in zip(indicators, masks, strict=True) if mask.any()}
        # In a penalised interaction, a pair of levels with no rows is only the extreme of one with few.
        return {
            effect: mask for effect, mask in found.items() if len(effect) == 1 or not layout.basis.is_penalised(effect)
        }
