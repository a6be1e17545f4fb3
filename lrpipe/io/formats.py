"""Which reader a file needs: by its name where that says, and otherwise by its first bytes."""

import re
from collections.abc import Callable
from pathlib import PurePath

from lrpipe.errors import DataError
from lrpipe.io.arrow import open_arrow
from lrpipe.io.delimited import open_delimited
from lrpipe.io.files import File
from lrpipe.io.header import header_score
from lrpipe.io.json_lines import open_json_lines
from lrpipe.io.parquet import open_parquet
from lrpipe.io.table import Request, Table, reading
from lrpipe.io.workbook import open_workbook

Reader = Callable[[File, Request], Table]

_BY_SUFFIX: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), open_delimited),
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".arrow", ".arrows", ".ipc", ".feather"), open_arrow),
    **dict.fromkeys((".jsonl", ".ndjson"), open_json_lines),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls"), open_workbook),
}
_BY_FIRST_BYTES: dict[bytes, Reader] = {b"PAR1": open_parquet, b"ARROW1": open_arrow, b"\xff\xff\xff\xff": open_arrow}

_EXPORT = "Export it as Parquet or CSV, or read it in Python and pass lrpipe.run the frame."
_UNPACK = "Unpack it, and give the file inside. A .gz or .zst needs no unpacking."
# What a file is, the advice for it, and the patterns of its suffix and of its first bytes.
_UNREAD = (
    ("a Stata file", _EXPORT, r"dta", rb"<stata_dta>"),
    ("an SPSS file", _EXPORT, r"z?sav|por", rb"\$FL[23]@"),
    ("a SAS file", _EXPORT, r"sas7bdat|xpt", rb"\0{12}\xc2\xea\x81\x60"),
    ("an R data file", _EXPORT, r"rds|rda|rdata", rb"RDX[23]\n"),
    ("an ORC file", _EXPORT, r"orc", rb"ORC[\0-\x20]"),
    ("an Avro file", _EXPORT, r"avro", rb"Obj\x01"),
    ("an HDF5 file", _EXPORT, r"h5|hdf5?", rb"\x89HDF"),
    ("a pickle", _EXPORT, r"pkl|pickle", rb"\x80[\x02-\x05]"),
    ("an OpenDocument sheet", _EXPORT, r"ods", rb"(?!)"),
    ("a SQLite database", "Give it as load.database, with a load.query.", r"sqlite3?", rb"SQLite format 3"),
    ("an archive", _UNPACK, r"zip|7z|rar|tgz|tar", rb"PK\x03\x04"),
)
_FOR_PEOPLE = re.compile(
    r"(?i)(readme|licen[cs]e|notice).*|.*\.(md|rst|html|pdf|png|jpe?g|svg|ya?ml|py|sh|sql|crc|dvc)"
)
_SPARE_COPY = re.compile(r"(?i).*(\.(bak|old|orig|tmp|temp|part|partial|inprogress|_copying_)|~)")


def _suffix(file: File) -> str:
    return PurePath(re.sub(r"\.(gz|gzip|zstd?|bz2|xz)$", "", file.location.lower())).suffix


def _first_bytes(file: File) -> bytes:
    with reading(file.name), file.open() as stream:
        return stream.read(16)


def _certain_reader(file: File) -> Reader | None:
    """Return the reader that a file's name or first bytes call for, if they do."""
    if reader := _BY_SUFFIX.get(_suffix(file)):
        return reader
    start = _first_bytes(file)
    return next((reader for mark, reader in _BY_FIRST_BYTES.items() if start.startswith(mark)), None)


def is_parquet(file: File) -> bool:
    return _certain_reader(file) is open_parquet


def _refusal(file: File) -> DataError | None:
    suffix, start = _suffix(file)[1:], _first_bytes(file)
    for kind, advice, suffixes, mark in _UNREAD:
        if re.fullmatch(suffixes, suffix) or re.match(mark, start):
            return DataError(f"{file.name} is {kind}, which lrpipe does not read.", advice)
    return None


def open_file(file: File, request: Request) -> Table:
    """Open a file that the user chose. What is of no other format is taken for text."""
    if reader := _certain_reader(file):
        return reader(file, request)
    if refusal := _refusal(file):
        raise refusal
    is_json = _suffix(file) == ".json" or _first_bytes(file).startswith(b'{"')
    return (open_json_lines if is_json else open_delimited)(file, request)


def is_for_people(file: File) -> bool:
    """Return whether a file in a folder of data is plainly a note, a picture or a script."""
    return _suffix(file) not in _BY_SUFFIX and bool(_FOR_PEOPLE.fullmatch(PurePath(file.location).name))


def open_if_it_holds_rows(file: File, request: Request) -> Table | None:
    """Open a file that was found in a folder. Text under an unknown name must have the config's columns."""
    if not file.size or is_for_people(file) or _SPARE_COPY.fullmatch(file.location):
        return None
    if reader := _certain_reader(file):
        return reader(file, request)
    if _refusal(file):
        return None
    try:
        table = open_file(file, request)
    except DataError:
        return None
    matched, _ = header_score(table.header, request.names)
    return table if 2 * matched > len(request.names) else None
