"""From a path, folder, glob or URL to the files that hold its rows, as a data lake's writers mean it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from lrpipe.errors import DataError
from lrpipe.io.delta import DeltaTable, open_delta
from lrpipe.io.files import Children, File, LocalDisk, Store
from lrpipe.io.formats import is_parquet
from lrpipe.io.header import folded
from lrpipe.io.pruning import Days, Pruning, days_in_parquet, folder_values
from lrpipe.wording import shown, without_secrets

# What writers leave beside their files: marks of success, their own notes, and work that was never committed.
_WRITERS_OWN = re.compile(r"\..*|~\$.*|_(SUCCESS|temporary|tmp|(common_)?metadata|committed|started).*|.*_\$folder\$")
# Tables whose folders keep files that are no longer part of them, each known by a name in its folder.
_UNREAD_TABLES = {
    "an Apache Hudi table": r"\.hoodie",
    "a Spark streaming table": r"_spark_metadata",
    "a Hive ACID table": r"(delete_)?delta_\d{7}_\d{7}(_\d+)?|base_\d{7}(_v\d+)?",
    "a Lance table": r"_versions",
    "a DuckLake table": r"ducklake-[-0-9a-f]{36}.*\.parquet",
}


@dataclass(frozen=True)
class Listed:
    file: File
    key: str  # its path below the folder that was given, which is empty for a file that was given itself
    is_chosen: bool  # whether the path or the glob's last part names it, as opposed to its merely being in a folder
    delta: DeltaTable | None = None


class Listing:
    """One entry of `load.path`."""

    def __init__(self, entry: str, window: Pruning | None = None) -> None:
        self.has_pruned = False  # whether any files were ruled out by the window
        self.is_there = False  # whether the folder that it starts from exists, even if that is empty
        self._window = window
        self.passed_over: list[str] = []  # names with `_` in front, which by custom hold no rows of the table
        self._deltas: list[DeltaTable] = []
        self._store: Store
        if "://" in entry:
            from lrpipe.io.objects import ObjectStore

            self._store, self._location = ObjectStore(), entry.rstrip("/")
        else:
            self._store, self._location = LocalDisk(), str(Path(entry).absolute())

    @property
    def name(self) -> str:
        return _name(self._location)

    def files(self) -> list[Listed]:
        """Return the files in name order, without those that are known to lie outside the window."""
        if file := self._store.file(self._location):
            return [Listed(file, "", is_chosen=True)]
        root = self._store.root_of(self._location)
        self._look_above(root)
        parts = [part for part in self._location[len(root) :].split("/") if part]
        has_root = "://" not in root or any(self._children(root))  # an object store has no empty folders
        self.is_there = has_root and (not parts or bool(re.search(r"[*?\[]", parts[0])))
        matches: dict[str, bool] = {}
        for location, is_chosen in self._matches(root, parts or ["**"]):
            matches[location] = is_chosen or matches.get(location, False)
        found = (
            self._listed(location, root, matches[location])
            for location in sorted(matches)
            if self._logged_in_window(location)
        )
        return [each for each in found if self._stored_in_window(each.file)]

    def _may_be_in_window(self, days: Days | None) -> bool:
        is_out = self._window is not None and self._window.rules_out(days)
        self.has_pruned |= is_out
        return not is_out

    def _folders_in_window(self, folders: list[str]) -> list[str]:
        if not self._window or not any("=" in each for each in folders):
            return folders
        days = self._window.days_of([folder_values(f"{each}/") for each in folders])
        return [each for each, own in zip(folders, days, strict=True) if self._may_be_in_window(own)]

    def _logged_in_window(self, location: str) -> bool:
        delta, column = self._delta_around(location), self._window and self._window.stored_column
        return not (delta and column) or self._may_be_in_window(delta.days(location, column))

    def _stored_in_window(self, file: File) -> bool:
        column = self._window and self._window.stored_column
        if not column or not is_parquet(file) or folded(column) in map(folded, folder_values(file.location)):
            return True
        return self._may_be_in_window(days_in_parquet(file, column))

    def _listed(self, location: str, root: str, is_chosen: bool) -> Listed:
        file, delta = self._store.file(location), self._delta_around(location)
        if file is None:
            owner = f", but {delta.name} lists it" if delta else ""
            raise DataError(f"{_name(location)} is missing{owner}.", "Restore it, or repair the table or the link.")
        return Listed(file, location[len(root) + 1 :], is_chosen or delta is not None, delta)

    def _matches(self, folder: str, parts: Sequence[str]) -> Iterator[tuple[str, bool]]:
        """Yield the files under a folder that the rest of a glob names. A folder that it names gives all its files."""
        folders, files = self._children(folder)
        part, *rest = parts
        if part == "**" and rest not in ([], ["*"]):
            yield from self._matches(folder, rest)
        elif part == "**" or not rest:
            for location in self._visible(folder, files, part):
                yield location, part not in ("*", "**")
        for location in self._folders_in_window(list(self._visible(folder, folders, part))):
            yield from self._matches(location, parts if part == "**" else rest or ["**"])

    def _visible(self, folder: str, names: list[str], pattern: str) -> Iterator[str]:
        """Yield the names that match. A hidden one matches only a pattern that starts as it does."""
        for name in names:
            if not fnmatchcase(name, pattern):
                continue
            is_hidden = _WRITERS_OWN.fullmatch(name) or (name.startswith("_") and "=" not in name)
            if not is_hidden or name[0] == pattern[0] or self._delta_around(folder):
                yield f"{folder}/{name}"
            elif not _WRITERS_OWN.fullmatch(name):
                self.passed_over.append(_name(f"{folder}/{name}"))

    def _children(self, folder: str) -> Children:
        """Return the names in a folder. In a Delta table, they are those that its log has."""
        if not self._delta_around(folder):
            children = self._store.children(folder)
            self._look_for_a_table(folder, children)
        delta = self._delta_around(folder)
        return delta.folders[folder] if delta else children

    def _look_above(self, root: str) -> None:
        """Check the folders above a path.

        A partition, or an Iceberg table's `data`, is a part of the table above it.
        """
        while re.search(r"(?<!:/)/([^/]+=[^/]*|data)$", root):
            root, children = root.rpartition("/")[0], Children([], [])
            with suppress(DataError):  # the folders above need not be open to this user
                children = self._store.children(root)
            self._look_for_a_table(root, children)

    def _look_for_a_table(self, folder: str, children: Children) -> None:
        if "_delta_log" in children.folders:
            self._deltas.append(open_delta(folder, _name(folder)))
        elif kind := self._unread_table(folder, children):
            raise DataError(
                f"{_name(folder)} is {kind}, whose folder keeps rows that are no longer part of it.",
                "Export it as Parquet or Delta, or read it with its own library and pass lrpipe.run the frame.",
            )

    def _unread_table(self, folder: str, children: Children) -> str | None:
        if "metadata" in children.folders:
            names = self._store.children(f"{folder}/metadata").files
            if any(".metadata.json" in name for name in names):
                return "an Apache Iceberg table"
        if {"snapshot", "manifest", "schema"} <= {*children.folders}:
            return "an Apache Paimon table"
        for kind, mark in _UNREAD_TABLES.items():
            if any(map(re.compile(mark).fullmatch, (*children.folders, *children.files))):
                return kind
        return None

    def _delta_around(self, location: str) -> DeltaTable | None:
        return next((each for each in self._deltas if f"{location}/".startswith(f"{each.root}/")), None)


def _name(location: str) -> str:
    return without_secrets(location) if "://" in location else shown(Path(location))
