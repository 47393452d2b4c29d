"""Send files through the loop of `run` and keep what happens; then score the same rows under other settings."""

import dataclasses
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from detector import pipeline
from detector.backtest.history import Codes, Column, History, Mask
from detector.config import Config
from detector.decode.decoder import Decoder
from detector.errors import DetectorError
from detector.model.actions import Silence
from detector.model.engine import Engine
from detector.model.results import Event, RowState, Verdicts
from detector.model.rows import Floats, Ints, Rows
from detector.model.settings import ModelSettings
from detector.records import Output, Reject
from detector.sources.file_feed import FileFeed
from detector.stream import Step, Stream
from detector.text import counted

SMALL_BYTES = 2**20
"""This much CSV is read in less time than the fast decoder takes to compile, which matters to a first demo."""


@dataclass(slots=True)
class Incident:
    """One page. A baseline that is not the engine gives only its row."""

    row: int
    firing: Event | None = None
    last_row: int | None = None
    latest: Event | None = None
    """The last event after `firing`, raised at `last_row`."""

    @property
    def kind(self) -> str:
        return self.firing.kind if self.firing else "anomaly"

    @property
    def resolved_row(self) -> int | None:
        return self.last_row if self.latest and self.latest.status == "resolved" else None


@dataclass
class Run:
    """What one method made of each row of a history."""

    score: Floats
    alarm: Mask
    incidents: list[Incident] = field(default_factory=list)


class PastFeed(FileFeed):
    """The wall clock has no say in history, however slowly a pipe delivers it."""

    def __init__(self, paths: Sequence[str], config: Config) -> None:
        super().__init__(paths, config)
        if all(path.endswith(".csv") for path in paths) and 0 < self._total < SMALL_BYTES:
            model = config.model
            self.stream.decoder = Decoder(
                config.inputs, model.max_sensors, model.max_keys, model.evict_after, by_column=False
            )

    def poll(self) -> list[tuple[Stream, Step]] | None:
        steps = super().poll()
        return steps and [(stream, step) for stream, step in steps if not isinstance(step, Silence)]


class Recorder:
    """The sink that keeps every row and verdict."""

    def __init__(self) -> None:
        self.batches: list[Rows] = []
        self.verdicts: list[Verdicts] = []
        self.rejects = 0
        self.first_reject: Reject | None = None
        self.texts: dict[str, tuple[Codes, list[Ints]]] = {name: (Codes(), []) for name in ("key", "mode", "label")}

    def write(self, output: Output) -> None:
        self.rejects += len(output.rejects)
        self.first_reject = self.first_reject or next(iter(output.rejects), None)
        rows = output.rows
        if not rows or output.verdicts is None:
            return
        self.batches.append(dataclasses.replace(rows, keys=_shared(rows.keys), modes=_shared(rows.modes)))
        self.verdicts.append(output.verdicts)
        for name, texts in ("key", rows.keys), ("mode", rows.modes), ("label", output.labels):
            codes, parts = self.texts[name]
            parts.append(codes.encode(texts, len(rows)))

    def history(self) -> History:
        state = np.concatenate([np.zeros(0, np.int8), *(verdicts.state for verdicts in self.verdicts)])
        if np.all(state == RowState.REJECTED):
            cause = f"; the first of {counted(self.rejects, 'reject')}: {r.reason}" if (r := self.first_reject) else ""
            raise DetectorError(f"no record was usable{cause}")
        columns = {name: Column(list(codes), np.concatenate(parts)) for name, (codes, parts) in self.texts.items()}
        return History(self.batches, state=state, rejects=self.rejects, **columns)


def record(feed: PastFeed, sinks: Sequence[pipeline.Sink]) -> tuple[History, Run]:
    """Read the files to their end."""
    recorder = Recorder()
    pipeline.run(feed, [recorder, *sinks], threading.Event())
    history = recorder.history()
    if not history.judged.any():
        raise DetectorError(_why_nothing_was_judged(history, feed.stream.engine))
    return history, _run(history, recorder.verdicts)


def replay(history: History, settings: ModelSettings) -> Run:
    """What `run` would have said with these settings. The rows are decoded already, so only the engine works."""
    engine = Engine(settings)
    return _run(history, [engine.process(batch) for batch in history.batches])


def _run(history: History, batches: list[Verdicts]) -> Run:
    fired: list[Incident] = []
    latest_of_id: dict[str, Incident] = {}
    for batch, verdicts in enumerate(batches):
        for event in verdicts.events:
            row = history.row_of(event, batch)
            if event.status == "firing":
                fired.append(Incident(row, event))
                latest_of_id[event.id] = fired[-1]
            else:  # an eviction names another key's record
                incident = latest_of_id[event.id]
                incident.last_row, incident.latest = max(row, incident.row), event
    return Run(np.concatenate([v.score for v in batches]), np.concatenate([v.alarm for v in batches]), fired)


def _shared(texts: Sequence[str] | None) -> list[str] | None:
    """One string object for each distinct text, where a decoder may make one for each row."""
    return None if texts is None else list(map(sys.intern, texts))


def _why_nothing_was_judged(history: History, engine: Engine) -> str:
    longest = max(engine.status(), key=lambda status: status.learned)
    off = int(np.sum(history.state == RowState.OFF))
    remedy = f"the machine is off in {counted(off, 'record')}" if off else "give more history or a smaller --warmup"
    return (
        f"no record was judged: the longest key has {counted(longest.learned, 'record')} to learn from, "
        f"and the warm-up takes {longest.warmup:,}; {remedy}"
    )
