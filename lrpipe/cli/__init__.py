"""The command line: its exit codes, its signals and how it reports an error."""

import os
import signal
import sys
import traceback
from contextlib import suppress
from typing import NoReturn

from lrpipe.errors import LrpipeError
from lrpipe.startup import tune
from lrpipe.tracking.client import close_clients, warm_up
from lrpipe.wording import first_line, printable, without_secrets


def _stop(number: int, _: object) -> NoReturn:
    """Unwind, so that the run is marked as killed and its scratch files go."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    print("error: interrupted.", file=sys.stderr)
    raise SystemExit(128 + number)


def _report(message: str) -> None:
    print("error: " + "\n       ".join(map(printable, message.split("\n"))), file=sys.stderr)


def _exit_code() -> int:
    from lrpipe.cli.commands import app

    try:
        app(prog_name="lrpipe")
    except SystemExit as request:
        return request.code if isinstance(request.code, int) else 1
    except LrpipeError as error:
        _report(str(error))
        return error.exit_code
    except (OSError, MemoryError) as error:
        _report(without_secrets(f"{getattr(error, 'filename', None) or 'the system'}: {first_line(error)}."))
    except Exception as error:
        if os.environ.get("LRPIPE_DEBUG"):
            print(without_secrets(traceback.format_exc()), file=sys.stderr)
        advice = "Please report it, with what LRPIPE_DEBUG=1 prints."
        _report(without_secrets(f"a fault in lrpipe: {type(error).__name__}: {first_line(error)}.\n{advice}"))
    return 1


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    if sys.argv[1:2] == ["run"] and "--no-track" not in sys.argv:  # before even the arguments are parsed
        warm_up()
    tune()
    code = _exit_code()
    close_clients()
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)  # all is written, and taking the libraries down in order costs a tenth of a small run
