"""Objects in S3, Google Cloud Storage and Azure. An object is known by its ETag, which changes when it does."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import obstore
import xxhash
from obstore.exceptions import BaseError, PreconditionError

from lrpipe.errors import DataError
from lrpipe.io.files import Children, as_folders, changed, unreadable
from lrpipe.wording import without_secrets

_SCHEMES = ("s3", "s3a", "gs", "az", "abfs", "abfss")


def _parted(url: str) -> tuple[str, str]:
    """Return the bucket's URL, and the key within it."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    return f"{scheme.lower()}://{bucket}", key


@cache
def _connected(bucket: str, variables: tuple[tuple[str, str], ...]) -> Any:
    options: dict[str, Any] = {"retry_config": {"max_retries": 2}}
    if bucket.startswith("s3") and "AWS_ACCESS_KEY_ID" not in dict(variables) and find_spec("boto3"):
        from obstore.auth.boto3 import Boto3CredentialProvider

        options["credential_provider"] = Boto3CredentialProvider()  # for profiles, as Polars has them
    return obstore.store.from_url(bucket, **options)


@contextmanager
def _asking(url: str) -> Iterator[tuple[Any, str]]:
    """Yield the client of a URL's bucket, and its key. A key that is not there raises `FileNotFoundError`."""
    bucket, key = _parted(url)
    variables = tuple(pair for pair in os.environ.items() if pair[0].startswith(("AWS_", "AZURE_", "GOOGLE_")))
    try:
        yield _connected(bucket, variables), key
    except PreconditionError:
        raise changed(without_secrets(url)) from None
    except (BaseError, PermissionError, ValueError) as error:
        raise unreadable(without_secrets(url), error) from error


@dataclass(frozen=True)
class StoredObject:
    location: str
    size: int
    e_tag: str

    @property
    def name(self) -> str:
        return without_secrets(self.location)

    @property
    def identity(self) -> str:
        return f"{self.location} {self.size} {self.e_tag}"

    def get(self, **options: Any) -> Iterator[bytes]:
        """Yield the bytes of the object as it was listed, or of a range of them."""
        try:
            with _asking(self.location) as (client, key):
                yield from map(bytes, client.get(key, options={"if_match": self.e_tag, **options}))
        except FileNotFoundError:
            raise changed(self.name) from None

    def open(self) -> IO[bytes]:
        return io.BufferedReader(_Ranges(self), 2**16)

    def on_disk(self, scratch: Path) -> Path:
        copy = scratch / f"object-{xxhash.xxh3_64_hexdigest(self.location.encode())}{Path(self.location).suffix}"
        with copy.open("wb") as file:
            file.writelines(self.get())
        return copy

    def digest(self) -> str:
        return xxhash.xxh3_128_hexdigest(f"{self.size} {self.e_tag}".encode())

    def check_unchanged(self) -> None:
        if ObjectStore().file(self.location) != self:
            raise changed(self.name)


class _Ranges(io.RawIOBase):
    """An object as a file, for reading a few of its bytes."""

    def __init__(self, stored: StoredObject) -> None:
        self._stored, self._position = stored, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._stored.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._stored.size)
        content = b"".join(self._stored.get(range=(self._position, end))) if end > self._position else b""
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


class ObjectStore:
    def __init__(self) -> None:
        self._objects: dict[str, StoredObject] = {}
        self._folders: dict[str, Children] = {}

    def file(self, location: str) -> StoredObject | None:
        if location.partition("://")[0].lower() not in _SCHEMES:
            problem = f"{location} is not the URL of an object store."
            raise DataError(problem, "Write it as in s3://bucket/sales/*.parquet, or download the file.")
        if location in self._objects:
            return self._objects[location]
        try:
            with _asking(location) as (client, key):
                return _stored(location, client.head(key)) if key and not set(key) & set("*?") else None
        except FileNotFoundError:
            return None

    def root_of(self, location: str) -> str:
        """Everything under the root is listed here, in pages of a thousand, and not with a request for each folder."""
        fixed = re.split(r"[*?\[]", location)[0]
        root = location if fixed == location else fixed.rpartition("/")[0]
        try:
            with _asking(root) as (client, prefix):
                start = len(prefix) + 1 if prefix else 0
                found = {each["path"][start:]: each for page in client.list(prefix or None) for each in page}
        except FileNotFoundError as error:
            raise unreadable(without_secrets(location), error) from error
        self._objects |= {f"{root}/{path}": _stored(f"{root}/{path}", each) for path, each in found.items()}
        self._folders |= as_folders(root, found)
        return root

    def children(self, folder: str) -> Children:
        if folder in self._folders:
            folders, files = self._folders[folder]
            return Children(folders, sorted(set(files) - set(folders)))  # an empty object may mark a folder
        with _asking(folder) as (client, prefix):
            found = client.list_with_delimiter(prefix or None)
        paths = found["common_prefixes"], [each["path"] for each in found["objects"]]
        return Children(*([path.rpartition("/")[2] for path in each] for each in paths))


def _stored(location: str, description: Any) -> StoredObject:
    return StoredObject(location, description["size"], description["e_tag"].strip('"'))
