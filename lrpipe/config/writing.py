"""A config as it is saved with a run: every default that applies, and no secret."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from lrpipe.config.coherence import inapplicable
from lrpipe.config.dotted import flattened
from lrpipe.config.search import candidates
from lrpipe.config.settings import CATEGORICAL_OPTIONS, NUMERIC_OPTIONS, Config
from lrpipe.wording import without_secrets

_CHOSEN_BY_AUTO = ("target", "features", "interactions", "fit")


def as_mapping(config: Config, is_brief: bool = False) -> dict[str, Any]:
    """Return the config as plain values, without its secrets or the settings that have no effect.

    With `is_brief`, the defaults and the run's date are left out too. Under `search: auto` the model's defaults always
    are, since the search would obey them if they were written.
    """
    raw = config.model_dump(mode="json", exclude_none=True, exclude_defaults=is_brief)
    if config.search == "auto":
        given = config.model_dump(mode="json", exclude_none=True, exclude_unset=True)
        raw = {key: given.get(key) if key in _CHOSEN_BY_AUTO else value for key, value in raw.items()}
        raw = {key: value for key, value in raw.items() if value is not None}
    if config.forecast:
        raw = {key: value for key, value in raw.items() if key not in ("split", "fit")}
    for section, name in inapplicable([candidate.config for candidate in candidates(config)]):
        raw.get(section, {}).pop(name, None)
    for options in raw.get("features", {}).values():
        unused = {"numeric": CATEGORICAL_OPTIONS, "categorical": NUMERIC_OPTIONS}.get(options.get("type"), ())
        for name in unused:
            options.pop(name, None)
    raw.setdefault("load", {})["as_of"] = str(config.load.as_of)
    if is_brief:
        del raw["load"]["as_of"]
    paths = [without_secrets(path) for path in config.load.path]
    raw["load"]["path"] = paths[0] if len(paths) == 1 else paths
    for section, name in (("load", "database"), ("track", "uri")):
        if name in raw.get(section, {}):
            raw[section][name] = without_secrets(raw[section][name])
    return raw


_LINE_BREAK = re.compile("[\n\r\x85\u2028\u2029]")


class _Dumper(yaml.CSafeDumper):
    """A YAML writer that repeats a value in place of an alias to it."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    """Return the node for some text, quoted if lrpipe would read it back as another type, as it would `1e5`."""
    numeric = text[:1] in "+-.0123456789" and text.replace(".", "").strip("+-eE0123456789") == ""
    if _LINE_BREAK.search(text):  # in double quotes it is spelt out, so that a value stays on one line
        return dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"')
    plain = not numeric and text.lower() not in ("true", "false", "null")
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain else "'")


_Dumper.add_representer(str, _text)


def as_yaml(value: Mapping[str, Any] | list[Any], inline: bool = False) -> str:
    """Return the value as YAML with its keys in their own order, and all on one line if `inline`."""
    style = True if inline else None
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=style, width=2**20)


def as_inline(value: Any) -> str:
    """Return one value as it would be typed after a key or after `--set KEY=`."""
    return as_yaml([value], inline=True).strip()[1:-1]  # without the list's brackets


def as_parameters(config: Config) -> dict[str, str]:
    """Return every setting that applies, as text by its dotted key. Of a column's options, only changed ones count."""
    raw = as_mapping(config)
    features, rules = config.all_features(), config.validation.columns
    raw["features"] = {name: {key: getattr(each, key) for key in each.changed()} for name, each in features.items()}
    raw["validate"]["columns"] = {
        name: each.model_dump(mode="json", exclude_defaults=True) for name, each in rules.items()
    }
    flat = {"features": list(features), **flattened(raw)}
    # The rules of many columns hold few distinct values, so each is written as YAML only once.
    distinct = {repr(value): value for value in flat.values()}
    spelt = {key: value if isinstance(value, str) else as_inline(value) for key, value in distinct.items()}
    return {key: spelt[repr(value)] for key, value in flat.items() if value != []}


def settled_parameters(config: Config) -> dict[str, str]:
    """Return the parameters of `load` and `validate`, which no search can change."""
    return {key: value for key, value in as_parameters(config).items() if key.startswith(("load.", "validate."))}
