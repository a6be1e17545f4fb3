"""SQLite, in which each cell has a type of its own.

The driver takes a column's type from its first rows. It fails at a later cell of another type, and rounds a number
that shares its first rows with text. Such a result is thrown away, and the query is run again with each column cast to
a type that holds all its cells.
"""

import re
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
from adbc_driver_manager import Error
from adbc_driver_sqlite import dbapi

from lrpipe.io.adbc import NAME, interruptibly, refusal, spilled
from lrpipe.io.arrow import from_arrow
from lrpipe.io.header import refuse_duplicates
from lrpipe.io.spilled import Spiller
from lrpipe.io.table import Table
from lrpipe.wording import first_line

_DRIVERS_WORDS = re.compile(r"^(\w+: )?\[SQLite\] (Failed to prepare query: )?")
_BATCH_ROWS = 2**14
_EXACT_TEXT = "CASE typeof({0}) WHEN 'real' THEN printf('%!.17g', {0}) ELSE CAST({0} AS TEXT) END"


class _MixedTypes(Exception):
    pass


def read_sqlite(url: str, query: str, scratch: Path) -> Table:
    return interruptibly(partial(_read, Path(url.partition(":///")[2]).absolute(), query, scratch))


def _read(path: Path, query: str, scratch: Path) -> Table:
    try:
        with dbapi.connect(f"{path.as_uri()}?mode=ro") as connection, connection.cursor() as cursor:
            cursor.execute(f"EXPLAIN SELECT * FROM (\n{query}\n)")  # only a SELECT can stand there
            batches = _batches(cursor, query)
            header = batches.schema.names
            refuse_duplicates([_as_selected(name, header) for name in header], NAME)
            try:
                return _as_they_come(batches, scratch).table(NAME, header)
            except _MixedTypes:
                return _with_casts(cursor, query, header, scratch)
    except (Error, OSError, ValueError) as error:
        raise refusal(f"{_DRIVERS_WORDS.sub('', first_line(error))} ({path})") from None


def _as_selected(name: str, header: list[str]) -> str:
    """SQLite names a subquery's second column y as y:1."""
    first = re.sub(r":\d+$", "", name)
    return first if first in header else name


def _batches(cursor: Any, query: str) -> Any:
    cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(_BATCH_ROWS)})
    cursor.execute(query)
    return cursor.fetch_record_batch()


def _as_they_come(batches: Any, scratch: Path) -> Spiller:
    try:
        return spilled(map(from_arrow, batches), scratch, _unmixed)
    except OSError as error:
        raise _MixedTypes() if "Type mismatch" in str(error) else error from None


def _unmixed(frame: pl.DataFrame) -> pl.DataFrame:
    if any(map(_may_be_mixed, frame)):
        raise _MixedTypes
    return frame


def _may_be_mixed(cells: pl.Series) -> bool:
    """Return whether the driver may have made text of numbers, or a float of a whole number too long for one."""
    if cells.dtype == pl.String:
        return bool(cells.cast(pl.Float64, strict=False).count())
    return cells.dtype == pl.Float64 and bool((cells.abs() >= 2**53).any())


def _with_casts(cursor: Any, query: str, header: list[str], scratch: Path) -> Table:
    names = [f"c{at}" for at in range(len(header))]
    result = f"WITH lrpipe_rows({', '.join(names)}) AS (\n{query}\n)"
    tests = [f"typeof({{0}}) = '{kind}'" for kind in ("integer", "real", "text", "blob")]
    tests.append(f"typeof({{0}}) = 'integer' AND {{0}} NOT BETWEEN {-(2**53)} AND {2**53}")
    found = (" || ".join(f"max({test.format(name)})" for test in tests) for name in names)
    cursor.execute(f"{result} SELECT {', '.join(found)} FROM lrpipe_rows")
    examples, casts, untyped = [], [], []
    for at, (name, flags) in enumerate(zip(names, cursor.fetchone(), strict=True)):
        has_whole, has_real, has_text, has_blob, has_long = (flag == "1" for flag in flags)
        if has_blob:
            example, cast = "x''", f"CAST({name} AS BLOB)"
        elif has_text or (has_real and has_long):
            example, cast = "''", _EXACT_TEXT.format(name)
            untyped += [at] if has_whole or has_real else []
        else:
            example, cast = ("0.0", f"CAST({name} AS REAL)") if has_real else ("0", name)
        examples.append(example)
        casts.append(cast)
    # A first row of examples gives the driver the types, and the LIMIT keeps SQLite from dropping an ORDER BY.
    rows = f"SELECT {', '.join(casts)} FROM (SELECT * FROM lrpipe_rows LIMIT -1)"
    typed = f"{result} SELECT {', '.join(examples)} UNION ALL {rows}"
    frames = map(from_arrow, _batches(cursor, typed))
    return spilled(chain([next(frames)[1:]], frames), scratch, lambda frame: frame).table(NAME, header, untyped)
