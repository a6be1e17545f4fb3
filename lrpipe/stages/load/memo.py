"""One kind of result for each file, kept in the cache for as long as the file gives the same rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from pydantic import TypeAdapter

from lrpipe.io.cache import Cache
from lrpipe.io.pruning import Days
from lrpipe.numeric import Array
from lrpipe.stages.load.loaded import Loaded
from lrpipe.stream.partition import Origin


class _Entry(NamedTuple):
    days: Days | None  # of all the file's rows, in the window's column
    in_window: Days | None  # those of them that the window held
    facts: str


_ENTRY = TypeAdapter(_Entry)


class Recalled(NamedTuple):
    facts: str
    arrays: Callable[[], dict[str, Array] | None]  # returns None if they have been lost since


@dataclass(frozen=True)
class Memo:
    loaded: Loaded
    cache: Cache
    settings: str  # all that the result depends on, beside how the rows were loaded

    def _key(self, origin: Origin) -> str:
        return f"{self.loaded.source.identity(origin)} {self.loaded.settings} {self.settings}"

    def _in_window(self, days: Days | None) -> Days | None:
        return self.loaded.window.overlap(days) if self.loaded.window else None

    def recall(self, origin: Origin) -> Recalled | None:
        """Return a file's result, if it was kept and the window still holds the same part of the file."""
        key = self._key(origin)
        if (content := self.cache.facts(key)) is None:
            return None
        entry = _ENTRY.validate_json(content)
        if entry.in_window != self._in_window(entry.days):
            return None
        return Recalled(entry.facts, partial(self.cache.arrays, key, content))

    def keep(self, origin: Origin, days: Days | None, facts: str, arrays: Mapping[str, Array]) -> None:
        self.cache.put(self._key(origin), _ENTRY.dump_json(_Entry(days, self._in_window(days), facts)), arrays)
