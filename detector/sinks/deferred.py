"""Holding output back until it is committed."""

from detector.pipeline import Sink
from detector.records import Output


class Deferred:
    """For a sink that cannot take anything back, such as a counter or a pager."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._held: list[Output] = []

    def write(self, output: Output) -> None:
        self._held.append(output)

    def release(self) -> None:
        held, self._held = self._held, []
        for output in held:
            self._sink.write(output)

    def drop(self) -> None:
        self._held = []
