"""Moving an alias by hand."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lrpipe.config.coherence import alias_complaint
from lrpipe.errors import ConfigError
from lrpipe.jobs.configure import store_address
from lrpipe.tracking import requests
from lrpipe.tracking.client import client_for


@dataclass(frozen=True)
class Moved:
    name: str
    alias: str
    version: str
    previous: str | None  # the version that held the alias
    pinned: bool


def promote(model: str, alias: str, *, pin: bool = False, overrides: Mapping[str, Any] | None = None) -> Moved:
    """Move an alias to `models:/NAME/VERSION`, with no comparison.

    With `pin`, no run moves it until it is promoted again without. `overrides` may set `track.uri`.
    """
    found = re.fullmatch(r"models:/([^/@]+)/(\d+)", model)
    if not found:
        raise ConfigError(f"{model} is not a registered version.", "Write it as in models:/house-prices/3.")
    if complaint := alias_complaint(alias):
        raise ConfigError(f"--alias {alias}: {complaint}")
    name, version = found[1], str(int(found[2]))
    with client_for(store_address({}, overrides or {})) as client:
        return Moved(name, alias, version, client.ask(requests.MoveAlias(name, version, alias, pin)), pin)
