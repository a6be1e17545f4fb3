"""Column names: users' own, and the ones that lrpipe adds to a frame."""

import re
from collections.abc import Collection, Iterable, Sequence

import polars as pl

from lrpipe.config.base import tidy
from lrpipe.errors import DataError
from lrpipe.wording import listed, quoted, suggestion

# A row's id is its file's number, then its position among that file's rows.
ROW = "\x1frow"
POSITION_BITS = 40
POSITION = 2**POSITION_BITS - 1
# The block of the training rows that a row is in, or HELD_OUT.
FOLD = "\x1fblock"
HELD_OUT = -1
# Where a rejected row is in its file, and why it failed.
LINE = "\x1fline"
REASON = "\x1freason"


def label(name: str) -> str:
    """The name that a column has inside a frame. Polars takes `*` and `^...$` as patterns."""
    return f"\x1e{name}" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def column(frame: pl.DataFrame, name: str) -> pl.Series:
    return frame.get_column(label(name))


def folded(name: str) -> str:
    return " ".join(tidy(name).casefold().split())


def named(header: Sequence[str]) -> list[str]:
    """A column with no name gets the one that pandas would give it."""
    names = [tidy(name) for name in header]
    return [name or f"Unnamed: {at}{'.1' * (f'Unnamed: {at}' in names)}" for at, name in enumerate(names)]


def is_row_label(name: str) -> bool:
    """Whether a column is the index that pandas or R saved with a table."""
    return bool(re.fullmatch(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__", name))


def find_columns(names: Iterable[str], header: Sequence[str], file: str, hint: str = "") -> dict[str, int]:
    """Where each name is in a header. Letter case counts only where it tells two columns apart."""
    exact: dict[str, int] = {}
    loose: dict[str, list[int]] = {}
    for at, name in enumerate(named(header)):
        if exact.setdefault(name, at) != at:
            raise DataError(
                f"{file}: the header has a duplicate column, {quoted(name)}, as fields {exact[name] + 1} and {at + 1}.",
                "Rename or remove one of them.",
            )
        loose.setdefault(folded(name), []).append(at)
    found, problems = {}, []
    for name in names:
        places = [exact[name]] if name in exact else loose.get(folded(name), [])
        if len(places) == 1:
            found[name] = places[0]
        elif places:
            problems.append(f"{file}: {quoted(name)} could be any of {listed(header[at] for at in places)}.")
        elif f"/{name}=" in file:
            problems.append(
                f"{file}: {quoted(name)} is only in a folder's name, which adds no column. Store it in the files."
            )
        elif len(problems) < 20:
            problems.append(f"{file}: there is no column {quoted(name)}.{suggestion(name, exact)}")
    if problems:
        raise DataError("\n".join(problems), f"Its columns are {listed(exact, 20)}. {hint or 'Correct the name.'}")
    return found


def header_score(fields: Sequence[str], names: Iterable[str]) -> tuple[int, bool]:
    """How much a row looks like the header, as opposed to a title: by the config's names, then by width."""
    present = {folded(field) for field in fields} - {""}
    return sum(folded(name) in present for name in names), len(present) > 1


def free_name(name: str, taken: Collection[str], prefix: str) -> str:
    """The name, with the prefix as often as it takes to differ from all that are taken."""
    while name in taken:
        name = prefix + name
    return name
