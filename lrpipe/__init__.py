"""Declarative linear regression: `lrpipe.run(config)` fits, and `lrpipe.load_model(ref)` scores."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lrpipe.errors import ConfigError, DataError, FitError, GateError, LrpipeError, TrackingError
from lrpipe.version import VERSION as __version__

if TYPE_CHECKING:
    from lrpipe.model.fitted import Model
    from lrpipe.predict import load_model
    from lrpipe.result import Result
    from lrpipe.runner import run

__all__ = [
    "ConfigError",
    "DataError",
    "FitError",
    "GateError",
    "LrpipeError",
    "Model",
    "Result",
    "TrackingError",
    "__version__",
    "load_model",
    "run",
]

_HOMES = {"run": "runner", "load_model": "predict", "Model": "model.fitted", "Result": "result"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `lrpipe --help` loads nothing heavy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'lrpipe' has no attribute {name!r}")
    return getattr(import_module(f"lrpipe.{_HOMES[name]}"), name)
