"""`lrpipe init`: a config that runs as it is, drafted from one read of the data."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lrpipe import limits
from lrpipe.config.reading import refuse_other_keys
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.config.writing import as_inline
from lrpipe.design.basis import CROWDED_FROM
from lrpipe.design.features import Absorbed
from lrpipe.design.many_levels import LevelCounts, Levels
from lrpipe.errors import DataError
from lrpipe.inputs.levels import look_alikes, perhaps_alike
from lrpipe.inputs.source import Workplace
from lrpipe.inputs.totals import TotalsScreen
from lrpipe.io.header import folded
from lrpipe.jobs.configure import runnable_config
from lrpipe.numeric import Array
from lrpipe.sql import quoted_name
from lrpipe.stages.load import Loaded, load, rows_of_totals_in
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW, column, is_scalar
from lrpipe.stream.merging import by_key
from lrpipe.wording import counted, printable, quoted, without_secrets

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key|rownames?|row_?(id|index|number|no))$|^index$)|[a-z]I[dD]$")
_RARE = 5  # rows of a level
_HASHES = 2048  # which tell the number of distinct values to about 2%


@dataclass(frozen=True)
class _Profile:
    rows: int  # that have a target; for the target itself, all of them
    present: int
    values: Counter[Any] | None  # None once there are more than a category may have
    counts_up: bool  # whether it is the row's number
    is_whole: bool
    first_bad: str | None
    least_hashes: Array  # of text, from which a large number of distinct values can be told
    many: Levels | None = None  # its levels, if it has been read again to count very many

    @property
    def distinct(self) -> int:
        if self.many:
            return len(self.many.labels)
        if self.values is not None:
            return len(self.values)
        if len(self.least_hashes):  # of n distinct hashes, the k-th least is about k / n of the way up
            return round(len(self.least_hashes) * 2.0**64 / self.least_hashes[-1])
        return self.present

    def __add__(self, other: "_Profile") -> "_Profile":
        values = None if self.values is None or other.values is None else self.values + other.values
        values = values if values is not None and len(values) <= limits.LEVELS else None
        return _Profile(
            self.rows + other.rows,
            self.present + other.present,
            values,
            self.counts_up and other.counts_up,
            self.is_whole and other.is_whole,
            self.first_bad or other.first_bad,
            np.union1d(self.least_hashes, other.least_hashes)[:_HASHES],
        )


def _profile(kinds: Mapping[str, Kind], target: str, batch: Batch) -> dict[str, _Profile]:
    usable, profiles = column(batch.frame, target).is_not_null(), {}
    for name in kinds:
        cells = column(batch.frame, name)
        values = cells.filter(usable).drop_nulls().alias("value")
        distinct = None
        if kinds[name] in ("str", "bool") or values.head(2 * limits.LEVELS).n_unique() <= limits.LEVELS:
            counts = values.value_counts()
            distinct = Counter(dict(counts.iter_rows())) if counts.height <= limits.LEVELS else None
        counts_up = kinds[name] == "float" and not cells.null_count() and bool((cells.diff() == 1).all())
        bad = batch.faults.filter(pl.col("column") == name).head(1) if batch.faults.height else batch.faults
        first_bad = f"{batch.place(batch.offsets(bad)[0])} has {quoted(bad['value'][0])}" if bad.height else None
        profiles[name] = _Profile(
            len(cells) if name == target else int(usable.sum()),
            len(values),
            distinct,
            counts_up and len(cells) > 0 and cells[0] - batch.start in (0, 1),
            kinds[name] == "float" and bool((values == values.round()).all()),
            first_bad,
            np.sort(values.hash().unique().bottom_k(_HASHES)) if kinds[name] == "str" else np.zeros(0, np.uint64),
        )
    return profiles


def _profile_and_screen(
    kinds: Mapping[str, Kind], target: str, measure: str, batch: Batch
) -> tuple[dict[str, _Profile], dict[int, TotalsScreen]]:
    return _profile(kinds, target, batch), {batch.origin.number: TotalsScreen.of(batch, measure)}


def _why_left_out(name: str, kind: Kind, profile: _Profile, alone: bool) -> str | None:
    distinct = profile.distinct
    if profile.first_bad:
        return f"{profile.first_bad}; correct it, or list it in load.null_values"
    if distinct <= 1 and (profile.present in (0, profile.rows) or kind not in ("str", "bool")):
        return "it has one value" if distinct else "it is empty"
    if kind == "str" and profile.values is None and distinct > min(profile.present / 2, limits.ABSORBED_LEVELS / 2):
        return "an identifier, or a category with about as many levels as rows"
    if kind == "str" and distinct >= 8 and distinct > profile.present / 2:
        return f"an identifier or a sparse category, with {distinct:,} values in {profile.present:,} rows"
    if profile.is_whole and not alone and (_ID_NAME.search(name) or (profile.counts_up and profile.rows >= 20)):
        return "an identifier"
    if profile.present < min(_RARE, profile.rows / 2):
        return f"it has only {counted(profile.present, 'value')}"
    return None


def _options(kind: Kind, profile: _Profile) -> dict[str, Any]:
    if kind not in ("str", "bool"):
        return {"missing": "mean"} if profile.present < profile.rows else {}
    levels = profile.values or Counter()
    words = perhaps_alike(profile.many.labels.drop_nulls()) if profile.many else map(str, levels)
    options: dict[str, Any] = {"case": "fold"} if look_alikes(words) else {}
    if profile.distinct > CROWDED_FROM:
        return options | {"shrink": True}
    return options | ({"min_count": _RARE} if len(levels) > 10 and min(levels.values()) < _RARE else {})


def draft(data: str, target: str, overrides: Mapping[str, Any], workplace: Workplace) -> str:
    refuse_other_keys(overrides, [f"load.{name}" for name in Dialect.model_fields])
    config = runnable_config({"load": {"path": data}, "target": target}, overrides)
    return load(config, None, workplace, allow_gaps=True).with_true_kinds(_draft)


def _draft(loaded: Loaded) -> str:
    config, kinds, source = loaded.config, loaded.spec.kinds, loaded.source
    target = config.target.column
    profiles, screens = dict[str, _Profile](), dict[int, TotalsScreen]()
    for part, screen in loaded.stream().map(partial(_profile_and_screen, kinds, target, loaded.measures[0]), "Reading"):
        profiles, screens = by_key(profiles, part), by_key(screens, screen)
    if not len(loaded.totals) and (totals := rows_of_totals_in(loaded, screens)).height:
        return _draft(loaded.without(totals[ROW].to_numpy()))
    own = profiles.pop(target)
    if own.first_bad or not own.present:
        problem = f"the target {quoted(target)} must hold finite numbers, but {own.first_bad or 'it is empty'}."
        raise DataError(problem, "Correct it, or add --set load.null_values=VALUE if a value means missing.")
    left_out = {
        name: why
        for name, each in profiles.items()
        if (why := _why_left_out(name, kinds[name], each, len(profiles) == 1))
    }
    for name, dtype in zip(source.header, source.dtypes().values(), strict=True):
        if name not in kinds and folded(name) != folded(target):
            left_out[name] = "a saved index" if is_scalar(dtype) else f"its values are of type {dtype}"
    kept = {name: each for name, each in profiles.items() if name not in left_out}
    if not kept:
        reasons = [f"{quoted(name)} is left out: {why}." for name, why in list(left_out.items())[:20]]
        problem = "\n".join([f"{source.name} has no column that could be a feature of {quoted(target)}.", *reasons])
        raise DataError(problem, "Check the file, or write a config that lists its features.")
    for name, each in kept.items():
        if kinds[name] == "str" and each.values is None:
            counts = loaded.stream([name]).total(partial(LevelCounts.in_batch, name), "Counting levels")
            kept[name] = replace(each, many=counts.levels(Absorbed(name=name)))
    return "\n".join(_lines(loaded, kept, left_out, own))


def _lines(loaded: Loaded, kept: Mapping[str, _Profile], left_out: Mapping[str, str], own: _Profile) -> Iterator[str]:
    config, kinds = loaded.config, loaded.spec.kinds
    target, rows = config.target.column, own.present
    yield "load:"
    yield f"  path: {as_inline(without_secrets(config.load.path[0]))}  # may be relative to this file"
    for name, value in config.load.dialect().model_dump(mode="json", exclude_defaults=True).items():
        yield f"  {name}: {as_inline(value)}"
    if len(loaded.totals):
        yield f"  totals: drop  # found in {counted(len(loaded.totals), 'row')}; write keep if they are data"
    if own.present < own.rows:
        condition = f"{quoted_name(target)} is not null"
        yield f"  where: {as_inline(condition)}  # some rows have no target"
    yield f"\ntarget: {as_inline(target)}\n"
    yield "features:"
    terms = 1
    for name, profile in kept.items():
        options, notes = _options(kinds[name], profile), []
        if kinds[name] in ("str", "bool"):
            levels = profile.values or Counter()
            notes.append(counted(profile.distinct, "level"))
            if "shrink" in options:
                notes.append("or absorb: true for fixed effects")
            else:
                terms += sum(count >= options.get("min_count", 1) for count in levels.values())
        else:
            terms += 1
            if kinds[name] == "datetime":
                notes.append("a trend, in days")
        if profile.present < profile.rows:
            notes.append(f"{profile.rows - profile.present:,} missing")
        yield f"  {as_inline(name)}: {as_inline(options)}" + (f"  # {', '.join(notes)}" if notes else "")
    yield from (printable(f"  # left out {name}: {why}") for name, why in left_out.items())
    yield "\nvalidate:\n  columns:  # add checks such as greater_than, in_range, isin and unique"
    yield f"    {as_inline(target)}: {{dtype: float}}"
    for name, profile in kept.items():
        nullable = ", nullable: true" if profile.present < profile.rows else ""
        yield f"    {as_inline(name)}: {{dtype: {kinds[name]}{nullable}}}"
    if rows >= 10:
        yield "\nsplit: {method: random, test: 0.2}"
    else:
        yield "\nsplit: {test: 0}  # too few rows to hold any out"
    if terms > 0.6 * rows and any(each.distinct > CROWDED_FROM and kinds[name] == "str" for name, each in kept.items()):
        yield f"fit: {{shrink: true}}  # {terms:,} terms are too many for least squares on {rows:,} rows"
    elif terms > 0.6 * rows and rows >= 10:
        yield f"fit: {{model: ridge}}  # {terms:,} terms are too many for least squares on {rows:,} rows"
    elif terms > rows:
        yield "fit: {model: ridge, alpha: 0.1}  # there are more terms than rows"
    else:
        yield "fit: {model: ols}  # or ridge, lasso, elastic_net, huber, quantile"
    if rows >= 50:
        yield "# search: auto  # chooses the scale, curves, shrinkage and interactions, wherever none is set above"
