"""What the readers of SQLite and PostgreSQL share."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import polars as pl

from lrpipe.errors import DataError
from lrpipe.io.spilled import Spiller
from lrpipe.io.table import Table
from lrpipe.stream.threads import in_order

NAME = "load.query"


def refusal(reason: str) -> DataError:
    return DataError(f"the query failed: {reason}.", "Check load.database and load.query.")


def spilled(frames: Iterable[pl.DataFrame], scratch: Path, prepare: Callable[[pl.DataFrame], pl.DataFrame]) -> Spiller:
    """Return the prepared frames set aside. That is done on another thread, while the driver fetches the next."""
    spiller = Spiller(scratch)
    with ThreadPoolExecutor(1) as pool:
        for _ in in_order(lambda frame: pool.submit(lambda: spiller.add(prepare(frame))), frames, window=4):
            pass
    return spiller


def interruptibly(read: Callable[[], Table]) -> Table:
    """Return what `read` does. A driver holds its thread until rows come, so it gets one that a signal can abandon."""
    outcome: Future[Table] = Future()

    def work() -> None:
        try:
            outcome.set_result(read())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result()
