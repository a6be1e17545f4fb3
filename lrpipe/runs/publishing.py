"""Putting a finished run's folder in its place, which other jobs may be writing to as well."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from lrpipe.errors import DataError
from lrpipe.runs import files
from lrpipe.runs.atomic import publish
from lrpipe.runs.record import Record, as_json, earlier_run, has_passed, read_record, write_record


@dataclass(frozen=True)
class Saved:
    folder: Path
    copy: Path  # of the files that go to MLflow, which no other job can replace
    record: Record

    def with_record(self, record: Record) -> "Saved":
        """Return it with a newer record. The folder gets that too, unless another run has taken its place."""
        write_record(self.copy, record)
        with _locked(self.folder.parent), suppress(DataError):
            if read_record(self.folder)["id"] == record["id"]:
                write_record(self.folder, record)
        return Saved(self.folder, self.copy, record)


@contextmanager
def _locked(parent: Path) -> Iterator[None]:
    """Keep other jobs from replacing the runs in a folder. The lock is on the folder itself, so it leaves no file."""
    descriptor = os.open(parent, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _copied(folder: Path, scratch: Path) -> Path:
    return shutil.copytree(folder, scratch / "for-mlflow", ignore=lambda *_: files.PRIVATE)


def save(staged: Path, target: Path, record: Record) -> Saved:
    """Move a run to its folder. One that has failed never replaces a model that passed, and goes to `DIR.failed`."""
    (staged / files.RECORD).write_text(as_json(record), encoding="utf-8")
    copy = _copied(staged, staged.parent)
    with _locked(target.parent):
        earlier = earlier_run(target, record)
        if earlier and not has_passed(record) and _is_worth_more(earlier, record):
            target = target.with_name(f"{target.name}.failed")
            earlier_run(target, record)
        for name in files.CARRIED:
            if (target / name).exists():
                shutil.copy(target / name, staged)
        publish(staged, target, staged.parent)
    return Saved(target, copy, record)


def _is_worth_more(earlier: Record, failed: Record) -> bool:
    if "evaluated" in failed:  # nothing is scored from an evaluation, and its latest news is what counts
        return False
    return has_passed(earlier) or (earlier["status"], failed["status"]) == ("finished", "failed")


def reopen(folder: Path, scratch: Path) -> Saved:
    """Return a run that was saved earlier."""
    read_record(folder)  # refuses any other folder before it is copied
    with _locked(folder.parent):
        return Saved(folder, _copied(folder, scratch), read_record(folder))
