"""One dotted path names a setting in `--set`, in `search`, in MLflow and in messages."""

from collections.abc import Mapping, Sequence
from typing import Any

from lrpipe.config.base import as_list
from lrpipe.config.document import Key
from lrpipe.config.rules import Rule
from lrpipe.config.settings import Config, Feature, feature_mapping, promote_mapping, target_mapping
from lrpipe.errors import ConfigError
from lrpipe.wording import suggestion

# Sections whose keys are column names, which may hold dots, and the options that can follow a name.
_NAMED: dict[str, tuple[str, ...]] = {
    "features": tuple(Feature.model_fields),
    "validate.columns": tuple(Rule.model_fields),
    "load.derive": (),
    "search": (),
    "track.tags": (),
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


class Unset:
    """As the value of an override, this removes its key."""


def changes(overrides: Mapping[str, Any] | None, unset: Sequence[str]) -> dict[str, Any]:
    """Return the keys to remove and the keys to set as one mapping, in the order in which they are applied."""
    removed = {key: Unset for key in as_list(unset) if key not in (overrides or {})}
    return {**removed, **(overrides or {})}


def in_long_form(raw: Mapping[str, Any]) -> dict[str, Any]:
    """Return a raw config with its short forms spelt out as mappings, so that one of their keys can be changed."""
    found = {**raw, "target": target_mapping(raw.get("target")), "features": feature_mapping(raw.get("features"))}
    if isinstance(track := raw.get("track"), dict) and "promote" in track:
        found["track"] = {**track, "promote": promote_mapping(track["promote"])}
    return {key: value for key, value in found.items() if value is not None or key in raw}


def with_value(raw: Mapping[str, Any], dotted: str, value: Any) -> dict[str, Any]:
    """Return a copy of a raw config with one setting changed, or removed if the value is `Unset`."""
    expanded = in_long_form(raw)
    features = expanded.get("features")
    key = split_key(dotted, features if isinstance(features, dict) else None)
    if value is Unset and isinstance(features, dict) and dotted.removeprefix("features.") in features:
        key = ("features", dotted.removeprefix("features."))
    return _without(expanded, key, dotted) if value is Unset else _replaced(expanded, key, value)


def with_values(raw: Mapping[str, Any], values: Mapping[str, Any]) -> Config:
    """Return a raw config, parsed with some dotted keys changed. It is not checked that its settings go together."""
    for key, value in values.items():
        raw = with_value(raw, key, value)
    return Config.model_validate(raw)


def _replaced(node: Any, key: Key, value: Any) -> dict[str, Any]:
    """Return a copy of nested mappings with the value at `key`, adding any mappings that lead to it."""
    mapping = node if isinstance(node, dict) else {}
    name, rest = key[0], key[1:]
    if rest:
        value = _replaced(mapping.get(name), rest, value)
    return {**mapping, name: value}


def _without(node: Any, key: Key, dotted: str) -> dict[str, Any]:
    """Return a copy of nested mappings without `key`. One that is not there is refused, as it is likely misspelt."""
    mapping = node if isinstance(node, dict) else {}
    name, rest = key[0], key[1:]
    if name not in mapping:
        near = suggestion(name, map(str, mapping))
        raise ConfigError(f"--unset {dotted}: the config does not set this.{near}", "Correct it, or leave it out.")
    if rest:
        return {**mapping, name: _without(mapping[name], rest, dotted)}
    return {each: value for each, value in mapping.items() if each != name}


def flattened(mapping: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested mappings as one mapping with dotted keys."""
    flat: dict[str, Any] = {}
    for name, value in mapping.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = value
    return flat
