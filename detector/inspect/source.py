"""The source that is inspected. Guessing takes several readings of it, each under other settings."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from detector.config import Config
from detector.config.kafka import is_kafka
from detector.config.mqtt import is_mqtt
from detector.decode.parser import Parser
from detector.decode.record import Framing
from detector.decode.roles import Roles
from detector.decode.settings import InputSettings
from detector.errors import DetectorError, UsageError
from detector.records import Messages
from detector.sources.chunks import CHUNK
from detector.sources.conventions import Conventions
from detector.sources.file_feed import is_file
from detector.sources.files import FileReader, expand
from detector.sources.quiet import quietly

FILE_RECORDS, STREAM_RECORDS = 250_000, 10_000
"""The size of a sample, unless it is given."""
MOST_FILES = 200
"""The sample is shared among the first so many, by their sizes."""
MOST_BYTES = 2**26
"""Of records in a sample, however wide they are."""
SKIMMED_BYTES = 2**30
"""Searched for a further machine or sensor, since an export may list one after another."""
PIPE_SECONDS = 10
"""How long to sample a pipe that trickles."""


class Source:
    """Files are read again whenever the settings change. What cannot be is sampled once."""

    def __init__(self, config: Config, count: int | None) -> None:
        if not config.source:
            raise UsageError("name a source: a file, a folder, -, kafka://HOST:PORT/TOPIC or mqtt://HOST:PORT/FILTER")
        self.config = config
        self.paths: list[str] = []
        self.is_whole = False
        """Whether the last sample holds every record."""
        self._last: list[Messages] = []
        self._last_read_with: tuple[InputSettings, list[str]] | None = None
        self._kept: list[Messages] | None = None
        self._count = count or STREAM_RECORDS
        if any(map(is_mqtt, config.source)):
            from detector.mqtt import visits

            self.config, self._kept = visits.sample(config, self._count)
        elif any(map(is_kafka, config.source)):
            from detector.kafka.source import sample

            parser = Parser(Roles(config.inputs, config.model.max_sensors))
            self._kept = list(_first(map(parser.with_frames, sample(config, self._count)), self._count, MOST_BYTES))
        else:
            self.paths = expand(config.source, config.inputs)
            if all(map(is_file, self.paths)):
                self._count = count or FILE_RECORDS
            else:
                self._kept = list(self._read(config.inputs, self._count, MOST_BYTES))
        if self._kept is None:
            self._last = list(self._read(config.inputs, self._count, MOST_BYTES))
            self._last_read_with = config.inputs, self.paths
        if not (self._kept or self._last):
            raise DetectorError(f"{', '.join(config.source)} holds no records")

    def sample(self, inputs: InputSettings) -> list[Messages]:
        """Its first records, as `run` would read them with these settings."""
        if self._kept is not None:
            return [_with_format(messages, inputs) for messages in self._kept]
        if self._last_read_with != (inputs, self.paths):
            self._last, self._last_read_with = [], (inputs, self.paths)
            try:
                with quietly():
                    self._last += self._read(inputs, self._count, MOST_BYTES)
            except DetectorError:
                if not self._last:
                    self._last_read_with = None
                    raise
        return self._last

    def skim(self, inputs: InputSettings) -> Iterator[Messages]:
        """As much as can be had quickly, of which the caller keeps little."""
        if self._kept is not None or self.is_whole:
            yield from self.sample(inputs)
            return
        with quietly(), suppress(DetectorError):
            yield from self._read(inputs, 2**62, SKIMMED_BYTES)
        self.is_whole = False

    def conventions(self, inputs: InputSettings) -> list[Framing]:
        """What the reader of each file decides. For a topic, what it would."""
        sample = self.sample(inputs)
        if self._kept is None:
            return list({messages.framing: None for messages in sample})
        conventions = Conventions(inputs)
        for messages in sample:
            conventions.see(messages.payloads, framing := conventions.parser.framing(messages))
        return [conventions.decide(framing).framing]

    def _read(self, inputs: InputSettings, count: int, size: int) -> Iterator[Messages]:
        paths = self.paths[:MOST_FILES]
        weights = [1 + os.path.getsize(path) if is_file(path) else CHUNK for path in paths]
        self.is_whole = len(paths) == len(self.paths)
        for done, path in enumerate(paths):
            reader = FileReader(path, inputs, path if len(self.paths) > 1 else None)
            share, room = (-(-left * weights[done] // sum(weights[done:])) for left in (count, size))
            taken = used = 0
            for messages in _first(reader, share, room, None if is_file(path) else PIPE_SECONDS):
                taken, used = taken + len(messages.offsets), used + _size(messages)
                yield messages
            self.is_whole &= taken < share and used < room
            count, size = max(1, count - taken), max(1, size - min(used, room))


def _first(batches: Iterable[Messages], count: int, size: int, seconds: float | None = None) -> Iterator[Messages]:
    deadline = None
    for messages in batches:
        if taken := min(count, len(messages.offsets)):
            keys = None if messages.keys is None else messages.keys[:taken]
            times = None if messages.times is None else messages.times[:taken]
            payloads, offsets = messages.payloads[:taken], messages.offsets[:taken]
            yield replace(messages, payloads=payloads, offsets=offsets, keys=keys, times=times)
            deadline = deadline or (seconds and time.monotonic() + seconds)
        count, size = count - taken, size - _size(messages)
        if not count or size <= 0 or (deadline and time.monotonic() > deadline):
            return


def _size(messages: Messages) -> int:
    """A table's rows are slow to spell out, so its first stands for all."""
    if (sizes := getattr(messages.payloads, "sizes", None)) is not None:
        return int(sizes.sum())
    if messages.framing is not None and len(messages.payloads):
        return len(messages.payloads[0] or b"") * len(messages.payloads)
    return sum(len(payload or b"") for payload in messages.payloads)


def _with_format(messages: Messages, inputs: InputSettings) -> Messages:
    if messages.framing is None or messages.framing.format != "json" or not inputs.format:
        return messages
    return replace(messages, framing=replace(messages.framing, format=inputs.format))
