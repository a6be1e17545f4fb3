"""`${NAME}` in a path or a URL, which stands for an environment variable."""

import os
import re
from functools import partial
from urllib.parse import quote

from lrpipe.errors import ConfigError


def expanded(text: str, setting: str) -> str:
    """Return the text with each variable's value in its place. `setting` is what messages call the text."""
    return re.sub(r"\$\{(\w+)\}", partial(_value, setting), text)


def _value(setting: str, found: re.Match[str]) -> str:
    """Return a variable's value. As a user, a password or an option it is escaped, so that any character is safe."""
    name, before, after = found[1], found.string[: found.start()], found.string[found.end() :]
    if name not in os.environ:
        raise ConfigError(f"{setting}: the environment variable {name} is not set.", "Set it and run again.")
    value = os.environ[name]
    if re.match(r"(?!sqlite)[\w+]+://", before) and re.search(r"[?&]\w+=[^&]*$", before):
        return quote(value, safe="")
    if re.fullmatch(r"[\w+]+://[^/]*", before) and re.match(r"[^/]*@", after):
        return quote(value, safe=":")  # the first colon parts user and password, and later ones are plain
    if not value:  # ${LAKE}/sales would become /sales
        raise ConfigError(f"{setting}: the environment variable {name} is empty.", "Set it and run again.")
    return value
