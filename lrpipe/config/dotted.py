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
    for section, options in _NAMED.items():
        if dotted.startswith(f"{section}."):
            rest = dotted.removeprefix(f"{section}.")
            name, _, option = rest.rpartition(".")
            has_option = name and (option in options or name in (known_names or {}))
            return (*section.split("."), *((name, option) if has_option else (rest,)))
    return tuple(dotted.split("."))


def with_value(raw: Mapping[str, Any], dotted: str, value: Any) -> dict[str, Any]:
    """A copy of a raw config with one setting changed."""
    long = {**raw, "target": target_mapping(raw.get("target")), "features": feature_mapping(raw.get("features"))}
    features = long["features"] if isinstance(long["features"], dict) else None
    return _replaced(long, split_key(dotted, features), value)


def _replaced(node: Any, key: Key, value: Any) -> dict[str, Any]:
    mapping = node if isinstance(node, dict) else {}
    return {**mapping, key[0]: _replaced(mapping.get(key[0]), key[1:], value) if key[1:] else value}


def flattened(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in mapping.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat
