"""The metrics port: an HTTP server in a thread of its own."""

import logging
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl

from detector.config import Config
from detector.errors import DetectorError, UsageError
from detector.monitor import address, page
from detector.monitor.report import BusyError
from detector.monitor.routes import Monitor, Reply, refusal

log = logging.getLogger(__name__)

CLIENT_SECONDS = 10.0
"""How long a silent client may keep its thread."""
STOP_SECONDS = 0.1
"""How often the server looks whether it should stop."""
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": page.POLICY,
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serve(host_and_port: str, config: Config | None = None) -> Iterator[Monitor]:
    """Serve a monitor from a thread. Port 0 takes a free port. `config` is that of the run."""
    host, port = address.parse(host_and_port)
    monitor = Monitor(config)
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
            self._send(self.server.monitor.answer(path, dict(parse_qsl(query, keep_blank_values=True))))
        except UsageError as error:
            self._send(refusal(HTTPStatus.BAD_REQUEST, str(error)))
        except BusyError as error:
            self._send(refusal(HTTPStatus.SERVICE_UNAVAILABLE, str(error)))

    def do_POST(self) -> None:
        self._send(refusal(HTTPStatus.METHOD_NOT_ALLOWED, "this port changes nothing: see `detector --help`"))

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
