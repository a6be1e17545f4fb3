"""From a file or mapping to a checked config, with all its problems reported at once."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lrpipe.config.coherence import APPLIES, Conflict, conflicts, inapplicable
from lrpipe.config.document import Document, Key, is_within, parse_document, read_document
from lrpipe.config.dotted import Unset, flattened, with_value
from lrpipe.config.extending import with_bases
from lrpipe.config.schema_file import schema_problems
from lrpipe.config.search import candidates, search_problems
from lrpipe.config.settings import Config, Validate
from lrpipe.errors import ConfigError
from lrpipe.variables import expanded
from lrpipe.wording import quoted, suggestion

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]

_SHAPES = {
    "model_type": "must be a mapping, as in {key: value}",
    "dict_type": "must be a mapping, as in {key: value}",
    "tuple_type": "must be a list, as in [a, b]",
    "list_type": "must be a list, as in [a, b]",
    "string_pattern_mismatch": "holds characters that it cannot, or too many",
}


def read_config(
    source: ConfigSource,
    overrides: Mapping[str, Any] | None = None,
    *checks: Callable[[Config], Iterable[Conflict]],
    needs_target: bool = True,
) -> Config:
    """Return the config, or refuse it. `checks` find more conflicts, of kinds that this package cannot know of.

    A command that fits nothing does without `needs_target`, and gets a stand-in if the config names none.
    """
    defaults = {} if needs_target else {"target": "(none is needed)"}
    if isinstance(source, Mapping):
        document = Document("config", dict(source))
    else:
        document, defaults = read_document(Path(source)), {"name": Path(source).stem, **defaults}
    document = _overridden(with_bases(document), defaults, overrides or {})
    config = _parsed(document)
    _refuse(document, search_problems(config))
    configs = _candidates(config, document)
    found = [conflict for each in configs for check in (conflicts, *checks) for conflict in check(each)]
    _refuse(document, [*_needless(config, configs, document), *_still_interacting(config, overrides or {}), *found])
    return _completed(config, configs, document)


def _overridden(document: Document, defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Document:
    raw = {**defaults, **document.value}
    for key, value in overrides.items():
        if key.startswith("features.") and raw.get("features") is None:
            if value is Unset:
                raise ConfigError(f"{key} needs the features to be listed.", "Add features: [...] to the config.")
            if not raw.get("forecast"):  # an option for one column leaves the others as features
                raw = {"other_columns": "features"} | raw
        if key == "extends":
            raise ConfigError("extends cannot be overridden.", "Write it in the config.")
        raw = with_value(raw, key, value)
    return replace(document, value=raw, overridden=tuple(overrides))


def _still_interacting(config: Config, overrides: Mapping[str, Any]) -> list[Conflict]:
    """Return the features that were unset, but that an interaction would bring back."""
    unset = [name for pair in config.interactions for name in pair if overrides.get(f"features.{name}") is Unset]
    return [(("features", name), "is still in interactions. Set or unset those too.") for name in unset]


def refuse_other_keys(overrides: Mapping[str, Any], settable: Sequence[str]) -> None:
    """Refuse the overrides that a command would pass over, given the sections and keys that it uses."""
    for key in overrides:
        if not is_within(key, settable):
            raise ConfigError(f"--set {key}: this command has no use for it.", f"It takes {', '.join(settable)}.")


def _parsed(document: Document) -> Config:
    try:
        return Config.model_validate(document.value)
    except ValidationError as error:
        raise _refusal(document, map(_problem, error.errors())) from None


def _candidates(config: Config, document: Document) -> list[Config]:
    try:
        return [candidate.config for candidate in candidates(config)]
    except ValidationError as error:
        problems = [(("search", ".".join(key)), text) for key, text in map(_problem, error.errors())]
        raise _refusal(document, problems) from None


def _needless(config: Config, configs: list[Config], document: Document) -> list[Conflict]:
    """Return the settings that were given, but apply to none of the candidates."""
    given = {key for key, value in flattened(document.value).items() if value is not None} | {*config.grid}
    given |= {key.rpartition(".")[0] for key in given}
    unused = [key for key in inapplicable(configs) if ".".join(key) in given]
    return [(key, f"applies only with {APPLIES[key][0]}. Remove it, or change that.") for key in unused]


def _problem(error: ErrorDetails) -> Conflict:
    # pydantic adds the names of a union's members to the location.
    key = tuple(str(part) for part in error["loc"] if not re.fullmatch(r"\[key\]|.*-.*\[.*\]", str(part)))
    value = error["input"]
    if key[:2] == ("search", "word"):
        return key[:1], f"must be auto, or a mapping of keys to lists of values (found {quoted(value)})."
    if key[:2] == ("search", "grid"):
        key = (key[0], *key[2:])
    if error["type"] == "extra_forbidden":
        return key, f"is not a setting.{value}"
    if error["type"] == "missing":
        return key, "is needed. Add it."
    if key[-1:] in (("int",), ("float",), ("str",)) and error["type"].endswith(("_type", "_parsing")):
        return key[:-1], "must be one number, date or word."
    text = _SHAPES.get(error["type"]) or re.sub(r"^\w+ should", "must", error["msg"]).replace("'", "")
    choices = re.findall(r"'(\w+)'", error["msg"]) if error["type"] == "literal_error" else []
    found = "" if isinstance(value, dict | list) else f" (found {quoted(value)})"
    return key, f"{text}{found}.{suggestion(str(value).lower(), choices)}"


def _refusal(document: Document, problems: Iterable[Conflict]) -> ConfigError:
    lines = list(dict.fromkeys(f"{document.place(key)}: {text}" for key, text in problems))
    return ConfigError("\n".join(lines[:50]), f"...and {len(lines) - 50:,} more." if lines[50:] else "")


def _refuse(document: Document, problems: Iterable[Conflict]) -> None:
    if found := list(problems):
        raise _refusal(document, found)


def _completed(config: Config, configs: list[Config], document: Document) -> Config:
    """Return the config with its date, absolute paths, the schema file's text, and folds where a search needs them."""
    load, validation, split = config.load, config.validation, config.split
    paths = tuple(_located(path, document, ("load", "path")) for path in load.path)
    database = load.database
    if database and (file := re.fullmatch(r"sqlite:///(.+)", database)):
        database = f"sqlite:///{_located(file[1], document, ('load', 'database'))}"
    if validation.schema_file:
        validation = validation.model_copy(update={"schema_file": _schema_text(validation, document)})
    if split.folds is None and (config.grid or any(each.fit.finds_alpha for each in configs)):
        split = split.model_copy(update={"folds": 5})
    if config.forecast and config.features is None:  # no column is known in advance unless the config says so
        config = config.model_copy(update={"features": {}})
    load = load.model_copy(update={"path": paths, "database": database, "as_of": load.as_of})
    return config.model_copy(update={"load": load, "validation": validation, "split": split})


def _schema_text(validation: Validate, config: Document) -> str:
    """Return the schema itself, so that a saved config reruns without its file."""
    text = validation.schema_file or ""
    if "\n" in text:
        document = parse_document(text, "validate.schema")
    else:
        path = Path(_located(text, config, ("validate", "schema")))
        document = read_document(path)
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
    _refuse(document, schema_problems(document.value, validation.on_failure == "drop"))
    return text.rstrip() + "\n"


def _located(path: str, document: Document, key: Key) -> str:
    """Return a URL or an absolute path, given one that is relative to the file that wrote `key`."""
    if "\0" in path:
        raise ConfigError(f"the path {quoted(path)} holds a null character.", "Put it in single quotes.")
    path = expanded(path, document.place(key))
    if "://" in path:
        return path
    return os.path.normpath(document.author(key).folder.resolve() / os.path.expanduser(path))
