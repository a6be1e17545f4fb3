"""From paths, folders, globs and URLs to opened tables."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from lrpipe.config.settings import Dialect
from lrpipe.errors import DataError
from lrpipe.io.delimited import open_delimited
from lrpipe.io.json_lines import open_json_lines
from lrpipe.io.scanned import open_ipc, open_parquet, open_scan, reading
from lrpipe.io.table import Table
from lrpipe.io.text import TextFile
from lrpipe.wording import shown, suggestion, without_secrets

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "delimited"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".ipc", ".feather"), "ipc"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls"), "workbook"),
}
_OBJECT_STORES = ("s3://", "s3a://", "gs://", "az://", "abfs://", "abfss://")


def format_of(path: str | Path) -> str | None:
    return _FORMATS.get(PurePath(re.sub(r"\.(gz|zstd?|bz2|xz)$", "", str(path).lower())).suffix)


def open_tables(paths: Sequence[str], dialect: Dialect, names: Sequence[str], scratch: Path) -> dict[str, Table]:
    """Each table under a key that stays the same when other files are added. It salts a random split."""
    tables: dict[str, Table] = {}
    seen: set[str] = set()
    for number, entry in enumerate(paths):
        remote = "://" in entry
        found = _objects(entry) if remote else _files(Path(entry).absolute())
        for key, place in found:
            if (real := place if remote else os.path.realpath(place)) in seen:
                raise DataError(f"load.path names {place} twice.", "List each file once.")
            seen.add(real)
            if remote:
                table = _open_object(place, dialect, names, scratch / f"object-{len(tables)}")
            else:
                table = _open_file(Path(place), shown(Path(place)), dialect, names)
            tables[f"{number}:{key}" if number else key] = table
    return tables


def _files(path: Path) -> list[tuple[str, str]]:
    if path.is_file():
        return [("", str(path))]
    root = next(folder for folder in (path, *path.parents) if folder.is_dir())
    if path.exists() and root != path:
        raise DataError(f"{shown(path)} is a pipe or a device, which can be read only once.", "Save it to a file.")
    pattern = "**/*" if root == path else str(path.relative_to(root))
    matches = sorted(each for each in glob.glob(pattern, root_dir=root, recursive=True) if (root / each).is_file())
    if root == path:
        matches = [each for each in matches if format_of(each) and not re.search(r"(^|/)(_|~\$)", each)]
    if not matches:
        if root == path or glob.has_magic(pattern):
            raise DataError(f"{shown(path)} holds or matches no data file.", "Check the path.")
        near = suggestion(pattern, os.listdir(root))
        raise DataError(f"{shown(path)} does not exist.{near}", "A path in a config is relative to the config.")
    return [(each, str(root / each)) for each in matches]


def _open_file(path: Path, name: str, dialect: Dialect, names: Sequence[str]) -> Table:
    kind = "json" if path.suffix.lower() == ".json" else format_of(path)
    if re.search(r"\.(zip|7z|rar|tgz|tar(\.\w+)?)$", path.name.lower()):
        raise DataError(
            f"{name} is an archive.", "Unpack it, and give the file inside. A .gz or .zst needs no unpacking."
        )
    if kind == "parquet":
        return open_parquet(name, path)
    if kind == "ipc":
        return open_ipc(name, path)
    if kind == "workbook":
        from lrpipe.io.workbook import open_workbook

        return open_workbook(name, path, dialect, names)
    file = TextFile(path, name, dialect.encoding.removesuffix("-sig"))
    return open_json_lines(file, dialect) if kind == "json" else open_delimited(file, dialect, names)


def _objects(url: str) -> Iterator[tuple[str, str]]:
    if not url.lower().startswith(_OBJECT_STORES) or format_of(url) in (None, "workbook"):
        raise DataError(
            f"{url} is not an object-store URL of CSV, Parquet, Arrow or JSON Lines files.",
            "Write it as in s3://bucket/sales/*.parquet, or download the file.",
        )
    if not glob.has_magic(url):
        yield "", url
        return
    scan: Any = {
        "parquet": partial(pl.scan_parquet, extra_columns="ignore", missing_columns="insert"),
        "ipc": pl.scan_ipc,
    }.get(format_of(url) or "", pl.scan_lines)
    with reading(without_secrets(url)):  # Polars has no call that only lists objects
        every = scan(url, include_file_paths="\x1ffile")
        places = every.select(pl.col("\x1ffile").unique().sort()).collect().to_series().to_list()
    if not places:
        raise DataError(f"{url} matches no object.", "Check the URL.")
    root = re.split(r"[*?\[]", url)[0].rpartition("/")[0]
    yield from ((place[len(root) + 1 :], place) for place in places)


def _open_object(url: str, dialect: Dialect, names: Sequence[str], copy: Path) -> Table:
    name, kind = without_secrets(url), format_of(url)
    if kind in ("parquet", "ipc"):
        with reading(name):
            return open_scan(name, (pl.scan_parquet if kind == "parquet" else pl.scan_ipc)(url, glob=False))
    copy = copy.with_suffix(".jsonl" if kind == "json" else ".csv")
    with reading(name):  # Polars fetches the lines, and the reader of local text does the rest
        pl.scan_lines(url, glob=False).sink_csv(copy, include_header=False, quote_style="never")
    return _open_file(copy, name, dialect, names)
