"""The step that validates each batch. Polars finds the rows that may fail a check, and pandera checks them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from lrpipe import memory, unstable
from lrpipe.config.rules import Kind, Rule
from lrpipe.config.search import candidates, features_of
from lrpipe.config.settings import Config
from lrpipe.design.features import DenseFeature, feature_for
from lrpipe.design.scale import scale_for
from lrpipe.errors import ConfigError
from lrpipe.inputs.cells import as_text, side_by_side
from lrpipe.inputs.checks import Check, ColumnChecks, checks_for
from lrpipe.inputs.dates import nanoseconds
from lrpipe.inputs.faults import Flagged, faults_in, reasons
from lrpipe.inputs.pandera_schema import argument_of, values_in
from lrpipe.inputs.rules import FileCheck, Rules, Unique
from lrpipe.inputs.spec import InputSpec
from lrpipe.numeric import Array
from lrpipe.stages.validate.judge import config_check, failing
from lrpipe.stages.validate.repeats import NANOSECONDS
from lrpipe.stream.batch import Batch, NeedsSmallerBatches
from lrpipe.stream.columns import LINE, POSITION, REASON, ROW, column


@dataclass(frozen=True)
class _Screened:
    """A schema's check, with the Polars test that passes the very same values, if there is one."""

    check: FileCheck
    screen: Check | None

    def faults(self, frame: pl.DataFrame) -> pl.DataFrame | None:
        own, name = self.check.check, self.check.column or "index"
        values = column(frame, name) if self.check.column else frame[ROW] & POSITION
        doubted = self.screen.failing(values) if self.screen else values.is_not_null() | (not own.ignore_na)
        if doubted is None or not doubted.any():
            return None
        mask = failing(own, self.check.library, self._as_described(values), doubted, name)
        return faults_in(frame, mask, values, name, own.name, Check(own.name, argument_of(own)).complaint)

    def _as_described(self, values: pl.Series) -> pl.Series:
        """Return the values in the type that the check's arguments were written for."""
        if values.dtype == pl.Datetime and any(getattr(each, "tzinfo", None) for each in values_in(self.check.check)):
            return values.dt.replace_time_zone("UTC")
        if values.dtype == unstable.Int128 and self.check.library == "pandas":
            return values.cast(pl.Decimal(38, 0))
        return values.cast(pl.Float32) if self.check.is_float32 else values


@dataclass(frozen=True)
class Validator:
    rules: Mapping[str, tuple[Rule, ...]]  # all that a model can check of a new row
    columns: Mapping[str, ColumnChecks]  # the config's rules, and what each column's role needs
    from_schema: tuple[_Screened, ...]
    unique: tuple[Unique, ...]
    times: tuple[str, ...]  # the unique columns whose cells may differ by less than their typed values can
    repeats: Mapping[Unique, Array] = field(default_factory=dict)  # sorted row ids, once they are known

    def __call__(self, batch: Batch) -> Batch:
        frame, warnings = batch.frame, list[pl.DataFrame]()
        faults = list[pl.DataFrame]()
        for found, only_warns in self._faults(batch):
            (warnings if only_warns else faults).append(found)
            _check_room(batch, sum(map(len, faults + warnings)))
        _check_room(batch, 0)
        batch = replace(batch, checked=frame, warnings=pl.concat([batch.warnings, *warnings]))
        if not faults and batch.faults.is_empty():
            return batch
        every = batch.with_faults(faults)
        return replace(batch, frame=frame.filter(~frame[ROW].is_in(every[ROW].implode())), faults=every)

    def _faults(self, batch: Batch) -> Iterator[tuple[pl.DataFrame, bool]]:
        """Yield those of each check in turn, and whether it only warns."""
        for found in chain(self._config_faults(batch), self._repeated(batch.frame)):
            yield found, False
        for each in self.from_schema:
            if (of_schema := each.faults(batch.frame)) is not None:
                yield of_schema, each.check.check.raise_warning

    def _config_faults(self, batch: Batch) -> Iterator[pl.DataFrame]:
        for name, checks in self.columns.items():
            if name in batch.bounds and checks.hold_within(batch.bounds[name]):
                continue
            values = column(batch.frame, name)
            for check, mask in checks.failing(values):
                if check.argument is not None:
                    mask = failing(config_check(check.name, check.argument), "polars", values, mask, name)
                yield faults_in(batch.frame, mask, values, name, check.name, check.complaint)

    def _repeated(self, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
        if frame.is_empty():
            return
        for unique, rows in self.repeats.items():
            low, high = np.searchsorted(rows, [frame[ROW][0], frame[ROW][-1] + 1])
            copies = frame.filter(frame[ROW].is_in(pl.Series(rows[low:high]).implode()))
            values = side_by_side(as_text(column(copies, name)).fill_null("(null)") for name in unique.names)
            complaint = "repeats an earlier row's" if unique.valid_copy == "first" else "is another row's too"
            yield faults_in(copies, values.is_not_null(), values, ", ".join(unique.names), "unique", complaint)

    def flagged(self, batch: Batch) -> Flagged[pl.DataFrame | None]:
        """Return what the scan is to keep of a batch that this has checked."""
        faults = _with_lines(batch.faults, batch)
        rejected = None if faults is None else _rejected(faults, batch)
        return Flagged(faults, _with_lines(batch.warnings, batch), rejected, self._keys(batch))

    def _keys(self, batch: Batch) -> pl.DataFrame | None:
        """Return what `find_repeats` needs of a batch."""
        if not self.unique or self.repeats or batch.checked is None or batch.raw is None:
            return None
        names = dict.fromkeys(name for each in self.unique for name in each.names)
        keys = [batch.checked[ROW], *(_as_key(column(batch.checked, name)) for name in names)]
        for name in self.times:
            cells = column(batch.raw.frame, name).gather(batch.offsets(batch.checked))
            keys.append(nanoseconds(cells).alias(NANOSECONDS + name))
        return pl.DataFrame(keys)


def _check_room(batch: Batch, faults: int) -> None:
    if batch.faults.height + faults > memory.FAULTS_AT_ONCE and batch.size > memory.FAULTY_BATCH_ROWS:
        raise NeedsSmallerBatches


def _as_key(values: pl.Series) -> pl.Series:
    """pandas writes the id 7 as 7.0 in a file where its column has a gap, and it is no less a repeat for that."""
    has_points = values.dtype == pl.String and values.str.ends_with(".0").any()
    return values.str.replace(r"^(-?[0-9]+)\.0$", "${1}") if has_points else values


def _with_lines(faults: pl.DataFrame, batch: Batch) -> pl.DataFrame | None:
    if faults.is_empty() or batch.raw is None:
        return None
    return faults.with_columns(line=batch.raw.lines_of(batch.offsets(faults)).astype(np.int64))


def _rejected(faults: pl.DataFrame, batch: Batch) -> pl.DataFrame:
    """Return a batch's failing rows, each after its line and its reasons."""
    assert batch.checked is not None
    by_row = faults.with_columns(reasons(faults)).group_by(ROW)
    why = by_row.agg(pl.col("line").first(), pl.col("reason").str.join("; ")).sort(ROW)
    rows = batch.checked.filter(batch.checked[ROW].is_in(why[ROW].implode()))
    return pl.DataFrame([rows[ROW], why["line"].alias(LINE), why["reason"].alias(REASON), *rows.get_columns()[1:]])


def validator(config: Config, spec: InputSpec, declared: Rules) -> Validator:
    kinds = spec.kinds
    own = _with_roles(config, kinds, declared.columns)
    columns = {name: checks_for(name, [rule], kinds[name]) for name, rule in own.items()}
    rules: dict[str, tuple[Rule, ...]] = {name: (rule,) for name, rule in own.items()}
    from_schema = []
    for each in declared.file_checks:
        twin = _twin(each, kinds)
        if twin and each.column and each.rule and not each.check.raise_warning:
            rules[each.column] += (each.rule,)
        from_schema.append(_Screened(each, twin if twin and _is_the_same(each, twin) else None))
    times = [name for name in declared.unique_names if kinds[name] == "datetime" and name not in spec.derived]
    return Validator(rules, columns, tuple(from_schema), declared.unique, tuple(times))


def _twin(check: FileCheck, kinds: Mapping[str, Kind]) -> Check | None:
    """Return a schema's check as a Polars test, unless Polars cannot make it, as with look-around in a pattern."""
    if check.column is None or check.rule is None:
        return None
    try:
        return checks_for(check.column, [check.rule], kinds[check.column]).checks[0]
    except ConfigError:
        return None


def _is_the_same(check: FileCheck, twin: Check) -> bool:
    if check.check.name in ("str_matches", "str_contains"):
        return check.library == "polars"  # Python's patterns differ from Polars' in small ways
    return not check.is_float32 and twin.argument == argument_of(check.check)


def _with_roles(config: Config, kinds: Mapping[str, Kind], declared: Mapping[str, Rule]) -> dict[str, Rule]:
    """Return each column's rule, with the least that its role needs."""
    found = candidates(config)
    configs, features = [each.config for each in found], features_of(found)
    filled = {name for name, options in features if options.missing != "error"}
    needed = {
        name
        for name, options in features
        if options.missing == "error" and isinstance(feature_for(name, options, kinds[name]), DenseFeature)
    }
    needed |= {*config.roles()}
    if config.forecast:  # a row with no target is a gap or lies in the future
        may_lack = {config.target.column, *dict(features)}
        needed, filled = needed - may_lack, filled | may_lack
    positive = {config.fit.weights, *(each.target.column for each in configs if scale_for(each.target).needs_positive)}
    # A clip comes before the logarithm, and lifts what is too low.
    positive |= {name for name, options in features if options.transform == "log" and not options.clip}
    rules = {}
    for name in kinds:
        rule = declared.get(name, Rule(nullable=True))
        changes: dict[str, Any] = {
            "nullable": name not in needed and (rule.nullable or (rule.nullable is None and name in filled))
        }
        if name in positive and not (isinstance(rule.greater_than, int | float) and rule.greater_than >= 0):
            changes["greater_than"] = 0
        rules[name] = rule.model_copy(update=changes)
    return rules
