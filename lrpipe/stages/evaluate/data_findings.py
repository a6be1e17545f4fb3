"""Findings about the data itself, which need no fit."""

import re
from collections.abc import Iterator, Mapping

from lrpipe import limits
from lrpipe.config.settings import Config
from lrpipe.design.many_levels import Levels
from lrpipe.design.summary import Summary
from lrpipe.inputs.cells import as_numbers
from lrpipe.inputs.levels import without_case
from lrpipe.io.paths import Opened
from lrpipe.stages.evaluate.evaluation import Finding
from lrpipe.stages.evaluate.places import first_place
from lrpipe.stages.evaluate.schedule_findings import missing_days, unfair_split
from lrpipe.stages.load import Loaded
from lrpipe.stages.scan import Scan
from lrpipe.stages.validate.verdict import Validation
from lrpipe.stream.columns import column
from lrpipe.stream.stream import Stream
from lrpipe.wording import counted, not_read, quoted

_PLACEHOLDER = re.compile(r"-9{2,}(\.9+)?|9{3,}(\.9+)?|-?[78]{4,}|-99+8|-32768")
_RARE_SHARE = 1 / 20  # of the rows of the level that a rarer one resembles
_RARE_ROWS = 3
_PUNCTUATION = re.compile(r"""^(-?\d+)\.0$|^[,;:'"]+|[.,;:'"]+$|(?<=\D)[-_.,'\s]+(?=\D)""")
_MOST_PAIRS = 5

Extremes = Mapping[str, tuple[float, float]]


def files_not_read(opened: Opened) -> Iterator[Finding]:
    if opened.passed_over:
        advice = "If any holds rows of this table, list it in load.path."
        yield Finding("files_not_read", not_read(opened.passed_over), advice)


def data_findings(
    loaded: Loaded, scanned: Scan, validation: Validation, as_read: Stream, held_out: Extremes
) -> list[Finding]:
    found = [
        *files_not_read(loaded.source.opened),
        *missing_days(loaded.window, scanned.times.days),
        *unfair_split(loaded),
    ]
    for each in validation.warnings:
        first = each.examples[0]
        text = f"The schema warns of {counted(each.rows, 'row')} whose {quoted(each.column)} {each.complaint}."
        found.append(
            Finding("schema_warning", text, f"They were kept. The first is row {first['line']:,} of {first['file']}.")
        )
    suspects = dict.fromkeys(pair for each in scanned.summaries for pair in _placeholders(each, scanned, held_out))
    for name, value in suspects:
        place = first_place(as_read, name, float(value))
        found.append(_placeholder(loaded.config, name, value, place))
    for summary in scanned.summaries:
        found += _similar_levels(scanned.all_levels(summary))
    return list(dict.fromkeys(found))


def _placeholder(config: Config, name: str, value: str, place: str | None) -> Finding:
    text = f"{quoted(name)} holds {value}, far from its other values, which looks like a code for missing."
    then = "validate.on_failure: drop" if name == config.target.column else f"features.{name}.missing: indicator"
    advice = f"If it is one, set load.null_values: [{', '.join([*config.load.null_values, value])}], and {then}."
    return Finding("placeholder", f"{text} The first is {place}.", advice)


def _placeholders(summary: Summary, scanned: Scan, held_out: Extremes) -> Iterator[tuple[str, str]]:
    """Yield each number whose least or greatest value is one such as −999, far from all the others, and that value."""
    basis = summary.layout.basis
    extremes = summary.extremes * [1, -1]
    extremes[-1] = basis.scale.from_fitted(extremes[-1])
    for name, ends in zip([*(each.name for each in basis.dense), basis.target], extremes, strict=True):
        for text in filter(_PLACEHOLDER.fullmatch, (f"{end:.12g}" for end in (*ends, *held_out.get(name, ())))):
            values = as_numbers(column(scanned.sample, name)).drop_nulls().to_numpy()
            others = values[values != float(text)]
            if len(others) < 5:
                continue
            low, high = others.min(), others.max()
            if max(low - float(text), float(text) - high) > high - low or float(text) < 0 <= low:
                yield name, text


def _similar_levels(categories: Mapping[str, Levels]) -> Iterator[Finding]:
    for name, levels in categories.items():
        if len(levels.labels) > limits.LEVELS:  # so many are codes, among which a near miss means nothing
            continue
        rows = {level: int(count) for level, count in zip(levels.labels, levels.counts[1:], strict=True) if level}
        pairs = [
            f"{quoted(rare)} ({counted(rows[rare], 'row')}) beside {quoted(usual)} ({rows[usual]:,})"
            for rare, usual in _slips(rows).items()
        ]
        if pairs:
            text = f"{quoted(name)} has levels that look like one: {'; '.join(pairs[:_MOST_PAIRS])}."
            yield Finding(
                "similar_levels", text, "If they are, correct the data, or give them one spelling in load.derive."
            )


def _slips(rows: Mapping[str, int]) -> dict[str, str]:
    """Return each level that differs from a commoner one only in punctuation, or is rare and one letter from it."""
    by_word: dict[str, str] = {}
    by_shortening: dict[str, str] = {}
    found = {}
    for level in sorted(rows, key=rows.__getitem__, reverse=True):
        word = without_case(_PUNCTUATION.sub(r"\1", level))
        # Words that are one letter apart are the same once a letter is taken from one of them, or from both.
        is_long_word = re.fullmatch(r"\D{5,40}", word)
        keys = [word, *(word[:at] + word[at + 1 :] for at in range(len(word)))] if is_long_word else []
        same, near = by_word.setdefault(word, level), [by_shortening.setdefault(key, level) for key in keys]
        if without_case(same) != without_case(level):
            found[level] = same
        elif rows[level] <= _RARE_ROWS:
            for usual in near:
                if rows[level] <= _RARE_SHARE * rows[usual]:
                    found[level] = usual
    return found
