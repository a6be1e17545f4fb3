"""Which store to use, and the environment in which MLflow is started."""

import os
from pathlib import Path
from urllib.parse import quote, unquote

from lrpipe.errors import ConfigError

_SQLITE = "sqlite:///"
REQUEST_SECONDS = 20


def resolve(configured: str | None = None) -> str:
    uri = os.environ.get("MLFLOW_TRACKING_URI") or configured or f"{_SQLITE}mlflow.db"
    if uri.startswith(_SQLITE):
        path, mark, options = uri.removeprefix(_SQLITE).partition("?")
        return _SQLITE + quote(os.path.abspath(unquote(path))) + mark + options
    if ("://" not in uri or uri.startswith("file:")) and not uri.startswith("databricks"):
        raise ConfigError(
            f"the tracking URI {uri} is a folder, and MLflow no longer stores runs in one.",
            "Set track.uri or MLFLOW_TRACKING_URI to sqlite:///PATH or to a server's URL.",
        )
    return uri


def sqlite_file(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])) if uri.startswith(_SQLITE) else None


def sqlite_uri(path: Path) -> str:
    return _SQLITE + quote(str(path))


def environment() -> dict[str, str]:
    """Return MLflow's environment. The user's own settings win, so telemetry is off unless they turned it on."""
    quiet = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_DISABLE_AGENT_HINT": "1",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        # A request that is sent twice can make two runs. `lrpipe sync` is the retry.
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(REQUEST_SECONDS),
    }
    return quiet | dict(os.environ)
