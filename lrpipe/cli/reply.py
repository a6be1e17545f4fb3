"""The one JSON document that `--json` prints."""

import json
from collections.abc import Mapping
from typing import Any


class Reply:
    """Holds a command's document until the command has ended, so that an error can still join it."""

    def __init__(self) -> None:
        self._document: dict[str, Any] = {}

    def hold(self, facts: Mapping[str, Any]) -> None:
        """Add keys to the document, in place of any with the same names."""
        from pydantic_core import to_jsonable_python

        self._document |= to_jsonable_python(facts, inf_nan_mode="null")  # JSON has no NaN

    def send(self) -> None:
        """Print the document, if there is one."""
        document, self._document = self._document, {}
        if document:
            print(json.dumps(document, indent=2, ensure_ascii=False), flush=True)


reply = Reply()
