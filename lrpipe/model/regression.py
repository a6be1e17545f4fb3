"""Fitted coefficients, and what they make of rows that are already typed and checked."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.config.base import Section
from lrpipe.design.basis import Effect, Layout
from lrpipe.design.centring import Centring
from lrpipe.design.encoding import Encoded, encode
from lrpipe.model.intervals import Intervals
from lrpipe.numeric import Array


class FeatureRange(Section):
    """A numeric feature in the training rows."""

    low: float
    high: float
    mean: float
    sd: float


@dataclass(frozen=True)
class Scores:
    encoded: Encoded
    fitted: Array  # on the fitted scale; NaN where there is no model for the row's group
    prediction: Array  # in the target's own units
    unseen: Mapping[Effect, Array]  # a mask of the rows with an unseen level, for each effect that has any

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
    ranges: Mapping[str, FeatureRange]
    strict: tuple[str, ...]  # categories whose unseen levels cannot be scored
    intervals: Intervals
    means: Array | None  # groups × each dense feature's columns in turn, in the training rows; None in format 1

    def score(self, frame: pl.DataFrame) -> Scores:
        encoded = encode(frame, self.layout, self.centring, scoring=True)
        rows = encoded.inputs
        with np.errstate(over="ignore", invalid="ignore"):
            fitted = rows.times(self.coefficients)
            if encoded.known_group is not None:
                fitted[~(encoded.known_group & rows.pick(self.has_model))] = np.nan
            prediction = self.layout.basis.scale.from_fitted(fitted) * rows.pick(self.smearing)
        return Scores(encoded, fitted, prediction, self._unseen(encoded))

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
