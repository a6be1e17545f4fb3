"""`load.derive` and `load.where`: Polars SQL that looks at one row at a time."""

import re

import polars as pl

from lrpipe.errors import ConfigError, DataError
from lrpipe.wording import first_line

_PolarsFault = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_DATE_TEXT = re.compile(r"(?i)(?:(?:date|timestamp)\s*)?('\d{4}-\d\d-\d\d[^']*')")


def inputs_of(sql: str, key: str) -> list[str]:
    try:
        names = pl.sql_expr(sql).meta.root_names()
    except _PolarsFault as error:
        problem = f"{key}: this is not a Polars SQL expression ({first_line(error)})."
        raise ConfigError(problem, "Put text in single quotes, and odd column names in double quotes.") from None
    if any(name.startswith("_POLARS_TMP") for name in names):
        raise _not_row_wise(key)
    return list(dict.fromkeys(names))


def check_formula(sql: str, key: str, schema: pl.Schema) -> pl.DataType:
    """The type of a formula's result."""
    try:
        if not _is_row_wise(sql, schema):
            raise _not_row_wise(key)
        return _select(pl.DataFrame(schema=schema), sql).dtype
    except _PolarsFault as error:
        raise ConfigError(
            f"{key}: {first_line(error)}.",
            "Check its columns' types. Codes such as 007 need dtype: str in validate.columns.",
        ) from None


def _is_row_wise(sql: str, schema: pl.Schema) -> bool:
    try:
        return pl.sql_expr(sql).meta.is_row_separable(schema=schema)
    except pl.exceptions.InvalidOperationError:  # outside a query, a date compares only with a marked literal
        return pl.sql_expr(_DATE_TEXT.sub(r"DATE '2000-01-01'", sql)).meta.is_row_separable(schema=schema)


def evaluate(frame: pl.DataFrame, sql: str, key: str, file: str) -> pl.Series:
    try:
        return _select(frame, sql)
    except _PolarsFault as error:
        problem = f"{file}: {key} failed ({first_line(error)})."
        raise DataError(problem, "Use try_cast, or a case, for the values that it cannot take.") from None


def _select(frame: pl.DataFrame, sql: str) -> pl.Series:
    # A query, unlike a bare expression, knows the types, and so compares a date with '2024-01-31'.
    query = pl.SQLContext(rows=frame, eager=False).execute(f"SELECT {sql}\nFROM rows")
    values = query.collect(engine="in-memory").to_series()
    return values if len(values) == frame.height else values.new_from_index(0, frame.height)


def _not_row_wise(key: str) -> ConfigError:
    return ConfigError(
        f"{key}: this uses other rows, as an aggregate, a window or a subquery does.",
        "That would leak held-out rows into training. Use one row's values, or compute the column beforehand.",
    )
