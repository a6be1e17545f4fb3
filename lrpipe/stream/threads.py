"""Work on several cores, with results in order and few of them waiting."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

import polars as pl
from threadpoolctl import ThreadpoolController

A = TypeVar("A")
T = TypeVar("T")

_LIMITING_BLAS = threading.Lock()
_THIS_THREAD = threading.local()


def in_order(submit: Callable[[A], Any], items: Iterable[A], window: int) -> Iterator[Any]:
    """Yield the result of the future `submit(item)` for each item, in order, with at most `window` outstanding."""
    pending: deque[Future[Any]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            del item  # so that its memory is freed as soon as its task ends
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _blas() -> Any:
    """Return the controller of BLAS's own threads, which would only compete with the pool's for the cores."""
    return ThreadpoolController()


@contextmanager
def _blas_on_one_thread() -> Iterator[None]:
    """Hold BLAS to one thread, unless another map already does.

    The count belongs to the whole process. A second map would find it at 1, and put that back once the first ended.
    """
    if not _LIMITING_BLAS.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _LIMITING_BLAS.release()


def thread_map(function: Callable[[A], T], items: Iterable[A]) -> Iterator[T]:
    """Yield `function(item)` for each item, in order, computed on up to four threads.

    A lone item needs no pool. Nor does a map within another's task, whose threads already fill the cores.
    """
    rest = iter(items)
    waiting = deque(islice(rest, 2))
    is_alone = len(waiting) < 2
    every = chain((waiting.popleft() for _ in range(len(waiting))), rest)  # which lets go of each item as it passes
    if is_alone or getattr(_THIS_THREAD, "is_worker", False):
        yield from map(function, every)
        return
    threads = min(pl.thread_pool_size(), 4)  # each holds a batch, so more would cost memory
    with _blas_on_one_thread(), ThreadPoolExecutor(threads, initializer=_become_worker) as pool:
        yield from in_order(lambda item: pool.submit(function, item), every, threads + 1)


def _become_worker() -> None:
    _THIS_THREAD.is_worker = True
