"""The command line: its exit codes, and how it reports an error."""

import os
import sys
import traceback
from typing import NamedTuple, NoReturn

from lrpipe.cli.outlets import Outlet, open_outlets
from lrpipe.cli.reply import reply
from lrpipe.cli.signals import Signals
from lrpipe.errors import ConfigError, LrpipeError
from lrpipe.startup import tune
from lrpipe.tracking.client import close_clients, warm_up
from lrpipe.wording import first_line, printable, without_secrets


class _Failure(NamedTuple):
    """How a command failed. `--json` prints this as `error`."""

    message: str
    exit_code: int = LrpipeError.exit_code
    kind: str = LrpipeError.__name__


def _run_command() -> None:
    # MLflow is slow to load, so it starts before even the arguments are parsed.
    if sys.argv[1:2] in (["run"], ["evaluate"]) and "--no-track" not in sys.argv:
        warm_up()
    tune()
    from typer import TyperException

    from lrpipe.cli.commands import app

    try:
        app(prog_name="lrpipe", standalone_mode=False)
    except TyperException as error:
        command = error.ctx.command_path if getattr(error, "ctx", None) else "lrpipe"  # type: ignore[attr-defined]
        raise ConfigError(error.format_message(), f"See how to call it with: {command} --help") from None


def _failure_from(error: BaseException) -> _Failure:
    if isinstance(error, LrpipeError):
        return _Failure(str(error), error.exit_code, type(error).__name__)
    if isinstance(error, OSError | MemoryError):
        return _Failure(without_secrets(f"{getattr(error, 'filename', None) or 'the system'}: {first_line(error)}."))
    if os.environ.get("LRPIPE_DEBUG"):
        print(without_secrets(traceback.format_exc()), file=sys.stderr)
    advice = "Please report it, with what LRPIPE_DEBUG=1 prints."
    return _Failure(without_secrets(f"a fault in lrpipe: {type(error).__name__}: {first_line(error)}.\n{advice}"))


def _outcome(signals: Signals) -> _Failure | None:
    """Run the command, and return how it failed, if it did. A signal outranks any error that it caused."""
    failure = None
    try:
        try:
            signals.listen()
            _run_command()
        finally:
            signals.command_has_ended = True
    except BaseException as error:
        failure = _failure_from(error)
    return _Failure("interrupted.", signals.exit_code, "Interrupted") if signals.exit_code else failure


def _lost_output(outlets: list[Outlet]) -> _Failure | None:
    sys.stdout.flush()
    for outlet in outlets:
        if outlet.failure:
            problem = f"cannot write to {outlet.title}: {first_line(outlet.failure)}."
            return _Failure(f"{problem}\nThe work itself is done. Free some space, or send {outlet.title} elsewhere.")
    return None


def _report(failure: _Failure) -> None:
    lines = [printable(line) for line in failure.message.split("\n")]
    print("error: " + "\n       ".join(lines), file=sys.stderr)
    if "--json" in sys.argv:  # the arguments may never have been parsed
        reply.hold({"error": failure._asdict() | {"message": "\n".join(lines)}})
        reply.send()


def main() -> NoReturn:
    outlets = open_outlets()
    failure = _outcome(Signals())
    if not failure:
        reply.send()
        failure = _lost_output(outlets)
    if failure:
        _report(failure)
    close_clients()
    # All is written, and taking the libraries down in order costs a tenth of a small run.
    os._exit(failure.exit_code if failure else 0)
