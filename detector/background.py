"""Calls on a thread of their own: for another core, or to bound those of a library that has no timeout that works."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

T = TypeVar("T")


def in_background(call: Callable[[], T]) -> Future[T]:
    """A daemon thread, unlike a pool's, lets the process exit while the call hangs."""
    outcome: Future[T] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return outcome


def within(seconds: float, call: Callable[[], T]) -> T:
    """The call's result. Raises TimeoutError, and leaves the call to itself, if it takes longer."""
    return in_background(call).result(seconds)


def at_best(seconds: float, call: Callable[[], object]) -> None:
    """For closing a client, which may fail or hang while its broker does."""
    wait([in_background(call)], seconds)
