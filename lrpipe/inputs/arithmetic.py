"""A formula rewritten so that Polars computes what someone who knows SQL expects.

Left to itself, Polars takes 1.0 for a decimal and divides it to six digits, lets integers wrap round, and ranks NaN
above every number. So decimals become floats, integers are widened as far as their result could need, and a NaN
becomes null before anything but more arithmetic sees it. It would also compare a date with
a bare number, count the time between two dates in microseconds, ignore the zone of a time in quotes, and spell a
whole float with `.0`. Only what these need is parsed, and the rest is passed on as it is.
"""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from lrpipe.config.settings import Dialect
from lrpipe.inputs.dates import read_dates
from lrpipe.sql import tokens

TypeOf = Callable[[str], pl.DataType | None]  # None for a part that is not an expression by itself

_BEFORE_A_VALUE = {"not", "when", "distinct", "from", "in", "between", "like", "ilike", "regexp", "rlike"}
_TYPED_LITERALS = {"date", "time", "timestamp", "datetime", "interval"}
_PASS_NAN_ON = {
    "abs",
    "sqrt",
    "cbrt",
    "exp",
    "ln",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
}
_MAKE_NAN = {"power", "pow", "log", "mod", "cast", "try_cast", "cot", "sind", "cosd", "tand", "cotd", "asind", "acosd"}
_COMPARISONS = {"=", "==", "<>", "!=", "<", "<=", ">", ">=", "<=>", "between", "in"}
_TEXT_TYPES = {"text", "varchar", "string", "char"}
_NUMBER_TYPES = {"int", "integer", "smallint", "bigint", "hugeint", "real", "float", "double", "numeric", "decimal"}
_OF_NUMBERS = (_PASS_NAN_ON - {"abs"}) | {"round", "floor", "ceil", "ceiling", "trunc", "sign"}
_LONG_BITS = 100  # of a whole number of 30 digits


class DateAgainstNumber(Exception):
    """A formula compares a date with this number."""


@dataclass(frozen=True)
class _Value:
    sql: str
    is_float: bool = False  # whether it is known to be
    may_be_nan: bool = False
    bits: int | None = None  # of an integer whose size is known better than from its type
    members: tuple["_Value", ...] = ()  # of a list in brackets


def exact_sql(sql: str, type_of: TypeOf) -> str:
    """Return the rewritten formula. `type_of` gives the type of any part of it."""
    return _Rewriter(sql, type_of).expression(until=()).sql


class _Rewriter:
    def __init__(self, sql: str, type_of: TypeOf) -> None:
        self._tokens = deque((token.lastgroup, token[0]) for token in tokens(sql))
        self._type_of = type_of

    def _next_is(self, *texts: str) -> bool:
        return bool(self._tokens) and self._tokens[0][1].lower() in texts

    def _take(self) -> str:
        return self._tokens.popleft()[1] if self._tokens else ""

    def expression(self, until: tuple[str, ...]) -> _Value:
        """Read values, and the words and marks between them, up to one of `until`."""
        parts: list[_Value] = []
        while self._tokens and not self._next_is(")", "]"):
            if not self._next_is(*_BEFORE_A_VALUE):
                parts.append(self._sum())
                if not self._tokens or self._next_is(")", "]", *until):
                    break
            parts.append(_Value(self._take()))
        if len(parts) == 1:
            return parts[0]
        self._compare_dates(parts)
        self._count_days(parts)
        self._spell_numbers(parts)
        members = tuple(parts[::2]) if all(part.sql == "," for part in parts[1::2]) else ()
        return _Value(" ".join(self._without_nan(part) for part in parts), members=members)

    def _compare_dates(self, parts: list[_Value]) -> None:
        """Rewrite, in place, what a date is compared with, and a length of time that a number is."""
        for at, operator in enumerate(part.sql.lower() for part in parts):
            if operator in _COMPARISONS and 0 < at < len(parts) - 1:
                left = at - 2 if parts[at - 1].sql.lower() == "not" else at - 1
                for right in [at + 1, at + 3] if operator == "between" and at + 3 < len(parts) else [at + 1]:
                    for date, other in ((left, right), (right, left)):
                        if self._type_of(parts[date].sql) in (pl.Date, pl.Datetime):
                            parts[other] = self._as_date(parts[other])
                        elif any(map(self._is_number, parts[date].members or parts[date : date + 1])):
                            parts[other] = self._as_days(parts[other])

    def _is_number(self, value: _Value) -> bool:
        return (dtype := self._type_of(value.sql)) is not None and dtype.is_numeric()

    def _as_days(self, value: _Value) -> _Value:
        """Return a length of time as a number of days, and any other value as it is."""
        if not isinstance(dtype := self._type_of(value.sql), pl.Duration):
            return value
        a_day = 86_400 * {"ms": 10**3, "us": 10**6, "ns": 10**9}[dtype.time_unit]
        return _Value(f"(CAST({value.sql} AS BIGINT) / {a_day}e0)", is_float=True)

    def _in_days_beside_numbers(self, values: list[_Value]) -> list[_Value]:
        return list(map(self._as_days, values)) if any(map(self._is_number, values)) else values

    def _count_days(self, parts: list[_Value]) -> None:
        """Rewrite, in place, the lengths of time that are cast to a number, or that a case may give in place of one."""
        words = [part.sql.lower().partition("(")[0] for part in parts]
        for at, word in enumerate(words[1:-1], 1):
            if word == "as" and words[at + 1] in _NUMBER_TYPES:
                parts[at - 1] = self._as_days(parts[at - 1])
        results = [at + 1 for at, word in enumerate(words[:-1]) if word in ("then", "else")]
        for at, value in zip(results, self._in_days_beside_numbers([parts[at] for at in results]), strict=True):
            parts[at] = value

    def _as_date(self, value: _Value) -> _Value:
        """Return a date in quotes as its column's cells were read: in UTC, and from any spelling with one meaning."""
        if value.members:
            return _Value(f"({', '.join(self._as_date(each).sql for each in value.members)})")
        quoted = re.fullmatch(r"(?i)\(*(?:timestamp )?'([^']*)'\)*", value.sql)
        if quoted and (moment := read_dates(pl.Series([quoted[1]]), Dialect())[0]):
            literal = f"'{str(moment).removesuffix(' 00:00:00')}'"
            return _Value(f"({literal})" if value.sql.startswith("(") else literal)
        if self._is_number(value):
            raise DateAgainstNumber(value.sql)
        return value

    def _spell_numbers(self, parts: list[_Value]) -> None:
        """Rewrite, in place, the numbers that are joined to text or cast to it."""
        words = [part.sql.lower().partition("(")[0] for part in parts]
        for at, word in enumerate(words[1:-1], 1):
            if word == "||" or (word == "as" and words[at + 1] in _TEXT_TYPES):
                parts[at - 1] = self._as_text(parts[at - 1])
            if word == "||":
                parts[at + 1] = self._as_text(parts[at + 1])

    def _as_text(self, value: _Value) -> _Value:
        if not self._as_number(value).is_float:
            return value
        number = f"({self._without_nan(value)})"
        whole = f"CAST(TRY_CAST({number} AS BIGINT) AS TEXT)"
        return _Value(f"COALESCE(CASE WHEN {number} = floor({number}) THEN {whole} END, CAST({number} AS TEXT))")

    def _sum(self) -> _Value:
        value = self._product()
        while self._next_is("+", "-"):
            value = self._operation(value, self._take(), self._product())
        return value

    def _product(self) -> _Value:
        value = self._signed()
        while self._next_is("*", "/", "//", "%"):
            value = self._operation(value, self._take(), self._signed())
        return value

    def _signed(self) -> _Value:
        if self._next_is("+", "-"):
            sign, value = self._take(), self._signed()
            return replace(value, sql=f"{sign} {value.sql}")
        value = self._atom()
        while self._next_is("::"):
            self._take()
            value = self._as_text(value) if self._next_is(*_TEXT_TYPES) else value
            value = self._as_days(value) if self._next_is(*_NUMBER_TYPES) else value
            value = _Value(f"{self._without_nan(value)}::{self._take()}", may_be_nan=True)
            if self._next_is("precision"):
                value = replace(value, sql=f"{value.sql} {self._take()}")
            if self._next_is("("):
                value = replace(value, sql=value.sql + self._atom().sql)
        return value

    def _atom(self) -> _Value:
        kind, text = self._tokens.popleft() if self._tokens else (None, "")
        if kind == "number" and text.isdigit():
            return _Value(text, bits=int(text).bit_length())
        if kind == "number":
            return _Value(text if "e" in text.lower() else f"{text}e0", is_float=True)
        if text in ("(", "["):
            inner = self.expression(until=())
            return replace(inner, sql=f"{text}{inner.sql}{self._take()}")
        if text.lower() == "case":
            return _Value(f"{text} {self._without_nan(self.expression(until=('end',)))} {self._take()}")
        if text.lower() in _TYPED_LITERALS and self._tokens and self._tokens[0][0] == "text":
            return _Value(f"{text} {self._take()}")
        return self._call(text) if kind == "word" and self._next_is("(") else _Value(text)

    def _call(self, function: str) -> _Value:
        name, arguments = function.lower(), []
        while self._take() in ("(", ","):
            arguments.append(self.expression(until=(",",)))
        if name in _OF_NUMBERS:
            arguments = list(map(self._as_days, arguments))
        arguments = self._in_days_beside_numbers(arguments)
        if name in ("concat", "concat_ws"):
            arguments = [self._as_text(each) for each in arguments]
        texts = [each.sql if name in _PASS_NAN_ON else self._without_nan(each) for each in arguments]
        if name in ("power", "pow"):
            texts = [f"CAST({text} AS DOUBLE)" for text in texts]
        return _Value(f"{function}({', '.join(texts)})", may_be_nan=name in _PASS_NAN_ON | _MAKE_NAN)

    def _operation(self, left: _Value, operator: str, right: _Value) -> _Value:
        if operator != "*" and not (operator == "/" and self._is_number(right)):  # which scale a length of time
            left, right = self._in_days_beside_numbers([left, right])
        left, right = self._as_number(left), self._as_number(right)
        if left.bits is None or right.bits is None or operator == "/":
            is_float = (left.is_float and right.is_float) and operator != "//"
            return _Value(f"{left.sql} {operator} {right.sql}", is_float, may_be_nan=True)
        sums = max(left.bits, right.bits) + 1
        bits = {"+": sums, "-": sums, "*": left.bits + right.bits}.get(operator, left.bits)
        if bits > 127:
            return _Value(f"CAST({left.sql} AS DOUBLE) {operator} {right.sql}", is_float=True)
        if bits > 31 and operator in ("+", "-", "*"):
            left = _Value(f"CAST({left.sql} AS {'HUGEINT' if bits > 63 else 'BIGINT'})")
        return _Value(f"{left.sql} {operator} {right.sql}", bits=bits)

    def _as_number(self, value: _Value) -> _Value:
        """Return an operand with what its type tells, and a decimal as an integer or a float."""
        if value.is_float or (value.bits is not None and (value.bits < 64 or not value.sql.isdigit())):
            return value
        dtype = self._type_of(value.sql)
        if isinstance(dtype, pl.Decimal) and dtype.scale:
            return _Value(f"CAST({value.sql} AS DOUBLE)", is_float=True)
        if isinstance(dtype, pl.Decimal):
            return _Value(f"CAST({value.sql} AS HUGEINT)", bits=value.bits or _LONG_BITS)
        if dtype is not None and dtype.is_integer():
            return replace(value, bits=min(int(str(dtype).rpartition("Int")[2]), _LONG_BITS))
        return replace(value, is_float=dtype is not None and dtype.is_float())

    def _without_nan(self, value: _Value) -> str:
        if value.may_be_nan and self._as_number(value).sql == value.sql and self._as_number(value).is_float:
            return f"NULLIF({value.sql}, CAST('NaN' AS DOUBLE))"
        return value.sql
