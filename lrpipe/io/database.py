"""A query's result, read once in one read-only statement and kept as a file for the length of the run."""

import os
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from lrpipe.config.settings import Dialect
from lrpipe.errors import ConfigError, DataError
from lrpipe.io.delimited import open_delimited
from lrpipe.io.table import Table
from lrpipe.io.text import TextFile
from lrpipe.wording import first_line

_POSTGRES_KINDS = {16: "bool", 25: "str", 1042: "str", 1043: "str"}  # by type id


def snapshot(database: str, query: str, scratch: Path) -> Table:
    url = re.sub(r"\$\{(\w+)\}", lambda found: _variable(found[1]), database)
    scheme = url.partition("://")[0].partition("+")[0]
    copy = {"sqlite": _copy_sqlite, "postgresql": _copy_postgres, "postgres": _copy_postgres}.get(scheme)
    if copy is None:
        raise ConfigError("load.database: this is not a postgresql:// or sqlite:/// URL.", "Correct it.")
    file = TextFile(scratch / "query.csv", "load.query", "utf-8")
    kinds = copy(url, query.strip().rstrip(";"), file.path)
    return replace(open_delimited(file, Dialect(separator=","), []), kinds=kinds)


def _variable(name: str) -> str:
    if name not in os.environ:
        raise ConfigError(f"load.database: the environment variable {name} is not set.", "Set it and run again.")
    return os.environ[name]


def _refusal(reason: str) -> DataError:
    return DataError(f"the query failed: {reason}.", "Check load.database and load.query.")


def _copy_sqlite(url: str, query: str, target: Path) -> dict[int, str]:
    path = Path(url.partition(":///")[2]).absolute()
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection, target.open("wb") as file:
            connection.execute("PRAGMA query_only = ON")
            cursor = connection.execute(f"SELECT * FROM (\n{query}\n)")
            header, first = [each[0] for each in cursor.description], cursor.fetchmany(1000)
            rest = iter(partial(cursor.fetchmany, 200_000 // len(header)), [])
            for rows in chain([[header], first], rest):
                file.write(_as_csv(rows).encode())
    except sqlite3.Error as error:
        raise _refusal(f"{first_line(error)} ({path})") from None
    return {at: "str" for at, values in enumerate(zip(*first, strict=True)) if _types(values) == {str}}


def _types(values: Sequence[object]) -> set[type]:
    return set(map(type, values)) - {type(None)}


def _as_csv(rows: Sequence[Sequence[object]]) -> str:
    """By Polars, which spells floats several times faster than Python. A column of mixed types goes as text."""
    columns = {}
    for at, values in enumerate(zip(*rows, strict=True)):
        is_plain = _types(values) in ({float}, {int}, {str})
        columns[str(at)] = pl.Series(values if is_plain else [None if each is None else str(each) for each in values])
    return pl.DataFrame(columns).write_csv(include_header=False)


def _copy_postgres(url: str, query: str, target: Path) -> dict[int, str]:
    try:
        import psycopg
    except ImportError:
        raise ConfigError("PostgreSQL needs psycopg.", "Install lrpipe with its postgres extra.") from None
    url = re.sub(r"^\w+(\+\w+)?", "postgresql", url)
    timeout = None if "connect_timeout" in url else 15
    try:
        with psycopg.connect(url, connect_timeout=timeout, client_encoding="utf8") as connection:
            connection.read_only = True
            cursor = connection.execute("SET datestyle = ISO; SET extra_float_digits = 3")
            described = cursor.execute(f"SELECT * FROM (\n{query}\n) AS q LIMIT 0".encode()).description or []
            command = f"COPY (\n{query}\n) TO STDOUT (FORMAT csv, HEADER)".encode()
            with cursor.copy(command) as rows, target.open("wb") as file:
                file.writelines(rows)
    except psycopg.Error as error:
        raise _refusal(_scrubbed(first_line(error), url)) from None
    return {
        at: _POSTGRES_KINDS[each.type_code] for at, each in enumerate(described) if each.type_code in _POSTGRES_KINDS
    }


def _scrubbed(message: str, url: str) -> str:
    """A malformed URL makes the driver quote parts of the password, as a host or a port."""
    found = re.findall(r"://[^:/]*:(.*)@", url) + re.findall(r"password=([^&]*)", url)
    parts = {part for secret in found for part in (secret, unquote(secret), *re.split(r"[@/:?&]", secret))}
    for part in sorted(filter(None, parts), key=len, reverse=True):
        message = message.replace(part, "***")
    return message
