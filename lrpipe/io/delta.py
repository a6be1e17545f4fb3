"""Delta tables. Their log says which files hold the rows now, and gives the columns that the files leave out."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

import polars as pl

from lrpipe.errors import ConfigError, DataError
from lrpipe.io.files import Children, as_folders
from lrpipe.io.header import folded
from lrpipe.io.pruning import Days, days_between
from lrpipe.wording import first_line

# The features under which a table's rows are still just those of its listed files, by their columns' names.
_APPLIED = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening", "columnMapping"}
_IN_WORDS = {"deletionVectors": "deletion vectors (deletionVectors)", "columnMapping": "column mapping (columnMapping)"}


@dataclass(frozen=True)
class DeltaTable:
    root: str
    name: str
    version: int
    folders: Mapping[str, Children]
    places: Mapping[str, int]  # each file's row in `actions`, by its location
    actions: pl.DataFrame
    schema: pl.Schema

    def stated_rows(self, location: str) -> int | None:
        return self.actions["num_records"][self.places[location]] if "num_records" in self.actions else None

    def days(self, location: str, column: str) -> Days | None:
        """Return the first and last day that the log gives for a column of a file, if it gives them."""
        names = [name for name in self.schema if folded(name) == folded(column)][:1]
        keys = [f"{prefix}.{name}" for name in names for prefix in ("partition", "min", "max")]
        cells = [self.actions[key][self.places[location]] for key in keys if key in self.actions]
        ends = [str(each) for each in cells if each is not None]
        with suppress(ValueError, OverflowError):
            if ends and (len(ends) == 2 or keys[0] in self.actions):
                return days_between(ends[0], ends[-1])
        return None

    def constants(self, location: str) -> dict[str, pl.Series]:
        """Return one value for each column that a file may lack: its partition's, or null for a newer column."""
        at = self.places[location]
        return {
            name: self.actions[f"partition.{name}"].slice(at, 1)
            if f"partition.{name}" in self.actions
            else pl.Series([None], dtype=dtype)
            for name, dtype in self.schema.items()
        }


def open_delta(root: str, name: str) -> DeltaTable:
    try:
        import deltalake
    except ImportError:
        problem = f"{name} is a Delta table, which needs the deltalake package."
        raise ConfigError(problem, "Install lrpipe with its delta extra.") from None
    try:
        table = deltalake.DeltaTable(root)
        _check_features(name, table.protocol().reader_features or [], table.metadata().configuration)
        actions = pl.DataFrame(table.get_add_actions(flatten=True))
        schema = pl.Schema(table.schema().to_arrow())
    except (deltalake.exceptions.DeltaError, OSError) as error:
        problem = f"{name} is a Delta table whose log cannot be read: {first_line(error)}."
        raise DataError(problem, "Repair it, or export the table as Parquet.") from error
    paths = [unquote(path) for path in actions["path"]] if actions.height else []
    if any(path.startswith("/") or ":/" in path for path in paths):
        problem = f"{name} is a Delta table that keeps its files elsewhere, as a shallow clone does."
        raise DataError(problem, "Read the table that it was cloned from, or make a deep clone.")
    places = {f"{root}/{path}": at for at, path in enumerate(paths)}
    return DeltaTable(root, name, table.version(), as_folders(root, paths), places, actions, schema)


def _check_features(name: str, features: list[str], settings: Mapping[str, str]) -> None:
    unapplied = [feature for feature in features if feature not in _APPLIED]
    if settings.get("delta.columnMapping.mode", "none") != "none":
        unapplied.append("columnMapping")
    if unapplied:
        words = " and ".join(_IN_WORDS.get(feature, feature) for feature in sorted(unapplied))
        raise DataError(
            f"{name} is a Delta table that uses {words}, which lrpipe does not apply.",
            "Drop that feature from the table, or read it with polars.scan_delta and pass lrpipe.run the frame.",
        )
