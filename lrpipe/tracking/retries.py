"""Waiting for a server that is slow, and asking again after one has stumbled.

MLflow repeats the HTTP requests that are safe to repeat. It does not repeat one that creates a run, a model or a
version, since the server may have done that before its reply was lost. Then the whole answer is made again, and it
looks for each thing before creating it.
"""

import time
from collections.abc import Callable
from typing import Any

from requests import PreparedRequest, RequestException, Response, Session
from urllib3.exceptions import ProtocolError

_MOST_ATTEMPTS = 8  # enough for each kind of thing that a run creates to fail once
_PAUSE_SECONDS = 1
_UNAVAILABLE = (502, 503, 504)


class Retries:
    """Watches every HTTP request of this process, since MLflow reports no progress and rewords the failures."""

    def __init__(self, working: Callable[[], None]) -> None:
        self._stumbled = False
        send = Session.send

        def watched(session: Session, request: PreparedRequest, **options: Any) -> Response:
            try:
                response = send(session, request, **options)
            except RequestException as error:
                self._stumbled |= isinstance(error.__context__, ProtocolError)  # the connection was dropped
                raise
            if response.status_code in _UNAVAILABLE:
                self._stumbled = True
            else:
                working()
            return response

        Session.send = watched  # type: ignore[method-assign, assignment]

    def answer(self, attempt: Callable[[bool], Any]) -> Any:
        """Return the result of `attempt`, which is told whether an earlier one may have done a part of the work."""
        for number in range(_MOST_ATTEMPTS - 1):
            self._stumbled = False
            try:
                return attempt(number > 0)
            except Exception:
                if not self._stumbled:
                    raise
            time.sleep(_PAUSE_SECONDS)
        return attempt(True)
