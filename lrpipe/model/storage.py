"""model.json. A change to what it holds needs a new format number and a migration from the earlier ones."""

import base64
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import polars as pl
import pydantic_core
from pydantic import Field

from lrpipe.config.base import Section
from lrpipe.config.rules import Rule
from lrpipe.design.basis import Basis, Layout
from lrpipe.design.centring import Centring
from lrpipe.design.features import Absorbed
from lrpipe.design.many_levels import Levels
from lrpipe.errors import DataError, LrpipeError
from lrpipe.inputs.spec import InputSpec
from lrpipe.model.forecaster import Forecaster, StepFits
from lrpipe.model.intervals import (
    NORMAL_SCORES,
    CalibratedIntervals,
    ClassicalIntervals,
    Intervals,
    NoIntervals,
    Spread,
)
from lrpipe.model.json_writer import Streamed, Triangles, json_pieces
from lrpipe.model.level_effects import LevelEffects
from lrpipe.model.lineage import Lineage
from lrpipe.model.migrations import migrated
from lrpipe.model.model import Model, QuantileAim
from lrpipe.model.regression import FeatureRange, Regression
from lrpipe.model.step_intervals import StepIntervals
from lrpipe.numeric import Array
from lrpipe.series.plan import SeriesPlan
from lrpipe.series.windows import known_terms, own_terms
from lrpipe.wording import first_line

FORMAT = 2
S = TypeVar("S", bound=Streamed)


class _Classical(Streamed):
    kind: Literal["classical"] = "classical"
    sigma: list[float]
    df_resid: list[int | float]
    factor: str  # each group's upper triangle by rows, as little-endian float64 in base64


class _Calibrated(Streamed):
    kind: Literal["calibrated"] = "calibrated"
    sigma: list[float]
    factor: str | None = None
    spreads: tuple[Spread, ...]
    points: Annotated[list[float], Field(min_length=1)]
    quantiles: list[list[float]]


class _Absorbed(Section):
    """Each array is little-endian in base64, and starts with the value for an unseen level."""

    levels: list[str | None]
    counts: str  # int64
    effects: str  # float64, as are the variances
    variances: str


class _Fit(Streamed):
    levels: dict[str, tuple[str | None, ...]]
    groups: Annotated[tuple[tuple[str | None, ...], ...], Field(min_length=1)]
    centres: list[list[float]]
    scales: list[list[float]]
    coefficients: list[list[float]]
    has_model: list[bool]
    smearing: list[float]
    counts: list[list[int]]
    ranges: dict[str, FeatureRange]
    strict: tuple[str, ...]
    intervals: _Classical | _Calibrated | None = None
    means: list[list[float]] | None = None
    absorbed: dict[str, _Absorbed] | None = None
    ties: list[list[float]] | None = None


class _Header(Section):
    format: int
    spec: InputSpec
    rules: dict[str, tuple[Rule, ...]]
    basis: Basis
    lineage: Lineage
    level: float = Field(default=0.95, gt=0, lt=1)
    rank: int | float | None = None
    target_mean: float | None = None
    quantile: QuantileAim | None = None


class _EarlierFit(_Fit):
    basis: Basis | None = None  # if its knots or clips differ


class _File(_Fit, _Header):
    before_refit: _EarlierFit | None = None


class _ForecastFile(Section):
    format: int
    forecast: SeriesPlan
    spec: InputSpec
    rules: dict[str, tuple[Rule, ...]]
    fits: StepFits
    intervals: StepIntervals | None = None
    level: float = Field(gt=0, lt=1)
    backtested: StepFits
    backtested_to: int


def _as_text(values: Array, dtype: str = "<f8") -> str:
    return base64.b64encode(np.ascontiguousarray(values, dtype).data).decode()


def _from_text(text: str, dtype: str = "<f8") -> Array:
    return np.frombuffer(base64.b64decode(text), dtype)


def _stored_levels(own: LevelEffects) -> _Absorbed:
    return _Absorbed.model_construct(
        levels=own.levels.labels.to_list(),
        counts=_as_text(own.levels.counts, "<i8"),
        effects=_as_text(own.effects),
        variances=_as_text(own.variances),
    )


def _restored_levels(feature: Absorbed, stored: _Absorbed) -> LevelEffects:
    size = 1 + len(stored.levels)
    levels = Levels(feature, pl.Series(stored.levels, dtype=pl.String), _from_text(stored.counts, "<i8").reshape(size))
    return LevelEffects(levels, _from_text(stored.effects).reshape(size), _from_text(stored.variances).reshape(size))


def _unpacked(packed: str | None, layout: Layout) -> Array | None:
    if packed is None:
        return None
    groups, width = len(layout.groups), layout.width
    factor = np.zeros((groups, width, width))
    factor[:, np.triu(np.ones((width, width), bool))] = _from_text(packed).reshape(groups, -1)
    return factor


def _unchecked(section: type[S], **values: Any) -> S:
    """Return a section to be written, with arrays where it will have lists when it is read."""
    return section.model_construct(**values)


def _packed(factor: Array | None) -> Triangles | None:
    return None if factor is None else Triangles(factor)


def _stored(intervals: Intervals) -> _Classical | _Calibrated | None:
    match intervals:
        case ClassicalIntervals(sigma, factor, _, df_resid):
            return _unchecked(_Classical, sigma=np.nan_to_num(sigma), df_resid=df_resid, factor=_packed(factor))
        case CalibratedIntervals(sigma, factor, _, spreads, points, quantiles):
            return _unchecked(
                _Calibrated,
                sigma=sigma,
                factor=_packed(factor),
                spreads=spreads,
                points=points,
                quantiles=quantiles,
            )
        case NoIntervals():
            return None


def _restored(stored: _Classical | _Calibrated | None, layout: Layout) -> Intervals:
    if stored is None:
        return NoIntervals()
    groups = len(layout.groups)
    shared = np.reshape(stored.sigma, groups), _unpacked(stored.factor, layout), layout.constant
    if isinstance(stored, _Classical):
        return ClassicalIntervals(*shared, np.reshape(stored.df_resid, groups))
    quantiles = np.reshape(stored.quantiles, (len(stored.points), len(NORMAL_SCORES)))
    return CalibratedIntervals(*shared, stored.spreads, np.array(stored.points), quantiles)


def _stored_fit(fit: Regression) -> _Fit:
    return _unchecked(
        _Fit,
        levels=dict(fit.layout.levels),
        groups=fit.layout.groups,
        centres=fit.centring.centres,
        scales=fit.centring.scales,
        coefficients=fit.coefficients,
        has_model=fit.has_model,
        smearing=fit.smearing,
        counts=fit.counts,
        ranges=dict(fit.ranges),
        strict=fit.strict,
        intervals=_stored(fit.intervals),
        means=fit.means,
        ties=fit.ties,
        absorbed={name: _stored_levels(each) for name, each in fit.absorbed.items()} or None,
    )


def _stored_before_refit(model: Model) -> _EarlierFit | None:
    if (fit := model.before_refit) is None:
        return None
    basis = None if fit.layout.basis.is_like(model.layout.basis) else fit.layout.basis
    return _EarlierFit.model_construct(**dict(_stored_fit(fit)), basis=basis)


def write_model(model: Model | Forecaster, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(json_pieces(_file(model) if isinstance(model, Model) else _forecast_file(model)))
        file.write(b"\n")


def _forecast_file(model: Forecaster) -> _ForecastFile:
    parts = dict(vars(model))
    return _ForecastFile(format=FORMAT, forecast=parts.pop("plan"), **parts)


def _forecaster(file: _ForecastFile) -> Forecaster:
    parts = {name: value for name, value in file if name != "format"}
    plan = parts.pop("forecast")
    file.spec.only(plan.columns())  # fails on a column that it cannot make
    for fits in (file.fits, file.backtested):  # and this on coefficients that do not suit the plan
        np.reshape(fits.changes, (plan.horizon, len(own_terms(plan)) + len(known_terms(plan)) + 1))
    return Forecaster(plan, **parts)


def _file(model: Model) -> _File:
    return _File.model_construct(
        format=FORMAT,
        spec=model.spec,
        rules=dict(model.rules),
        basis=model.layout.basis,
        lineage=model.lineage,
        level=model.level,
        rank=model.rank,
        target_mean=model.target_mean,
        quantile=model.quantile,
        **dict(_stored_fit(model)),
        before_refit=_stored_before_refit(model),
    )


def read_model(path: Path, name: str | None = None) -> Model | Forecaster:
    """Return the model in a run folder or a model.json."""
    path = path / "model.json" if path.is_dir() else path
    name = name or str(path)
    try:
        content = path.read_bytes()
    except OSError as error:
        advice = "Give a finished run's folder, its model.json, or an MLflow URI such as models:/NAME@ALIAS."
        raise DataError(f"{name}: {first_line(error)}.", advice) from error
    try:
        raw = pydantic_core.from_json(content.removeprefix(b"\xef\xbb\xbf"))
        if (found := raw["format"]) <= FORMAT:
            raw = migrated(raw)
            return _forecaster(_ForecastFile(**raw)) if "forecast" in raw else _model(_File.model_validate(raw))
    except (ValueError, LookupError, TypeError, LrpipeError) as error:
        problem = f"{name} is corrupt, or is not an lrpipe model ({first_line(error)})."
        raise DataError(problem, "Restore it from MLflow or a backup, or run its config again.") from error
    raise DataError(f"{name} has format {found}, which is newer than this lrpipe's {FORMAT}.", "Upgrade lrpipe.")


def _model(file: _File) -> Model:
    file.spec.only([*file.basis.columns(), file.basis.target])  # fails on a column that it cannot make
    return Model(
        **vars(_regression(file, file.basis)),
        spec=file.spec,
        rules=file.rules,
        lineage=file.lineage,
        level=file.level,
        rank=file.rank,
        target_mean=file.target_mean,
        quantile=file.quantile,
        before_refit=_regression(file.before_refit, file.before_refit.basis or file.basis)
        if file.before_refit
        else None,
    )


def _regression(fit: _Fit, basis: Basis) -> Regression:
    layout = Layout(basis, fit.levels, fit.groups)
    groups, width = len(fit.groups), layout.width
    numbers = (groups, len(basis.dense) + 1)
    return Regression(
        layout=layout,
        centring=Centring(np.reshape(fit.centres, numbers), np.reshape(fit.scales, numbers)),
        coefficients=np.reshape(fit.coefficients, (groups, width)),
        has_model=np.reshape(fit.has_model, groups),
        smearing=np.reshape(fit.smearing, groups),
        counts=np.array(fit.counts, np.int64).reshape(groups, layout.indicators),
        ranges=fit.ranges,
        strict=fit.strict,
        intervals=_restored(fit.intervals, layout),
        means=None if fit.means is None else np.reshape(fit.means, (groups, len(layout.of_numbers))),
        ties=None if fit.ties is None else np.reshape(fit.ties, (groups, width)),
        absorbed={each.name: _restored_levels(each, (fit.absorbed or {})[each.name]) for each in basis.absorbed},
    )
