"""All the failures together, by column and check, and whether they stop the run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import polars as pl

from lrpipe.config.settings import Config
from lrpipe.design.scale import scale_for
from lrpipe.errors import DataError
from lrpipe.inputs.faults import Flagged
from lrpipe.stream.columns import POSITION_BITS, ROW
from lrpipe.stream.row_counts import RowCounts
from lrpipe.stream.spill import SpillFile
from lrpipe.wording import counted, quoted

_EXAMPLES = 5
_SHOWN = 15


@dataclass(frozen=True)
class Failure:
    """The rows that fail one check of one column."""

    column: str
    check: str
    complaint: str
    rows: int
    examples: Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Validation:
    checked: int
    failed: int
    failures: Sequence[Failure]
    warnings: Sequence[Failure]  # of a schema's checks that only warn
    refusal: DataError | None


def verdict(flagged: Flagged[SpillFile], row_counts: RowCounts, config: Config) -> Validation:
    failures = _failures(flagged.faults.frames(), row_counts)
    settings, checked = config.validation, row_counts.read - row_counts.filtered
    refusal = None
    if failures and settings.on_failure == "error":
        refusal = _refusal(failures, row_counts, config, "Correct them, or set validate.on_failure: drop.")
    elif row_counts.dropped > settings.max_dropped * checked * (1 + 1e-12):
        advice = (
            f"That is {counted(row_counts.dropped, 'row')} of {checked:,} ({row_counts.dropped / checked:.1%}), over "
            f"validate.max_dropped: {settings.max_dropped:g}. Correct them, or raise it."
        )
        refusal = _refusal(failures, row_counts, config, advice)
    return Validation(checked, row_counts.dropped, failures, _failures(flagged.warnings.frames(), row_counts), refusal)


def _failures(faults: Iterable[pl.DataFrame], row_counts: RowCounts) -> list[Failure]:
    counts: dict[Any, int] = {}
    examples: dict[Any, list[dict[str, Any]]] = {}
    for frame in faults:
        for key, part in (
            frame.sort(ROW, maintain_order=True).partition_by("column", "check", "complaint", as_dict=True).items()
        ):
            counts[key] = counts.get(key, 0) + part.height
            first = part.head(_EXAMPLES - len(examples.setdefault(key, [])))
            for found, row in zip(first.iter_rows(named=True), row_counts.numbers(first[ROW].to_numpy()), strict=True):
                origin = row_counts.origins[found[ROW] >> POSITION_BITS]
                examples[key].append(
                    {"row": int(row), "file": origin.name, "line": found["line"], "value": found["value"]}
                )
    return [
        Failure(name, check, complaint, counts[name, check, complaint], first)
        for (name, check, complaint), first in examples.items()
    ]


def _refusal(failures: Sequence[Failure], row_counts: RowCounts, config: Config, advice: str) -> DataError:
    units = {origin.name: origin.unit for origin in row_counts.origins}
    lines = []
    for failure in failures[:_SHOWN]:
        first, *rest = failure.examples
        unit = units[first["file"]]
        value = "the value" if first["value"] is None else quoted(first["value"])
        nearby = "; ".join(f"{each['line']:,}" for each in rest if each["file"] == first["file"])
        extent = f" ({failure.rows:,} such rows{f', next on {unit} {nearby}' if nearby else ''})" if rest else ""
        where = f"{first['file']}, {unit} {first['line']:,}, column {quoted(failure.column)}"
        lines.append(f"{where}: {value} {failure.complaint}{extent}.")
    if failures[_SHOWN:]:
        lines.append(f"...and {len(failures) - _SHOWN:,} more kinds of failure.")
    return DataError("\n".join(lines), "\n".join([advice, *dict.fromkeys(_hints(failures, row_counts, config))]))


def _hints(failures: Sequence[Failure], row_counts: RowCounts, config: Config) -> Iterable[str]:
    features = config.all_features()
    positive = {config.fit.weights, config.target.column if scale_for(config.target).needs_positive else None}
    fillable = (each.column for each in failures if each.check == "not_nullable" and each.column in features)
    for name in [name for name in fillable if features[name].missing == "error"][:1]:
        yield f"To keep missing values, set features.{name}.missing: mean, or for a category nullable: true."
    yield from _layout_hints(failures, row_counts, config)
    for failure in failures:
        if failure.check == "dtype" and failure.examples[0]["value"].strip() in ("-", "–", "—"):
            yield "If a dash means 0, set load.accounting: true. If it means missing, list it in load.null_values."
        elif failure.check == "dtype":
            yield "If a value means missing, list it in load.null_values. If a column is text, give it dtype: str."
        elif failure.check == "greater_than" and failure.column in positive:
            yield "Weights and a log target must be above 0. load.where can leave the other rows out."


def _layout_hints(failures: Sequence[Failure], row_counts: RowCounts, config: Config) -> Iterable[str]:
    """Yield advice for rows that fail at the very top or the very end of a file that people may have typed."""
    unread = [each for each in failures if each.check in ("dtype", "not_nullable")]
    bad = {example["row"] for each in unread if each.check == "dtype" for example in each.examples}
    lines = {example["row"]: example["line"] for each in unread for example in each.examples}
    start = 0
    for origin in row_counts.origins:
        end = start + row_counts.rows_of(origin.number)
        top = len(list(takewhile(bad.__contains__, range(start, end)))) + config.load.units_row
        if origin.untyped and start in bad:
            rows = "the row under the header holds" if top == 1 else f"the {top} rows under the header hold"
            yield f"If {rows} units or labels, set load.units_row: {'true' if top == 1 else top}."
        if origin.untyped and (notes := list(takewhile(lines.__contains__, range(end - 1, start, -1)))):
            count = config.load.skip_footer + lines[notes[0]] - lines[notes[-1]] + 1
            yield f"If the file ends in notes under the table, set load.skip_footer: {count}."
        start = end
