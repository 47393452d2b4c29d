"""Joins the loop to the receivers: puts each stream's events in its outbox, and at the end waits for them to go."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from detector.config import Config
from detector.delivery import roster
from detector.delivery.courier import Courier
from detector.delivery.receiver import kind_of
from detector.delivery.receivers import receivers_of
from detector.delivery.triage import Triage
from detector.errors import DetectorError
from detector.records import Output
from detector.state.outbox import Queue
from detector.stream import Step, Stream
from detector.text import counted

if TYPE_CHECKING:
    from detector.monitor.routes import Monitor

log = logging.getLogger(__name__)

STOP_SECONDS = 5.0
"""How long a stop waits for the backlog."""
SAVED_PATIENCE, UNSAVED_PATIENCE = 5.0, 30.0
"""At the end of the input, how long a receiver that is down is tried: longer if its events would be lost."""
HUNG_SECONDS = 90.0
"""After this long, a request that has neither failed nor succeeded is given up."""
REQUEST_SECONDS, CLOSE_SECONDS = 2.0, 8.0
"""Then, how long a request that is under way is waited for, and a receiver that is closing."""
POLL_SECONDS = 0.02


class Dispatcher:
    """It stands for the feed in the loop, and is also the first of the sinks."""

    _feed: Any

    def __init__(self, config: Config, stop: threading.Event) -> None:
        """Raises UsageError for a wrong address, before anything is read or written."""
        self._config, self._stop, self._finite = config, stop, False
        self._receivers = receivers = receivers_of(config, self.paging)
        self._triages: dict[Stream, Triage] = {}
        """It is replaced and never changed, since other threads read it."""
        self.couriers = [Courier(receiver, partial(self._queues, receiver.name)) for receiver in receivers]
        self._beat: Callable[[], None] = lambda: None
        self.history = 0
        """Incidents that had ended too long ago to page anyone."""

    @contextmanager
    def serving(self, feed: Any, finite: bool) -> Iterator["Dispatcher"]:
        """With `finite`, the input has an end, and only there has a stream caught up."""
        self._feed, self._finite = feed, finite
        self._follow_streams()
        for courier in self.couriers:
            courier.start()
        try:
            yield self
        finally:  # after a failure too, what is already safe to send gets its chance
            self._drain(lambda: None, briefly=True)

    def show_in(self, monitor: "Monitor") -> None:
        """Prometheus pages from the metrics, so they too leave out the incidents that are withheld."""
        from detector.delivery.metrics import DeliveryMetrics

        monitor.registry.register(DeliveryMetrics(self.couriers))
        monitor.metrics.paging, self._beat = self.paging, monitor.beat

    def paging(self) -> set[str]:
        """The open incidents that are not withheld. Any thread may ask."""
        return set().union(*(triage.paging for triage in self._triages.values()))

    def streams(self) -> Sequence[Stream]:
        return self._feed.streams()

    def lag(self) -> dict[tuple[str, int], int]:
        return self._feed.lag()

    def poll(self) -> Iterable[tuple[Stream, Step]] | None:
        steps = self._feed.poll()
        self._follow_streams()
        return steps

    def write(self, output: Output) -> None:
        stream = next(stream for stream in self._triages if _gave(stream, output))
        output.history = self._triages[stream].take(output, time.time())
        self.history += len(output.history)
        for courier in self.couriers if output.events else ():
            if dropped := stream.outbox.queue(courier.receiver.name).trim(self._config.max_backlog):
                if not courier.dropped:
                    log.error("the backlog of %s is at max_backlog: dropping incidents that have ended", courier.name)
                courier.dropped += dropped

    def checkpoint(self, final: bool) -> None:
        now = time.time()
        for stream, triage in self._triages.items():
            if final and not self._stop.is_set():
                triage.catch_up(now)
            elif not self._finite and triage.pace.is_due(now):
                triage.look(now, self._has_unread(stream))
        self._feed.checkpoint(final)
        for courier in self.couriers:
            if courier.up and courier.has_work():
                courier.wake.set()
        if final and self.couriers:
            self._drain(self._while_draining)
            self._feed.checkpoint(final)
        while self._finite and not self._stop.is_set() and any(map(self._is_falling_behind, self.couriers)):
            time.sleep(POLL_SECONDS)
            self._while_draining()

    def _drain(self, meanwhile: Callable[[], None], briefly: bool = False) -> None:
        """Wait for as long as receivers go on taking letters, or after a stop for a few seconds. Then end."""
        couriers = [courier for courier in self.couriers if not courier.stopping]
        began, deadline = time.monotonic(), float("inf")
        for courier in couriers:
            courier.hurry, courier.delivered_at = True, began
            courier.wake.set()
        while any(map(self._is_worth_waiting_for, couriers)) and time.monotonic() < deadline:
            if briefly or self._stop.is_set():
                deadline = min(deadline, time.monotonic() + STOP_SECONDS)
            time.sleep(POLL_SECONDS)
            meanwhile()
        for courier in couriers:
            courier.stopping = True
            courier.wake.set()
        _join(couriers, REQUEST_SECONDS)
        _join([courier for courier in couriers if courier.closing], CLOSE_SECONDS)

    def report(self) -> None:
        """Say what was not delivered. Raises unless the run was stopped and the next one will deliver it."""
        if self.history and any(receiver.for_people for receiver in self._receivers):
            log.info("paged nobody for %s that ended over max_page_age ago", counted(self.history, "incident"))
        failures = []
        fate = (
            "the next run with this state delivers" if self._is_saved else "without --state or --group, nothing keeps"
        )
        for courier in self.couriers:
            told = [f"{counted(courier.dropped, 'event')}, dropped at max_backlog"] if courier.dropped else []
            if backlog := courier.backlog():
                told.append(f"{counted(backlog, 'event')}, which {fate}")
            if not told:
                continue
            text = f"{courier.name} did not get " + ", and ".join(told)
            if self._has_stand_in(courier) or (self._is_saved and self._stop.is_set() and not courier.dropped):
                log.warning(text)
            else:
                failures.append(text)
        if failures:
            raise DetectorError("; ".join(failures))

    @property
    def _is_saved(self) -> bool:
        return all(stream.outbox.saved_to is not None for stream in self._triages)

    def _has_stand_in(self, courier: Courier) -> bool:
        kin = [other for other in self.couriers if kind_of(other.name) == kind_of(courier.name)]
        return courier.receiver.clustered and any(not (other.dropped or other.backlog()) for other in kin)

    def _is_worth_waiting_for(self, courier: Courier) -> bool:
        patience = SAVED_PATIENCE if self._is_saved or self._has_stand_in(courier) else UNSAVED_PATIENCE
        idle = time.monotonic() - courier.delivered_at
        return courier.has_work() and idle < (HUNG_SECONDS if courier.up else patience)

    def _is_falling_behind(self, courier: Courier) -> bool:
        """History is scored far faster than any receiver takes it, and loses nothing by waiting for one that is up."""
        is_working = courier.up and not courier.stopping and time.monotonic() - courier.active_at < HUNG_SECONDS
        is_long = any(2 * len(queue) > self._config.max_backlog for queue in courier.queues())
        return is_working and is_long and self._feed.ready

    def _while_draining(self) -> None:
        self._feed.checkpoint(final=False)
        self._beat()

    def _queues(self, receiver: str) -> list[Queue]:
        return [stream.outbox.queue(receiver) for stream in self._triages]

    def _has_unread(self, stream: Stream) -> bool:
        behind = [place for place, records in self._feed.lag().items() if records]
        is_behind = any(number == stream.partition and stream.source in (None, topic) for topic, number in behind)
        return is_behind or not self._feed.ready

    def _follow_streams(self) -> None:
        """A restore or a rebalance brings new streams, each with its saved outbox."""
        if (streams := list(self._feed.streams())) != list(self._triages):
            self._triages = {stream: self._triages.get(stream) or self._take_up(stream) for stream in streams}

    def _take_up(self, stream: Stream) -> Triage:
        now, outbox = time.time(), stream.outbox
        roster.take_up(outbox, {receiver.name: receiver.fingerprint for receiver in self._receivers}, now)
        people = [outbox.queue(receiver.name) for receiver in self._receivers if receiver.for_people]
        programs = [outbox.queue(receiver.name) for receiver in self._receivers if not receiver.for_people]
        return Triage(people, programs, stream.incidents(), self._config.max_page_age, now)


def _join(couriers: Sequence[Courier], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for courier in couriers:
        courier.join(max(0.0, deadline - time.monotonic()))


def _gave(stream: Stream, output: Output) -> bool:
    """Files make one stream, whatever the file that an output names."""
    return stream.partition is None or (stream.source, stream.partition) == (output.source, output.partition)
