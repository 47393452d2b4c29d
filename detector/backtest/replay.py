"""Send files through the loop of `run` and keep what happens; then score the same rows under other settings."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain

import numpy as np

from detector import pipeline
from detector.backtest.history import History, Part, Point
from detector.backtest.recorder import Judgement, Recorder
from detector.backtest.tape import Tape
from detector.backtest.truth import during
from detector.config import Config
from detector.decode.decoder import Decoder
from detector.errors import DetectorError
from detector.model.actions import Silence
from detector.model.engine import Engine
from detector.model.results import Event, RowState
from detector.model.rows import Ints
from detector.model.settings import STRUCTURAL, ModelSettings
from detector.shelf import Shelf
from detector.sources.file_feed import FileFeed
from detector.state import models
from detector.stream import Step, Stream
from detector.text import counted

SMALL_BYTES = 2**20
"""This much CSV is read in less time than the fast decoder takes to compile, which matters to a first demo."""


@dataclass(slots=True)
class Incident:
    """One page. A baseline that is not the engine gives only its row."""

    first: Point
    final: Point
    """The row that resolved it, or else its key's last."""
    end: int
    """The clock when it ended. That of a `no_data` is at the end of its gap, since `first` is the row before."""
    firing: Event | None = None
    latest: Event | None = None
    """The last event after `firing`."""
    latest_place: int | None = None
    escalations: int = 0

    @property
    def kind(self) -> str:
        return self.firing.kind if self.firing else "anomaly"

    @property
    def span(self) -> tuple[int, int]:
        return self.first.clock, max(self.first.clock, self.end)


@dataclass
class Run:
    """What one method made of a history. `verdicts` has each row's `score` and `alarm`."""

    verdicts: Tape
    incidents: list[Incident] = field(default_factory=list)
    expected: Tape | None = None
    """What the model expected of every reading, if that was asked for."""
    inherited: list[Incident] = field(default_factory=list)
    """Those that were open in the saved models. They are no pages, and start at their key's first row."""


class PastFeed(FileFeed):
    """The wall clock has no say in history, however slowly a pipe delivers it."""

    def __init__(self, paths: Sequence[str], config: Config, fitted: Mapping[str, bytes] | None = None) -> None:
        """`fitted` holds saved models to start from."""
        super().__init__(paths, config)
        self.fitted = fitted or {}
        _seed(self.stream, self.fitted)
        if all(path.endswith(".csv") for path in paths) and 0 < self._total < SMALL_BYTES:
            model = config.model
            self.stream.decoder = Decoder(
                config.inputs, model.max_sensors, model.max_keys, model.evict_after, by_column=False, model=model
            )

    def poll(self) -> list[tuple[Stream, Step]] | None:
        steps = super().poll()
        return steps and [(stream, step) for stream, step in steps if not isinstance(step, Silence)]


def record(feed: PastFeed, sinks: Sequence[pipeline.Sink], readings: bool, expected: bool) -> tuple[History, Run]:
    """Read the files to their end. With `readings` the history can be scored again, and with `expected` too, drawn."""
    recorder, engine = Recorder(readings), feed.stream.engine
    engine.process = partial(engine.process, expected=expected)  # type: ignore[method-assign]
    opened = engine.incidents()
    pipeline.run(feed, [recorder, *sinks], threading.Event())
    if not recorder.ranks.counts.any():
        cause = (
            f"; the first of {counted(recorder.rejects, 'reject')}: {r.reason}" if (r := recorder.first_reject) else ""
        )
        raise DetectorError(f"no record was usable{cause}")
    history = History(recorder, feed.config.inputs, feed.fitted)
    if not history.judged:
        raise DetectorError(_why_nothing_was_judged(history, engine))
    return history, _run_of(history, recorder.judgement, opened)


def _engine_for(history: History, settings: ModelSettings) -> Engine:
    """An engine as it was before the history. One of another shape, as a baseline is, cannot use the fitted models."""
    stream, saved = Stream(history.inputs, settings), models.saved_settings(history.fitted)
    if all(getattr(saved, name) == getattr(settings, name) for name in STRUCTURAL):
        _seed(stream, history.fitted)
    return stream.engine


def _seed(stream: Stream, fitted: Mapping[str, bytes]) -> None:
    """As in `run`, a saved sensor that the settings now leave out is not missed."""
    models.seed(stream.engine, fitted, lambda key: True)
    Shelf(stream.engine, stream.decoder.wants).restore(fitted)


def replay(history: History, settings: ModelSettings, expected: bool = False) -> Run:
    """What `run` would have said with these settings. The rows are decoded already, so only the engine works."""
    engine, judgement = _engine_for(history, settings), Judgement()
    opened = engine.incidents()
    for rows in history.batches():
        judgement.add(engine.process(rows, expected=expected))
    return _run_of(history, judgement, opened)


def _run_of(history: History, judgement: Judgement, opened: list[Event]) -> Run:
    """`opened` has an event for each incident that was open before the history."""
    starts = {history.key_names[key]: int(history.key_starts[key]) for key in history.keys}
    firsts = [(event, starts[event.key]) for event in opened if event.key in starts]
    points = history.points([place for _, place in firsts])
    inherited = [Incident(point, point, point.clock, event) for (event, _), point in zip(firsts, points, strict=True)]
    incidents = _incidents(history, judgement.events, inherited)
    return Run(judgement.verdicts, incidents, judgement.expected or None, inherited)


def _incidents(history: History, events: list[list[Event]], inherited: list[Incident]) -> list[Incident]:
    """From each batch's events, which also end the inherited ones. A saved key with no usable row is left out."""
    keys = {None, *(history.key_names[key] for key in history.keys)}
    events = [[event for event in batch if event.key in keys] for batch in events]
    flat = [event for batch in events for event in batch]
    fired = list(inherited)
    latest_of_id = {incident.firing.id: incident for incident in inherited if incident.firing}
    for event, point in zip(flat, _points(history, events), strict=True):
        if event.status == "firing":
            fired.append(Incident(point, point, point.clock, event))
            latest_of_id[event.id] = fired[-1]
        elif incident := latest_of_id.get(event.id):
            own = point if point.key == incident.first.key and point.row > incident.first.row else incident.first
            incident.latest, incident.latest_place, incident.final = event, own.place, own
            incident.escalations += event.status == "escalated"
    lasts = [int(history.key_starts[incident.first.key + 1]) - 1 for incident in fired]
    nexts = [min(incident.first.place + 1, last) for incident, last in zip(fired, lasts, strict=True)]
    points = history.points(lasts + nexts)
    for incident, last, following in zip(fired, points, points[len(fired) :], strict=False):
        if not (incident.latest and incident.latest.status == "resolved"):
            incident.final = last
        incident.end = incident.final.clock
        if incident.kind == "no_data":
            incident.end = history.end if following.place == incident.first.place else following.clock
    return fired[len(inherited) :]


def _points(history: History, events: list[list[Event]]) -> list[Point]:
    """The row that each event names. One that is not in the event's batch is its key's last before.

    A row with no values is rejected, and can still raise `missing`. It takes the place of its key's last row before.
    """
    codes = {name: code for code, name in enumerate(history.key_names)}
    places: list[int] = []
    rejected: dict[int, Point] = {}
    latest, latest_of_all = history.key_starts[:-1].copy(), 0
    heard = _last_heard(history, list(chain(*events)), codes)
    for batch, part in zip(events, history.parts(), strict=True):
        kept, order = part.kept, np.argsort(part.offset, kind="stable")
        offsets = part.offset[order]
        for event in batch:
            rows = order[offsets.searchsorted(event.offset) : offsets.searchsorted(event.offset, "right")]
            rows = _named(part, rows, event, codes)
            if len(places) in heard:
                place = heard[len(places)]
            elif kept[rows].any():
                place = part.place[rows[kept[rows]][0]]
            elif event.key is None:
                place = latest_of_all
            elif len(rows):
                rejected[len(places)] = named = part.point(rows[0])
                place = part.place[(part.key == named.key) & (part.row < named.row)].max(initial=latest[named.key])
            else:
                place = latest[codes[event.key]]
            places.append(int(place))
        np.maximum.at(latest, part.key, part.place)
        latest_of_all = int(part.place[kept][-1]) if kept.any() else latest_of_all
    points = history.points(places)
    return [rejected[at]._replace(place=point.place) if at in rejected else point for at, point in enumerate(points)]


def _last_heard(history: History, events: list[Event], codes: dict[str, int]) -> dict[int, int]:
    """The place of the row before each silence, by the number of its `firing` event.

    That row can lie in an earlier file than the event, and offsets start again in each, so it is found by its time.
    """
    fired = {n: e.time for n, e in enumerate(events) if e.kind == "no_data" and e.status == "firing" and e.time}
    times = np.array([time.removesuffix("Z") for time in fired.values()], "datetime64[ns]").astype(np.int64)
    numbers, places = list(fired), {}
    for part in history.parts() if numbers and history.timed else ():
        kept = part.kept
        for at, rows in during(part.clock, np.array([times, times + 999])):  # an event's time is in whole microseconds
            event = events[numbers[at]]
            if len(rows := _named(part, rows[kept[rows] & (part.offset[rows] == event.offset)], event, codes)):
                places[numbers[at]] = int(part.place[rows[-1]])
    return places


def _named(part: Part, rows: Ints, event: Event, codes: dict[str, int]) -> Ints:
    """Those of the rows at an event's offset that are its key's."""
    rows = rows if event.key is None else rows[part.key[rows] == codes[event.key]]
    return rows if event.index is None else rows[part.index[rows] == event.index]


def _why_nothing_was_judged(history: History, engine: Engine) -> str:
    longest = max(engine.status(), key=lambda status: status.learned)
    off = int(history.states[RowState.OFF])
    remedy = f"the machine is off in {counted(off, 'record')}" if off else "give more history or a smaller --warmup"
    return (
        f"no record was judged: the longest key has {counted(longest.learned, 'record')} to learn from, "
        f"and the warm-up takes {longest.warmup:,}; {remedy}"
    )
