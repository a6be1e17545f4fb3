"""Two models' errors on the same held-out rows."""

from collections.abc import Iterable, Iterator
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
    """Return `paired` for the rows that both models score, and `rows_lost`: how many fewer the new one does."""
    lost, held_out = 0, checked.scanned.row_counts.test

    def losses() -> Iterator[tuple[Array, Array, Array]]:
        nonlocal lost
        for both in _pairs(holder, checked, predictions):
            pairs = both.drop_nulls()
            lost += both["prediction"].null_count() - both["holder"].null_count()
            new, old = (holder.loss.of((pairs["actual"] - pairs[name]).to_numpy()) for name in ("prediction", "holder"))
            yield new, old, pairs["weight"].to_numpy() if "weight" in pairs else np.ones(pairs.height)

    found = paired(holder.loss.name, losses(), level)
    if found["rows"] < max(2, held_out / 2) or not np.isfinite(found["difference"]):
        raise DataError(
            f"both models score only {found['rows']:,} of the {held_out:,} held-out rows.",
            "Move the alias by hand with lrpipe promote.",
        )
    return found | {"rows_lost": lost}


def paired(name: str, losses: Iterable[tuple[Array, Array, Array]], level: float) -> dict[str, float]:
    """Return both mean losses and a t interval for their difference, given the new, the holder's and the weights."""
    none = np.zeros(0)
    differences, totals = Errors.of(none, none, none, None, 1), np.zeros(3)
    for new, old, weights in losses:
        differences += Errors.of(weights * (new - old), np.zeros(len(new)), np.ones(len(new)), None, 1)
        totals += weights @ new, weights @ old, weights.sum()
    rows, weight = int(differences.rows[0]), totals[2] or np.nan
    half = (
        t_quantile(np.maximum(differences.rows - 1, 1), level)[0]
        * np.sqrt(differences.sst[0] / max(rows - 1, 1) * rows)
        / weight
    )
    new_loss, holder_loss = totals[:2] / weight
    gap = new_loss - holder_loss
    found = {
        f"new_{name}": new_loss,
        f"holder_{name}": holder_loss,
        "difference": gap,
        "low": gap - half,
        "high": gap + half,
    }
    return {"rows": rows} | {key: float(value) for key, value in found.items()}
