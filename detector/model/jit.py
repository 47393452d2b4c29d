"""How the kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

_entries: list[Any] = []


def compiled(function: Function) -> Function:
    """A part of the kernel. Only other compiled code can call it, and division by zero gives inf or NaN."""
    return numba.njit(function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)


def entry(function: Function) -> Function:
    """A way into the kernel from Python, compiled at its first call and cached on disk where that is possible."""
    # numba notices a change to the entry's own file only, so the cache's name carries a digest of them all.
    function.__qualname__ += "_" + _source_digest()
    try:
        dispatcher = numba.njit(function, cache=True, nogil=True, no_cfunc_wrapper=True)
    except RuntimeError:  # no cache folder is writable
        dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True)
    _entries.append(dispatcher)
    return dispatcher


def on_compile(callback: Callable[[], None]) -> None:
    """Call `callback` whenever an entry is not in the cache and is about to be compiled."""

    class Listener(event.Listener):
        def on_start(self, happened: event.Event) -> None:
            if happened.data["dispatcher"] in _entries:
                callback()

        def on_end(self, happened: event.Event) -> None:
            pass

    event.register("numba:compile", Listener())


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).with_name("kernel").rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
