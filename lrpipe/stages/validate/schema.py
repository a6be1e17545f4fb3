"""The pandera schema, and the step that applies it to each batch.

A call of pandera costs about a millisecond a column, whatever the rows. So Polars screens every row, and
pandera rules on the first rows and on each row that the screen doubts.
"""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from lrpipe.config.rules import Kind, Rule
from lrpipe.config.search import candidates, features_of
from lrpipe.config.settings import Config
from lrpipe.errors import LrpipeError
from lrpipe.inputs.cells import DTYPES, as_text, side_by_side
from lrpipe.inputs.checks import Checks, checks_for
from lrpipe.numeric import Array
from lrpipe.stream.batch import Batch, as_faults
from lrpipe.stream.columns import LINE, REASON, ROW, column

_FIRST_COLUMNS, _FIRST_ROWS = 32, 1000  # what pandera sees even when nothing is doubted
_PANDERA = threading.Lock()  # its configuration is global to the process


def rules_for(config: Config, kinds: Mapping[str, Kind]) -> dict[str, Rule]:
    """The config's rules, and the least that each column's role needs."""
    found = candidates(config)
    configs, features = [each.config for each in found], features_of(found)
    filled = {name for name, options in features if options.missing != "error"}
    needed = {
        name for name, options in features if options.missing == "error" and not options.is_categorical(kinds[name])
    }
    needed |= {*config.roles()}
    positive = {config.fit.weights, *(each.target.column for each in configs if each.target.transform == "log")}
    rules = {}
    for name in kinds:
        rule = config.validation.columns.get(name, Rule(nullable=True))
        changes: dict[str, Any] = {
            "nullable": name not in needed and (rule.nullable or (rule.nullable is None and name in filled))
        }
        if name in positive and not (isinstance(rule.greater_than, int | float) and rule.greater_than >= 0):
            changes["greater_than"] = 0
        rules[name] = rule.model_copy(update=changes)
    return rules


def pandera_schema(columns: Iterable[Checks]) -> Any:
    """Columns are named by their place, since pandera takes some names for patterns."""
    import pandera.polars as pandera

    def check(name: str, argument: Any) -> Any:
        build = getattr(pandera.Check, name)
        return build(**argument) if isinstance(argument, dict) else build(argument)

    return pandera.DataFrameSchema(
        {
            f"c{at}": pandera.Column(
                DTYPES[each.kind], [check(*pair) for pair in each.arguments.items()], nullable=each.nullable
            )
            for at, each in enumerate(columns)
        }
    )


@contextmanager
def _pandera_in_full() -> Iterator[None]:
    """Variables in the environment can switch checks off, or choose a back end that misnumbers rows."""
    with _PANDERA:
        from pandera.config import CONFIG, ValidationDepth, config_context, set_config

        chosen = CONFIG.use_narwhals_backend
        set_config(use_narwhals_backend=False)
        try:
            with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
                yield
        finally:
            set_config(use_narwhals_backend=chosen)


def pandera_faults(frame: pl.DataFrame, columns: list[Checks]) -> Iterator[pl.DataFrame]:
    cells = [column(frame, each.name) for each in columns]
    with _pandera_in_full():
        from pandera.errors import SchemaErrors

        try:
            pandera_schema(columns).validate(pl.DataFrame({f"c{at}": each for at, each in enumerate(cells)}), lazy=True)
            return
        except SchemaErrors as errors:
            cases = errors.failure_cases
    if cases["index"].null_count():
        raise LrpipeError(f"pandera could not run a check: {cases['failure_case'][0]}", "Check validate.columns.")
    for (name, number), found in cases.group_by("column", "check_number", maintain_order=True):
        at = int(name[1:])
        check = "not_nullable" if number is None else list(columns[at].arguments)[number]
        yield as_faults(frame[ROW].gather(found["index"]), columns[at].name, check, cells[at].gather(found["index"]))


@dataclass(frozen=True)
class Validator:
    rules: Mapping[str, Rule]
    columns: Mapping[str, Checks]
    unique: tuple[tuple[str, ...], ...]  # the sets of columns that may not repeat
    repeats: Mapping[tuple[str, ...], Array] = field(default_factory=dict)  # sorted row ids, once they are known
    spot_check: bool = True

    def __call__(self, batch: Batch) -> Batch:
        frame = batch.frame
        doubted, suspects = {}, np.zeros(frame.height, bool)
        for name, each in self.columns.items():
            if name in batch.bounds and each.hold_within(batch.bounds[name]):
                continue
            for _, mask in each.failing(frame):
                doubted[name] = each
                suspects |= mask.to_numpy()
        if self.spot_check and batch.start == 0 and batch.origin.number == 0:
            doubted |= dict(list(self.columns.items())[:_FIRST_COLUMNS])
            suspects[:_FIRST_ROWS] = True
        found = list(pandera_faults(frame.filter(suspects), list(doubted.values()))) if doubted else []
        found += self._repeated(frame)
        batch = replace(batch, checked=frame)
        if not found and batch.faults.is_empty():
            return batch
        faults = batch.with_faults(found)
        return replace(batch, frame=frame.filter(~frame[ROW].is_in(faults[ROW].implode())), faults=faults)

    def _repeated(self, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
        for names, rows in self.repeats.items() if frame.height else ():
            low, high = np.searchsorted(rows, [frame[ROW][0], frame[ROW][-1] + 1])
            copies = frame.filter(frame[ROW].is_in(pl.Series(rows[low:high]).implode()))
            yield as_faults(
                copies[ROW], ", ".join(names), "unique", side_by_side(as_text(column(copies, name)) for name in names)
            )

    def checks(self, name: str) -> Checks:
        """For a column, or for a combination that must be unique."""
        return self.columns.get(name) or Checks(name, "str", True, {})

    def asides(self, batch: Batch) -> dict[str, pl.DataFrame | None]:
        """What the survey is to keep of a batch."""
        faults, rejected = self._rejected(batch)
        return {"keys": self._keys(batch), "faults": faults, "rejected": rejected}

    def _keys(self, batch: Batch) -> pl.DataFrame | None:
        """What `find_repeats` needs of a batch."""
        names = list(dict.fromkeys(name for names in self.unique for name in names))
        if not names or self.repeats or batch.checked is None:
            return None
        return pl.DataFrame([batch.checked[ROW], *(column(batch.checked, name) for name in names)])

    def _rejected(self, batch: Batch) -> tuple[pl.DataFrame, pl.DataFrame] | tuple[None, None]:
        """A batch's faults with their lines, and its failing rows with their reasons."""
        if batch.faults.is_empty() or batch.checked is None or batch.raw is None:
            return None, None
        faults = batch.faults.with_columns(line=batch.raw.lines_of(batch.offsets(batch.faults)).astype(np.int64))
        parts = faults.partition_by("column", "check", as_dict=True).items()
        reasons = pl.concat(
            part.select(ROW, "line", reason=self.checks(name).reasons(check, part["value"]))
            for (name, check), part in parts
        )
        why = reasons.group_by(ROW).agg(pl.col("line").first(), pl.col("reason").str.join("; ")).sort(ROW)
        rows = batch.checked.filter(batch.checked[ROW].is_in(why[ROW].implode()))
        places = [why["line"].alias(LINE), why["reason"].alias(REASON)]
        return faults, pl.DataFrame([rows[ROW], *places, *rows.get_columns()[1:]])


def validator(config: Config, kinds: Mapping[str, Kind]) -> Validator:
    rules = rules_for(config, kinds)
    unique = [(name,) for name, rule in rules.items() if rule.unique] + [config.validation.unique]
    columns = {name: checks_for(name, rule, kinds[name]) for name, rule in rules.items()}
    return Validator(rules, columns, tuple(dict.fromkeys(filter(None, unique))))
