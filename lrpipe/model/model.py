"""A model as users hold it: a regression, with how to read and check the rows that it is to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import Field

from lrpipe.config.base import Section
from lrpipe.config.periods import day_or_today
from lrpipe.config.rules import Rule
from lrpipe.config.settings import Load
from lrpipe.design.group_keys import with_group_keys
from lrpipe.errors import DataError
from lrpipe.inputs.checks import checks_for
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Workplace, open_source
from lrpipe.inputs.spec import InputSpec
from lrpipe.io.frames import Frame, as_polars
from lrpipe.io.header import folded
from lrpipe.model.effects import Effects
from lrpipe.model.intervals import NoIntervals, check_level
from lrpipe.model.lineage import Lineage
from lrpipe.model.regression import Regression
from lrpipe.model.scoring import Scorer, beside
from lrpipe.numeric.loss import Loss, Pinball, Squared


class QuantileAim(Section):
    share: float = Field(gt=0, lt=1)  # of the rows that should fall below their prediction
    of_target: float  # that quantile of the training rows, without weights


@dataclass(frozen=True, repr=False)
class Model(Regression):
    spec: InputSpec
    rules: Mapping[str, tuple[Rule, ...]]
    lineage: Lineage
    level: float  # of its intervals, unless another is asked for
    rank: int | float | None  # this and the next are None in a model of format 1
    target_mean: float | None  # of the training rows
    quantile: QuantileAim | None = None  # unless it predicts the mean
    before_refit: Regression | None = None

    def __repr__(self) -> str:
        return f"Model(target={self.layout.basis.target!r}, inputs={self.inputs!r})"

    @cached_property
    def _plain_scorer(self) -> Scorer:
        spec = self.spec.only(self.layout.basis.columns())
        checks = {name: checks_for(name, self.rules.get(name, ()), kind) for name, kind in spec.kinds.items()}
        return Scorer(self, spec, checks, None)

    @property
    def inputs(self) -> list[str]:
        """The columns that `predict` needs."""
        return list(self._plain_scorer.spec.inputs)

    @property
    def target(self) -> str:
        return self.layout.basis.target

    @property
    def loss(self) -> Loss:
        return Pinball(self.quantile.share) if self.quantile else Squared()

    def as_refit_of(self, evaluated: "Model", last_time: float | None) -> "Model":
        """Return this model, carrying the one that was fitted without the held-out rows, for promotion to judge."""
        lineage = evaluated.lineage.model_copy(update={"refit_time": last_time})
        return replace(self, lineage=lineage, before_refit=replace(evaluated, intervals=NoIntervals()))

    def as_evaluated(self) -> "Model":
        """Return the model that never saw its held-out rows, which is this one unless it was refitted."""
        if self.before_refit is None:
            return self
        fit = {field.name: getattr(self.before_refit, field.name) for field in fields(Regression)}
        return replace(self, **fit, before_refit=None)

    def predict(
        self, data: Frame, level: float | None = None, as_of: date | None = None, explain: bool = False
    ) -> pl.DataFrame:
        """Return the input's columns, then `prediction`, `lower`, `upper` and `note`, with one row for each row.

        `level` is by default the run's `evaluate.level`. `as_of` is `current_date` in formulas, and by default today.
        `explain` adds `base` and each `effect_NAME`, which add up to the prediction, or under a log multiply to it.
        """
        frame = as_polars(data)
        return beside(frame.get_columns(), self._scored(frame, self.level if level is None else level, as_of, explain))

    def _scored(self, frame: pl.DataFrame, level: float | None, as_of: date | None, explain: bool) -> pl.DataFrame:
        source = open_source(
            Load(**self.spec.dialect.model_dump()), frame, Workplace(Path()), self.inputs or frame.columns[:1]
        )
        source.places(self.inputs, source.first)  # refuses a missing column even if there are no rows
        scorer = self.scorer(source.header, level, explain)
        parts = [scorer.output.to_frame()]
        if frame.height:
            counting = () if self.inputs else source.header[:1]  # a frame with no columns has no rows
            rows = source.stream(Prepare(scorer.spec, as_of=day_or_today(as_of)), as_written=counting)
            parts += rows.map(lambda batch: scorer(batch)[0], "Scoring")
        return pl.concat(parts)

    def importance(self, data: Frame) -> pl.DataFrame:
        """Return the SD of each effect over some rows, largest first. Under a log, it is a percentage."""
        effects = Effects(self)
        parts = self._scored(as_polars(data), None, None, explain=True).select(effects.column_names).drop_nulls()
        if parts.is_empty():
            raise DataError(
                "none of the rows could be scored.", "model.predict gives the reason for each, in its note."
            )
        return effects.importance(self.layout.basis.scale.to_fitted(parts.to_numpy()[:, 1:]).std(axis=0))

    def effects(self) -> pl.DataFrame:
        """Return each feature's `effect` at some of its values, or at each of its levels. Under a log, it is in %."""
        effects = Effects(self)
        groups = np.flatnonzero(self.has_model)
        tables = [effects.table(list(effects.shapes(int(group))), {}).drop("conf_low", "conf_high") for group in groups]
        return with_group_keys(pl.concat(tables), self.layout, groups.repeat([each.height for each in tables]))

    def scorer(self, header: Sequence[str] = (), level: float | None = None, explain: bool = False) -> Scorer:
        """Return what scores batches of a table with these columns. Without a level, it gives no intervals."""
        if level is not None:
            check_level(level)
        basis, spec = self.layout.basis, self._plain_scorer.spec
        plain = replace(self._plain_scorer, effects=Effects(self) if explain else None)
        if not level or not self.intervals:
            return plain
        if basis.weights:  # a new row's variance depends on its own weight
            weighted = self.spec.only([*basis.columns(), basis.weights])
            if not {*map(folded, weighted.inputs)} <= {*map(folded, header)}:
                return plain
            spec = weighted
        return replace(plain, spec=spec, level=level)
