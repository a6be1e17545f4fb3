"""What runs have learned of files, kept on disk for later runs. Any entry may be lost or damaged without harm."""

import json
import math
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import IO

import numpy as np
import xxhash

from lrpipe.numeric import Array

MOST_BYTES = 2_000_000_000
MOST_ENTRY_BYTES = 100_000_000  # before it is compressed
_LEAST_BYTES = 16_000  # what a smaller entry counts as, which bounds their number
_SUFFIX = ".entry"


@cache
def _versions() -> str:
    """Return what stands for the code that made an entry. Two checkouts of one version may differ."""
    source = xxhash.xxh3_128()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_bytes())
    return " ".join([source.hexdigest(), *map(version, ("numpy", "pandera", "polars", "pyarrow", "python-calamine"))])


class Cache:
    """Each entry is some facts, which are quick to read, and some arrays. Both parts carry a checksum."""

    def __init__(self) -> None:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "lrpipe")
        self.folder = Path(os.environ.get("LRPIPE_CACHE_DIR") or usual, "scans")
        self._used: dict[str, int] = {}  # the sizes of the entries that this run has read or written, by name
        self._has_grown = False

    def _path(self, key: str) -> Path:
        return self.folder / (xxhash.xxh3_128_hexdigest(f"{_versions()} {key}".encode(errors="replace")) + _SUFFIX)

    def facts(self, key: str) -> bytes | None:
        path = self._path(key)
        with suppress(OSError, ValueError), path.open("rb") as file:
            facts = _read_part(file, path.name)
            self._used[path.name] = max(os.fstat(file.fileno()).st_size, _LEAST_BYTES)
            with suppress(OSError):
                os.utime(file.fileno())
            return facts
        return None

    def arrays(self, key: str, facts: bytes) -> dict[str, Array] | None:
        """Return an entry's arrays, unless it no longer goes with these facts."""
        path = self._path(key)
        with suppress(OSError, ValueError), path.open("rb") as file:
            if _read_part(file, path.name) == facts:
                return dict(_unpacked(json.loads(_read_part(file, path.name)), _read_part(file, path.name)))
        return None

    def put(self, key: str, facts: bytes, arrays: Mapping[str, Array]) -> None:
        """Keep an entry, unless it is too large or this run's own have filled the cache."""
        import pyarrow

        size, path = sum(each.nbytes for each in arrays.values()), self._path(key)
        if size > MOST_ENTRY_BYTES:
            return
        shapes = json.dumps([(name, each.dtype.str, each.shape) for name, each in arrays.items()]).encode()
        packed = pyarrow.compress(b"".join(each.tobytes() for each in arrays.values()), "lz4", asbytes=True)
        content = b"".join(_part(each, path.name) for each in (facts, shapes, packed))
        if sum(self._used.values()) + max(len(content), _LEAST_BYTES) > MOST_BYTES:
            return
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self._has_grown = True
            with tempfile.NamedTemporaryFile(dir=self.folder, suffix=_SUFFIX, delete=False) as file:
                file.write(content)
            os.replace(file.name, path)
            self._used[path.name] = max(len(content), _LEAST_BYTES)

    def trim(self) -> None:
        """Delete the entries that were used longest ago, until the rest fit."""
        if not self._has_grown:
            return
        entries = []
        for path in self.folder.glob(f"*{_SUFFIX}"):
            with suppress(OSError):  # another job may be trimming too
                status = path.stat()
                used = time.time() if path.name in self._used else status.st_mtime
                entries.append((used, max(status.st_size, _LEAST_BYTES), path))
        excess = sum(size for _, size, _ in entries) - MOST_BYTES
        for _, size, path in sorted(entries):
            if excess <= 0:
                break
            excess -= size
            with suppress(OSError):
                path.unlink()


def _checksum(content: bytes, name: str) -> bytes:
    return xxhash.xxh3_64_digest(content, xxhash.xxh3_64_intdigest(name.encode()))


def _part(content: bytes, name: str) -> bytes:
    return len(content).to_bytes(4) + _checksum(content, name) + content


def _read_part(file: IO[bytes], name: str) -> bytes:
    size, checksum = int.from_bytes(file.read(4)), file.read(8)
    content = file.read(min(size, 2 * MOST_ENTRY_BYTES))
    if _checksum(content, name) != checksum:
        raise ValueError("the entry is damaged")
    return content


def _unpacked(shapes: list[tuple[str, str, list[int]]], packed: bytes) -> Iterator[tuple[str, Array]]:
    import pyarrow

    sizes = [np.dtype(dtype).itemsize * math.prod(shape) for _, dtype, shape in shapes]
    content, start = pyarrow.decompress(packed, sum(sizes), "lz4"), 0
    for (name, dtype, shape), size in zip(shapes, sizes, strict=True):
        yield name, np.frombuffer(content, dtype, math.prod(shape), start).reshape(shape).copy()
        start += size
