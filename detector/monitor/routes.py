"""What the metrics port answers. Every route only reads."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from detector.errors import UsageError
from detector.monitor import page
from detector.monitor.health import Health, Watched
from detector.monitor.metrics import Metrics
from detector.monitor.report import Report, add_progress, survey, why_blind
from detector.monitor.tally import Tally

DEFAULT_LIMIT = 200
MAX_LIMIT = 10_000
"""Keys in one answer. The loop waits while they are listed."""
EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class Monitor:
    """A sink that counts the loop's output, and answers for the feed that it watches."""

    def __init__(self) -> None:
        self._health, tally = Health(), Tally()
        self.write, self.beat = tally.write, self._health.beat
        self.registry = CollectorRegistry()
        self.metrics = Metrics(tally, self._health)
        self.registry.register(self.metrics)
        ProcessCollector(namespace="detector", registry=self.registry)
        self.url = ""

    def watch(self, feed: Watched) -> None:
        """From now on the loop must beat."""
        self.beat()
        self._health.feed = feed

    def answer(self, path: str, query: dict[str, str]) -> Reply:
        match path:
            case "/metrics":
                return Reply(generate_latest(self.registry), EXPOSITION)
            case "/-/healthy":
                stalled = f"stalled: the loop last turned {self._health.quiet_for():.0f} seconds ago"
                why = why_blind(self._health.feed.streams() if self._health.feed else [])  # no restart would mend it
                return _probe(self._health.healthy, f"running, but blind: {why}" if why else "healthy", stalled)
            case "/-/ready":
                return _probe(self._health.ready, "ready", "not ready: reaching the brokers, or restoring models")
            case "/status":
                report = self._report(query.get("key", "*"), _limit(query))
                return Reply(msgspec.json.encode(report), "application/json")
            case "/":
                typed = query.get("key", "")  # here "" is an empty filter box, not the key of that name
                html = page.render(self._report(typed or "*", _limit(query)), typed)
                return Reply(html.encode(), "text/html; charset=utf-8")
        return refusal(HTTPStatus.NOT_FOUND, "the routes are /, /status, /metrics, /-/healthy and /-/ready")

    def _report(self, pattern: str, limit: int) -> Report:
        feed = self._health.feed
        report, _ = survey(feed.streams() if feed else [], pattern, limit)
        report.healthy, report.ready = self._health.healthy, self._health.ready
        if feed:
            add_progress(report, feed.lag(), feed.committed_at)
        return report


def _limit(query: dict[str, str]) -> int:
    try:
        limit = int(query.get("limit", DEFAULT_LIMIT))
    except ValueError:
        limit = -1
    if not 0 <= limit <= MAX_LIMIT:
        raise UsageError(f"a running detector lists from 0 to {MAX_LIMIT:,} keys: lower the limit, or narrow the key")
    return limit


def _probe(passes: bool, good: str, bad: str) -> Reply:
    return Reply(f"{good}\n".encode()) if passes else refusal(HTTPStatus.SERVICE_UNAVAILABLE, bad)


def refusal(status: HTTPStatus, reason: str) -> Reply:
    return Reply(f"{reason}\n".encode(), status=status)
