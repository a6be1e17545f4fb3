"""PostgreSQL. The few types that Arrow does not carry as they are meant are converted by the server."""

import re
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from lrpipe import unstable
from lrpipe.errors import ConfigError
from lrpipe.io.adbc import NAME, interruptibly, refusal, spilled
from lrpipe.io.arrow import from_arrow
from lrpipe.io.header import refuse_duplicates
from lrpipe.io.table import Table
from lrpipe.wording import first_line, without_secrets

_CONNECT_SECONDS = 15
_DRIVERS_WORDS = re.compile(r"^.*?ERROR: +|^\w+: \[libpq\] ")
_EXACT_NUMBERS = ("numeric", "money")  # these arrive as the text of their digits


def read_postgres(url: str, query: str, scratch: Path) -> Table:
    url = re.sub(r"^\w+(\+\w+)?", "postgresql", url)
    if "connect_timeout" not in url:
        url += f"{'&' if '?' in url else '?'}connect_timeout={_CONNECT_SECONDS}"
    return interruptibly(partial(_read, url, query, scratch))


def _read(url: str, query: str, scratch: Path) -> Table:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise ConfigError("PostgreSQL needs its ADBC driver.", "Install lrpipe with its postgres extra.") from None
    try:
        with dbapi.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION READ ONLY")
            cursor.execute("SET client_encoding = 'UTF8'")
            schema = cursor.adbc_execute_schema(f"SELECT * FROM (\n{query}\n) AS q")
            refuse_duplicates(schema.names, NAME)
            names = [f"c{at}" for at in range(len(schema))]
            columns = ", ".join(map(_converted, names, schema))
            cursor.execute(f"SELECT {columns} FROM (\n{query}\n) AS q({', '.join(names)})")
            exact = {str(at) for at, field in enumerate(schema) if _type(field) in _EXACT_NUMBERS}
            spiller = spilled(map(from_arrow, cursor.fetch_record_batch()), scratch, partial(_as_meant, exact))
    except (dbapi.Error, OSError, ValueError) as error:
        raise refusal(_scrubbed(_DRIVERS_WORDS.sub("", first_line(error)), url)) from None
    return spiller.table(NAME, schema.names)


def _type(field: Any) -> str:
    return str((field.metadata or {}).get(b"POSTGRESQL:type", b"").decode())


def _converted(name: str, field: Any) -> str:
    """Return the SQL that selects a column."""
    if _type(field) == "interval":
        return f"(extract(epoch FROM {name}) / 86400)::float8"  # in days, as every duration is
    if _type(field) in _EXACT_NUMBERS:
        return f"{name}::numeric::text"
    is_foreign = re.search("extension|struct|interval", str(field.type))  # such as a uuid, an address or a record
    return f"{name}::text" if is_foreign else name


def _as_meant(exact: set[str], frame: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_as_numbers(each) if each.name in exact else _infinities_as_text(each) for each in frame])


def _as_numbers(digits: pl.Series) -> pl.Series:
    """Return whole numbers as such, so that long ids stay exact, and any others as floats."""
    whole = digits.cast(unstable.Int128, strict=False)
    return whole if whole.null_count() == digits.null_count() else digits.cast(pl.Float64)


def _infinities_as_text(cells: pl.Series) -> pl.Series:
    """Return the cells with infinite dates as text.

    The driver turns an infinite date into a far-off one. As text, it is reported as the bad cell that it is.
    """
    if cells.dtype not in (pl.Date, pl.Datetime):
        return cells
    is_infinite = cells.to_physical().cast(pl.Float64).abs() > (2e9 if cells.dtype == pl.Date else 9e18)
    if not is_infinite.any():
        return cells
    return cells.set(is_infinite, None).cast(pl.String).set(is_infinite.fill_null(False), "infinity")


def _scrubbed(message: str, url: str) -> str:
    """Return the message without the password.

    A malformed URL makes the driver quote parts of the password, as a host or a port.
    """
    found = re.findall(r"://[^:/]*:(.*)@", url) + [
        value
        for name, value in re.findall(r"[?&]([^=&]+)=([^&]*)", url)
        if f"{name}={value}" not in without_secrets(url)
    ]
    parts = {part for secret in found for part in (secret, unquote(secret), *re.split(r"[@/:?&]", secret))}
    for part in sorted(filter(None, parts), key=len, reverse=True):
        message = message.replace(part, "***")
    return message
