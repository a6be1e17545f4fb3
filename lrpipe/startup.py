"""Faster start-up and cheaper memory for the processes that lrpipe owns, and never for a caller's Python process.

docs/performance.md has what each of these gains.
"""

import ctypes
import gc
import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

_GLIBC_TRIM_THRESHOLD, _GLIBC_MMAP_THRESHOLD, _GLIBC_ARENA_MAX = -1, -3, -8


def tune() -> None:
    """Set up the process before NumPy and Polars load. One batch's memory should serve the next: new pages are slow."""
    pools = 1 + (os.cpu_count() or 1) // 8
    gc.set_threshold(500_000)  # imports make many objects and no garbage
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin on the cores that are reading
    # This is Polars' allocator. Pages that it has done with would otherwise count as ours for another second.
    os.environ.setdefault("_RJEM_MALLOC_CONF", f"narenas:{pools},lg_extent_max_active_fit:20,muzzy_decay_ms:0")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_GLIBC_ARENA_MAX, pools)
        mallopt(_GLIBC_MMAP_THRESHOLD, 2**25)
        mallopt(_GLIBC_TRIM_THRESHOLD, 2**27)
    sys.meta_path.insert(0, _BeforeScipy())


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


class _BeforeScipy:
    """SciPy fetches every name that NumPy lists, which imports three large packages that it does not use.

    So they are taken off the lists just before. They can still be imported and used as ever, from any thread.
    """

    def find_spec(self, name: str, *_: object) -> None:
        if name == "scipy":
            numpy, unused = import_module("numpy"), {"f2py", "ma", "testing"}
            listed = [each for each in dir(numpy) if each not in unused]
            vars(numpy).update(__all__=[each for each in numpy.__all__ if each not in unused], __dir__=lambda: listed)


def skip_mlflow_gateway() -> None:
    """Let MLflow's stores import a constant from `mlflow.gateway` without the web framework behind that package.

    The package only passes on two functions of its `utils`. This stand-in does the same, by an ordinary import.
    """
    mlflow = find_spec("mlflow")
    spec = mlflow and PathFinder.find_spec("mlflow.gateway", mlflow.submodule_search_locations)
    if spec:
        package = sys.modules[spec.name] = module_from_spec(spec)
        vars(package)["__getattr__"] = _from_gateway_utils


def _from_gateway_utils(name: str) -> Any:
    if name not in ("get_gateway_uri", "set_gateway_uri"):
        raise AttributeError(name)
    return getattr(import_module("mlflow.gateway.utils"), name)
