"""How values, names and numbers are spelt in messages and reports."""

import difflib
import json
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

_URL = re.compile(r"""(\b[\w+]+://\S*[^\s.,:;)'"])""")  # without the punctuation of the sentence around it
_PLACEHOLDER = r"\$\{\w+\}"
_HOST = rf"(?:\[[\w:.%]+\]|[^@/?;:,]*)(?::(?:\d+|{_PLACEHOLDER}))?"
# What can follow a login: hosts, a path and options. An @ can stand only among options that follow a path.
_AFTER_LOGIN = re.compile(rf"{_HOST}(?:,{_HOST})*(?:[/?;][^@]*|/[^@?]*\?\w+=.*)?")
_OBJECT_STORES = ("s3", "s3a", "gs", "az", "abfs", "abfss")
_SECRET_NAME = r"[\w-]*(?:password|passwd|pwd|token|secret|signature|sig|credential|key)"
# In an object's key ? is a wildcard, unless it follows a file's extension or starts several options or a secret one.
_OBJECT_OPTIONS = re.compile(rf"(?i)\?(?:{_SECRET_NAME}=|[\w-]+=[^&]*&[\w-]+=)|(?<=\.csv)\?\w+=|(?<=\.parquet)\?\w+=")
_SAFE_OPTION = re.compile(
    rf"(?i)[\w-]+={_PLACEHOLDER}|{_PLACEHOLDER}|(?:"
    r"host|hostaddr|port|dbname|user|service|passfile|options|application_name|client_encoding|connect_timeout"
    r"|target_session_attrs|load_balance_hosts|keepalives\w*|tcp_user_timeout|channel_binding|require_auth"
    r"|gssencmode|krbsrvname|sslmode|sslcert|sslkey|sslrootcert|sslcrl|sslsni|sslnegotiation|ssl_m\w+_protocol_version"
    r"|ssl_ca|ssl_cert|ssl_key|charset|unix_socket|driver|encrypt|trustservercertificate|trusted_connection"
    r"|mode|cache|immutable|timeout|uri|check_same_thread)=.*"
)
# A library's message may hold a URL's options without the URL, and a connection string has no URL at all.
_STRAY_SECRET = re.compile(
    rf"(?i)(?:(?<=[?&;]){_SECRET_NAME}|\b(?:password|passwd|pwd))=(?!\$\{{)(?:'[^']*'|[^&\s\"']*)&?"
)


def without_secrets(text: str) -> str:
    """Return the text with only the parts of its URLs that are known to be safe. `${NAME}` placeholders stay."""
    if re.fullmatch(r"[\w+]+://.*", text):  # it is one URL, so its password may hold spaces
        return _safe_url(text)
    if "://" not in text and re.fullmatch(r"[\w.-]+:[^/\s]\S*@\S+", text):  # one URL that lacks its scheme
        return _safe_url(f"://{text}").removeprefix("://")
    parts = _URL.split(text)  # the URLs are at the odd places
    return "".join(_safe_url(part) if at % 2 else _STRAY_SECRET.sub("", part) for at, part in enumerate(parts))


def login_of(url: str) -> str:
    """Return the `user:password@` of a URL, or "" if it has none. The password may hold any character, unescaped."""
    scheme, _, rest = url.partition("://")
    authority = re.split(r"[/?]", rest)[0]
    if ":" not in authority or (scheme.lower().startswith("http") and re.fullmatch(_HOST, authority)):
        return authority[: authority.rfind("@") + 1]
    ends = [0, *(found.end() for found in re.finditer("@", rest))]
    return rest[: next((end for end in ends if _AFTER_LOGIN.fullmatch(rest, end)), ends[-1])]


def _safe_url(url: str) -> str:
    scheme, _, rest = url.partition("://")
    login = login_of(url)
    rest = rest.removeprefix(login)
    if scheme.lower() in _OBJECT_STORES:
        found = _OBJECT_OPTIONS.search(rest)
    elif rest.startswith("/"):  # a file, whose name may hold any character
        found = re.search(r"\?[\w-]+=", rest)
    else:
        found = re.search(r"\?|[;#&][\w-]+=", rest)
    if found:
        start = found.start()
        options = [each for each in re.split("[&;]", rest[start + 1 :]) if _SAFE_OPTION.fullmatch(each)]
        rest = rest[: start + 1] + "&".join(options) if options else rest[:start]
    return f"{scheme}://{_safe_login(scheme, login)}{rest}"


def _safe_login(scheme: str, login: str) -> str:
    if not login or re.fullmatch(rf"([^:]*:)?{_PLACEHOLDER}@", login):
        return login
    if scheme.lower().startswith("http"):  # where a token can stand in the user's place
        return ""
    return login.removesuffix("@").partition(":")[0] + "@"


def shown(path: Path) -> str:
    """Return the path as a message names it: relative to the working folder, if it is inside that."""
    text, here = str(path), os.getcwd()
    return "." if text == here else text.removeprefix(os.path.join(here, ""))


def quoted(value: object) -> str:
    """Return the value as text in double quotes, cut to 80 characters."""
    text = without_secrets(str(value))  # first, since a URL that is cut may no longer show where its password ends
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
    return without_secrets(text.splitlines()[0]).rstrip(".")[:300]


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
