"""Whether a new model may take an alias: both are scored on held-out rows that the holder never trained on."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from lrpipe.design.encoding import actual
from lrpipe.errors import DataError, LrpipeError
from lrpipe.inputs.cells import as_times
from lrpipe.inputs.prepare import Prepare
from lrpipe.model.lineage import file_checksum, holdout_checksum
from lrpipe.model.model import Model
from lrpipe.model.scoring import Scorer
from lrpipe.numeric import Array
from lrpipe.numeric.inference import t_quantile
from lrpipe.numeric.metrics import Errors
from lrpipe.runs.record import Promotion
from lrpipe.stages.checked import Checked
from lrpipe.stages.evaluate.evaluation import Evaluation
from lrpipe.stages.load import Loaded
from lrpipe.stages.scan import Scan
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import POSITION, POSITION_BITS, ROW, column
from lrpipe.wording import figure, quoted

_MOST_LOST = 0.01  # of the held-out rows. A model that scores fewer is worse, whatever its error on the rest.
_SAFE_SPLITS = (
    "Splits that stay safe as data grows are {method: group, column: ID} with the same seed, {method: time, "
    "column: DATE}, and random when rows are only ever appended. After changing the split, delete the alias once."
)


def judge(new: Evaluation, holder: Model, alias: str, version: str, checked: Checked, predictions: Path) -> Promotion:
    """Return the decision, with its reason. `predictions` is the file of the new model's."""
    scanned = checked.scanned
    try:
        _check_unseen_by(holder, new.model, scanned)
        comparison = _compare(holder, checked.loaded, scanned, predictions, new.config.evaluate.level)
    except LrpipeError as error:
        reason = f"version {version} cannot be compared fairly: {error}".rstrip(".")
        return {"alias": alias, "holder": version, "decision": "refuse", "reason": reason}
    wins = comparison["new_mse"] <= comparison["holder_mse"] * (1 + 1e-9)
    reason = (
        "held-out MSE is {new_mse}, against {holder_mse} for version {version} "
        "(difference {difference}, interval {low} to {high})"
    ).format(version=version, **{name: figure(value) for name, value in comparison.items()})
    if comparison["rows_lost"] > _MOST_LOST * scanned.row_counts.test:
        wins, reason = False, f"it scores {comparison['rows_lost']:,} fewer of the held-out rows than version {version}"
    decision: Literal["promote", "keep"] = "promote" if wins else "keep"
    return {"alias": alias, "holder": version, "decision": decision, "reason": reason, "comparison": comparison}


def _check_unseen_by(holder: Model, new: Model, scanned: Scan) -> None:
    target = holder.layout.basis.target
    if target != new.layout.basis.target or holder.spec.formulas(target) != new.spec.formulas(target):
        raise DataError(f"it predicts another target, {quoted(target)}.", "Register this model under another name.")
    if why := _overlap(holder, new, scanned):
        raise DataError(f"it may have trained on this run's held-out rows, because {why}.", _SAFE_SPLITS)


def _overlap(holder: Model, new: Model, scanned: Scan) -> str | None:
    """Return the reason, if there is one, why the holder's training rows may be among the held-out ones."""
    then, now, last_time = holder.lineage.split, new.lineage.split, holder.lineage.last_time
    same_column = holder.lineage.split_formula == new.lineage.split_formula
    if (then.method, then.column) != (now.method, now.column):
        return f"it was split by {then.method}{f' on {quoted(then.column)}' if then.column else ''}"
    if now.method == "group":
        is_safe = same_column and then.seed == now.seed and now.test <= then.test
        return None if is_safe else "split.seed, split.test or the key has changed"
    if now.method == "time":
        earliest = min(scanned.test.map(partial(_earliest, now.column or ""), "Checking the holder"))
        is_safe = same_column and last_time is not None and earliest > last_time
        return None if is_safe else "its training rows reach into the held-out period"
    is_safe = _same_held_out(holder, scanned)
    return None if is_safe else "rows that it was trained from have since moved, changed or changed sides"


def _earliest(name: str, batch: Batch) -> float:
    return float(as_times(column(batch.frame, name)).min(initial=np.inf))


def _old_rows_checksum(holder: Model, lengths: Array, batch: Batch) -> Counter[int]:
    ids = batch.frame[ROW].to_numpy()
    old = (ids & POSITION) < lengths[ids >> POSITION_BITS]
    values = actual(batch.frame, holder.layout.basis)[old]
    return Counter({int(ids[0]) >> POSITION_BITS: holdout_checksum(ids[old] & POSITION, values)} if old.any() else {})


def _same_held_out(holder: Model, scanned: Scan) -> bool:
    """Return whether, among the rows that the holder read, this run holds out exactly the ones that it did."""
    files, numbers = holder.lineage.files, {origin.key: origin.number for origin in scanned.row_counts.origins}
    if any(key not in numbers or scanned.row_counts.rows_of(numbers[key]) < file.rows for key, file in files.items()):
        return False
    lengths = np.array([files[key].rows if key in files else 0 for key in numbers])
    sums = scanned.test.total(partial(_old_rows_checksum, holder, lengths), "Checking the holder")
    return all(file_checksum(sums, numbers[key]) == file.held_out for key, file in files.items())


def _predictions(scorer: Scorer, batch: Batch) -> tuple[Array, pl.Series]:
    return batch.frame[ROW].to_numpy(), scorer(batch)[0]["prediction"]


def _pairs(holder: Model, loaded: Loaded, scanned: Scan, predictions: Path) -> Iterator[pl.DataFrame]:
    """Yield the held-out rows with both predictions. The holder reads its own columns, which this run may not use."""
    scorer = holder.scorer()
    spec = scorer.spec.model_copy(update={"dialect": loaded.spec.dialect})
    for ids, theirs in loaded.source.stream(Prepare(spec)).map(partial(_predictions, scorer), "Scoring the holder"):
        rows = scanned.row_counts.numbers(ids)
        ours = pl.scan_parquet(predictions, glob=False).filter(pl.col("row").is_between(rows[0], rows[-1])).collect()
        yield ours.with_columns(holder=theirs.gather(ours["row"] - rows[0]))


def _compare(holder: Model, loaded: Loaded, scanned: Scan, predictions: Path, level: float) -> dict[str, float]:
    """Return both models' MSE on the rows that both score, and a paired t interval for the difference."""
    none = np.zeros(0)
    differences, totals = Errors.of(none, none, none, None, 1), np.zeros(3)
    lost = 0
    for both in _pairs(holder, loaded, scanned, predictions):
        pairs = both.drop_nulls()
        lost += both["prediction"].null_count() - both["holder"].null_count()
        weights = pairs["weight"].to_numpy() if "weight" in pairs else np.ones(pairs.height)
        new, old = (weights * (pairs["actual"] - pairs[name]).to_numpy() ** 2 for name in ("prediction", "holder"))
        differences += Errors.of(new - old, np.zeros(pairs.height), np.ones(pairs.height), None, 1)
        totals += new.sum(), old.sum(), weights.sum()
    rows, (new_mse, holder_mse) = int(differences.rows[0]), totals[:2] / (totals[2] or np.nan)
    if rows < max(2, scanned.row_counts.test / 2) or not np.isfinite(holder_mse):
        raise DataError(
            f"both models score only {rows:,} of the {scanned.row_counts.test:,} held-out rows.",
            "Move or delete the alias by hand.",
        )
    half = t_quantile(differences.rows - 1, level)[0] * np.sqrt(differences.sst[0] / (rows - 1) * rows) / totals[2]
    difference = new_mse - holder_mse
    found = {
        "new_mse": new_mse,
        "holder_mse": holder_mse,
        "difference": difference,
        "low": difference - half,
        "high": difference + half,
    }
    return {"rows": rows, "rows_lost": lost} | {name: float(value) for name, value in found.items()}
