"""Cross-validation, and the choice among candidates and alphas that it decides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lrpipe.config.metrics import CROSS_VALIDATED, criterion
from lrpipe.config.search import Candidate
from lrpipe.config.settings import Config, Split
from lrpipe.config.writing import as_inline
from lrpipe.errors import DataError, FitError
from lrpipe.numeric.loss import Pinball
from lrpipe.stages.fit.estimators import estimator_for
from lrpipe.stages.fit.problem import Problem
from lrpipe.stages.fit.training import Folds, Training


@dataclass(frozen=True)
class Selection:
    table: pl.DataFrame  # one row for each candidate and alpha
    choices: Mapping[str, Any]  # the winner's searched settings


@dataclass(frozen=True)
class Choice:
    config: Config  # the winner's, with its alpha
    training: Training
    selection: Selection | None


def select(entries: Sequence[tuple[Candidate, Training]]) -> Choice:
    """Return the candidate and alpha with the lowest cross-validated loss. Held-out rows play no part.

    A candidate that cannot be fitted loses, and the table says why.
    """
    first, training = entries[0]
    if not first.config.split.folds:
        return Choice(first.config, training, None)
    folds = _folds(first.config.split, training)
    trials, failures = [], []
    for number, (candidate, training) in enumerate(entries):
        settings = {key: as_inline(value) for key, value in candidate.choices.items()}
        try:
            scores = _cross_validate(training, candidate.config, folds)
        except FitError as error:
            failures.append(FitError(f"in cross-validation, {error}"))
            trials.append({"candidate": number, **settings, "note": str(error).splitlines()[0]})
            continue
        trials += [{"candidate": number, **settings, **each} for each in scores]
    if len(failures) == len(entries):
        raise failures[0]
    table = pl.DataFrame(trials, infer_schema_length=None).fill_nan(None)
    best = table[criterion(table.columns)].arg_min() or 0
    candidate, training = entries[table["candidate"][best]]
    fit = candidate.config.fit.model_copy(update={"alpha": table["alpha"][best]})
    last = [name for name in table.columns if name.startswith("cv_")] + (["note"] if failures else [])
    table = table.select(pl.exclude("alpha", *last), "alpha", *last, winner=pl.int_range(pl.len()) == best)
    if table["alpha"].is_null().all():
        table = table.drop("alpha")
    return Choice(candidate.config.model_copy(update={"fit": fit}), training, Selection(table, candidate.choices))


def _cross_validate(training: Training, config: Config, folds: list[tuple[Folds, Folds]]) -> list[dict[str, Any]]:
    """Return each alpha that was tried, with the mean and the SD of its scores over the folds."""
    alphas = estimator_for(config.fit).alphas(Problem.of(training, config, training.everything))
    by_fold = [_fold_scores(training, config, alphas, *fold) for fold in folds]
    trials = []
    for at, alpha in enumerate(alphas):
        trial = {"alpha": alpha or None}
        for name in by_fold[0][at]:
            scores = np.array([each[at][name] for each in by_fold])
            with np.errstate(invalid="ignore", over="ignore"):
                trial |= {f"cv_{name}": scores.mean(), f"cv_{name}_std": scores.std(ddof=1)}
        trials.append(trial)
    return trials


def _folds(split: Split, training: Training) -> list[tuple[Folds, Folds]]:
    folds = training.everything
    if any(not training.count((fold,)).sum() for fold in folds):
        what = {"group": "groups", "time": "distinct times"}.get(split.method, "rows")
        problem = f"there are too few training {what} to fill {split.folds} folds."
        raise DataError(
            problem, "Lower split.folds" + (", or try another split.seed." if split.method == "group" else ".")
        )
    return rounds_of(split, folds)


def rounds_of(split: Split, folds: Folds) -> list[tuple[Folds, Folds]]:
    """Return, for each round, the folds to train on and the one to score. In time, it trains only on earlier ones."""
    if split.method == "time":
        return [(folds[:at], (at,)) for at in folds[1:]]
    return [(folds[:at] + folds[at + 1 :], (at,)) for at in folds]


def _fold_scores(
    training: Training, config: Config, alphas: list[float], train: Folds, test: Folds
) -> list[dict[str, float]]:
    """Return each alpha's scores. Every candidate answers for the same rows, even in groups that it cannot fit."""
    problem, estimator = Problem.of(training, config, train), estimator_for(config.fit)
    solutions = estimator.solve(problem, alphas)
    models, own = [each.coefficients for each in solutions], {}
    if isinstance(loss := estimator.traits.loss, Pinball):
        found, own[loss.name], _ = problem.training.pinball(loss, models[0], test)
        errors = [found]
    else:
        errors = problem.training.errors(models, problem.smearing(solutions), test)
    metrics = [each.with_mean_for(~solutions[0].has_model).pooled().metrics() for each in errors]
    return [{name: each[name][0] for name in CROSS_VALIDATED} | own for each in metrics]
