"""What is settled about a run before any data is read: its id, its folder and where it came from."""

import getpass
import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lrpipe.config.reading import ConfigSource
from lrpipe.config.settings import Config
from lrpipe.config.writing import as_parameters
from lrpipe.runs.record import FORMAT, Start, slug
from lrpipe.runs.titles import is_told, setting
from lrpipe.tracking.address import Address, is_typed, resolve, saved_uri, sqlite_file


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Job:
    config: Config
    overridden: tuple[str, ...]
    folder: Path
    address: Address | None  # None if the run is not tracked
    start: Start

    @staticmethod
    def of(
        config: Config,
        source: ConfigSource,
        overrides: Mapping[str, Any],
        out: str | os.PathLike[str] | None,
        track: bool,
    ) -> "Job":
        """Return a new job for a config, given the source and the overrides that it was read from."""
        file = None if isinstance(source, Mapping) else Path(source)
        started, run_id = now(), os.urandom(8).hex()
        name = f"{datetime.fromisoformat(started):%Y%m%dT%H%M%SZ}-{run_id[:6]}"
        folder = Path(out) if out is not None else Path("runs", slug(config.name), name)
        typed = is_typed(overrides)
        address = resolve(config.track.uri, typed) if track else None
        saved = saved_uri(config.track.uri, typed)
        start: Start = {
            "format": FORMAT,
            "id": run_id,
            "name": config.name,
            "title": title(config, tuple(overrides), run_id),
            "started": started,
            "config": str(file) if file else None,
            "user": _user(),
            "git_commit": _git_commit(file.absolute().parent if file else Path.cwd()),
            "tracking_uri": saved,
            "register": config.track.register_as,
            "searched": list(config.grid),
            "tags": dict(config.track.tags),
        }
        if typed:
            start["tracking_typed"] = True
        if "${" not in saved and (store := sqlite_file(saved)):
            start["tracking_file"] = os.path.relpath(store, folder.resolve())
        return Job(config, tuple(overrides), folder.resolve(), address, start)


def title(config: Config, keys: tuple[str, ...], run_id: str) -> str:
    """Return what tells runs apart: the settings that were searched or overridden, and then the model."""
    parameters = as_parameters(config) if keys else {}
    settings = [setting(key, parameters[key]) for key in keys if key in parameters and is_told(key)]
    kind = "forecast" if config.forecast else f"{config.fit.model}-{config.fit.solver}"
    return f"{' '.join(settings)[:100]} {kind} {run_id[:6]}".lstrip()


def _user() -> str | None:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return None


def _git_commit(folder: Path) -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            ["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True, timeout=5, check=True
        ).stdout.strip()
    return None
