"""Declarative linear regression: `lrpipe.run(config)` fits, and `lrpipe.load_model(ref)` scores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lrpipe.errors import ConfigError, DataError, FitError, GateError, LrpipeError, NoRows, TrackingError
from lrpipe.version import VERSION as __version__

if TYPE_CHECKING:
    from lrpipe.jobs.evaluate import evaluate
    from lrpipe.jobs.forecast import forecast
    from lrpipe.jobs.load_model import load_model
    from lrpipe.jobs.predict import predict
    from lrpipe.jobs.promote import promote
    from lrpipe.jobs.run import run
    from lrpipe.model.forecaster import Forecaster
    from lrpipe.model.model import Model
    from lrpipe.runs.result import ForecastResult, Result

__all__ = [
    "ConfigError",
    "DataError",
    "FitError",
    "ForecastResult",
    "Forecaster",
    "GateError",
    "LrpipeError",
    "Model",
    "NoRows",
    "Result",
    "TrackingError",
    "__version__",
    "evaluate",
    "forecast",
    "load_model",
    "predict",
    "promote",
    "run",
]

_HOMES = {
    **{verb: f"jobs.{verb}" for verb in ("run", "evaluate", "predict", "forecast", "promote", "load_model")},
    "Forecaster": "model.forecaster",
    "ForecastResult": "runs.result",
    "Model": "model.model",
    "Result": "runs.result",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `lrpipe --help` loads nothing heavy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lrpipe' has no attribute {name!r}")
    return getattr(import_module(f"lrpipe.{_HOMES[name]}"), name)
