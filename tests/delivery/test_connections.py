"""A connection that is kept between requests does no harm."""

import json
import threading
from http.server import BaseHTTPRequestHandler

import pytest

from detector.delivery.webhook import Webhook
from detector.errors import DetectorError
from detector.http_client import Client
from tests.support.receivers import hooked, live


class Lasting(BaseHTTPRequestHandler):
    """It sets a cookie, and hangs up on a request once the connection has had its `answers`."""

    protocol_version = "HTTP/1.1"
    answered = 0

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.close_connection = self.answered == self.server.answers
        self.server.requests.append((json.loads(body)["id"], self.headers["Cookie"], not self.close_connection))
        if not self.close_connection:
            self.answered += 1
            self.send_response(204)
            self.send_header("Set-Cookie", "node=1")
            self.end_headers()

    def finish(self):
        super().finish()
        self.server.closed.set()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hook():
    with hooked() as hook:
        hook.RequestHandlerClass, hook.answers, hook.closed = Lasting, None, threading.Event()
        yield hook


def test_no_cookie_goes_from_one_event_to_the_next(hook):
    webhook = Webhook(hook.url, [])
    for name in "ab":
        webhook.test(live(name))
    assert hook.requests == [("a", None, True), ("b", None, True)]


def test_a_kept_connection_that_closes_as_an_event_is_sent_is_no_failure_but_a_new_one_is(hook):
    webhook, hook.answers = Webhook(hook.url, []), 1
    for name in "ab":
        webhook.test(live(name))
    assert [(name, is_taken) for name, _, is_taken in hook.requests] == [("a", True), ("b", False), ("b", True)]
    hook.answers = 0
    with pytest.raises(DetectorError, match="cannot reach"):
        Webhook(hook.url, []).test(live("c"))
    assert len(hook.requests) == 4


def test_other_clients_hold_no_connection(hook):
    """Each Kafka partition has a client of the Schema Registry, which it may use only once."""
    client = Client(hook.url, 60)
    assert client.request("POST", body=b'{"id": "a"}').ok
    assert hook.closed.wait(60)
