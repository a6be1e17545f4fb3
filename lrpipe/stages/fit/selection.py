"""Cross-validation, and the choice among candidates and alphas that it decides."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lrpipe.config.metrics import CROSS_VALIDATED, criterion
from lrpipe.config.search import Candidate
from lrpipe.config.settings import Config, Split
from lrpipe.config.writing import as_inline
from lrpipe.errors import DataError, FitError
from lrpipe.numeric import Array
from lrpipe.numeric.loss import Pinball
from lrpipe.numeric.metrics import Errors
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.parts import Parts
from lrpipe.stages.fit.problem import Problem, require_a_model
from lrpipe.stages.fit.training import Folds, Training


@dataclass(frozen=True)
class Selection:
    table: pl.DataFrame  # one row for each candidate and alpha
    choices: Mapping[str, Any]  # the winner's searched settings


@dataclass(frozen=True)
class Choice:
    config: Config  # the winner's, with its alpha
    basis: int  # its place in the plan
    selection: Selection | None


def select(entries: Sequence[tuple[Candidate, int]], parts_of: Callable[[int], Parts]) -> Choice:
    """Return the candidate and alpha with the lowest cross-validated loss. Held-out rows play no part.

    A candidate that cannot be fitted loses, and the table says why.
    """
    first, basis = entries[0]
    if not first.config.split.folds:
        return Choice(first.config, basis, None)
    trials, failures = list[dict[str, Any]](), []
    for number, (candidate, basis) in sorted(enumerate(entries), key=lambda entry: entry[1][1]):  # by basis
        settings = {key: as_inline(value) for key, value in candidate.choices.items()}
        try:
            scores = _cross_validate(parts_of(basis), candidate.config)
        except FitError as error:
            failures.append(FitError(f"in cross-validation, {error}"))
            trials.append({"candidate": number, **settings, "note": str(error).splitlines()[0]})
            continue
        trials += [{"candidate": number, **settings, **each} for each in scores]
    if len(failures) == len(entries):
        raise failures[0]
    trials.sort(key=lambda trial: trial["candidate"])
    table = pl.DataFrame(trials, infer_schema_length=None).fill_nan(None)
    best = table[criterion(table.columns)].arg_min() or 0
    candidate, basis = entries[table["candidate"][best]]
    fit = candidate.config.fit.model_copy(update={"alpha": table["alpha"][best]})
    last = [name for name in table.columns if name.startswith("cv_")] + (["note"] if failures else [])
    table = table.select(pl.exclude("alpha", *last), "alpha", *last, winner=pl.int_range(pl.len()) == best)
    if table["alpha"].is_null().all():
        table = table.drop("alpha")
    return Choice(candidate.config.model_copy(update={"fit": fit}), basis, Selection(table, candidate.choices))


def _cross_validate(parts: Parts, config: Config) -> list[dict[str, Any]]:
    """Return each alpha that was tried, with the mean and the SD of its scores over the folds."""

    def problems(task: Callable[[Problem], Array]) -> Iterator[Array]:
        return parts.map(lambda training: task(Problem.of(training, config, training.everything)))

    _check_folds(config.split, parts.scanned.fold_rows)
    alphas, rounds = (
        estimator_for(config.fit).alphas(config.fit, problems),
        rounds_of(config.split, tuple(range(parts.scanned.folds))),
    )
    by_part = parts.map(lambda training: [_round(training, config, alphas, *each) for each in rounds])
    by_fold = [_scores(each) for each in zip(*by_part, strict=True)]
    trials = []
    for at, alpha in enumerate(alphas):
        trial = {"alpha": alpha or None}
        for name in by_fold[0][at]:
            scores = np.array([each[at][name] for each in by_fold])
            with np.errstate(invalid="ignore", over="ignore"):
                trial |= {f"cv_{name}": scores.mean(), f"cv_{name}_std": scores.std(ddof=1)}
        trials.append(trial)
    return trials


def _check_folds(split: Split, fold_rows: Array) -> None:
    if not fold_rows.all():
        what = {"group": "groups", "time": "distinct times"}.get(split.method, "rows")
        problem = f"there are too few training {what} to fill {split.folds} folds."
        raise DataError(
            problem, "Lower split.folds" + (", or try another split.seed." if split.method == "group" else ".")
        )


def rounds_of(split: Split, folds: Folds) -> list[tuple[Folds, Folds]]:
    """Return, for each round, the folds to train on and the one to score. In time, it trains only on earlier ones."""
    if split.method == "time":
        return [(folds[:at], (at,)) for at in folds[1:]]
    return [(folds[:at] + folds[at + 1 :], (at,)) for at in folds]


@dataclass(frozen=True)
class _Round:
    """How one part of the groups did on one fold."""

    fitted: list[Errors]  # for each alpha, pooled over the groups that have a model
    unfitted: Errors  # pooled over the others
    has_model: Array
    row_counts: Array  # that each group was trained on
    own: dict[str, float]  # the estimator's loss, unless that is the squared error


def _round(training: Training, config: Config, alphas: list[float], train: Folds, test: Folds) -> _Round:
    problem, estimator = Problem.of(training, config, train), estimator_for(config.fit)
    solutions = estimator.solve(problem, alphas)
    models, has_model, own = [each.coefficients for each in solutions], solutions[0].has_model, {}
    if isinstance(loss := estimator.traits.loss, Pinball):
        found, own[loss.name], _ = problem.training.pinball(loss, models[0], test)
        errors = [found]
    else:
        errors = problem.training.errors(models, problem.smearing(solutions), test)
    fitted = [each.only(has_model).pooled() for each in errors]
    return _Round(fitted, errors[0].only(~has_model).pooled(), has_model, problem.row_counts, own)


def _scores(parts: Sequence[_Round]) -> list[dict[str, float]]:
    """Return each alpha's scores. Every candidate answers for the same rows, even in groups that it cannot fit."""
    require_a_model(*(np.concatenate([getattr(each, name) for each in parts]) for name in ("has_model", "row_counts")))
    unfitted, scores = [each.unfitted for each in parts], []
    for fitted in zip(*(each.fitted for each in parts), strict=True):
        both = Errors.joined([*fitted, *unfitted]).with_mean_for(np.repeat([False, True], len(parts)))
        metrics = both.pooled().metrics()
        scores.append({name: metrics[name][0] for name in CROSS_VALIDATED} | parts[0].own)
    return scores
