"""One dotted path names a setting in `--set`, in `search`, in MLflow and in messages."""

from collections.abc import Mapping
from typing import Any

from lrpipe.config.document import Key
from lrpipe.config.rules import Rule
from lrpipe.config.settings import Feature, feature_mapping, target_mapping

# Sections whose keys are column names, which may hold dots, and the options that can follow a name.
_NAMED: dict[str, tuple[str, ...]] = {
    "features": tuple(Feature.model_fields),
    "validate.columns": tuple(Rule.model_fields),
    "load.derive": (),
    "search": (),
}


def split_key(dotted: str, known_names: Mapping[str, Any] | None = None) -> Key:
    """Return the parts of a dotted key, keeping whole a column's name that has dots in it."""
    for section, options in _NAMED.items():
        if dotted.startswith(f"{section}."):
            rest = dotted.removeprefix(f"{section}.")
            name, _, option = rest.rpartition(".")
            if name and (option in options or name in (known_names or {})):
                return (*section.split("."), name, option)
            return (*section.split("."), rest)
    return tuple(dotted.split("."))


def with_value(raw: Mapping[str, Any], dotted: str, value: Any) -> dict[str, Any]:
    """Return a copy of a raw config with one setting changed."""
    expanded = {**raw, "target": target_mapping(raw.get("target")), "features": feature_mapping(raw.get("features"))}
    features = expanded["features"] if isinstance(expanded["features"], dict) else None
    return _replaced(expanded, split_key(dotted, features), value)


def _replaced(node: Any, key: Key, value: Any) -> dict[str, Any]:
    """Return a copy of nested mappings with the value at `key`, adding any mappings that lead to it."""
    mapping = node if isinstance(node, dict) else {}
    name, rest = key[0], key[1:]
    if rest:
        value = _replaced(mapping.get(name), rest, value)
    return {**mapping, name: value}


def flattened(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested mappings as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in mapping.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat
