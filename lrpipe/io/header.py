"""A table's header: which row it is, and where the config's columns are in it."""

import re
from collections.abc import Iterable, Sequence

from lrpipe.config.base import tidy
from lrpipe.errors import DataError
from lrpipe.wording import listed, quoted, suggestion

TITLE_LINES = 50  # the header is looked for among this many

_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")


def folded(name: str) -> str:
    """Return a name without what people vary: its letter case and its spacing."""
    return " ".join(tidy(name).casefold().split())


def named(header: Sequence[str]) -> list[str]:
    """Return the header's names. A column with none gets the one that pandas would give it."""
    names = [tidy(name) for name in header]
    for at, name in enumerate(names):
        if not name:
            names[at] = f"Unnamed: {at}.1" if f"Unnamed: {at}" in names else f"Unnamed: {at}"
    return names


def is_row_label(name: str) -> bool:
    """Return whether a column is the index that pandas or R saved with a table."""
    return bool(re.fullmatch(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__", name))


def is_units_row(fields: Sequence[str | None]) -> bool:
    """Return whether a row holds no number. A row of data is never passed over, as when a new file has no units row."""
    return not any(_NUMBER.fullmatch((field or "").strip()) for field in fields)


def is_full_row(fields: Sequence[str], width: int) -> bool:
    """Return whether a row is shaped like one of data, and not like a note under the table."""
    return sum(bool(field.strip()) for field in fields) > max(width / 2, 1) and not is_units_row(fields)


def header_score(fields: Sequence[str], names: Iterable[str]) -> tuple[int, bool]:
    """Return how much a row looks like the header, as opposed to a title: by the config's names, then by width."""
    present = {folded(field) for field in fields} - {""}
    return sum(folded(name) in present for name in names), len(present) > 1


def refuse_headerless(header: Sequence[str], names: Sequence[str], table: str) -> None:
    """Refuse a first row of values. Years may be names, where the config has one of the row's."""
    numbers = [field for field in header if _NUMBER.fullmatch(field.strip())]
    if 2 * len(numbers) >= len(header) and names and not header_score(header, names)[0]:
        raise DataError(
            f"{table} has no header: its first row holds values, such as {listed(numbers, 3)}.",
            f"Add a first row with the columns' names, among them {listed(names, 3)}.",
        )


def refuse_duplicates(header: Sequence[str], table: str) -> None:
    places: dict[str, int] = {}
    for at, name in enumerate(named(header)):
        if places.setdefault(name, at) != at:
            where = f"fields {places[name] + 1} and {at + 1}"
            raise DataError(
                f"{table}: the header has a duplicate column, {quoted(name)}, as {where}.",
                "Rename or remove one of them.",
            )


class Header:
    """Finds columns by name. Letter case counts only where it tells two of them apart."""

    def __init__(self, fields: Sequence[str]) -> None:
        self.names = named(fields)
        self._exact = {name: at for at, name in enumerate(self.names)}
        self._loose: dict[str, list[int]] = {}
        for at, name in enumerate(self.names):
            self._loose.setdefault(folded(name), []).append(at)

    def places(self, name: str) -> list[int]:
        """Return the places of the columns that a name could mean."""
        return [self._exact[name]] if name in self._exact else self._loose.get(folded(name), [])

    def find(self, names: Iterable[str], table: str, hint: str = "Correct the name.") -> dict[str, int]:
        """Return where each name is, or refuse those that name no column or several."""
        found, problems = {}, []
        for name in names:
            places = self.places(name)
            if len(places) == 1:
                found[name] = places[0]
            elif places:
                problems.append(f"{table}: {quoted(name)} could be any of {listed(self.names[at] for at in places)}.")
            elif len(problems) < 20:
                problems.append(f"{table}: there is no column {quoted(name)}.{suggestion(name, self.names)}")
        if problems:
            raise DataError("\n".join(problems), f"Its columns are {listed(self.names, 20)}. {hint}")
        return found
