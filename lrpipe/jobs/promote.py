"""Moving an alias by hand."""

import re
from dataclasses import dataclass

from lrpipe.config.coherence import alias_complaint
from lrpipe.errors import ConfigError
from lrpipe.tracking import requests
from lrpipe.tracking.address import resolve
from lrpipe.tracking.client import client_for


@dataclass(frozen=True)
class Moved:
    name: str
    alias: str
    version: str
    previous: str | None  # the version that held the alias
    pinned: bool


def promote(model: str, alias: str, *, pin: bool = False, uri: str | None = None) -> Moved:
    """Move an alias to `models:/NAME/VERSION`, with no comparison.

    With `pin`, no run moves it until it is promoted again without. `uri` names a store other than the usual one.
    """
    found = re.fullmatch(r"models:/([^/@]+)/(\d+)", model)
    if not found:
        raise ConfigError(f"{model} is not a registered version.", "Write it as in models:/house-prices/3.")
    if complaint := alias_complaint(alias):
        raise ConfigError(f"--alias {alias}: {complaint}")
    name, version = found[1], str(int(found[2]))
    with client_for(resolve(uri, typed=True)) as client:
        return Moved(name, alias, version, client.ask(requests.MoveAlias(name, version, alias, pin)), pin)
