"""Finding a table's rows of totals, once the scan has shown which files may have any."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial

import numpy as np
import polars as pl

from lrpipe.errors import DataError
from lrpipe.inputs.cells import as_numbers
from lrpipe.inputs.totals import Labels, TotalsScreen, rows_of_totals
from lrpipe.numeric import Array
from lrpipe.stages.load.loaded import Loaded
from lrpipe.stream.batch import Batch
from lrpipe.stream.columns import POSITION_BITS, ROW, column
from lrpipe.stream.partition import Origin
from lrpipe.stream.spill import SpillFile
from lrpipe.wording import counted, figure

_SMALL_ROWS = 20_000  # a source of up to this many rows, in up to this many files, is searched without a screen
_SMALL_FILES = 20
_LABEL_COLUMNS = 8  # from the left, where a table's labels are
_NUMBER_COLUMNS = 4


def totals_to_drop(loaded: Loaded, screens: Mapping[int, TotalsScreen], rejected: SpillFile) -> Array:
    """Return the ids of the rows of totals that are to be left out, or refuse them, as `load.totals` says.

    Those that validation `rejected` need no refusal, if it drops them anyway.
    """
    rows = rows_of_totals_in(loaded, screens)
    if loaded.config.load.totals == "drop" or rows.is_empty():
        return rows[ROW].to_numpy()
    if loaded.config.validation.on_failure == "drop":
        for frame in rejected.frames():
            rows = rows.filter(~pl.col(ROW).is_in(frame[ROW].implode()))
    if rows.height:
        raise _refusal(rows, list(loaded.source.tables))
    return rows[ROW].to_numpy()


def rows_of_totals_in(loaded: Loaded, screens: Mapping[int, TotalsScreen]) -> pl.DataFrame:
    """Return the id, line and first number of each row of totals that passes `where`."""
    is_small = sum(screen.rows for screen in screens.values()) <= _SMALL_ROWS and len(screens) <= _SMALL_FILES
    files = {file for file, screen in screens.items() if is_small or screen.is_suspect}
    if loaded.config.load.totals == "keep" or not files:
        return pl.DataFrame(schema={ROW: pl.Int64})
    spec, numbers = loaded.spec, loaded.measures[:_NUMBER_COLUMNS]
    words = [name for name, kind in spec.inputs.items() if kind == "str"][:_LABEL_COLUMNS]
    written = list(dict.fromkeys([*loaded.source.header[:_LABEL_COLUMNS], *words]))
    stream = replace(loaded, guesses={}).stream(numbers, as_written=written).only(files)
    rows = pl.concat(stream.map(partial(_evidence, numbers), "Looking for totals"))
    tables = rows.with_columns(file=pl.col(ROW) // 2**POSITION_BITS).partition_by("file")
    found = pl.concat(_totals_among(table, len(numbers), len(screens)) for table in tables)
    if is_small and len(tables) > 1:  # one total may stand for all the files
        rest = rows.filter(~pl.col(ROW).is_in(found[ROW].implode()))
        found = pl.concat([found, _totals_among(rest, len(numbers), len(screens))]).sort(ROW)
    return found.filter("is_used").drop("is_used")


def _totals_among(rows: pl.DataFrame, numbers: int, files: int) -> pl.DataFrame:
    values = rows[[str(at) for at in range(numbers)]].to_numpy().T
    labels = Labels(*(rows[field.name].to_numpy() for field in fields(Labels)))
    return rows.filter(rows_of_totals(values, labels, files)).select(ROW, "line", "is_used", value="0")


def _evidence(numbers: list[str], batch: Batch) -> pl.DataFrame:
    assert batch.raw and batch.unfiltered is not None
    texts = [cells.cast(pl.String) for cells in batch.raw.frame if cells.dtype in (pl.String, pl.Categorical, pl.Enum)]
    ids = batch.unfiltered[ROW]
    return pl.DataFrame(
        {
            ROW: ids,
            "line": batch.raw.lines_of(np.arange(batch.size)).astype(np.int64),
            "is_used": ids.is_in(batch.frame[ROW].implode()),
            **vars(Labels.of(texts, batch.size)),
            **{str(at): as_numbers(column(batch.unfiltered, name)).fill_null(0.0) for at, name in enumerate(numbers)},
        }
    )


def _refusal(rows: pl.DataFrame, origins: list[Origin]) -> DataError:
    row, line, target = rows.row(0)
    origin = origins[row >> POSITION_BITS]
    others = [f"{each:,}" for other, each, _ in rows[1:9].iter_rows() if other >> POSITION_BITS == origin.number]
    extent = ""
    if rows.height > 1:
        following = f", next on {origin.unit} {'; '.join(others)}" if others else ""
        extent = f" ({counted(rows.height, 'such row')}{following})"
    place = f"{origin.name}, {origin.unit} {line:,}"
    return DataError(
        f"{place}: {figure(target)} sums up other rows, so this is a row of totals{extent}.",
        "Set load.totals: drop to leave such rows out, or load.totals: keep if they are data.",
    )
