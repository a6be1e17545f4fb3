"""Ctrl-C and SIGTERM, as an exception that unwinds the work so that its run is marked killed and its scratch goes."""

import os
import signal
import sys
import time

GRACE_SECONDS = 15  # for one step of tidying up, of which the longest is the farewell to MLflow
_REPEAT_SECONDS = 0.05


class Interrupted(BaseException):
    """Raised in the main thread when a signal asks the process to stop."""


class Signals:
    """Raises `Interrupted` at the first signal, and again on a timer until the command has ended.

    Once is not enough, since Python discards what is raised in a finaliser, such as a generator that is being closed.
    """

    def __init__(self) -> None:
        self.exit_code: int | None = None  # set by the first signal
        self.command_has_ended = False
        self._deadline = 0.0

    def listen(self) -> None:
        sys.unraisablehook = _show_unless_interrupted
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._on_signal)

    def _on_signal(self, number: int, _: object) -> None:
        if self.exit_code is None:
            self.exit_code, self._deadline = 128 + number, time.monotonic() + GRACE_SECONDS
            signal.signal(signal.SIGALRM, self._on_signal)
            signal.setitimer(signal.ITIMER_REAL, _REPEAT_SECONDS, _REPEAT_SECONDS)
        is_overdue = time.monotonic() > self._deadline
        if self.command_has_ended:
            if is_overdue:  # the last words are stuck, as in a pipe that nobody reads
                os._exit(self.exit_code)
        elif is_overdue or not _is_tidying_up():
            self._deadline = time.monotonic() + GRACE_SECONDS
            raise Interrupted


def _is_tidying_up() -> bool:
    """Return whether the main thread is in an `except`, a `finally` or an `__exit__` that an interruption led to."""
    error = sys.exception()
    while error is not None and not isinstance(error, Interrupted):
        error = error.__context__
    return error is not None


def _show_unless_interrupted(discarded: "sys.UnraisableHookArgs") -> None:
    if discarded.exc_type is not Interrupted:
        sys.__unraisablehook__(discarded)
