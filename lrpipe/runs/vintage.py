"""What a run's record says of the data behind its model: when it is from, and which rows it speaks for."""

import re
from collections.abc import Mapping
from datetime import date

import xxhash

from lrpipe.inputs.formulas import inputs_of
from lrpipe.inputs.spec import ancestry
from lrpipe.io.pruning import folder_values
from lrpipe.runs.record import Period, Record
from lrpipe.sql import tokens
from lrpipe.stages.checked import Checked

_NO_BEARING = ("name", "extends", "track.", "load.path", "load.cache")  # on which model a run makes


def period_of(checked: Checked, daily_checksums: Mapping[str, int]) -> Period:
    window, as_of = checked.loaded.window, checked.loaded.config.load.as_of
    period: Period = {"as_of": str(as_of), "latest": _latest(checked)}
    if window:
        checksums = dict(daily_checksums)
        period["window"] = {"column": window.column, "first": str(window.first), "held_out": checksums}
    return period


def _latest(checked: Checked) -> dict[str, str | float]:
    """Return the last day or number in each column that is known to tell time. A day after `as_of` counts as that."""
    loaded, times = checked.loaded, checked.scanned.times
    as_of, split = str(loaded.config.load.as_of), loaded.config.split
    found: dict[str, str | float] = {}
    for table in loaded.source.tables.values():
        for name, value in folder_values(table.file.location if table.file else "").items():
            if value and re.fullmatch(r"\d{4}-\d\d-\d\d", value):
                found[name] = max(str(found.get(name, "")), min(value, as_of))
    if times.days:
        found[loaded.window.column if loaded.window else split.column or ""] = min(str(max(times.days)), as_of)
    if times.split and split.column and loaded.spec.kinds[split.column] not in ("date", "datetime"):
        found[split.column] = times.split[1]
    return found


def older_data(now: Period, then: Period) -> str | None:
    """Return a clause that says how one period's data ends before another's, if it does."""
    for name, latest in now["latest"].items():
        theirs = then["latest"].get(name)
        if type(theirs) is type(latest) and latest < theirs:  # type: ignore[operator]
            return f"its {name} ends at {latest}, and not {theirs}"
    return None


def population(parameters: Mapping[str, str]) -> list[list[str]]:
    """Return `load.where` and the formulas behind it as words, so that spacing and letter case do not count."""
    where = parameters.get("load.where")
    if not where:
        return []
    derive = {
        key.removeprefix("load.derive."): sql for key, sql in parameters.items() if key.startswith("load.derive.")
    }
    formulas = [where, *(derive[name] for name in sorted(ancestry(inputs_of(where, "load.where"), derive)[1]))]
    return [
        [word[0] if word.lastgroup == "text" else word[0].strip('"').lower() for word in tokens(sql)]
        for sql in formulas
    ]


def identity(record: Record) -> str:
    """Return what a retry shares with its first attempt: the data, the settings and the version of lrpipe."""
    settings = sorted(pair for pair in record["parameters"].items() if not pair[0].startswith(_NO_BEARING))
    data = record["data"]["fingerprint"], record["data"]["held_out"]
    return xxhash.xxh3_128_hexdigest(repr((record["register"], data, settings, record["versions"]["lrpipe"])).encode())


def days_old(day: str, as_of: date) -> int:
    return max((as_of - date.fromisoformat(day)).days, 0)
