"""What kind of values a column holds.

Its cells vote, and the votes of batches add up. The first rows give a guess, with which a run starts. Each batch is
then checked against that guess, and if any disagrees, the votes of all the rows are counted and the run starts again.
So the kind is always the one that all the rows give, in whatever order they come.
"""

from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from lrpipe import unstable
from lrpipe.config.rules import Kind
from lrpipe.config.settings import Dialect
from lrpipe.inputs.cells import convert, is_missing
from lrpipe.inputs.dates import looks_like_date, read_dates
from lrpipe.inputs.spellings import SPELT_NUMBER

Votes = Counter[str]

LONG = 2**53  # from here up, a float cannot tell neighbouring whole numbers apart
_PADDED = r"^\s*0[0-9]{2}"
_KNOWN_WORDS, _KNOWN_BYTES = 5000, 100_000  # the most that a guess remembers of a column, and of one batch
_ONLY_MARKS = r"^[[:punct:] –—−…•·€£¥]+$"


class WrongGuess(Exception):
    """Some rows disagree with what the first ones suggested."""


def native_kind(dtype: pl.DataType, is_exact: bool) -> Kind:
    """Return the kind of values that are stored with a type. Whole numbers are floats unless they must stay exact."""
    if is_exact and (dtype.is_integer() or (isinstance(dtype, pl.Decimal) and not dtype.scale)):
        return "long" if dtype in (pl.UInt64, unstable.Int128, unstable.UInt128, pl.Decimal) else "int"
    if dtype.is_numeric() or dtype == pl.Duration or dtype == pl.Null:
        return "float"
    if dtype in (pl.Date, pl.Datetime):
        return "datetime"
    return "bool" if dtype == pl.Boolean else "str"


def written(text: pl.Series, dialect: Dialect) -> pl.Series:
    """Return the cells that do not mean missing, without spaces around them."""
    return text.filter(~is_missing(text, dialect)).str.strip_chars()


def lossless_kind(cells: pl.Series, dialect: Dialect) -> Kind:
    """Return the kind that holds all of some written text, and from which its spelling can be had again."""
    if cells.str.contains(r"^(0|-?[1-9][0-9]{0,17})$").all():
        return "int"
    if cells.str.contains(r"^(0|-?[1-9][0-9]{0,29})$").all():
        return "long"
    if cells.str.contains(r"^-?(0|[1-9][0-9]{0,14})(\.0|\.[0-9]*[1-9])?$").all():
        return "float"
    is_dates = cells.str.contains(r"^\d{4}[-/]\d\d[-/]\d\d").all() or dialect.date_format
    return "datetime" if is_dates and not read_dates(cells, dialect).null_count() else "str"


@dataclass(frozen=True)
class Label:
    """A key or a declared category. Its text stays text, unless a formula or a rule looks at its value."""

    is_compared: bool = False

    def votes(self, cells: pl.Series, is_untyped: bool, dialect: Dialect) -> Votes:
        if cells.null_count() == len(cells):
            return Counter()
        if cells.dtype != pl.String:
            return Counter([native_kind(cells.dtype, is_exact=True)])
        if not self.is_compared:
            return Counter(["str"])
        if (text := written(cells, dialect)).is_empty():
            return Counter()
        kind = lossless_kind(text, dialect)
        return Counter([kind if is_untyped or kind == "datetime" else "str"])

    def kind(self, votes: Votes) -> Kind | None:
        """Return the one kind that holds every batch's values, or None if there were none."""
        kinds: tuple[Kind, ...] = ("int", "float", "datetime", "bool")
        if self.is_compared and "long" in votes and {*votes} <= {"int", "long"}:
            return "long"
        if self.is_compared and {*votes} == {"int", "float"}:
            return "float"
        return next((kind for kind in kinds if {*votes} == {kind}), "str") if votes else None


@dataclass(frozen=True)
class Value:
    """Any other column. Its kind is that of at least half of its written cells, so that a bad cell stays one."""

    is_compared: bool = False  # whether a formula or a rule looks at it, so that long whole numbers must stay exact
    is_number: bool = False  # whether the config needs numbers, even where the file says text
    may_be_code: bool = False  # whether the config leaves open that it holds codes such as 02139
    may_be_date: bool = True

    def votes(self, cells: pl.Series, is_untyped: bool, dialect: Dialect) -> Votes:
        if cells.dtype == pl.String:
            return self._text_votes(cells, is_untyped or self.is_number, dialect)
        count, kind = cells.count(), native_kind(cells.dtype, is_exact=True)
        if not count:
            return Counter() if cells.dtype == pl.Null else Counter([f"empty {native_kind(cells.dtype, False)}"])
        votes = Counter(
            {"written": count, {"bool": "truths", "datetime": "dates", "str": "words"}.get(kind, "numbers"): count}
        )
        if self.is_compared and kind in ("int", "long"):
            votes.update(whole=count, long=int(has_long_numbers(cells.cast(pl.Float64))))
        return votes

    def _text_votes(self, cells: pl.Series, may_be_numbers: bool, dialect: Dialect) -> Votes:
        text = written(cells, dialect)
        if text.is_empty():  # words for "missing" leave a column empty, unless it tells two of them apart
            return Counter(f"only {word}" for word in set(cells.str.strip_chars()) - {"", None})
        numbers = text.cast(pl.Float64, strict=False)
        votes = Counter({"marks": len(text)})
        if numbers.null_count():
            text = text.filter(~text.str.contains(_ONLY_MARKS))  # a dash or a question mark has no vote
        votes["written"] = len(text)
        if self.may_be_date and (numbers.null_count() or dialect.date_format):
            votes["dates"] = int(looks_like_date(text, dialect).sum())
        if not may_be_numbers:
            return votes
        if numbers.null_count():
            is_number = convert(text, "float", dialect)[0].is_not_null() | text.str.contains(SPELT_NUMBER)
            votes.update(
                numbers=int(is_number.sum()), truths=int(text.str.to_lowercase().is_in(["true", "false"]).sum())
            )
        else:
            votes["numbers"] = len(text)
        if self.is_compared or self.may_be_code:
            whole = text.filter(text.str.contains(r"^[-+]?[0-9]{1,30}$"))
            votes.update(whole=len(whole), long=int(has_long_numbers(whole.cast(pl.Float64, strict=False))))
            votes.update({f"{length} digits": 1 for length in whole.str.len_bytes().unique()})
            votes["padded"] = int(whole.str.contains(_PADDED).sum())
        return votes

    def kind(self, votes: Votes) -> Kind | None:
        """Return the kind that the votes give, or None if they are of empty cells."""
        cells = votes["written"]
        if not cells:
            return "str" if votes["marks"] or sum(key.startswith("only ") for key in votes) > 1 else None
        if votes["truths"] == cells:
            return "bool"
        if 2 * votes["dates"] >= cells:
            return "datetime"
        if 2 * votes["numbers"] < cells or (self.could_be_codes(votes) and votes["padded"]):
            return "str"
        return "long" if self.is_compared and votes["long"] and votes["whole"] == votes["numbers"] else "float"

    def could_be_codes(self, votes: Votes) -> bool:
        """Return whether the cells so far are all digits of one length, as postcodes are and months are not."""
        lengths = [key for key in votes if key.endswith(" digits")]
        is_even = len(lengths) <= 1 and lengths not in (["1 digits"], ["2 digits"])
        return self.may_be_code and is_even and votes["whole"] == votes["written"]


Use = Label | Value


def kind_of(use: Use, votes: Votes) -> Kind:
    """Return the kind that the votes give. An empty column has the kind that it is stored as, if any."""
    stored: tuple[Kind, ...] = ("datetime", "bool", "str")
    empty: Kind = "str" if isinstance(use, Label) else "float"
    return use.kind(votes) or next((kind for kind in stored if votes[f"empty {kind}"]), empty)


def has_long_numbers(values: pl.Series) -> bool:
    return bool((values.abs() >= LONG).any())


@dataclass(frozen=True)
class Guess:
    """A column's kind as its first rows give it."""

    use: Use
    kind: Kind
    could_be_codes: bool  # whether a late 02139 would make it text
    # Cells that have been found to be words, in typed and in untyped files. A category's come again in every batch.
    _words: dict[bool, set[str | None]] = field(default_factory=dict, repr=False, compare=False)

    @staticmethod
    def of(use: Use, votes: Votes) -> "Guess":
        return Guess(use, kind_of(use, votes), isinstance(use, Value) and use.could_be_codes(votes))

    @property
    def needs_the_text(self) -> bool:
        """Whether a reader's own parsing would hide what could disprove it."""
        return self.could_be_codes or isinstance(self.use, Label)

    def check_text(self, cells: pl.Series, distinct: pl.Series, is_untyped: bool, dialect: Dialect) -> None:
        """Raise `WrongGuess` unless a batch's cells, which were taken for text, agree."""
        if isinstance(self.use, Label):  # any one cell of text settles a label
            return
        words = self._words.setdefault(is_untyped, set())
        is_few = distinct.dtype == pl.String and distinct.estimated_size() <= _KNOWN_BYTES
        if is_few and words.issuperset(distinct):
            return
        votes = self.use.votes(distinct, is_untyped, dialect)
        if votes["numbers"] or votes["dates"] or votes["truths"]:
            self._vote(cells, is_untyped, dialect)
        elif is_few and len(words) < _KNOWN_WORDS:
            words.update(distinct)

    def check_values(self, cells: pl.Series, values: pl.Series, is_untyped: bool, dialect: Dialect) -> None:
        """Raise `WrongGuess` unless a batch's cells, which were converted to `values`, agree."""
        if self.kind == "float" and self.use.is_compared and is_untyped and has_long_numbers(values):
            raise WrongGuess  # a reader may have parsed them already, so only the text can tell
        is_plain = isinstance(self.use, Value) and self.kind != "long" and is_untyped and cells.dtype == pl.String
        if is_plain and values.null_count() == cells.null_count():
            if self.could_be_codes and cells.str.contains(_PADDED).any():
                raise WrongGuess
        else:
            self._vote(cells, is_untyped, dialect)

    def _vote(self, cells: pl.Series, is_untyped: bool, dialect: Dialect) -> None:
        if self.use.kind(self.use.votes(cells, is_untyped, dialect)) not in (None, self.kind):
            raise WrongGuess
