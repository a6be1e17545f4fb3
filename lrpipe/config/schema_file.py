"""`validate.schema` as text, once nothing in it is a thing that pandera would ignore or that lrpipe cannot honour."""

from collections.abc import Iterator
from typing import Any

from lrpipe.config.coherence import Conflict
from lrpipe.config.document import Key
from lrpipe.config.rules import CHECK_NAMES
from lrpipe.wording import suggestion

_SHARED = ("title", "description", "name", "metadata", "dtype", "checks", "coerce", "unique", "report_duplicates")
_COLUMN_KEYS = (*_SHARED, "nullable", "required", "regex", "default", "drop_invalid_rows")
_SCHEMA_KEYS = (
    *_SHARED,
    *("schema_type", "api", "dataframe_library", "version", "columns", "index", "multiindex", "strict", "ordered"),
    *("unique_column_names", "add_missing_columns", "drop_invalid_rows"),
)


def schema_problems(schema: Any, drops_rows: bool) -> Iterator[Conflict]:
    """Yield what is wrong with a parsed schema. `drops_rows` is whether the config lets failing rows go."""
    if not isinstance(schema, dict):
        yield (), "does not hold a pandera schema. Save one with to_yaml."
        return
    if schema.get("schema_type") not in (None, "dataframe", "polars_dataframe"):
        yield ("schema_type",), "must be that of a pandas or Polars DataFrameSchema."
    yield from _part_problems(schema, (), _SCHEMA_KEYS, drops_rows)
    for section in ("columns", "index"):
        parts = schema.get(section) or {}
        if not isinstance(parts, dict | list):
            yield (section,), "must be a mapping or a list."
            continue
        for name, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            if isinstance(part, dict):
                yield from _part_problems(part, (section, str(name)), (*_COLUMN_KEYS, *CHECK_NAMES), drops_rows)


def _part_problems(part: dict[str, Any], place: Key, known: tuple[str, ...], drops_rows: bool) -> Iterator[Conflict]:
    for key in part:
        if key == "unique_values_eq":
            yield (*place, key), _not_a_check(key)
        elif key not in known:
            yield (*place, key), f"is not a setting.{suggestion(key, known)}"
        elif key in CHECK_NAMES and part.get("checks") is not None:
            yield (*place, key), "stands beside `checks`, where pandera ignores it. Move it into them."
    if part.get("drop_invalid_rows") and not drops_rows:
        yield (*place, "drop_invalid_rows"), "needs validate.on_failure: drop in the config."
    checks = part.get("checks") or {}
    if isinstance(checks, list):
        checks = {(each.get("options") or {}).get("check_name"): each for each in checks if isinstance(each, dict)}
    if not isinstance(checks, dict):
        checks = {}
    for name in checks:
        if name not in CHECK_NAMES:
            yield (*place, "checks", str(name)), _not_a_check(str(name))
    for name, check in [*part.items(), *checks.items()]:
        if name in CHECK_NAMES and isinstance(check, dict) and (check.get("options") or check).get("groupby"):
            yield (*place, name), "has a groupby, and lrpipe checks each row by itself. Remove it."


def _not_a_check(name: str) -> str:
    near = suggestion(name, CHECK_NAMES)
    return f"is not one of pandera's checks of single values, which are all that lrpipe runs.{near}"
