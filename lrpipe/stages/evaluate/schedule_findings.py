"""Findings about a job that is to run night after night."""

from collections.abc import Iterator, Set
from datetime import date
from itertools import pairwise
from statistics import median_low

from lrpipe.inputs.formulas import dated
from lrpipe.inputs.window import DateWindow
from lrpipe.stages.evaluate.evaluation import Finding
from lrpipe.stages.load import Loaded
from lrpipe.wording import counted, quoted


def missing_days(window: DateWindow | None, days: Set[date]) -> Iterator[Finding]:
    """Yield a finding if the rows stop short of the window's end, by as much as their usual step or more."""
    if window is None or not days:
        return
    step = median_low([(later - day).days for day, later in pairwise(sorted(days))] or [1])
    if all(day.day == 1 for day in days) and (window.last - min(days)).days >= 27:  # rows that are dated by the month
        step = max(step, 31)
    missing = (window.last - max(days)).days
    if missing >= step:
        yield Finding(
            "missing_days",
            f"The window ends on {window.last}, but the latest {quoted(window.column)} is {max(days)}, "
            f"so it is missing its last {counted(missing, 'day')}.",
            "Check that the data has arrived, or give an earlier --as-of.",
        )


def unfair_split(loaded: Loaded) -> Iterator[Finding]:
    """Yield a finding if a later run will not be able to show that this model never saw its held-out rows."""
    config, source = loaded.config, loaded.source
    method, where = config.split.method, config.load.where or ""
    if not config.track.promote or method not in ("random", "column"):
        return
    time = loaded.window.column if loaded.window else "DATE"
    splits = f"{{method: time, column: {time}, last: 7d}} or {{method: group, column: ID}}"
    if source.opened.delta_versions:
        why, advice = "a Delta table moves its rows whenever it rewrites its files", f"Set split: {splits}."
    elif source.opened.is_query:
        why, advice = "a query may give its rows in any order", f"Set split: {splits}."
    elif dated(where, date.min) != where:
        why, advice = "load.where changes with the date", f"Put the dates in load.window, or set split: {splits}."
    else:
        return
    text = f"A {method} split cannot stay fair here, because {why}."
    yield Finding("unfair_split", f"{text} Later runs will be refused promotion.", advice)
