"""What `search: auto` chose, and what each choice gained, in words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from lrpipe.config.settings import Config, Feature
from lrpipe.wording import counted

Choice = Literal["plain", "log", "slopes", "missing", "shrink", "curves", "detail"]

_MOST_LETTERS = 30  # of the names in a line


@dataclass(frozen=True)
class Account:
    steps: Sequence[tuple[str, float]]  # each choice, and the out-of-sample RMSE once it was made
    rows: str  # those that the choices were judged on
    is_limited: bool  # whether the fit's settings ruled out curves, shrinkage and interactions


def account_of(
    start: Config, chosen: Config, errors: Sequence[tuple[Choice, float]], rows: int, sampled: int, is_limited: bool
) -> Account:
    before, after = start.all_features(), chosen.all_features()

    def newly(has: Callable[[Feature], object]) -> list[str]:
        return [name for name, options in after.items() if has(options) and not has(before[name])]

    pairs = [" × ".join(pair) for pair in chosen.interactions if pair not in start.interactions]
    finer = newly(lambda each: each.smooth > 1)
    curves, clips = newly(lambda each: each.smooth), newly(lambda each: each.clip)
    logs = newly(lambda each: each.transform == "log")
    words: dict[Choice, str] = {
        "plain": "the plain model",
        "log": f"the log of {chosen.target.column}",
        "slopes": "every slope shrunk" if chosen.fit.shrink else "",
        "missing": _listed("an effect for missing", newly(lambda each: each.missing == "indicator")),
        "shrink": _listed("shrunk levels of", newly(lambda each: each.shrink)),
        "curves": _joined(_listed("curves for", curves), _counted(clips, "clip"), _counted(logs, "log")),
        "detail": _joined(_listed("pairs", pairs), _counted(finer, "finer curve")),
    }
    steps = [(words[choice], error) for choice, error in dict(errors).items() if words[choice]]
    which = counted(rows, "training row") if sampled == rows else f"{sampled:,} of the {rows:,} training rows"
    return Account(steps, which, is_limited)


def _listed(start: str, names: Sequence[str]) -> str:
    count = max(sum(length <= _MOST_LETTERS for length in accumulate(len(name) + 2 for name in names)), 1)
    more = f" and {len(names) - count:,} more" if len(names) > count else ""
    return f"{start} {', '.join(names[:count])}{more}" if names else ""


def _counted(names: Sequence[str], what: str) -> str:
    return counted(len(names), what) if names else ""


def _joined(*parts: str) -> str:
    return "; ".join(filter(None, parts))
