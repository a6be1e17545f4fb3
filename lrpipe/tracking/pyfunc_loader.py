"""Copied into every logged model, where MLflow imports it. So it uses only lrpipe's public interface."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl


class _Predictor:
    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, data: Any, params: object = None) -> Any:
        frame = pl.DataFrame([_column(str(name), data[name]) for name in data.columns], height=len(data))
        scored = self.model.predict(frame).select("prediction", "lower", "upper", "note")
        return scored.to_pandas().set_axis(data.index)


def _column(name: str, values: Any) -> pl.Series:
    if values.dtype != object:
        return pl.Series(name, values)
    return pl.Series(name, values.where(values.notna(), None).tolist(), strict=False)


def _load_pyfunc(path: str) -> _Predictor:
    if find_spec("lrpipe") is None:
        sys.path.append(str(Path(path).parent / "code" / "lrpipe.zip"))
    return _Predictor(import_module("lrpipe").load_model(path))
