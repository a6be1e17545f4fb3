"""pandera's verdict on some values. No check of a value fails a row without it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any

import polars as pl

from lrpipe.errors import ConfigError
from lrpipe.wording import first_line, quoted

_PANDERA = threading.Lock()  # its configuration is global to the process


def config_check(name: str, argument: Any) -> Any:
    """Return pandera's check for a rule of the config."""
    from pandera.polars import Check

    build = getattr(Check, name)
    return build(**argument) if isinstance(argument, dict) else build(argument)


def failing(check: Any, library: str, values: pl.Series, doubted: pl.Series, column: str) -> pl.Series:
    """Return a mask of the values that pandera fails, among those that are doubted."""
    some = values.filter(doubted).alias("values")
    with _pandera_as_installed():
        _register(library)
        try:
            if library == "polars":
                passes = check(some.to_frame().lazy(), "values").check_output.collect().to_series()
            else:
                passes = pl.Series(
                    check(some.to_pandas(date_as_object=True)).check_output.to_numpy(dtype=bool, na_value=False)
                )
        except Exception as error:  # whatever the comparison itself raises
            problem = f"pandera could not run the check {check.name} on column {quoted(column)}: {first_line(error)}."
            raise ConfigError(problem, "Correct the check, or the column's dtype.") from error
    return doubted.clone().scatter(doubted.arg_true(), ~passes)


@cache
def _register(library: str) -> None:
    """pandera finds how to run its checks on a library's frames when it first validates one."""
    empty = pl.DataFrame({"values": [0]})
    import_module(f"pandera.{library}").DataFrameSchema().validate(empty if library == "polars" else empty.to_pandas())


@contextmanager
def _pandera_as_installed() -> Iterator[None]:
    """Variables in the environment can switch checks off, or choose a back end that misnumbers rows."""
    with _PANDERA:
        from pandera.config import CONFIG, ValidationDepth, config_context, set_config

        chosen = CONFIG.use_narwhals_backend
        set_config(use_narwhals_backend=False)
        try:
            with config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
                yield
        finally:
            set_config(use_narwhals_backend=chosen)
