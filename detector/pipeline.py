"""The one loop: source, decode, model, sinks, checkpoint."""

import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from detector.records import Output
from detector.stream import Step, Stream


class Feed(Protocol):
    """Where records come from, and how progress through them is kept."""

    def streams(self) -> Sequence[Stream]:
        """The streams that this process owns now, restored and ready."""

    def lag(self) -> dict[tuple[str, int], int]:
        """Unread records by topic and partition, as last seen. Does no I/O."""

    def poll(self) -> Iterable[tuple[Stream, Step]] | None:
        """The next steps, perhaps none, after at most about a second; or None at the end of the input."""

    def checkpoint(self, final: bool) -> None:
        """Every step polled so far is in the sinks. Save progress if it is due, and always if `final`."""


class Sink(Protocol):
    """Where output goes. Metrics and the closing summary are sinks too."""

    def write(self, output: Output) -> None:
        """Take the part of the output that this sink is for."""


def run(
    feed: Feed,
    sinks: Sequence[Sink],
    stop: threading.Event,
    beat: Callable[[], None] = lambda: None,
    is_saved: bool = True,
) -> None:
    """Work until the input ends or `stop` is set. `beat` is called on every turn, idle or not.

    Unless the streams are saved, a stop is their end, so their half-built rows are scored.
    """

    def take(steps: Iterable[tuple[Stream, Step]]) -> None:
        for stream, step in steps:
            output = stream.step(step)
            for sink in sinks:
                sink.write(output)

    while not stop.is_set() and (steps := feed.poll()) is not None:
        take(steps)
        feed.checkpoint(final=False)
        beat()
    if stop.is_set() and not is_saved:
        take((stream, step) for stream in feed.streams() for step in stream.cut_short())
    feed.checkpoint(final=True)
