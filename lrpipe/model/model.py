"""A model as users hold it: a regression, with how to read and check the rows that it is to score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import date
from pathlib import Path

import polars as pl

from lrpipe.config.periods import today
from lrpipe.config.rules import Rule
from lrpipe.config.settings import Load
from lrpipe.errors import ConfigError
from lrpipe.inputs.checks import checks_for
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Workplace, open_source
from lrpipe.inputs.spec import InputSpec
from lrpipe.io.frames import Frame, as_polars
from lrpipe.io.header import folded
from lrpipe.model.intervals import NoIntervals
from lrpipe.model.lineage import Lineage
from lrpipe.model.regression import Regression
from lrpipe.model.scoring import OUTPUT, Scorer, beside


@dataclass(frozen=True, repr=False)
class Model(Regression):
    spec: InputSpec
    rules: Mapping[str, tuple[Rule, ...]]
    lineage: Lineage
    level: float  # of its intervals, unless another is asked for
    rank: int | None  # this and the next are None in a model of format 1
    target_mean: float | None  # of the training rows
    before_refit: Regression | None = None

    def __repr__(self) -> str:
        return f"Model(target={self.layout.basis.target!r}, inputs={self.inputs!r})"

    @property
    def inputs(self) -> list[str]:
        """The columns that `predict` needs."""
        return list(self.spec.only(self.layout.basis.columns()).inputs)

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

    def predict(self, data: Frame, level: float | None = None, as_of: date | None = None) -> pl.DataFrame:
        """Return the input's columns, then `prediction`, `lower`, `upper` and `note`, with one row for each row.

        `level` is by default the run's `evaluate.level`. `as_of` is `current_date` in formulas, and by default today.
        """
        frame = as_polars(data)
        source = open_source(Load(**self.spec.dialect.model_dump()), frame, Workplace(Path()), self.inputs)
        source.places(self.inputs, source.first)  # refuses a missing column even if there are no rows
        scorer, parts = self.scorer(source.header, self.level if level is None else level), [OUTPUT.to_frame()]
        if frame.height:
            parts += source.stream(Prepare(scorer.spec, as_of=as_of or today())).map(
                lambda batch: scorer(batch)[0], "Scoring"
            )
        return beside(frame.get_columns(), pl.concat(parts))

    def scorer(self, header: Sequence[str] = (), level: float | None = None) -> Scorer:
        """Return what scores batches of a table with these columns. Without a level, it gives no intervals."""
        if level is not None and not 0 < level < 1:
            raise ConfigError(f"the level {level} is not between 0 and 1.", "For 95% intervals, give 0.95.")
        basis = self.layout.basis
        spec = self.spec.only(basis.columns())
        checks = {name: checks_for(name, self.rules.get(name, ()), kind) for name, kind in spec.kinds.items()}
        if not level or not self.intervals:
            return Scorer(self, spec, checks, level=None)
        if basis.weights:  # a new row's variance depends on its own weight
            weighted = self.spec.only([*basis.columns(), basis.weights])
            if not {*map(folded, weighted.inputs)} <= {*map(folded, header)}:
                return Scorer(self, spec, checks, level=None)
            spec = weighted
        return Scorer(self, spec, checks, level)
