"""The ways in which `search: auto` tries to improve a model. Each takes a config, and returns a richer one."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lrpipe import limits
from lrpipe.config.settings import Config
from lrpipe.design.basis import Layout
from lrpipe.design.features.curve import knots_of
from lrpipe.inputs.cells import as_numbers
from lrpipe.numeric.bins import between_bins, even_bins
from lrpipe.stages.fit.auto.options import numbers_in, unset, with_options, with_pairs, with_section
from lrpipe.stages.fit.auto.pairs import pairs_among_strongest, promising_pairs
from lrpipe.stages.fit.auto.trials import Trial, TrialRows
from lrpipe.stream.columns import column

_CLIP, _ROWS_IN_A_TAIL = 0.001, 8
_FEWEST_MISSING = 5  # rows, for an indicator
_MOST_CURVES = 50
_MOST_KNOTS = 48
_PAIRS_IN_A_ROUND, _COLUMNS_OF_A_PAIR = 8, 250
_WEB_FEATURES, _WEB_PAIRS, _COLUMNS_OF_A_WEB_PAIR = 8, 16, 100


@dataclass(frozen=True)
class Steps:
    given: Config  # whatever this sets is left alone
    rows: TrialRows
    positive: frozenset[str]  # the numbers, and the target, that are above 0 in every training row

    @property
    def may_add_pairs(self) -> bool:
        return "interactions" not in self.given.model_fields_set

    def _numbers(self, *options: str) -> list[str]:
        """Return the numeric features that have more than two values, and none of these options set."""
        names = unset(self.given, numbers_in(self.given, self.rows.kinds), *options)
        return [name for name in names if len(self.rows.histograms.by_name[name].counts) > 2]

    def with_indicators(self, config: Config) -> Config:
        names = unset(self.given, numbers_in(self.given, self.rows.kinds), "missing")
        names = [name for name in names if column(self.rows.frame, name).null_count() >= _FEWEST_MISSING]
        return with_options(config, names, missing="indicator")

    def with_shrinkage(self, config: Config) -> Config:
        names = unset(self.given, [each.name for each in self.rows.basis(config).coded], "shrink", "reference")
        return with_options(
            config, [name for name in names if column(self.rows.frame, name).n_unique() > 2], shrink=True
        )

    def with_curves(self, trial: Trial) -> Config:
        names = self._numbers("smooth", "degree", "sign")
        if len(names) > _MOST_CURVES:
            places = {each.name: at for at, each in enumerate(trial.layout.basis.dense)}
            encoded = trial.encode()
            bins = {name: even_bins(encoded.number(places[name]), 8)[0] for name in names}
            bends = {name: between_bins(keys, 0, trial.residuals)[0] for name, keys in bins.items()}
            names = [name for name in sorted(names, key=lambda name: -bends[name])[:_MOST_CURVES] if bends[name] > -15]
        return with_options(trial.config, names, smooth=True)

    def with_tails_drawn_in(self, config: Config) -> Config:
        """Return the config with clips and logs.

        A number that moves with time is not clipped, since later rows are sure to be beyond the clip.
        """
        names = [name for name in self._numbers("clip", "period") if not self.rows.kinds[name].startswith("date")]
        if config.split.method == "time":
            times = as_numbers(column(self.rows.frame, config.split.column or "")).to_numpy()
            values = {name: as_numbers(column(self.rows.frame, name)).fill_null(strategy="mean") for name in names}
            with np.errstate(invalid="ignore", divide="ignore"):
                names = [name for name in names if abs(np.corrcoef(times, values[name])[0, 1]) < 0.3]
        skewed = [name for name in unset(self.given, names, "transform") if self._is_skewed(name)]
        config = with_options(with_options(config, names, clip=_CLIP), skewed, transform="log")
        if config.target.transform == "none":
            return config
        # Under a log target, a mistake far out in a tail is raised to a power, so the sparsest part is cut off.
        share = float(f"{np.clip(_ROWS_IN_A_TAIL / self.rows.frame.height, _CLIP, 0.01):.2g}")
        return with_options(config, [name for name in names if self._has_sparse_tail(name, share)], clip=share)

    def _has_sparse_tail(self, name: str, share: float) -> bool:
        least, low, high, greatest = map(self.rows.histograms.by_name[name].at, (0, share, 1 - share, 1))
        return high > low and max(greatest - high, low - least) > 0.15 * (high - low)

    def _is_skewed(self, name: str) -> bool:
        """Return whether a number is positive, with a long tail that a logarithm would draw in."""
        least, low, middle, high = map(self.rows.histograms.by_name[name].at, (0, 0.01, 0.5, 0.99))
        return name in self.positive and least > 0 and high > 3 * low and high - middle > 2 * (middle - low)

    def with_more_detail(self, trial: Trial, most_columns: int) -> Config:
        """Return the config with more knots where they are used up, and with new interactions for those that died."""
        config, layout = trial.config, trial.layout

        def fits(wider: Config) -> bool:
            return Layout(self.rows.basis(wider), layout.levels).width <= min(most_columns, limits.TERMS)

        if self.may_add_pairs:
            config = self._without_idle_pairs(trial)
        for name, knots in self._short_of_knots(trial):
            if fits(wider := with_options(config, [name], smooth=2 * knots)):
                config = wider
        if self.may_add_pairs:
            for pair in itertools.islice(promising_pairs(trial, _COLUMNS_OF_A_PAIR), _PAIRS_IN_A_ROUND):
                if fits(wider := with_pairs(config, [*config.interactions, pair])):
                    config = wider
        return config

    def _short_of_knots(self, trial: Trial) -> Iterator[tuple[str, int]]:
        """Yield each curve, strongest first, that uses much of its freedom or of an interaction's, with its knots."""
        layout, features = trial.layout, trial.config.all_features()
        surfaces = [pair for pair in layout.basis.interactions if not {*pair} & {*layout.levels}]
        for name in sorted(self._numbers("smooth"), key=lambda name: -trial.sizes[name,]):
            knots = knots_of(features[name])
            has_more_values = len(self.rows.histograms.by_name[name].counts) > knots // 3 + 1
            is_used_up = trial.edf[name,] > knots / 2 or any(
                trial.edf[pair] > 0.35 * layout.index[pair].size for pair in surfaces if name in pair
            )
            if 0 < knots < _MOST_KNOTS and has_more_values and is_used_up:
                yield name, knots

    def with_slopes_shrunk(self, config: Config) -> Config:
        return config if "shrink" in self.given.fit.model_fields_set else with_section(config, "fit", shrink=True)

    def with_a_web(self, trial: Trial) -> Config:
        """Return the config with every interaction among its strongest features."""
        return with_pairs(trial.config, pairs_among_strongest(trial, _WEB_FEATURES, _COLUMNS_OF_A_WEB_PAIR))

    def with_its_web_thinned(self, trial: Trial) -> Config:
        pairs = sorted(trial.config.interactions, key=lambda pair: -trial.sizes[pair])
        return with_pairs(trial.config, pairs[:_WEB_PAIRS])

    def _without_idle_pairs(self, trial: Trial) -> Config:
        is_penalised, pairs = trial.layout.basis.is_penalised, trial.config.interactions
        return with_pairs(trial.config, (pair for pair in pairs if trial.edf[pair] > 0.1 or not is_penalised(pair)))

    def tidied(self, trial: Trial) -> Config:
        """Return the same model, without the interactions and the curves that were penalised away."""
        config = self._without_idle_pairs(trial) if self.may_add_pairs else trial.config
        paired = {*itertools.chain(*config.interactions)}
        straight = [name for name in self._numbers("smooth") if trial.edf[name,] < 0.1 and name not in paired]
        return with_options(config, straight, smooth=False)
