"""Bounding the calls of kafka-python that have no timeout, or that go wrong when theirs runs out."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_background(call: Callable[[], object]) -> Future[object]:
    """A daemon thread, unlike a pool's, lets the process exit while the call hangs."""
    outcome: Future[object] = Future()

    def attempt() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return outcome
