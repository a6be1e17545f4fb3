"""Scoring a source into a file, or into a folder of partitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from lrpipe.config.reading import read_load
from lrpipe.errors import ConfigError, DataError, NoRows
from lrpipe.inputs.prepare import Prepare
from lrpipe.inputs.source import Source, Workplace, open_source
from lrpipe.io.header import Header
from lrpipe.io.table import no_rows
from lrpipe.io.writers import for_spreadsheets
from lrpipe.jobs.kept_columns import KeptColumns, NotOfKind, schema_without_rows
from lrpipe.jobs.load_model import Provenance
from lrpipe.jobs.out_file import OutFile
from lrpipe.jobs.out_folder import VERSION_KEY, OutFolder
from lrpipe.jobs.scored_batch import Tally, scored_batch
from lrpipe.model.model import Model
from lrpipe.model.scoring import Scorer
from lrpipe.runs.atomic import scratch_in
from lrpipe.stream.cluster import connected
from lrpipe.stream.stream import Progress
from lrpipe.version import VERSION
from lrpipe.wording import shown

Out = OutFile | OutFolder


@dataclass(frozen=True)
class Scored:
    """The summary of a job. `predict --json` prints it under these names."""

    rows: int = 0
    unscored: int = 0
    noted: int = 0
    first_unscored: str | None = None
    level: float | None = None  # of the intervals, if there are any
    drifted: Mapping[str, str] = field(default_factory=dict)  # each feature that has, and how
    passed_over: Sequence[str] = ()
    partitions: Sequence[str] | None = None  # the folders that were written, or None for one file
    changed_columns: Sequence[str] = ()  # those in which the folder's other partitions differ


def predict_file(
    model: Model,
    data: str,
    out: Path,
    *,
    level: float = 0.95,
    max_unscored: float = 0.05,
    keep: Sequence[str] = (),
    partition_by: str | None = None,
    allow_empty: bool = False,
    provenance: Provenance | None = None,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Scored:
    """Score a source into `out`, which is left as it was on any error. Without `keep`, every column is written."""
    metadata = {VERSION_KEY: VERSION, **(provenance.metadata() if provenance else {})}
    target = OutFile(out, metadata) if partition_by is None else OutFolder(out, metadata, partition_by)
    named = [*keep] if partition_by is None else [*keep, partition_by]
    load = read_load(model.spec.dialect.model_dump(exclude_defaults=True), overrides or {})
    # These stand in for the source's columns if it has not even a header.
    dtypes: Mapping[str, pl.DataType] = dict.fromkeys(named if keep else [*model.inputs, *named], pl.String())
    passed_over: Sequence[str] = ()
    with scratch_in(target.scratch_parent) as scratch, connected(address) as cluster:
        try:
            names = list(dict.fromkeys([*model.inputs, *named]))
            source = open_source(load, data, Workplace(scratch, cluster, progress), names, every_column=True)
            _check(model, source, target, out)
            chosen = _as_in_header(named, source)
            scorer = model.scorer(source.header, level)
            kept = KeptColumns.of(source, chosen if keep else source.header, scorer.spec.inputs)
            dtypes, passed_over = kept.dtypes, source.opened.passed_over
            tally = _write(scorer, source, kept, target, scratch)
        except NoRows as error:
            if not allow_empty:
                raise NoRows(str(error), "If a day without rows is to be expected, add --allow-empty.") from error
            _write_no_rows(schema_without_rows(dtypes, model.spec.inputs), target, scratch)
            return Scored(passed_over=passed_over, partitions=target.partitions)
        if tally.unscored > max_unscored * tally.rows * (1 + 1e-12):
            raise _save_failed_rows(tally, max_unscored, source, target, scratch)
        target.publish(scratch)
    return Scored(
        rows=tally.rows,
        unscored=tally.unscored,
        noted=tally.noted,
        first_unscored=tally.first_unscored,
        level=scorer.level,
        drifted=dict(tally.profile.drifted(model)),
        passed_over=passed_over,
        partitions=target.partitions,
        changed_columns=target.changed_columns(),
    )


def _check(model: Model, source: Source, target: Out, out: Path) -> None:
    """Refuse a source that the output would replace, or that lacks one of the model's inputs."""
    if any(map(target.holds, _local_files(source))):
        raise ConfigError(f"--out {out} is also an input, or holds one.", "Write the predictions somewhere else.")
    source.places(model.inputs, source.first)
    source.require_in_every_file(name for name in model.inputs if not _may_be_missing(model, name))


def _may_be_missing(model: Model, name: str) -> bool:
    return name in model.spec.defaults or all(rule.nullable for rule in model.rules.get(name, ()))


def _local_files(source: Source) -> list[Path]:
    locations = (table.file.location for table in source.tables.values() if table.file)
    return [Path(each) for each in locations if "://" not in each]


def _as_in_header(names: Sequence[str], source: Source) -> list[str]:
    """Return each of the names once, spelt as the source spells it, or refuse one that is not there."""
    places = Header(source.header).find(names, source.name, "Correct the name after --keep or --partition-by.")
    return [source.header[at] for at in dict.fromkeys(places.values())]


def _write(scorer: Scorer, source: Source, kept: KeptColumns, target: Out, scratch: Path) -> Tally:
    """Score every row into `scratch`, and return the tally. If there are none, raise `NoRows`."""
    spec = scorer.spec.model_copy(update={"dialect": source.dialect})
    rows = source.stream(Prepare(spec), as_written=list(kept.dtypes))
    if target.is_parquet:
        kept = kept.typed(source, target.earlier_columns)
    while True:
        total: Tally | None = None
        try:
            with target.writer(scratch, kept.schema) as write:
                batches = rows.map(partial(scored_batch, scorer, kept, target.is_parquet), "Scoring")
                for frame, tally in filter(None, batches):
                    write(frame)
                    total = total + tally if total else tally
        except NotOfKind as surprise:  # start again, with a type that holds more
            kept = kept.widened(*surprise.args)
            continue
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
    if not (target.failed.exists() and any(map(target.failed.samefile, _local_files(source)))):
        target.publish_as_failed(scratch)
        advice += f" Every row and its note is in {shown(target.failed)}"
    return DataError(
        f"{tally.unscored:,} of {tally.rows:,} rows ({tally.unscored / tally.rows:.1%}) could not be "
        f"scored, over --max-unscored {max_unscored:g}. The first is {tally.first_unscored}.",
        advice,
    )
