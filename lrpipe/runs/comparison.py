"""Two models' errors on the same held-out rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

from lrpipe.errors import DataError
from lrpipe.inputs.prepare import Prepare
from lrpipe.io.mapped import MappedParquet
from lrpipe.model.model import Model
from lrpipe.model.scoring import Scorer
from lrpipe.numeric import Array
from lrpipe.numeric.inference import t_quantile
from lrpipe.numeric.metrics import Errors
from lrpipe.stages.checked import Checked
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import ROW


def _predictions(scorer: Scorer, batch: Batch) -> tuple[Array, pl.Series]:
    return batch.frame[ROW].to_numpy(), scorer(batch)[0]["prediction"]


def _pairs(holder: Model, checked: Checked, predictions: MappedParquet) -> Iterator[pl.DataFrame]:
    """Yield the held-out rows with both predictions. The holder reads its own columns, which this run may not use."""
    loaded, counts, scorer = checked.loaded, checked.scanned.row_counts, holder.scorer()
    spec = scorer.spec.model_copy(update={"dialect": loaded.spec.dialect})
    stream = loaded.source.stream(Prepare(spec, as_of=loaded.config.load.as_of)).only(counts.test_files)
    later = predictions.frames()
    waiting = next(later)
    for ids, theirs in stream.map(partial(_predictions, scorer), "Scoring the holder"):
        rows = counts.numbers(ids)
        while (waiting.is_empty() or waiting["row"][-1] < rows[-1]) and (more := next(later, None)) is not None:
            waiting = pl.concat([waiting, more])
        count = int((waiting["row"] <= rows[-1]).sum())
        ours, waiting = waiting[:count], waiting[count:]
        yield ours.with_columns(holder=theirs.gather(ours["row"] - rows[0]))


def compare(holder: Model, checked: Checked, predictions: MappedParquet, level: float) -> dict[str, float]:
    """Return both models' mean loss on the rows that both score, and a paired t interval for the difference."""
    none = np.zeros(0)
    differences, totals = Errors.of(none, none, none, None, 1), np.zeros(3)
    loss, lost, held_out = holder.loss, 0, checked.scanned.row_counts.test
    for both in _pairs(holder, checked, predictions):
        pairs = both.drop_nulls()
        lost += both["prediction"].null_count() - both["holder"].null_count()
        weights = pairs["weight"].to_numpy() if "weight" in pairs else np.ones(pairs.height)
        new, old = (weights * loss.of((pairs["actual"] - pairs[name]).to_numpy()) for name in ("prediction", "holder"))
        differences += Errors.of(new - old, np.zeros(pairs.height), np.ones(pairs.height), None, 1)
        totals += new.sum(), old.sum(), weights.sum()
    rows, (new_loss, holder_loss) = int(differences.rows[0]), totals[:2] / (totals[2] or np.nan)
    if rows < max(2, held_out / 2) or not np.isfinite(holder_loss):
        raise DataError(
            f"both models score only {rows:,} of the {held_out:,} held-out rows.",
            "Move the alias by hand with lrpipe promote.",
        )
    half = t_quantile(differences.rows - 1, level)[0] * np.sqrt(differences.sst[0] / (rows - 1) * rows) / totals[2]
    difference = new_loss - holder_loss
    found = {
        f"new_{loss.name}": new_loss,
        f"holder_{loss.name}": holder_loss,
        "difference": difference,
        "low": difference - half,
        "high": difference + half,
    }
    return {"rows": rows, "rows_lost": lost} | {name: float(value) for name, value in found.items()}
