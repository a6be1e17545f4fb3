"""A query's result. It is read once, as Arrow and with the database's own types, by a read-only connection."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from lrpipe.errors import ConfigError
from lrpipe.io.table import Table
from lrpipe.sql import tokens


def open_query(database: str, query: str, scratch: Path) -> Table:
    url = re.sub(r"\$\{(\w+)\}", _variable, database)
    scheme = url.partition("://")[0].partition("+")[0]
    if scheme == "sqlite":
        from lrpipe.io.sqlite import read_sqlite

        return read_sqlite(url, _one_statement(query), scratch)
    if scheme in ("postgresql", "postgres"):
        from lrpipe.io.postgres import read_postgres

        return read_postgres(url, _one_statement(query), scratch)
    raise ConfigError("load.database: this is not a postgresql:// or sqlite:/// URL.", "Correct it.")


def _variable(found: re.Match[str]) -> str:
    """Return a variable's value. As a user, a password or an option it is escaped, so that any character is safe."""
    name, before, after = found[1], found.string[: found.start()], found.string[found.end() :]
    if name not in os.environ:
        raise ConfigError(f"load.database: the environment variable {name} is not set.", "Set it and run again.")
    if before.startswith("postgres") and re.search(r"[?&]\w+=[^&]*$", before):
        return quote(os.environ[name], safe="")
    if re.fullmatch(r"postgres[\w+]*://[^/]*", before) and re.match(r"[^/]*@", after):
        return quote(os.environ[name], safe=":")  # the first colon parts user and password, and later ones are plain
    return os.environ[name]


def _one_statement(query: str) -> str:
    """Return the query without the semicolons and comments at its end, so that it can stand inside another."""
    end = max((token.end() for token in tokens(query) if token[0] != ";"), default=0)
    return query[:end]
