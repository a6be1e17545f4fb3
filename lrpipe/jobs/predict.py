"""Scoring a source into a file, or into a folder of partitions."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from lrpipe.config.base import as_list
from lrpipe.config.dotted import changes
from lrpipe.config.settings import Config
from lrpipe.errors import ConfigError, DataError, NoRows
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Source, Workplace
from lrpipe.io.header import Header
from lrpipe.io.table import no_rows
from lrpipe.io.writers import for_spreadsheets
from lrpipe.jobs.kept_columns import KeptColumns, NotOfKind, schema_without_rows
from lrpipe.jobs.load_model import Provenance
from lrpipe.jobs.model_and_rows import ModelAndRows, ModelSource, RowsSource
from lrpipe.jobs.out_file import OutFile
from lrpipe.jobs.out_folder import OutFolder
from lrpipe.jobs.scored_batch import Tally, scored_batch
from lrpipe.model.model import Model
from lrpipe.model.scoring import Scorer
from lrpipe.runs.atomic import scratch_in
from lrpipe.stages.load.for_model import choice_of_rows, open_for
from lrpipe.stream.cluster import connected
from lrpipe.stream.stream import Progress
from lrpipe.wording import shown

Out = OutFile | OutFolder


@dataclass(frozen=True)
class Scored:
    """The summary of a job. `predict --json` prints it under these names."""

    model: Provenance
    rows: int = 0
    unscored: int = 0
    noted: int = 0
    first_unscored: str | None = None
    level: float | None = None  # of the intervals, if there are any
    why_no_intervals: str | None = None
    drifted: Mapping[str, str] = field(default_factory=dict)  # each feature that has, and how
    passed_over: Sequence[str] = ()
    partitions: Sequence[str] | None = None  # the folders that were written, or None for one file
    changed_columns: Sequence[str] = ()  # those in which the folder's other partitions differ


def predict(
    model: ModelSource,
    data: RowsSource,
    out: str | os.PathLike[str],
    *,
    level: float | None = None,
    max_unscored: float = 0.05,
    explain: bool = False,
    keep: Sequence[str] = (),
    partition_by: str | None = None,
    allow_empty: bool = False,
    overrides: Mapping[str, Any] | None = None,
    unset: Sequence[str] = (),
    cluster: str | None = None,
    progress: Progress | None = None,
) -> Scored:
    """Score a frame, a path, or the rows that a config chooses, into `out`, which is left as it was on any error.

    Without `keep`, every column is written. `level` is by default the `evaluate.level` of the model's run.
    `explain` adds a base and each feature's effect.
    """
    given = ModelAndRows.to_score(Model, model, data, changes(overrides, unset))
    model, config, provenance, out = given.model, given.config, given.provenance, Path(out)
    metadata = provenance.metadata()
    target = OutFile(out, metadata) if partition_by is None else OutFolder(out, metadata, partition_by)
    keep = as_list(keep)
    named = [*keep] if partition_by is None else [*keep, partition_by]
    # These stand in for the source's columns if it has not even a header.
    dtypes: Mapping[str, pl.DataType] = dict.fromkeys(named if keep else [*model.inputs, *named], pl.String())
    passed_over: Sequence[str] = ()
    with scratch_in(target.scratch_parent) as scratch, connected(cluster) as executor:
        try:
            workplace = Workplace(scratch, executor, progress)
            source = open_for(model, config, given.data, workplace, named, every_column=True)
            _check(model, source, target, out)
            chosen = _as_in_header(named, source)
            scorer = model.scorer(source.header, model.level if level is None else level, explain)
            kept = KeptColumns.of(source, chosen if keep else source.header, scorer.spec.inputs)
            dtypes, passed_over = kept.dtypes, source.opened.passed_over
            tally = _write(scorer, config, source, kept, target, scratch)
        except NoRows as error:
            if not allow_empty:
                raise error.with_way_out() from error
            _write_no_rows(
                schema_without_rows(dtypes, model.spec.inputs, model.scorer(explain=explain).output), target, scratch
            )
            return Scored(provenance, passed_over=passed_over, partitions=target.partitions)
        if tally.unscored > max_unscored * tally.rows * (1 + 1e-12):
            raise _save_failed_rows(tally, max_unscored, source, target, scratch)
        target.publish(scratch)
    return Scored(
        model=provenance,
        rows=tally.rows,
        unscored=tally.unscored,
        noted=tally.noted,
        first_unscored=tally.first_unscored,
        level=scorer.level,
        why_no_intervals=None if scorer.level else _why_no_intervals(model),
        drifted=dict(tally.profile.drifted(model)),
        passed_over=passed_over,
        partitions=target.partitions,
        changed_columns=target.changed_columns(),
    )


def _why_no_intervals(model: Model) -> str:
    if model.intervals:
        return f"they need the weights column, {model.layout.basis.weights}"
    return "the model was saved without any"


def _check(model: Model, source: Source, target: Out, out: Path) -> None:
    """Refuse a source that the output would replace, or that lacks one of the model's inputs."""
    if any(map(target.holds, source.local_files())):
        raise ConfigError(f"--out {out} is also an input, or holds one.", "Write the predictions somewhere else.")
    source.places(model.inputs, source.first)


def _as_in_header(names: Sequence[str], source: Source) -> list[str]:
    """Return each of the names once, spelt as the source spells it, or refuse one that is not there."""
    places = Header(source.header).find(names, source.name, "Correct the name after --keep or --partition-by.")
    return [source.header[at] for at in dict.fromkeys(places.values())]


def _write(scorer: Scorer, config: Config, source: Source, kept: KeptColumns, target: Out, scratch: Path) -> Tally:
    """Score every row into `scratch`, and return the tally. If there are none, raise `NoRows`."""
    spec = scorer.spec.model_copy(update={"dialect": source.dialect})
    prepare, choice = Prepare(spec, as_of=config.load.as_of), choice_of_rows(config, source, spec)
    rows = source.stream(prepare, as_written=list(kept.dtypes), choice=choice)
    if target.is_parquet:
        kept = kept.typed(source, target.earlier_columns)
    while True:
        total: Tally | None = None
        try:
            with target.writer(scratch, kept.schema(scorer.output)) as write:
                batches = rows.map(partial(scored_batch, scorer, kept, target.is_parquet), "Scoring")
                for frame, tally in filter(None, batches):
                    write(frame)
                    total = total + tally if total else tally
        except NotOfKind as surprise:  # start again, with a type that holds more
            kept = kept.widened(*surprise.args)
            continue
        if total is None and choice:
            raise NoRows(f"{source.name} has no rows that are chosen.", "Check load.as_of, load.window and load.where.")
        if total is None:
            raise no_rows(source.name)
        return total


def _write_no_rows(schema: pl.Schema, target: Out, scratch: Path) -> None:
    with target.writer(scratch, schema) as write:
        write(schema.to_frame() if target.is_parquet else for_spreadsheets(schema.to_frame()))
    target.publish(scratch)


def _save_failed_rows(tally: Tally, max_unscored: float, source: Source, target: Out, scratch: Path) -> DataError:
    """Save the rows beside the output, though never in place of an input, and return the error to raise."""
    advice = "Correct them, or raise --max-unscored."
    if not (target.failed.exists() and any(map(target.failed.samefile, source.local_files()))):
        target.publish_as_failed(scratch)
        advice += f" Every row and its note is in {shown(target.failed)}"
    return DataError(
        f"{tally.unscored:,} of {tally.rows:,} rows ({tally.unscored / tally.rows:.1%}) could not be "
        f"scored, over --max-unscored {max_unscored:g}. The first is {tally.first_unscored}.",
        advice,
    )
