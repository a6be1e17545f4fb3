"""Where a split by time cuts. Unless the config gives the one cut, that takes a histogram of the times."""

from collections.abc import Iterator
from datetime import date
from functools import partial, reduce
from itertools import groupby
from operator import add, itemgetter

import numpy as np
import polars as pl

from lrpipe.config.periods import earlier
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect, Split
from lrpipe.errors import ConfigError
from lrpipe.inputs.cells import MICROSECONDS_A_DAY, as_times, convert, day_of
from lrpipe.inputs.window import DateWindow, days_read, spanning
from lrpipe.io.pruning import Days
from lrpipe.numeric.quantiles import Quantiles
from lrpipe.stages.load import Loaded
from lrpipe.stages.load.memo import Memo
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import column
from lrpipe.wording import quoted


def cuts_in_time(loaded: Loaded) -> tuple[float, ...]:
    """Return the last time of each fold of the training rows, on the scale of `as_times`."""
    settings = loaded.config.split
    end = _after(settings, loaded.spec.kinds[settings.column or ""]) if settings.after is not None else np.inf
    if settings.after is not None and not settings.folds:
        return (end,)
    times = reduce(add, _histograms(loaded, end), Quantiles.of(np.zeros(0)))
    if not times.size:
        return (end,) * settings.training_folds
    training_rows = times.size
    if settings.last:
        end = _start_of(earlier(day_of(times.nth(times.size - 1)), settings.last))
        training_rows = times.count_up_to(end)
    elif settings.after is None and settings.test:
        training_rows = times.nearest_gap(times.size - round(times.size * settings.test))
    folds = settings.training_folds
    edges = []
    for fold in range(folds):
        rows_so_far = training_rows * (fold + 1) // folds
        edges.append(times.nth(max(rows_so_far - 1, 0)))
    if settings.last:
        return tuple(min(edge, end) + MICROSECONDS_A_DAY - 1 for edge in [*edges[:-1], end])
    if training_rows >= times.size:  # no share is held out, so the last fold runs to the end
        edges[-1] = end
    return tuple(edges)


def _start_of(day: date) -> float:
    return float(as_times(pl.Series([day]))[0])


def _histograms(loaded: Loaded, end: float) -> Iterator[Quantiles]:
    """Yield the histogram of each file's times up to and including `end`, or under `split.last` of its days."""
    settings, origins = loaded.config.split, list(loaded.source.tables)
    name, by_day = settings.column or "", settings.last is not None
    memo = loaded.cache and Memo(loaded, loaded.cache, repr(("times", name, by_day, end)))
    with_totals, unread = loaded.files_with_totals, set()
    for origin in origins:
        found = memo.recall(origin) if memo and origin.number not in with_totals else None
        if found and (arrays := found.arrays()):
            yield Quantiles(arrays["bins"], arrays["counts"], int(found.facts))
        else:
            unread.add(origin.number)
    task = partial(_times_until, name, by_day, end, loaded.window)
    for file, parts in groupby(loaded.stream([name]).only(unread).map(task, "Finding the cut in time"), itemgetter(0)):
        days, times = None, Quantiles.of(np.zeros(0))
        for _, more_days, more_times in parts:
            days, times = spanning(days, more_days), times + more_times
        if memo and file not in with_totals:
            memo.keep(origins[file], days, str(times.dropped_bits), {"bins": times.bins, "counts": times.counts})
        yield times


def _times_until(
    name: str, by_day: bool, end: float, window: DateWindow | None, batch: Batch
) -> tuple[int, Days | None, Quantiles]:
    cells = column(batch.frame, name).drop_nulls()
    values = as_times(cells.cast(pl.Date) if by_day else cells)
    return batch.origin.number, days_read(window, batch), Quantiles.of(values[values <= end])


def _after(settings: Split, kind: Kind | None) -> float:
    """Return `split.after` on the scale of `as_times`. A date with no time means the end of that day."""
    text, is_date = str(settings.after), kind in ("date", "datetime")
    value, _ = convert(pl.Series([text]), "datetime" if is_date else "float", Dialect())
    if value.null_count():
        needed = "a date, such as 2024-12-31" if is_date else "a number"
        raise ConfigError(
            f"split.after: {quoted(text)} does not suit column {quoted(settings.column)}.", f"Give {needed}."
        )
    rest_of_day = MICROSECONDS_A_DAY - 1 if is_date and ":" not in text else 0
    return float(value.to_physical()[0] + rest_of_day)
