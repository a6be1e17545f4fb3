"""A config's grid, expanded into one config per candidate."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from lrpipe import limits
from lrpipe.config.coherence import Conflict, inapplicable
from lrpipe.config.document import is_within
from lrpipe.config.dotted import with_values
from lrpipe.config.settings import Config, Feature

_SEARCHABLE = ("features", "interactions", "fit", "target.transform")
_FIXED = ("fit", "fit.by", "fit.weights", "fit.refit", "fit.quantile")


@dataclass(frozen=True)
class Candidate:
    """One point of the search's grid, as a whole config."""

    config: Config
    choices: dict[str, Any]  # the searched keys that apply to it


def search_problems(config: Config) -> Iterator[Conflict]:
    """Yield the key and the complaint for each thing that is wrong with the config's `search`."""
    for key in config.grid:
        if key in _FIXED or not is_within(key, _SEARCHABLE):
            yield (
                ("search", key),
                "cannot be searched, because candidates must be judged alike, on the same rows. Search features, "
                "interactions, target.transform or the settings of fit other than by, weights, refit and quantile.",
            )
        elif key == "fit.model" and "quantile" in config.grid[key] and len(set(map(str, config.grid[key]))) > 1:
            yield ("search", key), "cannot mix quantile with models of the mean, which have another loss. Keep one."
        elif key.startswith("features.") and config.features is None:
            yield ("search", key), "needs the features to be listed. Add features: [...]."
    size = math.prod(map(len, config.grid.values()))
    if size > limits.CANDIDATES:
        yield ("search",), f"has {size:,} candidates; the limit is {limits.CANDIDATES}. Try fewer values."


def candidates(config: Config) -> list[Candidate]:
    """Return every distinct combination of the searched values. A config with no search is its own only candidate."""
    if not config.grid:
        return [Candidate(config, {})]
    base = config.model_dump(exclude_unset=True, exclude={"search"})
    found: dict[str, Candidate] = {}
    for values in itertools.product(*config.grid.values()):
        choices = dict(zip(config.grid, values, strict=True))
        candidate = with_values(base, choices)
        # Combinations that differ only in settings with no effect are one candidate.
        unused = {".".join(key) for key in inapplicable([candidate])}
        choices = {key: value for key, value in choices.items() if key not in unused}
        found.setdefault(repr(choices), Candidate(candidate, choices))
    return list(found.values())


def features_of(found: Iterable[Candidate]) -> list[tuple[str, Feature]]:
    """Return each feature's name with its options, once for each candidate that has it."""
    return [pair for each in found for pair in each.config.all_features().items()]
