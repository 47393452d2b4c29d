"""Incidents sent straight to Alertmanager. The loop only queues events; a thread for each address delivers them."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from prometheus_client import CollectorRegistry
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from detector.delivery import alerts
from detector.errors import DetectorError
from detector.model.results import Event
from detector.monitor.health import Watched
from detector.monitor.report import BusyError, looking_at, placed
from detector.monitor.web import Endpoint
from detector.records import Output
from detector.text import counted

log = logging.getLogger(__name__)

ROUTE = "/api/v2/alerts"
RENEW_SECONDS = 15.0
"""Alertmanager forgets its alerts when it restarts, so open incidents are sent again this often."""
TURN_SECONDS = 1.0
"""The wait before a retry, and between looks for restored streams."""
DRAIN_SECONDS = 5.0
"""How long a stop waits for the last delivery."""
ALERTS_PER_REQUEST = 500


class Courier(threading.Thread):
    """Keeps one Alertmanager up to date."""

    def __init__(self, endpoint: Endpoint, feed: Watched, group: str | None) -> None:
        super().__init__(name="alertmanager", daemon=True)
        self.endpoint, self._feed, self._ledger = endpoint, feed, alerts.Ledger(group)
        self.inbox: deque[Event] = deque()
        self.wake, self.stopping = threading.Event(), threading.Event()
        self.up, self.failures, self.unsent = True, 0, 0
        self._renew_at = 0.0
        self._streams: list[int] = []

    def run(self) -> None:
        while not self.stopping.is_set():
            self.wake.clear()
            self._turn()
            (self.wake if self.up else self.stopping).wait(TURN_SECONDS)
        self._turn(last=True)

    def _turn(self, last: bool = False) -> None:
        self._ledger.note([self.inbox.popleft() for _ in range(len(self.inbox))], time.time())
        renewed = self._renew()
        try:
            if not self._deliver() and (renewed or not self.up):
                self.endpoint.post(ROUTE, [])  # finds an outage before an incident does
            if last:
                self._shorten_leases()
        except DetectorError as error:
            if self.up:
                log.warning("%s; scoring goes on, and incidents are kept until Alertmanager takes them", error)
            self.up, self.failures = False, self.failures + 1
        else:
            if not self.up:
                log.info("Alertmanager at %s is answering again", self.endpoint)
            if self._ledger.dropped:
                log.warning("Alertmanager missed %s", counted(self._ledger.dropped, "resolved incident"))
                self._ledger.dropped = 0
            self.up = True

    def _renew(self) -> bool:
        """Read the models' open incidents when it is time, and at once after a restore or a rebalance."""
        streams = self._feed.streams()
        if time.monotonic() < self._renew_at and list(map(id, streams)) == self._streams:
            return False
        opened: dict[str, Event] = {}
        with suppress(BusyError):
            for stream in streams:
                with looking_at(stream) as engine:
                    events = engine.incidents()
                opened |= {event.id: placed(event, stream) for event in events}
            self._ledger.renew(opened, time.time())
            self._renew_at, self._streams = time.monotonic() + RENEW_SECONDS, list(map(id, streams))
        return True

    def _deliver(self) -> bool:
        """Send what is due, and say whether anything was."""
        due = self._ledger.due(time.time())
        self.unsent = len(due)
        for start in range(0, len(due), ALERTS_PER_REQUEST):
            entries, now = due[start : start + ALERTS_PER_REQUEST], time.time()
            lease = now + alerts.LEASE_SECONDS
            self.endpoint.post(ROUTE, [alerts.alert(entry, now if entry.over(now) else lease) for entry in entries])
            self._ledger.told(entries, now)
            self.unsent -= len(entries)
        return bool(due)

    def _shorten_leases(self) -> None:
        """Leave Alertmanager to end the resolved incidents that have not yet fired for long enough.

        It keeps the later of two future ends, so each is first ended and then given its true end.
        """
        if waiting := [entry for entry in self._ledger.entries.values() if entry.resolved]:
            now = time.time()
            self.endpoint.post(ROUTE, [alerts.alert(entry, now) for entry in waiting])
            self.endpoint.post(ROUTE, [alerts.alert(entry, now + alerts.SHORTEST_SECONDS) for entry in waiting])


class Alertmanagers(Collector):
    """A sink. Every member of an Alertmanager cluster gets every alert, as it would from Prometheus."""

    def __init__(self, couriers: Sequence[Courier]) -> None:
        self._couriers = couriers

    def write(self, output: Output) -> None:
        if output.events:
            for courier in self._couriers:
                courier.inbox.extend(output.events)
                courier.wake.set()

    def collect(self) -> Iterator[Metric]:
        name, by = "detector_alertmanager_", ["alertmanager"]
        up = GaugeMetricFamily(name + "up", "1 if the last request succeeded.", labels=by)
        unsent = GaugeMetricFamily(name + "unsent_alerts", "Alerts that wait to be sent or renewed.", labels=by)
        failures = CounterMetricFamily(name + "failures", "Requests that failed.", labels=by)
        for courier in self._couriers:
            for family, value in ((up, courier.up), (unsent, courier.unsent), (failures, courier.failures)):
                family.add_metric([str(courier.endpoint)], value)
        yield from (up, unsent, failures)


@contextmanager
def open_alertmanager(
    urls: Sequence[str], feed: Watched, group: str | None, registry: CollectorRegistry | None = None
) -> Iterator[Alertmanagers]:
    """A stop resolves no open incident: the next run renews it."""
    endpoints = {str(endpoint): endpoint for endpoint in (Endpoint(url, "Alertmanager", ROUTE) for url in urls)}
    couriers = [Courier(endpoint, feed, group) for endpoint in endpoints.values()]
    sink = Alertmanagers(couriers)
    if registry is not None:
        registry.register(sink)
    for courier in couriers:
        courier.start()
    try:
        yield sink
    finally:
        _drain(couriers)


def _drain(couriers: Sequence[Courier]) -> None:
    for courier in couriers:
        courier.stopping.set()
        courier.wake.set()
    deadline = time.monotonic() + DRAIN_SECONDS
    for courier in couriers:
        courier.join(max(0.0, deadline - time.monotonic()))
        if unsent := courier.unsent + len(courier.inbox):
            log.warning("Alertmanager at %s did not get %s", courier.endpoint, counted(unsent, "alert"))
