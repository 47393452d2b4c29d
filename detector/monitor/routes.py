"""What the metrics port answers. Every route only reads."""

import re
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple, Protocol

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from detector.config import Config
from detector.errors import UsageError
from detector.monitor import page
from detector.monitor.arrivals import Arrivals
from detector.monitor.health import Health, Watched
from detector.monitor.metrics import Metrics
from detector.monitor.report import BusyError, Report, add_progress, clock_time, why_blind
from detector.monitor.roll import Query, Roll
from detector.monitor.tally import Tally
from detector.monitor.trails import Trails
from detector.records import Output

DEFAULT_LIMIT = 200
MAX_LIMIT = 10_000
"""Keys in one answer."""
EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


class Reply(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK


class Receiver(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def up(self) -> bool: ...


class Monitor:
    """A sink that counts the loop's output, and answers for the feed that it watches."""

    def __init__(self, config: Config | None = None) -> None:
        self._config = config or Config()
        self._health, self._tally, self._trails = Health(), Tally(), Trails()
        self._arrivals = Arrivals(self._config.model.no_data_after)
        self._roll = Roll(self._arrivals)
        self.registry = CollectorRegistry()
        self.metrics = Metrics(self._tally, self._health)
        self.registry.register(self.metrics)
        ProcessCollector(namespace="detector", registry=self.registry)
        self.receivers: Sequence[Receiver] = ()
        self.url = ""

    def watch(self, feed: Watched) -> None:
        """From now on the loop must beat."""
        self.beat()
        self._health.feed = feed

    def write(self, output: Output) -> None:
        self._tally.write(output)
        self._arrivals.write(output)
        self._trails.has_news = True

    def beat(self) -> None:
        self._health.beat()
        if feed := self._health.feed:
            with suppress(BusyError):
                self._trails.follow(feed.streams())
                self._arrivals.tidy(feed.streams())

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
                names = query.get("key", "*"), query.get("find", ""), query.get("only", "")
                report = self._report(Query(*names, _limit(query, DEFAULT_LIMIT), _whole(query, "offset")))
                return Reply(msgspec.json.encode(report), "application/json")
            case "/":
                names = "*", query.get("key", ""), query.get("only", "")
                asked = Query(*names, _limit(query, page.KEYS) or page.KEYS, _whole(query, "offset"))
                html = page.render(self._report(asked), asked, self._trails, self._config)
                return Reply(html.encode(errors="backslashreplace"), "text/html; charset=utf-8")
        return refusal(HTTPStatus.NOT_FOUND, "the routes are /, /status, /metrics, /-/healthy and /-/ready")

    def _report(self, query: Query) -> Report:
        feed = self._health.feed
        report = self._roll.report(list(feed.streams()) if feed else [], query.checked())
        report.healthy, report.ready = self._health.healthy, self._health.ready
        report.heard, report.rejects = clock_time(self._arrivals.latest), self._arrivals.rejects()
        report.receivers_down = [receiver.name for receiver in self.receivers if not receiver.up]
        if feed:
            add_progress(report, feed.lag(), feed.committed_at)
        return report


def _whole(query: dict[str, str], name: str, default: int = 0) -> int:
    text = query.get(name, str(default))
    if not re.fullmatch("[0-9]{1,18}", text):
        raise UsageError(f"{name} must be a whole number, 0 or more")
    return int(text)


def _limit(query: dict[str, str], default: int) -> int:
    if (limit := _whole(query, "limit", default)) > MAX_LIMIT:
        raise UsageError(f"a running detector lists from 0 to {MAX_LIMIT:,} keys: lower the limit, or narrow the key")
    return limit


def _probe(passes: bool, good: str, bad: str) -> Reply:
    return Reply(f"{good}\n".encode()) if passes else refusal(HTTPStatus.SERVICE_UNAVAILABLE, bad)


def refusal(status: HTTPStatus, reason: str) -> Reply:
    return Reply(f"{reason}\n".encode(), status=status)
