"""Cross-validation, and the choice among candidates and alphas that it decides."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lrpipe.config.search import Candidate
from lrpipe.config.settings import Config, Split
from lrpipe.config.writing import as_inline
from lrpipe.errors import DataError, FitError
from lrpipe.numeric import Array
from lrpipe.stages.fit.solvers import alphas_for, solve
from lrpipe.stages.fit.training import Folds, Training
from lrpipe.stages.results import Selection

_SCORES = ("mse", "rmse", "r2")


@dataclass(frozen=True)
class Choice:
    config: Config  # the winner's, with its alpha
    training: Training
    selection: Selection | None


def select(entries: Sequence[tuple[Candidate, Training]]) -> Choice:
    """Held-out rows play no part. A candidate that cannot be fitted loses, and the table says why."""
    first, training = entries[0]
    if not first.config.split.folds:
        return Choice(first.config, training, None)
    folds = _folds(first.config.split, training)
    trials, failures = [], []
    for number, (candidate, training) in enumerate(entries):
        settings = {key: as_inline(value) for key, value in candidate.choices.items()}
        alphas = alphas_for(training, candidate.config)
        try:
            scores = np.array([_fold_scores(training, candidate.config, alphas, *fold) for fold in folds])
        except FitError as error:
            failures.append(FitError(f"in cross-validation, {error}"))
            trials.append({"candidate": number, **settings, "note": str(error).splitlines()[0]})
            continue
        with np.errstate(invalid="ignore", over="ignore"):
            summary = {"": scores.mean(axis=0), "_std": scores.std(axis=0, ddof=1)}
        for at, alpha in enumerate(alphas):
            metrics = {f"cv_{name}{end}": summary[end][at, i] for i, name in enumerate(_SCORES) for end in summary}
            trials.append({"candidate": number, **settings, "alpha": alpha or None, **metrics})
    if len(failures) == len(entries):
        raise failures[0]
    table = pl.DataFrame(trials, infer_schema_length=None).fill_nan(None)
    best = table["cv_mse"].arg_min() or 0
    candidate, training = entries[table["candidate"][best]]
    fit = candidate.config.fit.model_copy(update={"alpha": table["alpha"][best]})
    settings_first = sorted(table.columns, key=lambda name: (name == "note", name.startswith("cv_"), name == "alpha"))
    table = table[settings_first].with_columns(winner=pl.int_range(pl.len()) == best)
    table = table.drop("alpha") if table["alpha"].is_null().all() else table
    return Choice(candidate.config.model_copy(update={"fit": fit}), training, Selection(table, candidate.choices))


def _folds(split: Split, training: Training) -> list[tuple[Folds, Folds]]:
    """The blocks that each fold trains on and is scored on. In time, a fold trains only on earlier blocks."""
    blocks = training.everything
    if any(not training.count((block,)).sum() for block in blocks):
        what = {"group": "groups", "time": "distinct times"}.get(split.method, "rows")
        problem = f"there are too few training {what} to fill {split.folds} folds."
        raise DataError(
            problem, "Lower split.folds" + (", or try another split.seed." if split.method == "group" else ".")
        )
    if split.method == "time":
        return [(blocks[:at], (at,)) for at in blocks[1:]]
    return [(blocks[:at] + blocks[at + 1 :], (at,)) for at in blocks]


def _fold_scores(training: Training, config: Config, alphas: list[float], learn: Folds, judge: Folds) -> Array:
    """alphas × scores. Every candidate answers for the same rows, even those of groups that it cannot fit."""
    solutions = solve(training, config, learn, alphas)
    models = [each.coefficients for each in solutions]
    errors = training.errors(models, training.smearing(models, learn), judge)
    metrics = [each.with_mean_for(~solutions[0].has_model).pooled().metrics() for each in errors]
    return np.array([[each[name][0] for name in _SCORES] for each in metrics])
