"""Faster start-up for the processes that lrpipe owns. Never used in a caller's Python process."""

import sys


class _Hidden:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def hide(*names: str) -> None:
    """Make packages look uninstalled.

    pandera and MLflow import pandas and its like whenever they are present, which takes as long as a
    small run does. Both support running without them.
    """
    sys.meta_path.insert(0, _Hidden(names))
