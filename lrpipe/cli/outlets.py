"""stdout and stderr that never raise, so that a closed pipe or a full device cannot cut a job short."""

import io
import os
import sys
from typing import Any


class Outlet(io.FileIO):
    """A standard stream that drops what it cannot write."""

    def __init__(self, descriptor: int, title: str) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.title = title
        self.failure: OSError | None = None  # why output that somebody wanted was lost

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except ConnectionError:  # the reader has left, as `head` does once it has enough
            return len(data)
        except OSError as error:
            self.failure = error
            return len(data)


def open_outlets() -> list[Outlet]:
    """Put outlets in place of stdout and stderr, and return them."""
    # A standard descriptor that is closed gets the null device. Otherwise the next file opened would take its number.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    outlets = [Outlet(1, "stdout"), Outlet(2, "stderr")]
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.BufferedWriter(each), "utf-8", "backslashreplace", line_buffering=True) for each in outlets
    )
    return outlets
