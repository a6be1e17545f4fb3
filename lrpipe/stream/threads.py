"""Work on several cores, with results in order and few of them waiting."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import polars as pl
from threadpoolctl import ThreadpoolController

A = TypeVar("A")
T = TypeVar("T")


def in_order(submit: Callable[[A], Any], items: Iterable[A], window: int) -> Iterator[Any]:
    """The results of futures, of which at most `window` are outstanding."""
    pending: deque[Future[Any]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            del item
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _blas() -> Any:
    """BLAS's own threads would only fight these for the cores."""
    return ThreadpoolController()


def thread_map(function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
    threads = min(pl.thread_pool_size(), 4)  # each holds a batch, so more would cost memory
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        yield from in_order(lambda item: pool.submit(function, item), items, threads + 1)
