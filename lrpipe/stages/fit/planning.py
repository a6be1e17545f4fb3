"""Before the read, the bases to summarise in. After it, whether the rows can support a model at all."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from lrpipe.config.rules import Kind
from lrpipe.config.search import Candidate, candidates
from lrpipe.config.settings import CATEGORICAL_OPTIONS, Config, Dialect, Feature
from lrpipe.design.basis import Basis
from lrpipe.design.features import CodedFeature
from lrpipe.design.summary import Summary
from lrpipe.errors import DataError
from lrpipe.inputs.kinds import Value, written
from lrpipe.inputs.levels import look_alikes
from lrpipe.stages.fit.combinations import needs_rows
from lrpipe.stages.scan import Scan, Side
from lrpipe.wording import counted, listed, quoted, suggestion


@dataclass(frozen=True)
class Plan:
    bases: tuple[Basis, ...]
    candidates: tuple[tuple[Candidate, int], ...]  # each with its place in `bases`
    sides_to_keep: tuple[Side, ...]  # those whose rows are sure to be needed after the scan

    @property
    def scanned_bases(self) -> tuple[Basis, ...]:
        return tuple(each.as_scanned() for each in self.bases)


def plan(config: Config, kinds: Mapping[str, Kind], will_fit: bool = True) -> Plan:
    """Return the bases that the config's candidates need. Candidates with the same terms share one."""
    bases: dict[Basis, int] = {}
    found = []
    for candidate in candidates(config):
        place = bases.setdefault(Basis.of(candidate.config, kinds), len(bases))
        found.append((candidate, place))
    sides: tuple[Side, ...] = ()
    if will_fit:
        has_later_passes = any(each.needs_rows for each in bases) or any(needs_rows(each.config) for each, _ in found)
        sides = ("test", "train") if has_later_passes else ("test",)
    return Plan(tuple(bases), tuple(found), sides)


def check_training_rows(
    planned: Plan, scanned: Scan, kinds: Mapping[str, Kind], declared: Container[str], name: str
) -> None:
    config = planned.candidates[0][0].config
    counts, split = scanned.row_counts, config.split
    if not counts.train:
        fates = f"{counts.filtered:,} were filtered out, {counts.dropped:,} dropped and {counts.test:,} held out"
        settings = "load.as_of, load.window, load.where" if config.load.window else "load.where"
        raise DataError(
            f"{name} leaves no rows to train on: of {counts.read:,}, {fates}.", f"Check {settings} and split."
        )
    if not counts.test and split.holds_out:
        raise DataError(
            f"the {split.method} split holds out none of the {counted(counts.train, 'row')} of {name}.",
            "Change split so that it holds some out, or fit every row with split: {test: 0}.",
        )
    for candidate, basis in planned.candidates:
        summary = scanned.summaries[basis]
        for feature in summary.layout.basis.coded:
            options = candidate.config.all_features()[feature.name]
            is_guessed = kinds[feature.name] == "str" and not options.type and feature.name not in declared
            _check_levels(f"{name}, column {quoted(feature.name)}", feature, options, summary, is_guessed)
        for each, (low, _) in zip(summary.layout.basis.dense, summary.extremes[:-1], strict=True):
            if np.isnan(low) and each.has_flag:
                problem = f"{name}, column {quoted(each.name)}: no training row has a value, so there is no mean."
                raise DataError(problem, "Take it out of features.")


def _check_levels(where: str, feature: CodedFeature, options: Feature, summary: Summary, is_guessed: bool) -> None:
    """Refuse a category that is likely not what was meant. `is_guessed` is whether only its text made it one."""
    name = feature.name
    levels, counts = summary.layout.levels[name], summary.counts(name)
    words = [level for level in levels if level is not None]
    if options.case is None and (alike := look_alikes(words)):
        raise DataError(
            f"{where}: {listed(alike)} differ only in letter case, width or spacing.",
            f"Set features.{name}.case: fold if they are one level, or keep if they are not.",
        )
    cells = written(pl.Series(words, dtype=pl.String), Dialect())
    has_category_options = any(name in CATEGORICAL_OPTIONS for name in options.changed())
    use = Value(may_be_date=not has_category_options)
    if is_guessed and use.kind(use.votes(cells, True, Dialect())) in ("float", "datetime"):
        rows = dict(zip(words, counts, strict=False))
        numeric_rows = sum(rows[cell] for cell in cells if cell[-1:].isdigit())
        if numeric_rows >= sum(rows.values()) / 2:
            raise DataError(
                f"{where}: its text is mostly numbers or dates, such as {listed(cells[:3])}.",
                f"Set features.{name}.type: numeric, or categorical if they are codes.",
            )
    word_counts = counts[: len(words)]  # without the level for a missing value, which is last
    own, present = (word_counts >= options.min_count).sum(), word_counts.sum()
    if own >= 8 and own >= 0.9 * present and present > counts.sum() / 2:
        raise DataError(
            f"{where}: {own:,} different values in {present:,.0f} training rows, such as {listed(words[:3])}. "
            "That is an identifier or a date left as text, not a category.",
            "List the features without it. If it is a date, set load.date_format.",
        )
    reference = feature.spelt(options.reference)
    if reference and (reference not in levels or counts[levels.index(reference)] < options.min_count):
        raise DataError(
            f"{where}: features.{name}.reference is {quoted(reference)}, which is not a level of its own in the "
            f"training rows.{'' if reference in levels else suggestion(reference, words)}",
            f"Choose one of {listed(compress(words, counts >= options.min_count))}.",
        )
