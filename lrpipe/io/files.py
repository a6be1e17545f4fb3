"""What a file and a store of files provide, and both for the local disk."""

import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, Protocol

import xxhash

from lrpipe.errors import DataError
from lrpipe.wording import first_line, shown, suggestion


class File(Protocol):
    """A file as it was when it was listed."""

    @property
    def location(self) -> str:
        """Its absolute path, or its URL."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def size(self) -> int: ...

    @property
    def identity(self) -> str:
        """What changes whenever it is written or replaced, and is known without reading it."""

    def open(self) -> IO[bytes]: ...

    def on_disk(self, scratch: Path) -> Path:
        """Return a path at which it can be read, copying it into `scratch` if need be."""

    def digest(self) -> str:
        """Return 32 hex digits that change when any of its bytes does."""

    def check_unchanged(self) -> None: ...


class Children(NamedTuple):
    folders: list[str]
    files: list[str]


class Store(Protocol):
    def file(self, location: str) -> File | None:
        """Return the file at a location, if there is one."""

    def root_of(self, location: str) -> str:
        """Return the folder in which to start looking for what a folder's path or a glob names."""

    def children(self, folder: str) -> Children:
        """Return the names in a folder."""


def as_folders(root: str, paths: Iterable[str]) -> dict[str, Children]:
    """Return the names in every folder, given the paths of the files relative to `root`."""
    folders: dict[str, Children] = defaultdict(lambda: Children([], []))
    folders[root] = Children([], [])
    for path in paths:
        *parents, name = path.split("/")
        folder = root
        for parent in parents:
            if f"{folder}/{parent}" not in folders:
                folders[folder].folders.append(parent)
                folders[f"{folder}/{parent}"] = Children([], [])
            folder = f"{folder}/{parent}"
        if name:  # some writers mark a folder with an empty object
            folders[folder].files.append(name)
    return folders


def unreadable(name: str, error: BaseException, advice: str = "") -> DataError:
    usual = "Check the URL and the store's credentials." if "://" in name else "Copy or export it again."
    return DataError(f"{name} is unreadable or truncated: {first_line(error)}.", advice or usual)


def changed(name: str) -> DataError:
    return DataError(
        f"{name} changed or went missing while it was being read.",
        "Run again when whatever writes it has finished. Every worker of a cluster must see it too.",
    )


@dataclass(frozen=True)
class LocalFile:
    location: str
    name: str
    size: int
    modified: int  # in nanoseconds
    identity: str

    def open(self) -> IO[bytes]:
        return open(self.location, "rb")

    def on_disk(self, scratch: Path) -> Path:
        return Path(self.location)

    def digest(self) -> str:
        with open(self.location, "rb") as file:
            return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()

    def check_unchanged(self) -> None:
        try:
            status = os.stat(self.location)
        except OSError:
            raise changed(self.name) from None
        if (status.st_size, status.st_mtime_ns) != (self.size, self.modified):
            raise changed(self.name)


class LocalDisk:
    def file(self, location: str) -> LocalFile | None:
        if not os.path.exists(location) or os.path.isdir(location):
            return None
        status, name = os.stat(location), shown(Path(location))
        if not stat.S_ISREG(status.st_mode):
            raise DataError(f"{name} is a pipe or a device, which can be read only once.", "Save it to a file.")
        # A copy can be given the old file's size and time of modification, but not its time of change.
        identity = f"{location} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return LocalFile(location, name, status.st_size, status.st_mtime_ns, identity)

    def root_of(self, location: str) -> str:
        path = Path(location)
        root = next(folder for folder in (path, *path.parents) if folder.is_dir())
        rest = str(path.relative_to(root))
        if root != path and not set(rest) & set("*?["):
            near = suggestion(rest, os.listdir(root))
            raise DataError(f"{shown(path)} does not exist.{near}", "A path in a config is relative to the config.")
        return str(root).rstrip("/")

    def children(self, folder: str) -> Children:
        children = Children([], [])
        try:
            for entry in os.scandir(folder or "/"):
                (children.folders if entry.is_dir() else children.files).append(entry.name)
        except OSError as error:
            raise DataError(f"{shown(Path(folder))}: {first_line(error)}.", "Make the folder readable.") from error
        return children
