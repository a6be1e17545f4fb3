"""model.json. A change to what it holds needs a new format number and a migration from the earlier ones."""

import base64
from pathlib import Path
from typing import Annotated

import numpy as np
import pydantic_core
from pydantic import Field

from lrpipe.config.base import Section
from lrpipe.config.rules import Rule
from lrpipe.design.basis import Basis, Layout
from lrpipe.design.centring import Centring
from lrpipe.errors import DataError, LrpipeError
from lrpipe.inputs.spec import InputSpec
from lrpipe.model.migrations import migrated
from lrpipe.model.model import Intervals, Lineage, Model, Spread
from lrpipe.wording import first_line

FORMAT = 2


class _Intervals(Section):
    sigma: list[float]
    freedom: list[int]
    factor: str  # each group's upper triangle by rows, as little-endian float64 in base64


class _File(Section):
    format: int
    spec: InputSpec
    rules: dict[str, tuple[Rule, ...]]
    basis: Basis
    levels: dict[str, tuple[str | None, ...]]
    groups: Annotated[tuple[tuple[str | None, ...], ...], Field(min_length=1)]
    centres: list[list[float]]
    scales: list[list[float]]
    coefficients: list[list[float]]
    fitted: list[bool]
    smearing: list[float]
    counts: list[list[int]]
    spreads: dict[str, Spread]
    strict: tuple[str, ...]
    lineage: Lineage
    intervals: _Intervals | None = None


def _upper(width: int) -> np.ndarray[tuple[int, ...], np.dtype[np.bool]]:
    return np.triu(np.ones((width, width), bool))


def dump_model(model: Model) -> bytes:
    intervals = None
    if model.intervals:
        packed = model.intervals.factor[:, _upper(model.layout.width)].astype("<f8").tobytes()
        intervals = _Intervals(
            sigma=np.nan_to_num(model.intervals.sigma).tolist(),
            freedom=model.intervals.freedom.tolist(),
            factor=base64.b64encode(packed).decode(),
        )
    file = _File(
        format=FORMAT,
        spec=model.spec,
        rules=dict(model.rules),
        basis=model.layout.basis,
        levels=dict(model.layout.levels),
        groups=model.layout.groups,
        centres=model.centring.centres.tolist(),
        scales=model.centring.scales.tolist(),
        coefficients=model.coefficients.tolist(),
        fitted=model.fitted.tolist(),
        smearing=model.smearing.tolist(),
        counts=model.counts.tolist(),
        spreads=dict(model.spreads),
        strict=model.strict,
        lineage=model.lineage,
        intervals=intervals,
    )
    return file.model_dump_json(indent=1, exclude_none=True).encode() + b"\n"


def read_model(path: Path, name: str | None = None) -> Model:
    """From a run folder or its model.json."""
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
            return _model(_File.model_validate(migrated(raw)))
    except (ValueError, LookupError, TypeError, LrpipeError) as error:
        problem = f"{name} is corrupt, or is not an lrpipe model ({first_line(error)})."
        raise DataError(problem, "Restore it from MLflow or a backup, or run its config again.") from error
    raise DataError(f"{name} has format {found}, which is newer than this lrpipe's {FORMAT}.", "Upgrade lrpipe.")


def _model(file: _File) -> Model:
    layout = Layout(file.basis, file.levels, file.groups)
    groups, width = len(file.groups), layout.width
    numbers = (groups, len(file.basis.numeric) + 1)
    file.spec.only([*file.basis.columns(), file.basis.target])  # fails on a column that it cannot make
    intervals = None
    if file.intervals:
        factor = np.zeros((groups, width, width))
        factor[:, _upper(width)] = np.frombuffer(base64.b64decode(file.intervals.factor), "<f8").reshape(groups, -1)
        intervals = Intervals(
            np.reshape(file.intervals.sigma, groups), np.reshape(file.intervals.freedom, groups), factor
        )
    return Model(
        spec=file.spec,
        rules=file.rules,
        layout=layout,
        centring=Centring(np.reshape(file.centres, numbers), np.reshape(file.scales, numbers)),
        coefficients=np.reshape(file.coefficients, (groups, width)),
        fitted=np.reshape(file.fitted, groups),
        smearing=np.reshape(file.smearing, groups),
        counts=np.array(file.counts, np.int64).reshape(groups, layout.indicators),
        spreads=file.spreads,
        strict=file.strict,
        intervals=intervals,
        lineage=file.lineage,
    )
