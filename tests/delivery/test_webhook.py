"""Webhooks, checked by the Standard Webhooks library, and the outbox as a state folder keeps it."""

import base64
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from detector.errors import DetectorError
from detector.monitor.server import serve
from tests.support.command import json_lines, wait_for
from tests.support.receivers import SECRET, SavingFeed, dispatching, hooked, live
from tests.support.servers import fetch, total
from tests.support.watched import HOSTILE_KEY, WARMUP, Pumps, as_lines

OTHER_SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


@pytest.fixture
def run_file(cli, tmp_path):
    """Runs a file with two brief incidents, and keeps the state."""
    pumps = Pumps()
    parts = [pumps.healthy(key) + pumps.faulty(key) + pumps.healthy(key) for key in ("a", HOSTILE_KEY + "é")]
    (tmp_path / "in.jsonl").write_text(as_lines(parts[0] + parts[1]))
    fixed = ("--key", "machine", "--warmup", WARMUP, "--events", tmp_path / "events", "--state", tmp_path / "state")
    return lambda *flags: cli("run", tmp_path / "in.jsonl", *fixed, *flags, env={"DETECTOR_WEBHOOK_SECRET": SECRET})


def test_each_event_line_is_posted_in_order_and_signed(run_file, hook, tmp_path):
    assert run_file("--webhook", hook.url + "/in?a=1,2").exit_code == 0
    assert [request.body for request in hook.requests] == (tmp_path / "events").read_bytes().splitlines()
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 4
    for request in hook.requests:
        assert Webhook(SECRET).verify(request.body, dict(request.headers))["kind"] == "anomaly"
        assert (request.path, request.headers["Content-Type"]) == ("/in?a=1,2", "application/json")
        with pytest.raises(WebhookVerificationError):
            Webhook(OTHER_SECRET).verify(request.body, dict(request.headers))


def test_a_backlog_goes_over_one_connection():
    ports = []

    class KeepsAlive(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            ports.append(self.client_address[1])
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    with hooked() as hook, dispatching(webhook=[hook.url]) as run:
        hook.RequestHandlerClass = KeepsAlive
        run.emit(*map(live, "abcde"))
        wait_for(lambda: run.couriers[0].delivered == 5)
    assert (len(ports), len(set(ports))) == (5, 1)


def test_a_retry_has_the_same_id_and_body_and_is_signed_anew_by_every_secret(hook):
    hook.status, hook.headers = 429, {"Retry-After": "1"}
    hook.open.clear()  # the refusal is held back until the retry is sure to be taken
    with dispatching(webhook=[hook.url], webhook_secret=[SECRET, OTHER_SECRET]) as run:
        run.emit(live("a"))
        wait_for(lambda: hook.requests)
        hook.status = 200
        hook.open.set()
        wait_for(hook.taken)
    first, second = hook.requests
    assert (first.body, first.headers["webhook-id"]) == (second.body, second.headers["webhook-id"])
    assert int(second.headers["webhook-timestamp"]) > int(first.headers["webhook-timestamp"])
    for secret in (SECRET, OTHER_SECRET):
        Webhook(secret).verify(second.body, dict(second.headers))


@pytest.mark.parametrize("status", [None, 302, 404, 500])
def test_events_wait_in_the_folder_and_only_for_the_receiver_that_failed(run_file, hook, tmp_path, status):
    hook.status = status
    with hooked() as healthy:
        flags = ("--webhook", f"http://ann:s3cret@{hook.address}/s3cret?token=s3cret", "--webhook", healthy.url)
        result = run_file(*flags, "--log-level", "debug")
        assert result.exit_code == 1
        assert f"webhook {hook.url} did not get 4 events" in result.stderr
        assert "s3cret" not in result.stderr
        assert not any(b"s3cret" in path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file())
        hook.status = 200
        for _ in range(2):
            assert run_file(*flags).exit_code == 0
        assert hook.bodies() == healthy.bodies() == json_lines(tmp_path / "events")
    assert hook.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"ann:s3cret").decode()


def test_a_backlog_outlasts_a_forgotten_flag_and_a_command_and_follows_a_mended_address(cli, run_file, hook, tmp_path):
    hook.status = 500
    with hooked() as healthy, hooked() as mended:
        run_file("--webhook", hook.url, "--webhook", healthy.url)
        assert cli("hold", "a", "--state", tmp_path / "state").exit_code == 0
        assert f"the state holds 4 events for webhook {hook.url}" in run_file("--webhook", healthy.url).stderr
        assert run_file("--webhook", healthy.url, "--webhook", mended.url).exit_code == 0
        assert mended.bodies() == healthy.bodies() == json_lines(tmp_path / "events")


def test_a_receiver_that_is_gone_is_left_alone_and_its_events_are_kept(hook):
    hook.status = 410
    with dispatching(webhook=[hook.url]) as run:
        run.emit(live("a"), live("b"))
        wait_for(lambda: hook.requests)
        with pytest.raises(DetectorError, match="did not get 2 events"):
            run.end()
    assert len(hook.requests) == 1


def test_nothing_is_sent_before_it_is_saved(hook):
    feed = SavingFeed()
    with dispatching(feed, webhook=[hook.url]) as run:
        feed.send(Pumps().healthy("a") + Pumps().faulty("a"))
        time.sleep(0.2)
        assert (run.couriers[0].backlog(), hook.requests) == (1, [])
        run.emit()
        wait_for(hook.taken)


def test_a_receiver_that_hangs_stalls_nothing_and_its_backlog_is_limited_and_shown(hook):
    hook.open.clear()
    with serve(":0") as monitor, dispatching(monitor=monitor, webhook=[hook.url + "/s3cret"], max_backlog=5) as run:
        run.emit(live("open"))
        wait_for(lambda: hook.requests)
        for name in "abcd":
            run.emit(live(name), live(name, "resolved"))
        assert [total(monitor.url, f"detector_outbox_{name}") for name in ("events", "dropped_total")] == [5, 4]
        assert total(monitor.url, "detector_outbox_oldest_seconds") > 0
        assert "s3cret" not in fetch(f"{monitor.url}/metrics")[1]
        hook.open.set()
        with pytest.raises(DetectorError, match="4 events, dropped at max_backlog"):
            run.end()
        assert total(monitor.url, "detector_outbox_delivered_total") == 5
    assert [body["id"] for body in hook.bodies()] == ["open", "c", "c", "d", "d"]


def test_a_file_waits_for_a_receiver_that_is_slow_but_up_rather_than_drop_events(cli, hook, tmp_path):
    pumps = Pumps()
    (tmp_path / "in").mkdir()
    for key in "abcdefgh":
        (tmp_path / f"in/{key}.jsonl").write_text(as_lines(pumps.healthy(key) + pumps.faulty(key) + pumps.healthy(key)))
    hook.open.clear()
    threading.Thread(target=lambda: (wait_for(lambda: hook.requests), time.sleep(0.5), hook.open.set())).start()
    flags = ("--key", "machine", "--warmup", WARMUP, "--webhook", hook.url, "--set", "max_backlog=4")
    result = cli("run", tmp_path / "in", *flags)
    assert (result.exit_code, len(hook.bodies()), hook.bodies()) == (0, 16, json_lines(result.stdout))


def test_check_sends_only_when_asked_and_says_what_failed(cli, hook):
    assert (cli("check", "--webhook", hook.url).exit_code, hook.requests) == (0, [])
    result = cli("check", "--webhook", hook.url, "--send-test")
    assert (result.exit_code, hook.bodies()[0]["kind"]) == (0, "test")
    assert "webhooks are not signed" in result.stderr
    hook.status = 403
    result = cli("check", "--webhook", hook.url, "--send-test")
    assert (result.exit_code, "answered 403" in result.stdout) == (1, True)
    assert cli("check", "--send-test").exit_code == 2


@pytest.mark.parametrize(
    "flags",
    [
        *(
            ["--webhook", url]
            for url in ("s3cret", "ftp://s3cret", "http://127.0.0.1:s3cret", "http://u:9/s3cret@h", "")
        ),
        *(["--webhook", "http://127.0.0.1:9", "--set", f"webhook_secret={text}"] for text in ("s3cret!", "whsec_")),
    ],
)
def test_a_wrong_address_or_secret_is_wrong_usage_and_is_not_shown(cli, flags):
    result = cli("run", "-", *flags, input="")
    assert (result.exit_code, "webhook" in result.stderr.splitlines()[-1], "s3cret" in result.stderr) == (
        2,
        True,
        False,
    )
