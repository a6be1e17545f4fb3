"""`search: auto`: from the plain model, take each step that lowers the out-of-sample error of the training rows."""

import operator
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from lrpipe import memory
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Config, Fit
from lrpipe.design.basis import Basis
from lrpipe.errors import FitError
from lrpipe.stages.fit.auto.account import Account, Choice, account_of
from lrpipe.stages.fit.auto.options import as_read, with_options, with_section
from lrpipe.stages.fit.auto.steps import Steps
from lrpipe.stages.fit.auto.trials import Trial, TrialRows, level_offsets
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.learning import Histograms
from lrpipe.stages.fit.planning import Plan, crowded_in
from lrpipe.stages.scan import Scan
from lrpipe.stream.threads import thread_map

__all__ = ["Account", "as_read", "choose"]

_LEAST_GAIN = 0.003  # of the RMSE, for anything that makes a model harder to read
_MORE_ROUNDS = 3
_FEWEST_ROWS, _FEW_ROWS = 10, 5000


class _Stage(NamedTuple):
    choice: Choice
    trial: Trial


_Path = list[_Stage]


def choose(given: Config, kinds: Mapping[str, Kind], planned: Plan, scanned: Scan) -> tuple[Config, Account]:
    """Return the config that was chosen, which has no search, and what each choice gained."""
    start = as_read(given, kinds).model_copy(update={"search": {}})
    frame, fit, crowded = scanned.large_sample, given.fit, planned.crowded
    apart = [each.name for each in Basis.of(start, kinds, crowded_in(given, crowded)).absorbed if each.is_shrunk]
    numbers, lows = Basis.of(start, kinds).dense, scanned.summaries[0].extremes[:, 0]
    positive = frozenset(compress([*(each.name for each in numbers), given.target.column], lows > 0))
    # Where curves cannot be fitted, least squares stands in, and only the scale and the missing values are chosen.
    is_limited = bool(fit.by) or fit.solver == "gd" or not estimator_for(fit).traits.allows_learned_penalties
    plain = start.model_copy(update={"fit": Fit(**fit.model_dump(include={"intercept", "weights", "by"}))})
    scales = [plain if is_limited else start]
    if "transform" not in given.target.model_fields_set and given.target.column in positive:
        scales.append(with_section(scales[0], "target", transform="log"))
    start, *scales = [with_options(each, apart, shrink=True) for each in (start, *scales)]
    crowded = crowded_in(start, crowded)
    offsets = {each.target: level_offsets(each, kinds, crowded, scanned) for each in scales}
    rows = TrialRows(frame, kinds, Histograms.of(numbers, frame), crowded, scanned, offsets)
    steps = Steps(given, rows, positive)

    spare_columns = 900 if scanned.row_counts.train < 500_000 else 300  # each costs time on every row
    first_steps = partial(_first_steps, steps, is_limited, spare_columns)
    can_judge = frame.height >= _FEWEST_ROWS
    if fit.by:  # groups that are too many to hold have fewer rows in the sample than terms
        layout, _ = scanned.layout(planned.scanned_bases[0], scanned.summaries[0])
        can_judge &= layout.cells(folds=1) <= memory.SCAN_SUMMARY_CELLS
    paths = list(thread_map(first_steps, scales)) if can_judge else [[]]
    if not all(paths):
        return start, account_of(start, start, [], scanned.row_counts.train, frame.height, is_limited)
    path = min(paths, key=_risk) if is_limited else _last_steps(steps, paths, spare_columns)
    if path[0] is not paths[0][0]:
        path = [paths[0][0], _Stage("log", path[0].trial), *path[1:]]

    best = _best(path)
    last = next(at for at, each in enumerate(path) if not best.beats(each.trial, _LEAST_GAIN, standard_errors=0.5))
    chosen = steps.tidied(path[last].trial)
    chosen = chosen.model_copy(update={"fit": fit}) if is_limited else chosen
    errors = [(each.choice, each.trial.rmse) for each in path[: last + 1]]
    return chosen, account_of(start, chosen, errors, scanned.row_counts.train, frame.height, is_limited)


def _first_steps(steps: Steps, is_limited: bool, spare_columns: int, plain: Config) -> _Path:
    """Return the models on one scale of the target, as far as a first round of interactions."""
    path: _Path = []
    with suppress(FitError):  # as when there are more terms than rows
        path.append(_Stage("plain", steps.rows.trial(plain)))
    slopes, rows = len(steps.rows.basis(plain).dense), steps.rows.frame.height
    if not path or np.isinf(path[0].trial.rmse) or (not is_limited and slopes >= min(max(25, rows / 100), rows / 8)):
        with suppress(FitError):
            path.append(_Stage("slopes", steps.rows.trial(steps.with_slopes_shrunk(plain))))
    if not path:
        return path

    def attempt(choice: Choice, config: Config, may_lose: float) -> None:
        if config != path[-1].trial.config:
            trial = steps.rows.trial(config)
            if trial.rmse <= path[-1].trial.rmse * (1 + may_lose):
                path.append(_Stage(choice, trial))

    attempt("missing", steps.with_indicators(path[-1].trial.config), may_lose=-0.001)
    if is_limited:
        return path
    # These are kept even at a small loss, because the interactions are built on them.
    attempt("shrink", steps.with_shrinkage(path[-1].trial.config), may_lose=0.05)
    before, curved = len(path), steps.with_curves(path[-1].trial)
    attempt("curves", steps.with_tails_drawn_in(curved), may_lose=0.1)
    last = path[-1].trial
    if len(path) == before or last.residuals.var() < 0.01 * last.fitted.var():
        attempt("curves", curved, may_lose=0.1 if len(path) == before else 0.0)  # in so close a fit, a clip may show
    return _with_rounds(steps, path, 1, spare_columns)


def _additive(path: _Path) -> _Path:
    return [each for each in path if each.choice != "detail"]


def _with_rounds(steps: Steps, path: _Path, rounds: int, spare_columns: int) -> _Path:
    most_columns = _additive(path)[-1].trial.layout.width + spare_columns
    for _ in range(rounds):
        last = path[-1].trial
        config = steps.with_more_detail(last, most_columns)
        if config.features == last.config.features and {*config.interactions} <= {*last.config.interactions}:
            break
        trial = steps.rows.trial(config)
        if not trial.beats(last, _LEAST_GAIN, standard_errors=0.5):
            break
        path = [*path, _Stage("detail", trial)]
    return path


def _last_steps(steps: Steps, paths: list[_Path], spare_columns: int) -> _Path:
    """Return the best ending: more rounds of interactions on each scale that may still win, or a web of them."""
    leader = min(paths, key=_risk)
    has_few_rows = steps.rows.frame.height < _FEW_ROWS
    rivals = [leader] if has_few_rows else [path for path in paths if _risk(path) <= 1.05 * _risk(leader)]
    endings = [
        partial(_with_rounds, steps, path, _MORE_ROUNDS if path[-1].choice == "detail" else 0, spare_columns)
        for path in rivals
    ]
    if not has_few_rows:
        return min(thread_map(operator.call, endings), key=_risk)
    rounds, web = thread_map(operator.call, [*endings, partial(_with_a_web, steps, _additive(leader))])
    # Pairs that were picked for their residuals look better than they are, and a web's were not.
    return web if web and web[-1].trial.rmse < 1.03 * _best(rounds).rmse else rounds


def _with_a_web(steps: Steps, path: _Path) -> _Path:
    """With few rows, many weak interactions that share one penalty do better than a few that stand out."""
    config = steps.with_slopes_shrunk(path[-1].trial.config)
    if not steps.may_add_pairs or not config.fit.shrink:
        return []
    if config != path[-1].trial.config:
        path = [*path, _Stage("slopes", steps.rows.trial(config))]
    whole = steps.rows.trial(steps.with_a_web(path[-1].trial))
    if not whole.beats(path[-1].trial, _LEAST_GAIN, standard_errors=0):
        return path
    thinned = steps.with_its_web_thinned(whole)
    is_whole = len(thinned.interactions) == len(whole.config.interactions)
    return [*path, _Stage("detail", whole if is_whole else steps.rows.trial(thinned))]


def _best(path: _Path) -> Trial:
    return min((each.trial for each in path), key=lambda trial: trial.rmse)


def _risk(path: _Path) -> float:
    """Return what the scales are compared by. A log must win clearly, because its mistakes can be far larger."""
    best = _best(path)
    size = best.rmse
    if len(best.losses) < _FEW_ROWS and np.isfinite(size):  # here a few rows sway the RMSE, and |error|^1.5 less so
        size = np.sqrt(size * np.nanmean(best.losses**0.75) ** (2 / 3))
    return size if best.layout.basis.scale.is_linear else 1.015 * size
