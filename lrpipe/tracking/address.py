"""Which store to use, and the environment in which MLflow is started."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from lrpipe.errors import ConfigError
from lrpipe.variables import expanded
from lrpipe.wording import login_of, without_secrets

_SQLITE = "sqlite:///"
REQUEST_SECONDS = 20


@dataclass(frozen=True, repr=False)
class Address:
    """Where runs and registered models are kept. As text it is the store's URI, without secrets."""

    uri: str
    registry: str | None  # None if it is the store's own

    def __repr__(self) -> str:
        return without_secrets(self.uri)

    @property
    def uris(self) -> list[str]:
        return [self.uri, self.registry] if self.registry else [self.uri]


def resolve(configured: str | None = None, typed: bool = False) -> Address:
    """Return the store and registry to use, given a config's `track.uri` and whether it was typed as an override.

    A typed URI wins over MLflow's variables, and they win over one that is written in a config.
    """
    uri = _checked(expanded(_chosen(configured, typed), "track.uri"), "track.uri or MLFLOW_TRACKING_URI")
    registry = os.environ.get("MLFLOW_REGISTRY_URI")
    if (configured and typed) or not registry:
        return Address(uri, None)
    registry = _checked(registry, "MLFLOW_REGISTRY_URI")
    return Address(uri, None if registry == uri else registry)


def is_typed(overrides: Mapping[str, Any]) -> bool:
    """Return whether `--set`, or `overrides` in Python, names the store."""
    section = overrides.get("track")
    uri = overrides.get("track.uri", section.get("uri") if isinstance(section, Mapping) else None)
    return isinstance(uri, str) and bool(uri)


def saved_uri(configured: str | None, typed: bool) -> str:
    """Return the store's URI as a run records it: with its `${NAME}` placeholders, and with no secret."""
    uri = _chosen(configured, typed)
    return without_secrets(uri if "${" in uri else _absolute(uri))


def _chosen(configured: str | None, typed: bool) -> str:
    if configured and typed:
        return configured
    return os.environ.get("MLFLOW_TRACKING_URI") or configured or f"{_SQLITE}mlflow.db"


def _checked(uri: str, setting: str) -> str:
    if ("://" not in uri or uri.startswith("file:")) and not uri.startswith("databricks"):
        raise ConfigError(
            f"{without_secrets(uri)} is a folder, and MLflow no longer stores runs or models in one.",
            f"Set {setting} to sqlite:///PATH or to a server's URL.",
        )
    password = login_of(uri).removesuffix("@").partition(":")[2]
    if set(password) & set("/?#" if uri.startswith("http") else "@"):  # MLflow would take a part of it for the host
        raise ConfigError(
            f"the password for {without_secrets(uri)} holds a character that has a meaning in a URL.",
            f"Percent-encode it in {setting}. In track.uri, ${{NAME}} takes it from a variable as it is.",
        )
    return _absolute(uri)


def _absolute(uri: str) -> str:
    file = sqlite_file(uri)
    return with_file(uri, _outside_dvc_copy(Path(os.path.abspath(file)))) if file else uri


def _outside_dvc_copy(file: Path) -> Path:
    """Return the file's place in the real project, if it is in the copy that `dvc exp run --temp` makes and deletes."""
    project = os.environ.get("DVC_ROOT")
    if not project or not file.is_relative_to(Path(project, ".dvc", "tmp")):
        return file
    copy = next(folder for folder in file.parents if (folder / ".dvc").is_dir())
    return project / file.relative_to(copy)


def with_file(uri: str, file: Path) -> str:
    """Return a SQLite URI with another file, and the same options."""
    _, mark, options = uri.partition("?")
    return sqlite_uri(file) + mark + options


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
        # MLflow repeats only the requests that are safe to repeat, here after 0, 2 and 4 seconds.
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
        "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": "0.2",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(REQUEST_SECONDS),
    }
    # A run counts as logged once the calls have returned, so none of them may be left in a queue.
    return quiet | dict(os.environ) | {"MLFLOW_ENABLE_ASYNC_LOGGING": "false"}


def variables_for(address: Address) -> dict[str, str]:
    """Return the variables that lead MLflow to an address. Some of its calls ignore the client, and read these."""
    return {"MLFLOW_TRACKING_URI": address.uri, "MLFLOW_REGISTRY_URI": address.registry or ""}
