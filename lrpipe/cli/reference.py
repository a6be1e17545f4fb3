"""The JSON Schema and the reference page, from the settings' own types. `make docs` writes both."""

import ast
import inspect
import json
import sys
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from lrpipe.config.base import Section
from lrpipe.config.coherence import APPLIES
from lrpipe.config.rules import Rule
from lrpipe.config.settings import Config, Feature, Gate
from lrpipe.config.writing import as_inline
from lrpipe.stages.fit.combinations import traits_by_model

_NAMED: dict[str, type[Section]] = {"features": Feature, "validate.columns": Rule, "evaluate.gates": Gate}
_INTRODUCTION = """\
# Config reference

<!-- Generated from lrpipe/config by `make docs`. -->

A config needs only `load.path` and `target`. It is data, and never runs Python. An unknown key, or one that does not
apply, is an error. The dotted keys below name settings in `--set`, in `search`, in MLflow and in messages, and
`--unset KEY` removes one. `${NAME}` in a path or a URL is read from the environment.

`1e-3` is a number, and `NO`, `on` and `007` are words. For completion in an editor, start a config with
`# yaml-language-server: $schema=` and the path of [config.schema.json](config.schema.json).
"""
_COMBINATIONS = """
## What combines

| `fit.model` | `gd` | `batch_size` | `by` | `smooth`, `shrink` | `absorb` | `sign` | `std_errors` | Intervals |
|---|---|---|---|---|---|---|---|---|"""
_LIMITS = """
`fit.by`, `smooth`, `shrink`, `absorb` and `sign` need the exact solver. With `fit.by`, errors cannot be
clustered or HAC. `absorb` needs one model with an intercept, and calibrated intervals. `hc3` allows
it on one category. `search: auto` does not go with a quantile.
"""


def settings_of(section: type[Section], prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in section.model_fields.items():
        key = prefix + (field.alias or name)
        if inner := _section(field.annotation):
            yield from settings_of(inner, f"{key}.")
            continue
        yield key, field
        if key in _NAMED:
            yield from settings_of(_NAMED[key], f"{key}.NAME.")


def _section(annotation: Any) -> type[Section] | None:
    """Return the section that a setting holds, if it holds one or nothing."""
    if isinstance(annotation, type):
        return annotation if issubclass(annotation, Section) else None
    members = _members(annotation)
    is_plain = len(members) == 1 and get_origin(annotation) is not Literal
    return _section(members[0]) if is_plain else None


def _members(annotation: Any) -> list[Any]:
    """Return the types inside an annotation, without None and validators."""
    return [each for each in get_args(annotation) if each is not type(None) and not hasattr(each, "func")]


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    parts = _members(annotation)
    return _choices(parts[0]) if len(parts) == 1 else []


def _row(key: str, field: FieldInfo) -> str:
    text = field.description or ""
    if choices := _choices(field.annotation):
        text += f" One of {', '.join(f'`{each}`' if each.strip() else 'a space' for each in choices)}."
    if condition := APPLIES.get(tuple(key.split("."))):
        text += f" Only with {condition[0]}."
    is_blank = field.is_required() or field.default in (None, (), {}) or "Default:" in text
    return f"| `{key}` | {'' if is_blank else f'`{as_inline(field.default)}`'} | {text} |"


def page() -> str:
    _describe_settings()
    lines, section = [_INTRODUCTION.rstrip()], ""
    for key, field in settings_of(Config):
        if key.split(".")[0] != section:
            section = key.split(".")[0]
            lines += ["", f"## {section}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        lines.append(_row(key, field))
    lines.append(_COMBINATIONS)
    for name, traits in traits_by_model().items():
        allowed = (
            traits.allows_descent,
            traits.allows_mini_batches,
            traits.allows_groups,
            traits.allows_learned_penalties,
            traits.allows_absorbing,
            traits.allows_signs,
        )
        cells = [
            *("yes" if each else "no" for each in allowed),
            ", ".join(traits.std_errors) or "none",
            "calibrated, classical" if traits.has_classical_intervals else "calibrated",
        ]
        lines.append(f"| `{name}` | {' | '.join(cells)} |")
    return "\n".join([*lines, _LIMITS])


@cache
def _describe_settings() -> None:
    """Give each setting the docstring that follows it. pydantic could, but would then read the source in every run."""
    sections = [Section]
    for section in sections:
        sections += [each for each in section.__subclasses__() if each.__module__.startswith("lrpipe.config.")]
        for owner in (each for each in reversed(section.__mro__) if issubclass(each, Section)):
            (definition,) = ast.parse(inspect.getsource(owner)).body
            for statement, following in pairwise(getattr(definition, "body", ())):
                match statement, following:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        section.model_fields[name].description = inspect.cleandoc(text)
    # Each section's schema is copied into those that hold it, which are defined after it.
    for section in sorted(sections, key=lambda each: (each.__module__, inspect.getsourcelines(each)[1])):
        section.model_rebuild(force=True)


def json_schema() -> str:
    _describe_settings()
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Config.model_json_schema()}
    schema["anyOf"] = [{"required": schema.pop("required")}, {"required": ["extends"]}]
    for section in schema["$defs"].values():  # the config that is extended may give what a section needs
        section.pop("required", None)
    return json.dumps(schema, indent=1, ensure_ascii=False) + "\n"


FILES = {"config.md": page, "config.schema.json": json_schema}

if __name__ == "__main__":
    for file, content in FILES.items():
        Path(sys.argv[1], file).write_text(content(), encoding="utf-8")
