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
        columns = [_column(str(name), data[name]) for name in data.columns]
        frame = pl.DataFrame(columns) if columns else pl.DataFrame(height=len(data))
        scored = self.model.predict(frame).select("prediction", "lower", "upper", "note")
        notes = scored["note"].to_numpy()  # with None, where pandas' own text would have NaN, which is not JSON
        result = scored.to_pandas().astype({"note": object}).set_axis(data.index)
        result.loc[:, "note"] = notes
        return result


def _column(name: str, values: Any) -> pl.Series:
    if values.dtype != object:
        return pl.Series(name, values)
    return pl.Series(name, values.where(values.notna(), None).tolist(), strict=False)


def _load_pyfunc(path: str) -> _Predictor:
    if not getattr(find_spec("lrpipe"), "origin", None):  # a mere folder of that name has no origin
        sys.path.append(str(Path(path).parent / "code" / "lrpipe.zip"))
    return _Predictor(import_module("lrpipe").load_model(path))
