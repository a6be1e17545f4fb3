"""`load.derive` and `load.where`: Polars SQL that looks at one row at a time."""

import re
from datetime import date
from functools import cache, partial
from itertools import pairwise

import polars as pl

from lrpipe import unstable
from lrpipe.errors import ConfigError, DataError
from lrpipe.inputs.arithmetic import DateAgainstNumber, exact_sql
from lrpipe.sql import quoted_name, tokens
from lrpipe.wording import first_line

_PolarsFault = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_DATE_TEXT = re.compile(r"(?i)(?:(?:date|timestamp)\s*)?('\d{4}-\d\d-\d\d[^']*')")
_CLOCKS = ("now", "current_timestamp", "current_time", "localtimestamp", "localtime")
_NOT_ONE_VALUE = ("unnest", "columns")  # these make several rows, or several columns


def inputs_of(sql: str, key: str) -> list[str]:
    """Return the columns that a formula reads. `key` is its setting, for messages."""
    _refuse_known_mistakes(sql, key)
    try:
        expression = pl.sql_expr(sql)
        names = expression.meta.root_names()
    except _PolarsFault as error:
        problem = f"{key}: this is not a Polars SQL expression ({first_line(error)})."
        raise ConfigError(problem, _advice(str(error))) from None
    is_renamed = re.search(r'\.alias\("[^"]*"\)$', str(expression))  # Polars puts aliases inside date arithmetic too
    if is_renamed and not re.search(r"(?i)\sas\s+\S+\s*$", sql):
        problem = f"{key}: its last word, {expression.meta.output_name()}, would be passed over."
        raise ConfigError(problem, "Write every operator, as in 2 * x, and numbers in plain digits, as in 10000.")
    if any(name.startswith("_POLARS_TMP") for name in names):
        raise _not_row_wise(key)
    return list(dict.fromkeys(names))


def _refuse_known_mistakes(sql: str, key: str) -> None:
    if re.search(r"(?i)\blog\(\s*[\d.]+\s*,", sql):  # Polars takes the base last, and most databases first
        raise ConfigError(f"{key}: the order of log's arguments is in doubt.", "Write ln(x) / ln(10), or log10(x).")
    for word, following in pairwise(tokens(sql)):
        if word.lastgroup != "word":
            continue
        if following[0].startswith(".") and following.start() == word.end():
            name = re.split(r"[^\w.]", sql[word.start() :])[0]
            raise ConfigError(f"{key}: the name {name} holds a dot.", f"Put it in double quotes: {quoted_name(name)}.")
        if following[0] == "(" and word[0].lower() in _NOT_ONE_VALUE:
            problem = f"{key}: {word[0]} does not give one value for each row."
            raise ConfigError(problem, "Use one row's values, or compute the column beforehand.")


def _advice(error: str) -> str:
    if re.search(r"(?i)`log\(", error):
        return "Write ln(x) for the natural logarithm, or log10(x)."
    if "operator `^`" in error:
        return "Write power(x, 2) for a power."
    if "function" in error:
        return "docs/formulas.md lists the functions."
    return "Put text in single quotes, and odd column names in double quotes."


def compiled(sql: str, key: str, schema: pl.Schema) -> tuple[str, pl.DataType]:
    """Return the SQL that computes a formula on columns of these types, and the type of its result."""
    empty = pl.DataFrame(schema={name: schema[name] for name in inputs_of(sql, key) if name in schema})
    try:
        exact = exact_sql(sql, cache(partial(_type_of, empty)))
        if not _is_row_wise(exact, empty.schema):
            raise _not_row_wise(key)
        return exact, _select(empty, exact).dtype
    except DateAgainstNumber as error:
        advice = "Put a date in single quotes, as in '2024-01-31', or take a part of it, as in extract(year from d)."
        raise ConfigError(f"{key}: this compares a date with the number {error}.", advice) from None
    except _PolarsFault as error:
        raise ConfigError(
            f"{key}: {first_line(error)}.",
            "Check its columns' types. Codes such as 007, and months as text, need dtype: str in validate.columns.",
        ) from None


def _type_of(empty: pl.DataFrame, sql: str) -> pl.DataType | None:
    try:
        return next(iter(_query(empty, sql).collect_schema().dtypes()), None)
    except _PolarsFault:
        return None


def _is_row_wise(sql: str, schema: pl.Schema) -> bool:
    try:
        return unstable.is_row_separable(pl.sql_expr(sql))
    except pl.exceptions.ColumnNotFoundError:  # `in` needs the types, and then a date needs its literal marked
        return unstable.is_row_separable(pl.sql_expr(_DATE_TEXT.sub(r"DATE '2000-01-01'", sql)), schema)


def dated(sql: str, as_of: date) -> str:
    """Return a formula with the run's date in place of `current_date`."""
    for token in reversed([each for each in tokens(sql) if each[0].lower() == "current_date"]):
        rest = re.sub(r"^\s*\(\s*\)", "", sql[token.end() :])
        sql = f"{sql[: token.start()]}DATE '{as_of}'{rest}"
    return sql


def reads_the_clock(sql: str) -> bool:
    """Return whether a formula may give other values the next time that it runs, on the same date."""
    return any(token[0].lower() in _CLOCKS for token in tokens(sql))


def evaluate(frame: pl.DataFrame, sql: str, key: str, file: str) -> pl.Series:
    """Return a compiled formula's value for each row."""
    try:
        return _select(frame, sql)
    except _PolarsFault as error:
        problem = f"{file}: {key} failed ({first_line(error)})."
        raise DataError(problem, "Use try_cast, or a case, for the values that it cannot take.") from None


def _query(frame: pl.DataFrame, sql: str) -> pl.LazyFrame:
    # A query, unlike a bare expression, knows the types, and so compares a date with '2024-01-31'.
    return unstable.query_rows(frame, f"SELECT {sql}\nFROM rows")


def _select(frame: pl.DataFrame, sql: str) -> pl.Series:
    values = _query(frame, sql).collect(engine="in-memory").to_series()
    is_constant = len(values) == 1 and frame.height != 1
    return values.new_from_index(0, frame.height) if is_constant else values


def _not_row_wise(key: str) -> ConfigError:
    return ConfigError(
        f"{key}: this uses other rows, as an aggregate, a window or a subquery does.",
        "That would leak held-out rows into training. Use one row's values, or compute the column beforehand.",
    )
