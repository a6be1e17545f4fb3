"""What the pipeline produces. The run folder, the report and the terminal are made from this alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from lrpipe.config.settings import Config
from lrpipe.model.model import Model
from lrpipe.numeric import even_parts
from lrpipe.stages.evaluate.gates import GateResult
from lrpipe.stages.fit.auto import Account
from lrpipe.stages.validate import Validation
from lrpipe.stream.long_table import LongTable


@dataclass(frozen=True)
class Finding:
    name: str
    text: str
    advice: str
    changes: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The settings that the advice prints, as `overrides` takes them."""


@dataclass(frozen=True)
class Diagnostics:
    """A fixed sample of both sides, for plots and findings."""

    rows: pl.DataFrame  # held_out, actual, prediction, target, fitted, residual, leverage, is_named
    values: pl.DataFrame  # the same rows' own columns
    residual_rms: float  # of all the training rows


@dataclass(frozen=True, repr=False)
class Evaluation:
    config: Config
    """The winning candidate's settings, with the alpha that was used."""
    model: Model
    metrics: Mapping[str, float | None]
    coefficient_table: LongTable
    feature_test_table: LongTable | None
    covariance: pl.DataFrame | None
    """Of the estimates, with a row and a column for each term."""
    importance: pl.DataFrame
    """The SD of each feature's and interaction's effect, largest first. Under a log, it is a percentage."""
    effects: pl.DataFrame | None
    """Each feature's `effect` at some of its values or at each of its levels, with a band."""
    coverage: pl.DataFrame | None
    """The share of held-out rows inside their intervals, for each fifth of them by prediction."""
    groups: pl.DataFrame | None
    slices: pl.DataFrame | None
    candidates: pl.DataFrame | None
    history: pl.DataFrame | None
    worst: pl.DataFrame
    """The held-out rows with the largest errors."""
    choices: Mapping[str, Any]
    validation: Validation
    gates: Sequence[GateResult]
    diagnostics: Diagnostics
    daily_checksums: Mapping[str, int]
    """In a window, those of each day's held-out rows, by which a later run can tell that they have not moved."""
    held_out_extremes: Mapping[str, tuple[float, float]]
    """The least and the greatest held-out value of each number."""
    rows_inestimable: int
    """The held-out rows whose prediction depends on which terms were left out."""
    findings: Sequence[Finding] = ()
    auto: Account | None = None
    """What `search: auto` chose. `config` is then the outcome."""

    @cached_property
    def coefficients(self) -> pl.DataFrame:
        return self.coefficient_table.read()

    @cached_property
    def feature_tests(self) -> pl.DataFrame | None:
        return self.feature_test_table.read() if self.feature_test_table else None

    def by_term(self, name: str, *summaries: pl.Expr) -> pl.DataFrame:
        """Return some summaries over the groups of one column of the coefficients, with a row for each term."""
        values = self.coefficient_table.read(lambda part: part.select(pl.col("term").cast(pl.Categorical), name))
        terms = values["term"].unique(maintain_order=True)
        some = (terms[part].implode() for part in even_parts(len(terms), max(2**18 * len(terms) // values.height, 1)))
        found = (values.filter(pl.col("term").is_in(each)) for each in some)  # since grouping makes several copies
        return pl.concat(each.group_by("term", maintain_order=True).agg(*summaries) for each in found).cast(
            {"term": pl.String}
        )
