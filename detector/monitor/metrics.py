"""The Prometheus metrics. All are built at scrape time, and the series that name a key are capped."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import TYPE_CHECKING

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from detector.model.results import Event, KeyStatus
from detector.monitor.health import Health, Watched
from detector.monitor.labels import escalation_label, incident_labels, label
from detector.monitor.report import BusyError, Counts, count, looking_at
from detector.monitor.tally import Histogram, Tally

if TYPE_CHECKING:
    from detector.stream import Stream

PREFIX = "detector_"
MAX_KEYS = 300
MAX_INCIDENTS = 800
"""With the longest labels, these keys and incidents and the resolved ones fill about 900 kB."""


class Metrics(Collector):
    def __init__(self, tally: Tally, health: Health) -> None:
        self._tally, self._health = tally, health
        self._version = version("detector")
        self._seen = _survey([])
        self._labels: dict[str, dict[str, str]] = {}
        self.paging: Callable[[], set[str]] | None = None
        """Gives the open incidents that may page. By default all may."""

    def collect(self) -> Iterator[Metric]:
        feed = self._health.feed
        with suppress(BusyError):  # the last look is still true: no batch has ended since
            self._seen = _survey(feed.streams() if feed else [])
        counts, keys, opened = self._seen
        yield _gauges("build_info", "The release.", "version", {self._version: 1})
        yield from _progress(self._health, feed)
        with self._tally.lock:
            totals = list(_totals(self._tally))
        yield from totals
        yield from _keys(counts, keys)
        yield _gauges("incidents_open", "Open incidents.", "kind", counts.incidents)
        if self.paging:
            paging = self.paging()
            opened = [event for event in opened if event.id in paging]
        yield from self._incidents(opened, *self._tally.take_recent())

    def _incidents(self, opened: list[Event], resolved: list[Event], escalated: list[Event]) -> Iterator[Metric]:
        listed = opened[:MAX_INCIDENTS]
        yield _gauge("incidents_unlisted", "Open incidents beyond the cap on series.", len(opened) - len(listed))
        events = {event.id: event for event in (*resolved, *listed)}
        # A later event may blame another sensor first, and a series with other labels would be another alert.
        labels = self._labels = {name: self._labels.get(name) or incident_labels(events[name]) for name in events}
        firing = GaugeMetricFamily(PREFIX + "incident_firing", "1 while an incident is open, then 0 for five minutes.")
        for name, event in events.items():
            firing.add_sample(firing.name, labels[name], float(event.status != "resolved"))
        yield firing
        meaning = "1 for five minutes after an incident has become much worse."
        worse = GaugeMetricFamily(PREFIX + "incident_escalated", meaning, labels=["id", "escalation"])
        for values in sorted({(event.id, escalation_label(event)) for event in escalated if event.id in events}):
            worse.add_metric(values, 1)
        yield worse
        yield from _readings(listed)


def _survey(streams: Sequence["Stream"]) -> tuple[Counts, list[KeyStatus], list[Event]]:
    """The counts, the keys that get series of their own, and every open incident."""
    counts, opened = count(streams)
    keys: list[KeyStatus] = []
    for stream, events in zip(streams, opened, strict=True):
        # Once the list is full, only a key with an incident can still get in.
        if wanted := MAX_KEYS if len(keys) < MAX_KEYS else min(MAX_KEYS, len(events)):
            with looking_at(stream) as engine:
                keys += engine.status("*", wanted)
    keys.sort(key=lambda key: (not key.incidents, key.key))
    return counts, keys[:MAX_KEYS], [event for events in opened for event in events]


def _progress(health: Health, feed: Watched | None) -> Iterator[Metric]:
    yield _gauge("ready", "1 once the saved models are restored, while the brokers answer.", health.ready)
    yield _gauge("loop_timestamp_seconds", "When the loop last turned.", time.time() - health.quiet_for())
    saved_at = feed.committed_at if feed else None
    yield _gauge("checkpoint_timestamp_seconds", "When all work was last known to be saved.", saved_at)
    yield _counter("aborts", "Kafka transactions that were aborted and redone.", feed.aborts if feed else 0)
    lag = GaugeMetricFamily(PREFIX + "consumer_lag_records", "Records not yet read.", labels=["topic", "partition"])
    for (topic, partition), records in sorted(feed.lag().items() if feed else []):
        lag.add_metric([topic, str(partition)], records)
    yield lag


def _totals(tally: Tally) -> Iterator[Metric]:
    verdicts = tally.verdicts()
    records = sum(verdicts.values()) + tally.rejects.total()
    yield _counter("records", "Records read. Each gave a verdict or a reject.", records)
    yield _counters("verdicts", "Usable records, by the state of their key.", "state", verdicts)
    yield _counters("rejects", "Records that could not be used.", "reason", tally.rejects)
    yield _counter("tombstones", "Kafka messages with no value, which are passed over.", tally.tombstones)
    yield _counter("alarms", "Records that raised an alarm.", tally.alarms)
    yield _counters("incidents", "Incidents that fired.", "kind", tally.incidents)
    yield _counter("incidents_unseen", "Short incidents that no scrape had room to show.", tally.unseen)
    yield _histogram("score", "Scores of records. Those below 0 count as 0.", tally.scores)
    yield _histogram("latency_seconds", "From a Kafka message's timestamp to its committed verdict.", tally.latency)


def _keys(counts: Counts, listed: Sequence[KeyStatus]) -> Iterator[Metric]:
    yield _gauge("keys", "Keys that have a model.", counts.keys)
    yield _gauge("keys_warming", "Keys that give no verdict yet.", counts.warming)
    yield _gauge("keys_held", "Keys that an operator has put on hold.", counts.held)
    yield _gauge("keys_unlisted", "Keys beyond the cap on series of their own.", counts.keys - len(listed))
    # A key on several partitions may have only one series. The first has the incident, if any has.
    keys = {label(key.key): key for key in reversed(listed)}
    states = GaugeMetricFamily(PREFIX + "key_state", "1 for the state that a key is in.", labels=["key", "state"])
    for name, key in sorted(keys.items()):
        states.add_metric([name, key.state], 1)
    yield states
    scores = {name: key.score for name, key in keys.items() if key.score is not None}
    yield _gauges("key_score", "The score of a key's latest record.", "key", scores)
    warming = {name: key.learned / key.warmup for name, key in keys.items() if key.state == "warming"}
    yield _gauges("key_warmup_ratio", "A warming key's progress, from 0 to 1.", "key", warming)


def _readings(listed: Sequence[Event]) -> Iterator[Metric]:
    blamed = {event.id: event.sensors[0] for event in listed if event.sensors}
    observed = {name: blame.observed for name, blame in blamed.items() if blame.observed is not None}
    expected = {name: blame.expected for name, blame in blamed.items() if blame.expected is not None}
    yield _gauges("incident_observed", "The blamed sensor's value at an open incident's last event.", "id", observed)
    yield _gauges("incident_expected", "What the model expected of that sensor.", "id", expected)


def _gauge(name: str, meaning: str, value: float | None) -> Metric:
    return GaugeMetricFamily(PREFIX + name, meaning, value)


def _counter(name: str, meaning: str, value: int) -> Metric:
    return CounterMetricFamily(PREFIX + name, meaning, value)


def _gauges(name: str, meaning: str, by: str, values: Mapping[str, float]) -> Metric:
    return _filled(GaugeMetricFamily(PREFIX + name, meaning, labels=[by]), values)


def _counters(name: str, meaning: str, by: str, values: Mapping[str, int]) -> Metric:
    return _filled(CounterMetricFamily(PREFIX + name, meaning, labels=[by]), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, float]) -> Metric:
    for name, value in sorted(values.items()):
        family.add_metric([name], value)
    return family


def _histogram(name: str, meaning: str, histogram: Histogram) -> Metric:
    buckets = list(zip(map(floatToGoString, histogram.bounds), histogram.counts.tolist(), strict=True))
    return HistogramMetricFamily(PREFIX + name, meaning, buckets, histogram.sum)
