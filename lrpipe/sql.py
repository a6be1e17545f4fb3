"""SQL text as tokens, for formulas and for queries."""

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?\*/)
    | (?P<text>[eE]'(?:[^'\\]|''|\\.)*'|[xXbB]?'(?:[^']|'')*'|\$(?P<tag>\w*)\$.*?\$(?P=tag)\$)
    | (?P<name>"(?:[^"]|"")*"|`[^`]*`)
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))
    | (?P<word>\w+)
    | (?P<mark>::|//|\|\||->>?|\^@|[<>=!]*~+\*?|[<>=!]+|\S)""",
    re.VERBOSE | re.DOTALL,
)


def tokens(sql: str) -> Iterator[re.Match[str]]:
    """Yield each token but the comments. Its `lastgroup` says what kind it is."""
    return (token for token in _TOKEN.finditer(sql) if token.lastgroup != "comment")


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
