"""YAML text to plain values, with the line of every key.

PyYAML's own constructor reads `NO` as false and `1e-3` as a word, lets a duplicate key win and expands
aliases without bound, so values are built here from its parser's events.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from lrpipe import limits
from lrpipe.errors import ConfigError
from lrpipe.wording import first_line, quoted

Key = tuple[str, ...]

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30}(_[0-9]{3})*)")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


@dataclass(frozen=True)
class Document:
    name: str
    value: Any
    lines: dict[Key, int] = field(default_factory=dict)
    overridden: tuple[str, ...] = ()  # dotted keys whose values are not the file's

    def place(self, key: Key) -> str:
        """The file, the line of the nearest key that was written, and the dotted key."""
        if f"{'.'.join(key)}.".startswith(tuple(f"{each}." for each in self.overridden)):
            return f"{self.name} as overridden, {'.'.join(key)}"
        written = next((key[:n] for n in range(len(key), 0, -1) if key[:n] in self.lines), None)
        line = f", line {self.lines[written]}" if written else ""
        return f"{self.name}{line}{', ' if key else ''}{'.'.join(key)}"


def read_document(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(limits.CONFIG_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {first_line(error)}.", "Give the path of a YAML file.") from error
    if len(content) > limits.CONFIG_BYTES:
        raise ConfigError(
            f"{path} is over the limit of {limits.CONFIG_BYTES:,} bytes for a config.",
            "If this is the data, draft a config for it with lrpipe init.",
        )
    return parse_document(content, str(path))


def parse_document(content: str | bytes, name: str) -> Document:
    try:
        builder = _Builder(name, yaml.parse(content, Loader=yaml.CSafeLoader))
        return Document(name, builder.document(), builder.lines)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        raise ConfigError(
            f"{name}, line {mark.line + 1 if mark else 1}: this is not valid YAML ({error.problem}).",
            "Indent with spaces, and put single quotes around values that hold *, :, # or a backslash.",
        ) from error
    except (yaml.YAMLError, UnicodeError) as error:
        raise ConfigError(f"{name} is not UTF-8 text ({first_line(error)}).", "Save it as UTF-8.") from error


def parse_setting(assignment: str) -> tuple[str, Any]:
    """`KEY=VALUE`. Only a list or a mapping is read as YAML, so `load.decimal=,` needs no quotes."""
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise ConfigError(f"--set {assignment}: this is not KEY=VALUE.", "Write it as in --set fit.solver=gd.")
    is_yaml = text.startswith(("[", "{")) or re.fullmatch(r"'[^']*'|\"[^\"]*\"", text)
    return key.strip(), parse_document(text, f"--set {key}").value if is_yaml else _plain(text)


def _scalar(event: yaml.ScalarEvent) -> Any:
    return event.value if event.style or event.tag else _plain(event.value)


def _plain(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text


class _Builder:
    def __init__(self, name: str, events: Iterator[Any]) -> None:
        self.name, self.events = name, events
        self.lines: dict[Key, int] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, size and depth
        self.size = self.deepest = 0

    def document(self) -> Any:
        values: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.node(event, ())
                if value is not None and values:
                    raise self.refusal(event, "a second YAML document starts here", "Keep one per file.")
                values.append(value)
        return values[0] if values else None

    def node(self, event: Any, key: Key) -> Any:
        size_before, deepest_before = self.size, self.deepest
        self.deepest = 0
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refusal(event, f"*{event.anchor} names no earlier anchor", "Put it in quotes.")
            value, size, depth = self.anchors[event.anchor]
            self.grow(event, size, len(key) + depth)
        else:
            self.grow(event, 1, len(key))
            if isinstance(event, yaml.ScalarEvent):
                value = _scalar(event)
            elif isinstance(event, yaml.SequenceStartEvent):
                value = [self.node(item, (*key, str(i))) for i, item in enumerate(self.children())]
            else:
                value = self.mapping(key)
            if event.anchor:
                self.anchors[event.anchor] = value, self.size - size_before, self.deepest - len(key)
        self.deepest = max(self.deepest, deepest_before)
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, parent: Key) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.refusal(event, "a key must be a name", "Put it in quotes.")
            key = (*parent, event.value)
            if event.value in found:
                problem = f"{quoted('.'.join(key))} is a duplicate of the key on line {self.lines[key]}"
                raise self.refusal(event, problem, "Keep one of them.")
            self.lines[key] = event.start_mark.line + 1 if event.start_mark else 1
            found[event.value] = self.node(next(self.events), key)
        return {**found.pop("<<"), **found} if isinstance(found.get("<<"), dict) else found

    def grow(self, event: Any, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if self.size > limits.CONFIG_VALUES or depth > limits.CONFIG_DEPTH:
            limit = f"{limits.CONFIG_VALUES:,} values or {limits.CONFIG_DEPTH} levels of nesting"
            raise self.refusal(event, f"past the limit of {limit}, with aliases expanded", "Simplify it.")

    def refusal(self, event: Any, problem: str, advice: str) -> ConfigError:
        return ConfigError(f"{self.name}, line {event.start_mark.line + 1}: {problem}.", advice)
