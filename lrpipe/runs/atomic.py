"""Writing that happens whole or not at all, even when the process is killed."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from lrpipe.errors import LrpipeError
from lrpipe.wording import first_line

_PREFIX = ".lrpipe-"


@contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    """A hidden working folder on the same disk as `parent`, so that its files can be renamed into place."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        _clear_abandoned(parent)
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        try:
            with FileLock(folder / "lock"):
                (folder / "started").touch()
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    except OSError as error:
        raise LrpipeError(
            f"cannot write in {parent}: {first_line(error)}.",
            "Free some space, fix the permissions or choose another --out. Earlier results are untouched.",
        ) from error


def _clear_abandoned(parent: Path) -> None:
    """Remove what killed processes left. A live one holds its folder's lock."""
    for started in parent.glob(f"{_PREFIX}*/started"):
        with suppress(OSError), FileLock(started.with_name("lock"), timeout=0):
            for kept in started.parent.glob("replaced/*"):
                if not (parent / kept.name).exists():
                    kept.rename(parent / kept.name)
            shutil.rmtree(started.parent)


def publish(staged: Path, target: Path, scratch: Path) -> None:
    """Move a finished folder into place. The folder that it replaces is put back if the move is cut short."""
    aside = scratch / "replaced" / target.name
    aside.parent.mkdir(exist_ok=True)
    try:
        with suppress(FileNotFoundError):
            target.rename(aside)
        staged.rename(target)
    finally:
        if aside.exists() and not target.exists():
            aside.rename(target)


@contextmanager
def whole_file(target: Path, beside: Path | None = None) -> Iterator[Path]:
    """A path to write, which becomes `target` only if the block finishes."""
    with scratch_in(beside or target.parent) as scratch:
        staged = scratch / "staged"
        yield staged
        os.replace(staged, target)
