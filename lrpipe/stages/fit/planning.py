"""Before the read, the bases to summarise in. After it, whether the rows can support a model at all."""

from collections.abc import Container, Mapping, Set
from dataclasses import dataclass

import numpy as np

from lrpipe.config.rules import Kind
from lrpipe.config.search import Candidate, candidates
from lrpipe.config.settings import CATEGORICAL_OPTIONS, Config, Dialect, Feature
from lrpipe.design.basis import CROWDED_FROM, Basis
from lrpipe.design.many_levels import Levels
from lrpipe.errors import DataError
from lrpipe.inputs.kinds import Value, written
from lrpipe.inputs.levels import look_alikes, perhaps_alike
from lrpipe.stages.fit.combinations import may_be_shrunk_apart, needs_rows
from lrpipe.stages.scan import Scan, Side
from lrpipe.wording import counted, listed, quoted, suggestion


@dataclass(frozen=True)
class Plan:
    bases: tuple[Basis, ...]
    candidates: tuple[tuple[Candidate, int], ...]  # each with its place in `bases`
    sides_to_keep: tuple[Side, ...]  # those whose rows are sure to be needed after the scan
    crowded: frozenset[str]  # the categories that are known to have very many levels
    watched: frozenset[str]  # the others that could be fitted another way if they had
    is_deferred: bool = False  # whether the summaries are too large for the scan to hold, and so are made after it

    @property
    def scanned_bases(self) -> tuple[Basis, ...]:
        return tuple(each.as_scanned() for each in self.bases)

    def newly_crowded(self, levels: Mapping[str, int]) -> frozenset[str]:
        """Return the watched categories that are crowded, given the levels of each in the rows so far."""
        return frozenset(name for name in self.watched if levels.get(name, 0) > CROWDED_FROM)


def plan(
    config: Config,
    kinds: Mapping[str, Kind],
    will_fit: bool = True,
    crowded: Set[str] = frozenset(),
    is_deferred: bool = False,
) -> Plan:
    """Return the bases that the config's candidates need. Candidates with the same terms share one."""
    if config.forecast:  # its lags need each series whole, so the scan only keeps the rows
        return Plan((), (), ("train",), frozenset(), frozenset())
    bases: dict[Basis, int] = {}
    found, watched = [], set[str]()
    for candidate in candidates(config):
        basis = Basis.of(candidate.config, kinds, crowded_in(candidate.config, crowded))
        found.append((candidate, bases.setdefault(basis, len(bases))))
        watched |= crowded_in(candidate.config, {each.name for each in basis.coded} - crowded)
    sides: tuple[Side, ...] = ()
    if will_fit:
        has_later_passes = any(each.needs_rows or each.absorbed for each in bases)
        has_later_passes |= is_deferred or any(needs_rows(each.config) for each, _ in found)
        sides = ("test", "train") if has_later_passes else ("test",)
    return Plan(tuple(bases), tuple(found), sides, frozenset(crowded), frozenset(watched), is_deferred)


def crowded_in(config: Config, names: Set[str]) -> frozenset[str]:
    """Return those of some categories that a config lets be pooled first, or be shrunk with no column to a level."""
    features = {name: options for name, options in config.all_features().items() if name in names}
    return frozenset(name for name, each in features.items() if each.min_count > 1 or may_be_shrunk_apart(config, name))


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
    for candidate, place in planned.candidates:
        summary = scanned.summaries[place]
        basis = summary.layout.basis
        for levels in scanned.all_levels(summary).values():
            feature = levels.feature
            options = candidate.config.all_features()[feature.name]
            is_guessed = kinds[feature.name] == "str" and not options.declared_type and feature.name not in declared
            _check_levels(f"{name}, column {quoted(feature.name)}", levels, options, is_guessed)
        for number, (low, _) in zip(basis.dense, summary.extremes[:-1], strict=True):
            if np.isnan(low) and number.has_flag:
                problem = f"{name}, column {quoted(number.name)}: no training row has a value, so there is no mean."
                raise DataError(problem, "Take it out of features.")


def _check_levels(where: str, levels: Levels, options: Feature, is_guessed: bool) -> None:
    """Refuse a category that is likely not what was meant. `is_guessed` is whether only its text made it one."""
    name, words, all_rows = levels.feature.name, levels.labels.drop_nulls(), levels.counts.sum()
    counts = levels.counts[1 : 1 + len(words)]  # without the level for a missing value, which is last
    if options.case is None and (alike := look_alikes(perhaps_alike(words))):
        raise DataError(
            f"{where}: {listed(alike)} differ only in letter case, width or spacing.",
            f"Set features.{name}.case: fold if they are one level, or keep if they are not.",
        )
    if is_guessed:
        cells, use = written(words, Dialect()), Value(may_be_date=not {*options.changed()} & {*CATEGORICAL_OPTIONS})
        is_like_numbers = use.kind(use.votes(cells, True, Dialect())) in ("float", "datetime")
        if is_like_numbers and counts[words.str.contains(r"\d$").to_numpy()].sum() >= counts.sum() / 2:
            raise DataError(
                f"{where}: its text is mostly numbers or dates, such as {listed(cells[:3])}.",
                f"Set features.{name}.type: numeric, or categorical if they are codes.",
            )
    has_own = counts >= options.min_count
    own, present = has_own.sum(), counts.sum()
    most = 1 if options.absorb or options.shrink else 0.9  # those say that many levels are meant
    if own >= 8 and own >= most * present and present > all_rows / 2:
        raise DataError(
            f"{where}: {own:,} different values in {present:,.0f} training rows, such as {listed(words[:3])}. "
            "That is an identifier or a date left as text, not a category.",
            "List the features without it. If it is a date, set load.date_format.",
        )
    reference = levels.feature.spelt(options.reference)
    if reference and reference not in words.filter(has_own):
        raise DataError(
            f"{where}: features.{name}.reference is {quoted(reference)}, which is not a level of its own in the "
            f"training rows.{'' if reference in words else suggestion(reference, words[:10_000])}",
            f"Choose one of {listed(words.filter(has_own))}.",
        )
