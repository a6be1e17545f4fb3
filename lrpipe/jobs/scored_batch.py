"""One batch of `lrpipe predict`'s output, and the counts that add up to its summary."""

from dataclasses import dataclass

import polars as pl

from lrpipe.io.writers import for_spreadsheets
from lrpipe.jobs.kept_columns import KeptColumns
from lrpipe.model.drift import Profile
from lrpipe.model.scoring import Scorer, beside
from lrpipe.stream.batch import Batch


@dataclass(frozen=True)
class Tally:
    rows: int
    unscored: int
    noted: int
    first_unscored: str | None
    profile: Profile

    def __add__(self, other: "Tally") -> "Tally":
        counts = self.rows + other.rows, self.unscored + other.unscored, self.noted + other.noted
        return Tally(*counts, self.first_unscored or other.first_unscored, self.profile + other.profile)


def scored_batch(
    scorer: Scorer, kept: KeptColumns, is_parquet: bool, batch: Batch
) -> tuple[pl.DataFrame, Tally] | None:
    """Return the batch's rows as they are to be written, with their tally, or None if it has none left."""
    assert batch.raw
    if batch.frame.is_empty():
        return None
    raw = batch.raw.frame
    if batch.frame.height < raw.height:  # some rows were filtered out
        raw = raw[batch.offsets(batch.frame)]
    scored, scores = scorer(batch)
    frame = beside(kept.taken_from(raw), scored)
    unscored, first = scored["prediction"].null_count(), None
    if unscored:
        at = scored["prediction"].is_null().arg_true()[0]
        first = f"{batch.place(batch.offsets(batch.frame)[at])}: {scored['note'][at]}"
    noted = scored.height - scored["note"].null_count() - unscored
    tally = Tally(scored.height, unscored, noted, first, Profile.of(scorer.model, batch.frame, scores))
    return frame if is_parquet else for_spreadsheets(frame), tally
