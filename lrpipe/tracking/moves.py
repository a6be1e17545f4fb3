"""Following a SQLite store whose folder was moved or copied. MLflow records where its files are by absolute paths."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

_LOCATIONS = {
    "model_versions": ("source", "storage_location"),
    "logged_models": ("artifact_location",),
    "runs": ("artifact_uri",),
    "experiments": ("artifact_location",),
}
_BUSY_SECONDS = 60


def follow_move(store: Path, registry: Path | None) -> None:
    """Point each experiment, and its runs and models, at its files in the `mlruns` folder beside the store."""
    home = store.parent / "mlruns"
    with closing(sqlite3.connect(store, timeout=_BUSY_SECONDS)) as database:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE instr(artifact_location, ?) != 1"
        elsewhere = database.execute(query, [f"{home.as_uri()}/"]).fetchall()
    moves = {old: new.as_uri() for (old,) in elsewhere if (new := _new_place(old, home))}
    if moves:
        if registry:  # first, since the store's experiments are what shows that there is work left
            _rewrite(registry, moves)
        _rewrite(store, moves)


def _new_place(location: str, home: Path) -> Path | None:
    """Return where an experiment's files now belong, or None if they did not move with the store."""
    if not re.fullmatch(r"(file://)?(/.*)?/mlruns/[^/]+", location):
        return None
    old = Path(unquote(location.removeprefix("file://")))
    new = home / old.name
    if old.resolve() == new.resolve():
        return None
    has_no_files = old.name.startswith("lrpipe-") and not old.exists()
    return new if new.exists() or has_no_files else None


def _rewrite(file: Path, moves: dict[str, str]) -> None:
    pairs = [{"old": old, "new": new} for old, new in moves.items()]
    with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as database, database:
        for table, columns in _LOCATIONS.items():
            for column in columns:
                database.executemany(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column} || '/', :old || '/') = 1",
                    pairs,
                )
