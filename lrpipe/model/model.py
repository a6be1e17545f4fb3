"""A fitted model, and what it makes of rows that are already typed and checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lrpipe.config.base import Section
from lrpipe.config.rules import Rule
from lrpipe.config.settings import Split
from lrpipe.design.basis import Effect, Layout
from lrpipe.design.centring import Centring
from lrpipe.design.encoding import Encoded, encode
from lrpipe.inputs.spec import InputSpec
from lrpipe.io.frames import Frame
from lrpipe.numeric import Array
from lrpipe.numeric.inference import split_factor, t_quantile
from lrpipe.numeric.rows import Rows


class Spread(Section):
    """A numeric feature in the training rows."""

    low: float
    high: float
    mean: float
    sd: float


class FileHoldout(Section):
    rows: int
    held_out: int  # a checksum of the held-out rows' positions and targets


class Lineage(Section):
    """Enough to tell, later, whether some rows were among the training rows."""

    split: Split = Split()
    split_formula: dict[str, str] = {}  # how the split's column was derived, if it was
    files: dict[str, FileHoldout] = {}
    last_time: float | None = None  # of a time split's training rows


@dataclass(frozen=True)
class Intervals:
    sigma: Array
    freedom: Array
    factor: Array  # upper-triangular K, where a row's leverage is ‖x'K‖²


@dataclass(frozen=True)
class Scores:
    encoded: Encoded
    linear: Array  # on the fitted scale; NaN where there is no model for the row's group
    prediction: Array
    unseen: Mapping[Effect, Array]

    @property
    def any_unseen(self) -> Array:
        return np.any([np.zeros(len(self.linear), bool), *self.unseen.values()], axis=0)


@dataclass(frozen=True)
class Model:
    spec: InputSpec
    rules: Mapping[str, tuple[Rule, ...]]
    layout: Layout
    centring: Centring
    coefficients: Array  # groups × the basis's columns
    fitted: Array  # whether each group has a model
    smearing: Array  # Duan's factor for a log target, otherwise 1
    counts: Array  # groups × indicator columns: the training rows of each level
    spreads: Mapping[str, Spread]
    strict: tuple[str, ...]  # categories whose unseen levels cannot be scored
    intervals: Intervals | None
    lineage: Lineage

    def __repr__(self) -> str:
        return f"Model(target={self.layout.basis.target!r}, inputs={self.inputs!r})"

    @property
    def inputs(self) -> list[str]:
        """The columns that `predict` needs."""
        return list(self.spec.only(self.layout.basis.columns()).inputs)

    def predict(self, data: Frame, level: float = 0.95) -> pl.DataFrame:
        """The input's columns, then `prediction`, `lower`, `upper` and `note`, one row for each row."""
        from lrpipe.model.scoring import predict_frame

        return predict_frame(self, data, level)

    def score(self, frame: pl.DataFrame) -> Scores:
        encoded = encode(frame, self.layout, self.centring, scoring=True)
        rows = encoded.inputs
        with np.errstate(over="ignore", invalid="ignore"):
            linear = rows.times(self.coefficients)
            if encoded.known_group is not None:
                linear[~(encoded.known_group & rows.pick(self.fitted))] = np.nan
            prediction = np.exp(linear) * rows.pick(self.smearing) if self.layout.basis.log else linear
        effects = [effect for effect, columns in self.layout.index.items() if columns.flat[0] < self.layout.indicators]
        keys = 0 if rows.keys is None else rows.keys
        unseen = {
            effect: self.counts[keys, part.start + part.codes] == 0
            for effect, part in zip(effects, rows.coded, strict=False)
        }
        return Scores(encoded, linear, prediction, {effect: mask for effect, mask in unseen.items() if mask.any()})

    def leverage(self, rows: Rows) -> Array:
        return rows.quadratic(*self._leverage_forms)

    def margins(self, level: float) -> Array:
        """For each group, the half-width of the interval of a row with weight 1 and no leverage."""
        assert self.intervals
        return t_quantile(self.intervals.freedom, level) * self.intervals.sigma

    def half_widths(self, rows: Rows, weights: Array | float, margins: Array) -> Array:
        """Of prediction intervals, on the fitted scale."""
        with np.errstate(over="ignore", invalid="ignore"):
            result: Array = rows.pick(margins) * np.sqrt(1 / weights + self.leverage(rows))
        return result

    @cached_property
    def _leverage_forms(self) -> tuple[Array, Array]:
        assert self.intervals
        return split_factor(self.intervals.factor, self.layout.constant)
