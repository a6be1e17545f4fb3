"""YAML text to plain values, with the line of every key.

PyYAML's own constructor reads `NO` as false and `1e-3` as a word, lets a duplicate key win and expands
aliases without bound, so values are built here from its parser's events.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from lrpipe import limits
from lrpipe.errors import ConfigError
from lrpipe.wording import first_line, quoted, shown

Key = tuple[str, ...]

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30}(_[0-9]{3})*)")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


def is_within(dotted: str, sections: Iterable[str]) -> bool:
    """Return whether a dotted key is one of some others, or names a setting inside one of them."""
    return any(f"{dotted}.".startswith(f"{each}.") for each in sections)


@dataclass(frozen=True)
class Document:
    """The values of a YAML text, with the line on which each key was written."""

    name: str
    value: Any
    lines: dict[Key, int] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)  # that its paths are relative to
    overridden: tuple[str, ...] = ()  # dotted keys whose values are not the file's
    base: "Document | None" = None  # the one that it extends
    own: Any = None  # if it has a base, the values that it gives itself

    def author(self, key: Key) -> "Document":
        """Return the document that gave a key its value: this one, or one that it extends."""
        if self.base is None or is_within(".".join(key), self.overridden):
            return self
        own, inherited = self.own, self.base.value
        for name in key:
            if not (isinstance(own, dict) and isinstance(inherited, dict) and name in inherited):
                return self
            if name not in own:
                return self.base.author(key)
            own, inherited = own[name], inherited[name]
        return self

    def place(self, key: Key) -> str:
        """Return a key as a message names it: the file, the line of the nearest written key, and the dotted key."""
        dotted = ".".join(key)
        if (author := self.author(key)) is not self:
            return author.place(key)
        if is_within(dotted, self.overridden):
            return f"{self.name} as overridden, {dotted}"
        written = key
        while written and written not in self.lines:
            written = written[:-1]
        parts = [self.name]
        if written:
            parts.append(f"line {self.lines[written]}")
        if key:
            parts.append(dotted)
        return ", ".join(parts)


def read_document(path: Path) -> Document:
    """Return the document in a YAML file, or raise a `ConfigError`."""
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
    return replace(parse_document(content, shown(path)), folder=path.absolute().parent)


def parse_document(content: str | bytes, name: str) -> Document:
    """Return the document in a YAML text, which messages call `name`, or raise a `ConfigError`."""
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
    """Return the key and the value of `KEY=VALUE`.

    Only a list, a mapping or quoted text is read as YAML, so `load.decimal=,` needs no quotes.
    """
    key, equals, text = assignment.partition("=")
    if not equals or not key.strip():
        raise ConfigError(f"--set {assignment}: this is not KEY=VALUE.", "Write it as in --set fit.solver=gd.")
    is_yaml = text.startswith(("[", "{")) or re.fullmatch(r"'[^']*'|\"[^\"]*\"", text)
    value = parse_document(text, f"--set {key}").value if is_yaml else _plain(text)
    return key.strip(), value


def _scalar(event: yaml.ScalarEvent) -> Any:
    """Return a scalar's value. One that is quoted, in a block or tagged stays text."""
    return event.value if event.style or event.tag else _plain(event.value)


def _plain(text: str) -> Any:
    """Return the boolean, null or number that unquoted text spells, or else the text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text


class _Builder:
    """A reader of the parser's events that builds their values, within the limits on size and depth."""

    def __init__(self, name: str, events: Iterator[Any]) -> None:
        self.name, self.events = name, events
        self.lines: dict[Key, int] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, size and depth
        self.size = self.deepest = 0

    def document(self) -> Any:
        """Return the value of the only document, or None if there is none."""
        values: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.node(event, ())
                if value is not None and values:
                    raise self.refusal(event, "a second YAML document starts here", "Keep one per file.")
                values.append(value)
        return values[0] if values else None

    def node(self, event: Any, key: Key) -> Any:
        """Return the value that starts at this event, consuming the events inside it."""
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
        """Yield the first event of each item, up to the end of the current list or mapping."""
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, parent: Key) -> dict[str, Any]:
        """Return the mapping that has just started, with the keys under `<<` merged in as defaults."""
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
        if isinstance(found.get("<<"), dict):
            defaults = found.pop("<<")
            return {**defaults, **found}
        return found

    def grow(self, event: Any, size: int, depth: int) -> None:
        """Count `size` more values that reach `depth`, and raise a `ConfigError` past either limit."""
        self.size += size
        self.deepest = max(self.deepest, depth)
        if self.size > limits.CONFIG_VALUES or depth > limits.CONFIG_DEPTH:
            limit = f"{limits.CONFIG_VALUES:,} values or {limits.CONFIG_DEPTH} levels of nesting"
            raise self.refusal(event, f"past the limit of {limit}, with aliases expanded", "Simplify it.")

    def refusal(self, event: Any, problem: str, advice: str) -> ConfigError:
        return ConfigError(f"{self.name}, line {event.start_mark.line + 1}: {problem}.", advice)
