"""Files and standard input, one after another, as one stream."""

import os
import time
from collections.abc import Iterator, Sequence
from itertools import accumulate

from detector.config import STANDARD_STREAM, Config
from detector.decode.record import path_as_text
from detector.model.actions import Silence
from detector.sources.files import FileReader
from detector.state.marks import Part
from detector.stream import End, Step, Stream


def is_file(path: str) -> bool:
    """Whether an input can be read again, as a pipe cannot."""
    return path != STANDARD_STREAM and os.path.isfile(path)


class FileFeed:
    """A feed that keeps nothing between runs. `paths` come from `files.expand`."""

    ready = True
    committed_at: float | None = None
    aborts, excused_until = 0, 0.0
    resumed = False
    """Whether some of the input was passed over, since an earlier run had read it."""

    def __init__(self, paths: Sequence[str], config: Config) -> None:
        self.paths, self.config = paths, config
        self.stream = Stream(config.inputs, config.model)
        self._reader: FileReader | None = None
        sizes = [0, *accumulate(map(os.path.getsize, paths))] if all(map(is_file, paths)) else [0]
        self._starts, self._total = dict(zip(paths, sizes, strict=False)), sizes[-1]
        self._start = 0
        self._steps = self._all_steps()

    def streams(self) -> Sequence[Stream]:
        return [self.stream]

    def lag(self) -> dict[tuple[str, int], int]:
        return {}

    def poll(self) -> list[tuple[Stream, Step]] | None:
        step = next(self._steps, None)
        return None if step is None else [(self.stream, step)]

    def checkpoint(self, final: bool) -> None:
        """There is nowhere to save."""

    def progress(self) -> float | None:
        """The share of the input's bytes that has been read, or None for a pipe."""
        if self._reader is None or not self._total:
            return None
        return (self._start + self._reader.progress()) / self._total

    def _all_steps(self) -> Iterator[Step]:
        for number, path in enumerate(self.paths, 1):
            yield from self._read(path)
            if self.config.inputs.key_by_file or number == len(self.paths):
                yield End(self._source(path))

    def _read(
        self, path: str, skip: int = 0, size: int | None = None, parts: list[Part] | None = None
    ) -> Iterator[Step]:
        """Each step has been taken by the time the next is asked for."""
        self._reader = FileReader(path, self.config.inputs, self._source(path), skip, size, parts)
        self._start = self._starts.get(path, 0)
        is_live, heard, heard_at = not is_file(path), self.stream.blindness.heard, time.monotonic()
        for messages in self._reader:
            if len(messages.offsets):
                yield messages
            if heard != self.stream.blindness.heard:
                heard, heard_at = self.stream.blindness.heard, time.monotonic()
            elif is_live:
                yield Silence(time.monotonic() - heard_at)

    def _source(self, path: str) -> str | None:
        return path_as_text(path) if len(self.paths) > 1 else None
