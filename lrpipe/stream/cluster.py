"""An existing Dask cluster in place of this process's threads. Workers read their own partitions."""

import logging
import operator
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from importlib import import_module
from typing import Any, TypeVar
from weakref import WeakSet

from lrpipe.errors import ConfigError, LrpipeError
from lrpipe.stream.batch import Batch
from lrpipe.stream.partition import Partition
from lrpipe.stream.stream import Executor, map_partitions
from lrpipe.stream.threads import in_order
from lrpipe.version import VERSION
from lrpipe.wording import first_line

T = TypeVar("T")

CONNECT_SECONDS = 5
NO_WORKER_SECONDS = 60  # time for a worker that died to be started again
_BUNDLE_ROWS = 1_000_000  # small partitions are sent together, so that a task outweighs its overhead


def _work(task: Callable[[Batch], T], partitions: tuple[Partition, ...], merge: bool) -> list[T]:
    """Return the task's result for each batch of a bundle, or with `merge` a list of only their sum."""
    results = map_partitions(task, partitions)
    if not merge:
        return list(results)
    first = next(results, None)
    if first is None:
        return []
    return [reduce(operator.add, results, first)]


def bundles(partitions: tuple[Partition, ...], workers: int) -> Iterator[tuple[Partition, ...]]:
    """Yield runs of neighbouring partitions, each to be one Dask task, aiming at four or more for each worker."""
    bundle_rows = min(_BUNDLE_ROWS, sum(partition.rows for partition in partitions) // (4 * workers))
    start = rows = 0
    for end, partition in enumerate(partitions, 1):
        rows += partition.rows or bundle_rows  # a partition of unknown size fills its bundle
        if rows >= bundle_rows or end == len(partitions):
            yield partitions[start:end]
            start, rows = end, 0


@contextmanager
def connected(address: str | None) -> Iterator[Executor | None]:
    """Yield an executor on the Dask cluster at the address, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        distributed = import_module("distributed")
    except ImportError:
        raise ConfigError("--cluster needs Dask.", "Install lrpipe with its dask extra.") from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        problem = f"no Dask scheduler answered at {address} ({first_line(error)})."
        raise LrpipeError(problem, "Check the address, or leave out --cluster.") from error
    with client:
        workers = _check_workers(client, address)

        def execute(task: Callable[[Batch], T], partitions: tuple[Partition, ...], merge: bool) -> Iterator[T]:
            futures: WeakSet[Any] = WeakSet()  # weak, so that workers may forget the results that were taken

            # A lost worker's bundle is computed again elsewhere, and each bundle's result is taken once.
            def submit(bundle: tuple[Partition, ...]) -> Any:
                future = client.submit(_work, task, bundle, merge, pure=False)
                futures.add(future)
                return future

            try:
                with _while_there_are_workers(client, futures, address):
                    for results in in_order(submit, bundles(partitions, workers), 2 * workers + 1):
                        yield from results
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                problem = f"the cluster at {address} could not finish the work ({first_line(error)})."
                raise LrpipeError(problem, "Check its scheduler and its workers' logs, then run again.") from error

        yield execute


@contextmanager
def _while_there_are_workers(client: Any, futures: Iterable[Any], address: str) -> Iterator[None]:
    """Cancel the futures, and raise an error, if the cluster stays without workers. Dask itself would wait for ever."""
    finished, deserted = threading.Event(), threading.Event()

    def watch() -> None:
        last_seen = time.monotonic()
        while not finished.wait(1):
            with suppress(Exception):  # if the scheduler is lost, the block hears of it from its own futures
                if client.nthreads():
                    last_seen = time.monotonic()
                elif time.monotonic() - last_seen > NO_WORKER_SECONDS:
                    deserted.set()
                    client.cancel(list(futures))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except Exception as error:
        if not deserted.is_set():
            raise
        problem = f"the cluster at {address} has had no workers for {NO_WORKER_SECONDS} seconds."
        raise LrpipeError(problem, "See in their logs why they stopped, start some, and run again.") from error
    finally:
        finished.set()


def _check_workers(client: Any, address: str) -> int:
    """Return the number of worker threads, having checked that every worker runs this version of lrpipe."""

    def version() -> str:  # nested, so that it is sent whole and runs where lrpipe is missing
        import importlib.util

        found = importlib.util.find_spec("lrpipe")
        return str(importlib.import_module("lrpipe.version").VERSION) if found else "not installed"

    versions = client.run(version)
    if not versions:
        raise LrpipeError(f"the cluster at {address} has no workers.", "Start some, or leave out --cluster.")
    for worker, theirs in versions.items():
        if theirs != VERSION:
            problem = f"lrpipe is {VERSION} here, but {theirs} on the worker {worker}."
            raise LrpipeError(problem, "Install the same version everywhere.")
    return int(sum(client.nthreads().values()))
