"""What a run produces. The run folder, the report and the terminal are made from this alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from lrpipe.config.settings import Config
from lrpipe.errors import DataError
from lrpipe.model.model import Model


@dataclass(frozen=True)
class Failure:
    column: str
    check: str
    complaint: str
    rows: int
    examples: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Validation:
    checked: int
    failed: int
    failures: Sequence[Failure]
    warnings: Sequence[Failure]  # of a schema's checks that only warn
    refusal: DataError | None


@dataclass(frozen=True)
class GateResult:
    metric: str
    value: float | None
    bounds: str
    passed: bool


@dataclass(frozen=True)
class Finding:
    name: str
    text: str
    advice: str


@dataclass(frozen=True)
class Diagnostics:
    """A fixed sample of both sides, for plots and findings."""

    rows: pl.DataFrame  # held_out, actual, prediction, target, fitted, residual, leverage
    values: pl.DataFrame  # the same rows' own columns
    residual_rms: float  # of all the training rows


@dataclass(frozen=True, repr=False)
class Result:
    config: Config
    """The winning candidate's settings, with the alpha that was used."""
    model: Model
    metrics: Mapping[str, float | None]
    coefficients: pl.DataFrame
    feature_tests: pl.DataFrame | None
    groups: pl.DataFrame | None
    candidates: pl.DataFrame | None
    history: pl.DataFrame | None
    worst: pl.DataFrame
    """The held-out rows with the largest errors."""
    choices: Mapping[str, Any]
    validation: Validation
    gates: Sequence[GateResult]
    diagnostics: Diagnostics
    findings: Sequence[Finding] = ()
    folder: Path = Path()
    record: Mapping[str, Any] = field(default_factory=dict)
    """What run.json holds."""
    summary_html: str = ""

    @property
    def predictions(self) -> pl.DataFrame:
        """The held-out rows' `row`, `actual` and `prediction`."""
        return pl.read_parquet(self.folder / "predictions.parquet", glob=False)

    @property
    def rejected(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "rejected.parquet", glob=False)

    def __repr__(self) -> str:
        scores = "".join(
            f", {name}={value:.4g}"
            for name in ("train_r2", "test_r2", "test_rmse")
            if (value := self.metrics[name]) is not None
        )
        return f"Result({self.config.name!r}{scores}, folder={str(self.folder)!r})"

    def _repr_html_(self) -> str:
        return self.summary_html
