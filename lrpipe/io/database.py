"""A query's result. It is read once, as Arrow and with the database's own types, by a read-only connection."""

from pathlib import Path

from lrpipe.errors import ConfigError
from lrpipe.io.table import Table
from lrpipe.sql import tokens
from lrpipe.variables import expanded


def open_query(database: str, query: str, scratch: Path) -> Table:
    url = expanded(database, "load.database")
    scheme = url.partition("://")[0].partition("+")[0]
    if scheme == "sqlite":
        from lrpipe.io.sqlite import read_sqlite

        return read_sqlite(url, _one_statement(query), scratch)
    if scheme in ("postgresql", "postgres"):
        from lrpipe.io.postgres import read_postgres

        return read_postgres(url, _one_statement(query), scratch)
    raise ConfigError("load.database: this is not a postgresql:// or sqlite:/// URL.", "Correct it.")


def _one_statement(query: str) -> str:
    """Return the query without the semicolons and comments at its end, so that it can stand inside another."""
    end = max((token.end() for token in tokens(query) if token[0] != ";"), default=0)
    return query[:end]
