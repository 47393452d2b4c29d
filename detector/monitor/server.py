"""The metrics port. Every route only reads."""

import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

import msgspec
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from detector.errors import DetectorError, UsageError
from detector.metrics import Metrics
from detector.monitor import address, page
from detector.monitor.health import Health, Watched
from detector.monitor.report import BusyError, Report, add_progress, survey
from detector.monitor.tally import Tally

log = logging.getLogger(__name__)

DEFAULT_LIMIT = 200
MAX_LIMIT = 10_000
"""Keys in one answer. The loop waits while they are listed."""
CLIENT_SECONDS = 10.0
"""How long a silent client may keep its thread."""
STOP_SECONDS = 0.1
"""How often the server looks whether it should stop."""
EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
}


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
        self.registry.register(Metrics(tally, self._health))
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
                return _probe(self._health.healthy, "healthy", stalled)
            case "/-/ready":
                return _probe(self._health.ready, "ready", "not ready: joining the group or restoring models")
            case "/status":
                return Reply(msgspec.json.encode(self._report(query)), "application/json")
            case "/":
                html = page.render(self._report(query), query.get("key", ""))
                return Reply(html.encode(), "text/html; charset=utf-8")
        return _refusal(HTTPStatus.NOT_FOUND, "the routes are /, /status, /metrics, /-/healthy and /-/ready")

    def _report(self, query: dict[str, str]) -> Report:
        feed = self._health.feed
        report, _ = survey(feed.streams() if feed else [], query.get("key", "*"), _limit(query))
        report.healthy, report.ready = self._health.healthy, self._health.ready
        if feed:
            add_progress(report, feed.lag(), feed.committed_at)
        return report


@contextmanager
def serve(host_and_port: str) -> Iterator[Monitor]:
    """Serve a monitor from a thread. Port 0 takes a free port."""
    host, port = address.parse(host_and_port)
    monitor = Monitor()
    try:
        server = _Server(host, port, monitor)
    except OSError as error:
        raise DetectorError(f"cannot serve metrics on {host_and_port}: {error.strerror or error}") from None
    with server:
        monitor.url = address.url(host, server.server_address[1])
        threading.Thread(target=server.serve_forever, args=[STOP_SECONDS], name="metrics", daemon=True).start()
        log.info("status at %s/, metrics at %s/metrics", monitor.url, monitor.url)
        try:
            yield monitor
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    """Unlike `http.server`'s, it makes no reverse DNS look-up at start."""

    allow_reuse_address = daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, host: str, port: int, monitor: Monitor) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.monitor = monitor
        super().__init__((host, port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that hangs up is no news
            log.exception("a request to the metrics port failed")


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = CLIENT_SECONDS

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        try:
            self._send(self.server.monitor.answer(path, dict(parse_qsl(query))))
        except UsageError as error:
            self._send(_refusal(HTTPStatus.BAD_REQUEST, str(error)))
        except BusyError as error:
            self._send(_refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error)))

    def do_POST(self) -> None:
        self._send(_refusal(HTTPStatus.METHOD_NOT_ALLOWED, "this port changes nothing: see `detector --help`"))

    do_HEAD = do_GET
    do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)

    def _send(self, reply: Reply) -> None:
        self.send_response(reply.status)
        about_body = {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        for name, value in (HEADERS | about_body | {"Allow": "GET, HEAD"}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)


def _limit(query: dict[str, str]) -> int:
    try:
        limit = int(query.get("limit", DEFAULT_LIMIT))
    except ValueError:
        limit = -1
    if not 0 <= limit <= MAX_LIMIT:
        raise UsageError(f"a running detector lists from 0 to {MAX_LIMIT:,} keys: lower the limit, or narrow the key")
    return limit


def _probe(passes: bool, good: str, bad: str) -> Reply:
    return Reply(f"{good}\n".encode()) if passes else _refusal(HTTPStatus.SERVICE_UNAVAILABLE, bad)


def _refusal(status: HTTPStatus, reason: str) -> Reply:
    return Reply(f"{reason}\n".encode(), status=status)
