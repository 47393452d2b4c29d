"""A dispatcher that a test hands events to, and a receiver of webhooks that can fail in several ways."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from types import SimpleNamespace

from detector.config import Config
from detector.delivery.dispatcher import Dispatcher
from detector.model.rows import iso_time
from detector.records import Output
from tests.support.watched import LiveFeed, event

SECRET = "whsec_" + "c2VjcmV0LW9mLXRoZS10ZXN0cy1vbmx5"


class SavingFeed(LiveFeed):
    """It saves in memory at each checkpoint. Given what another saved, it stands for the next run."""

    def __init__(self, saved=None):
        super().__init__()
        self.saved = saved or {}
        if saved:
            self.stream.restore(saved)
        self.stream.outbox.restore(self.saved)

    def checkpoint(self, final):
        entries = self.stream.snapshot() | self.stream.outbox.snapshot()
        self.saved = {name: entry for name, entry in entries.items() if entry is not None}
        self.stream.outbox.release()


@contextmanager
def dispatching(feed=None, monitor=None, **settings):
    """`emit(*events)` and `send(records)` are each a turn of the loop, and `end()` is the end of the input."""
    feed, dispatcher = feed or SavingFeed(), Dispatcher(Config(**settings), threading.Event())
    feed.sinks = [dispatcher]
    if monitor:
        dispatcher.show_in(monitor)
        monitor.watch(feed)
        feed.sinks.append(monitor)

    def emit(*events):
        output = Output(list(events))
        for sink in feed.sinks:
            sink.write(output)
        dispatcher.checkpoint(final=False)

    def send(records):
        output = feed.send(records)
        dispatcher.checkpoint(final=False)
        return output.events

    def end():
        dispatcher.checkpoint(final=True)
        dispatcher.report()

    with dispatcher.serving(feed, finite=False):
        yield SimpleNamespace(feed=feed, couriers=dispatcher.couriers, emit=emit, send=send, end=end)


def live(id, status="firing", time=None, **more):
    """An event with no time, or with one in seconds since 1970."""
    return event(id, status=status, time=time and iso_time(int(time * 1e9)), **more)


def timed(records, last, step=1.0):
    """The records with times that end at `last`."""
    return [record | {"time": last - step * (len(records) - 1 - number)} for number, record in enumerate(records)]


class Hook(ThreadingTCPServer):
    """Keeps every request. It answers with `status` and `headers`, or hangs up if the status is None."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"http://{self.address}"
        self.requests, self.status, self.headers, self.text = [], 200, {}, ""
        self.open = threading.Event()
        """While it is clear, requests get no answer."""
        self.open.set()

    def taken(self):
        return [request for request in self.requests if request.status == 200]

    def bodies(self):
        return [json.loads(request.body) for request in self.taken()]

    def notified(self, status):
        """The alerts with this status that an Alertmanager has notified of."""
        return [alert for body in self.bodies() for alert in body["alerts"] if alert["status"] == status]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        size, status = int(self.headers["Content-Length"]), self.server.status
        if len(body := self.rfile.read(size)) < size:  # the sender was killed
            return
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body, status=status))
        self.server.open.wait()
        if status is not None:
            self._answer(status)

    def do_GET(self):
        self._answer(200)

    def _answer(self, status):
        self.send_response(status)
        for name, value in ({"Location": "/login"} | self.server.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(self.server.text.encode() or f"an answer to {self.path}".encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def hooked():
    with Hook() as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.open.set()
            server.shutdown()
