"""Copied into every logged model, where MLflow imports it. So it uses only lrpipe's public interface."""

import json
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

_NO_NUMBER = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "None"]


class _Predictor:
    def __init__(self, model: Any) -> None:
        self.model = model

    def predict(self, data: Any, params: object = None) -> Any:
        columns = [_column(str(name), data[name]) for name in data.columns]
        frame = pl.DataFrame(columns) if columns else pl.DataFrame(height=len(data))
        if hasattr(self.model, "forecast"):
            return self.model.forecast(frame).to_pandas()
        scored = self.model.predict(frame).select("prediction", "lower", "upper", "note")
        notes = scored["note"].to_numpy()  # with None, where pandas' own text would have NaN, which is not JSON
        result = scored.to_pandas().astype({"note": object}).set_axis(data.index)
        result.loc[:, "note"] = notes
        return result


def _column(name: str, values: Any) -> pl.Series:
    if values.dtype != object:
        return pl.Series(name, values)
    return pl.Series(name, values.where(values.notna(), None).tolist(), strict=False)


def _keep_text_in_csv(server: Any, kinds: dict[str, str]) -> None:
    """Make MLflow's scoring server leave this model's text as it was sent. Only an empty cell is then missing.

    The server reads CSV with pandas' defaults, whatever the signature says, so `NA` would be null and `007` would be 7.
    """
    parse = server.parse_csv_input
    as_text = {name: object for name, kind in kinds.items() if kind == "str"}

    def parse_keeping_text(csv_input: Any, schema: Any = None) -> Any:
        if schema is None or not kinds.keys() <= set(schema.input_names()):  # it is for another model
            return parse(csv_input, schema)
        missing = {name: [""] if name in as_text else _NO_NUMBER for name in schema.input_names()}
        try:
            return import_module("pandas").read_csv(
                csv_input, dtype=as_text, keep_default_na=False, na_values=missing, float_precision="round_trip"
            )
        except ValueError as error:
            raise server.MlflowInvalidInputException(f"The input is not valid CSV: {error}") from error

    server.parse_csv_input = parse_keeping_text


def _load_pyfunc(path: str) -> _Predictor:
    if not getattr(find_spec("lrpipe"), "origin", None):  # a mere folder of that name has no origin
        sys.path.append(str(Path(path).parent / "code" / "lrpipe.zip"))
    model = import_module("lrpipe").load_model(path)
    if server := sys.modules.get("mlflow.pyfunc.scoring_server"):
        kinds = json.loads(Path(path).read_bytes())["spec"]["inputs"]
        _keep_text_in_csv(server, {name: kinds[name] for name in model.inputs})
    return _Predictor(model)
