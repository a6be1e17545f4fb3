"""`extends`: a config that is another one with some changes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrpipe import limits
from lrpipe.config.document import Document, read_document
from lrpipe.config.dotted import in_long_form
from lrpipe.errors import ConfigError
from lrpipe.variables import expanded


def with_bases(document: Document, children: tuple[Path, ...] = ()) -> Document:
    """Return a config's document with the values of the files that it extends, each under those of its child."""
    if not isinstance(document.value, dict):
        raise ConfigError(
            f"{document.name} does not hold a config.",
            "The least that one needs is two lines: `load: {path: data.csv}` and `target: price`.",
        )
    written, place = document.value.get("extends"), document.place(("extends",))
    if written is None:
        return document
    if not isinstance(written, str | Path) or "\0" in str(written):
        raise ConfigError(f"{place}: must be the path of one config.", "Write it as in extends: base.yaml.")
    path = document.folder / Path(expanded(str(written), place)).expanduser()
    if path.resolve() in children:
        raise ConfigError(f"{place}: {written} extends itself, in a circle.", "Take extends out of one of the files.")
    if len(children) >= limits.CONFIG_DEPTH:
        raise ConfigError(f"{place}: past the limit of {limits.CONFIG_DEPTH} configs in a chain.", "Join some of them.")
    if not path.is_file():
        raise ConfigError(f"{place}: there is no file {path}.", "A path in a config is relative to the config.")
    base = with_bases(read_document(path), (*children, path.resolve()))
    own = {key: value for key, value in document.value.items() if key != "extends"}
    return replace(document, value=_merged(in_long_form(base.value), own), base=base, own=own)


def _merged(base: Any, own: Any) -> Any:
    """Return two mappings merged key by key. Any other value replaces the base's."""
    if not (isinstance(base, Mapping) and isinstance(own, Mapping)):
        return own
    return {**base, **{key: _merged(base.get(key), value) for key, value in own.items()}}
