"""Faster start-up and cheaper memory for the processes that lrpipe owns. Never used in a caller's Python process."""

import ctypes
import gc
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_GLIBC_TRIM_THRESHOLD, _GLIBC_MMAP_THRESHOLD, _GLIBC_ARENA_MAX = -1, -3, -8


def tune() -> None:
    """Before NumPy and Polars load. Above all, one batch's memory should serve the next: new pages are slow."""
    pools = 1 + (os.cpu_count() or 1) // 8
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin on the cores that are reading
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{pools},lg_extent_max_active_fit:20")  # Polars' allocator
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_GLIBC_ARENA_MAX, pools)
        mallopt(_GLIBC_MMAP_THRESHOLD, 2**25)
        mallopt(_GLIBC_TRIM_THRESHOLD, 2**27)
    defer("numpy.f2py", "numpy.ma", "numpy.testing")  # which SciPy imports and does not use


class _Hidden:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.names:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def hide(*names: str) -> None:
    """Make packages look uninstalled.

    pandera and MLflow import pandas and its like whenever they are present, which takes as long as a
    small run does. Both support running without them.
    """
    sys.meta_path.insert(0, _Hidden(names))


class _OnDemand(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def attribute(name: str) -> Any:
            del vars(module)["__getattr__"]
            SourceFileLoader.exec_module(self, module)
            return getattr(module, name)

        vars(module)["__getattr__"] = attribute


class _Deferred:
    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names

    def find_spec(self, name: str, path: Sequence[str] | None, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.names else None
        if spec and spec.origin and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _OnDemand(name, spec.origin)
        return spec


def defer(*names: str) -> None:
    """Run these packages' own code only once something is asked of them. Their submodules import without it."""
    sys.meta_path.insert(0, _Deferred(names))
