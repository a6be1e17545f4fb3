"""How values, names and numbers are spelt in messages and reports."""

import difflib
import json
import math
import re
from collections.abc import Iterable
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# SPACE is filled in with the white space, if any, that ends a password.
_URL_PASSWORD = r"(://[^\s:/]*):(?!\$\{\w+\}@)(?:[^SPACE/]*|(?!\d+/)[^SPACE@]*)@"
_URL_USER_TOKEN = re.compile(r"(https?://)[^\s/]*@")
_URL_TOKEN = re.compile(
    r"(?i)(?<=[?&])[\w-]*(?:password|pwd|token|secret|signature|sig|credential|key)=(?!\$\{)[^&\s\"']*&?"
)


def without_secrets(text: str) -> str:
    """Return the text with passwords and tokens taken out of its URLs. `${NAME}` placeholders stay."""
    is_one_url = re.fullmatch(r"[\w+]+://.*", text)  # so its password may hold spaces
    text = re.sub(_URL_PASSWORD.replace("SPACE", "" if is_one_url else r"\s"), r"\1@", text)
    return _URL_TOKEN.sub("", _URL_USER_TOKEN.sub(r"\1", text))


def shown(path: Path) -> str:
    """Return the path as a message names it: relative to the working folder, if it is inside that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def quoted(value: object) -> str:
    """Return the value as text in double quotes, cut to 80 characters."""
    text = str(value)
    return json.dumps(text if len(text) <= 80 else text[:77] + "...", ensure_ascii=False)


def listed(values: Iterable[object], most: int = 8) -> str:
    """Return the first `most` values, quoted and joined by commas, and a count of any others."""
    texts = [quoted(value) for value in values]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,204 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def not_read(names: Iterable[str]) -> str:
    """Return the sentence that names the files in the data's folder that were not read."""
    return f"Passed over in the data's folder: {listed(names)}."


def suggestion(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the choice nearest the word, or "" if none is near."""
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" Did you mean {quoted(close[0])}?" if close else ""


def first_line(error: BaseException) -> str:
    """Return the first line of a library's error, which leaves out its advice for programmers."""
    text = getattr(error, "strerror", None) or str(error).strip() or type(error).__name__
    return text.splitlines()[0].rstrip(".")[:300]


def printable(text: object) -> str:
    """Return the text with control characters spelt out, so that they can neither drive a terminal nor break XML."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def figure(value: float | None, digits: int = 4) -> str:
    """Return a number for people to read: whole digits in full, and no exponent unless it is very large or small."""
    if value is None or math.isnan(value):
        return "–"
    if isinstance(value, int) or 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value + 0.0:.{digits}g}"  # adding zero turns −0.0 into 0.0
