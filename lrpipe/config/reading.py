"""From a file or mapping to a checked config, with all its problems reported at once."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from lrpipe.config.base import Section
from lrpipe.config.coherence import APPLIES, Conflict, conflicts, inapplicable
from lrpipe.config.document import Document, parse_document, read_document
from lrpipe.config.dotted import flattened, with_value
from lrpipe.config.schema_file import schema_problems
from lrpipe.config.search import candidates, search_problems
from lrpipe.config.settings import Config, Dialect, Load, Validate
from lrpipe.errors import ConfigError
from lrpipe.wording import quoted, suggestion

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]
S = TypeVar("S", bound=Section)

_SHAPES = {
    "model_type": "must be a mapping, as in {key: value}",
    "dict_type": "must be a mapping, as in {key: value}",
    "tuple_type": "must be a list, as in [a, b]",
    "list_type": "must be a list, as in [a, b]",
    "string_pattern_mismatch": "holds characters that it cannot, or too many",
}


def read_config(
    source: ConfigSource, overrides: Mapping[str, Any] | None = None, *checks: Callable[[Config], Iterable[Conflict]]
) -> Config:
    """Return the config, or refuse it. `checks` find more conflicts, of kinds that this package cannot know of."""
    if isinstance(source, Mapping):
        document, folder, defaults = Document("config", dict(source)), Path.cwd(), {}
    else:
        path = Path(source)
        document, folder, defaults = read_document(path), path.absolute().parent, {"name": path.stem}
    if not isinstance(document.value, dict):
        raise ConfigError(
            f"{document.name} does not hold a config.",
            "The least that one needs is two lines: `load: {path: data.csv}` and `target: price`.",
        )
    raw = defaults | document.value
    for key, value in (overrides or {}).items():
        if key.startswith("features.") and raw.get("features") is None:
            raise ConfigError(f"{key} needs the features to be listed.", "Add features: [...] to the config.")
        raw = with_value(raw, key, value)
    document = replace(document, value=raw, overridden=tuple(overrides or ()))
    config = _parsed(Config, document)
    _refuse(document, search_problems(config))
    configs = _candidates(config, document)
    found = [conflict for each in configs for check in (conflicts, *checks) for conflict in check(each)]
    _refuse(document, [*_needless(config, configs, document), *found])
    return _completed(config, configs, folder)


def read_load(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> Load:
    """Return how to read a file outside a run, where `--set` may change only that."""
    allowed = [f"load.{name}" for name in Dialect.model_fields]
    for key in overrides.keys() - allowed:
        raise ConfigError(f"--set {key}: only how the file is read can be set here.", f"Use {', '.join(allowed)}.")
    changes = {key.removeprefix("load."): value for key, value in overrides.items()}
    return _parsed(Config, Document("--set", {"target": "any", "load": {**settings, **changes}})).load


def _parsed(section: type[S], document: Document) -> S:
    try:
        return section.model_validate(document.value)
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
    given = {key for key, value in flattened(document.value).items() if value is not None} | {*config.search}
    unused = [key for key in inapplicable(configs) if ".".join(key) in given]
    return [(key, f"applies only with {APPLIES[key][0]}. Remove it, or change that.") for key in unused]


def _problem(error: ErrorDetails) -> Conflict:
    # pydantic adds the names of a union's members to the location.
    key = tuple(str(part) for part in error["loc"] if not re.fullmatch(r"\[key\]|.*-.*\[.*\]", str(part)))
    value = error["input"]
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


def _completed(config: Config, configs: list[Config], folder: Path) -> Config:
    """Return the config with absolute paths, the schema file's text, and folds where a search needs them."""
    load, validation, split = config.load, config.validation, config.split
    paths = tuple(path if "://" in path else _absolute(path, folder) for path in load.path)
    database = load.database
    if database and (file := re.fullmatch(r"sqlite:///([^$].*)", database)):
        database = f"sqlite:///{_absolute(file[1], folder)}"
    if validation.schema_file:
        validation = validation.model_copy(update={"schema_file": _schema_text(validation, folder)})
    if split.folds is None and (config.search or any(each.fit.finds_alpha for each in configs)):
        split = split.model_copy(update={"folds": 5})
    load = load.model_copy(update={"path": paths, "database": database})
    return config.model_copy(update={"load": load, "validation": validation, "split": split})


def _schema_text(validation: Validate, folder: Path) -> str:
    """Return the schema itself, so that a saved config reruns without its file."""
    text = validation.schema_file or ""
    if "\n" in text:
        document = parse_document(text, "validate.schema")
    else:
        path = Path(_absolute(text, folder))
        document = read_document(path)
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content)) + "\n"
    _refuse(document, schema_problems(document.value, validation.on_failure == "drop"))
    return text.rstrip() + "\n"


def _absolute(path: str, folder: Path) -> str:
    if "\0" in path:
        raise ConfigError(f"the path {quoted(path)} holds a null character.", "Put it in single quotes.")
    return os.path.normpath(folder.resolve() / os.path.expanduser(path))
