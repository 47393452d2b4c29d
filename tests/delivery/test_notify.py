"""Messages for people, through the real Apprise, to local receivers."""

import email
import threading
import time
from email.policy import default
from socketserver import StreamRequestHandler, TCPServer

import pytest

from detector import config
from detector.delivery import notify
from tests.support.command import wait_for
from tests.support.receivers import SavingFeed, dispatching, hooked, live
from tests.support.watched import Pumps


def url(hook, rest=""):
    return f"json://{hook.address}/{rest}"


def told(hook, count):
    wait_for(lambda: len(hook.taken()) >= count)
    return [(body["type"], body["title"], body["message"]) for body in hook.bodies()]


def test_a_person_hears_what_is_wrong_then_that_it_is_worse_then_that_it_is_over(hook):
    now = int(time.time())
    since, later = live("a", time=now).time, live("a", time=now + 9).time
    with dispatching(notify=[url(hook)]) as run:
        run.emit(live("a", time=now, since=since))
        told(hook, 1)
        run.emit(live("a", "adopted", since=since))
        wait_for(lambda: run.couriers[0].delivered == 2)
        run.emit(live("a", "escalated", since=since, summary="flow is 2, expected 32.1"))
        told(hook, 2)
        run.emit(live("a", "resolved", now + 9, since=since, summary="flow is back", note="new seal"))
        run.end()
    assert told(hook, 3) == [
        ("failure", "pump-1: anomaly in flow", f"pump-1: flow is 21.4, expected 32.1\nSince {since}\nIncident a"),
        ("failure", "Worse: pump-1: anomaly in flow", f"pump-1: flow is 2, expected 32.1\nSince {since}\nIncident a"),
        (
            "success",
            "Resolved: pump-1: anomaly in flow",
            f"pump-1: flow is back\nNote: new seal\nFrom {since} to {later}\nIncident a",
        ),
    ]
    assert [name for name in run.feed.saved if name.startswith("outbox/")] == ["outbox/receivers"]


def test_a_storm_is_one_short_summary_that_leads_with_what_is_open_and_critical(hook, monkeypatch):
    monkeypatch.setattr(notify, "QUIET_SECONDS", notify.GATHER_SECONDS)  # no pause between the turns ends the storm
    with dispatching(notify=[url(hook)]) as run:
        run.emit(*(live(f"s{number}", key=f"fan-{number}", kind="stuck", sensor="rpm") for number in range(3000)))
        run.emit(live("brief", key="mill"), live("brief", "resolved", key="mill"), live("a"))
        run.end()
    ((level, title, body),) = told(hook, 1)
    assert (level, title) == ("failure", "3,002 incidents on 3,002 machines")
    assert body.startswith("Kinds: stuck (3,000), anomaly (2)\nSensors: rpm (3,000), flow (2)\nMachines: pump-1, fan-0")
    assert (body.split("\n\n")[1].splitlines()[0], len(body) < 1000) == ("pump-1: anomaly in flow", True)


def test_a_trickle_is_slowed_to_a_few_messages_a_minute_and_loses_nothing(hook):
    with dispatching(notify=[url(hook)]) as run:
        for number in range(notify.MESSAGES_PER_MINUTE):
            run.emit(live(str(number)))
            told(hook, number + 1)
        for name in "xy":
            run.emit(live(name))
            time.sleep(2 * notify.QUIET_SECONDS)
        assert len(hook.requests) == notify.MESSAGES_PER_MINUTE
        run.end()
    assert told(hook, 6)[-1][1] == "2 incidents on pump-1"


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_names_stay_text(hook, form):
    name = "@everyone <!here> <b>x</b> [a](http://b) *c*\nd"
    with dispatching(notify=[url(hook, f"?format={form}")]) as run:
        run.emit(live("a", key=name, sensor=name))
        ((_, title, body),) = told(hook, 1)
    for live_text in ("@everyone", "<!here", "](", "http://", "*\nd"):
        assert live_text not in title + body
    assert "everyone" in body
    assert ("*c*" in body) == (form != "markdown")
    assert ("<b>x</b>" in body) == (form == "text")


def test_mail_arrives_with_its_subject_and_no_header_from_a_name():
    mails = []

    class Smtp(StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper() == b"DATA\r\n":
                    self.wfile.write(b"354 go on\r\n")
                    mails.append(
                        email.message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n")), policy=default)
                    )
                self.wfile.write(b"250 ok\r\n")

    with TCPServer(("127.0.0.1", 0), Smtp) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        address = f"mailto://127.0.0.1:{server.server_address[1]}?from=a@plant.test&to=b@plant.test&smtp=127.0.0.1"
        with dispatching(notify=[address]) as run:
            run.emit(live("a", key="pümp\r\nBcc: c"))
            run.end()
    assert (mails[0]["Subject"], mails[0]["Bcc"]) == ("pümp\\r\\nBcc: c: anomaly in flow", None)
    assert "flow is 21.4, expected 32.1" in mails[0].get_body(["plain"]).get_content()


@pytest.mark.parametrize("status", [None, 302, 500])
def test_a_service_that_fails_is_retried_alone_after_a_restart_and_its_url_is_not_shown(hook, caplog, status):
    hook.status, pumps = status, Pumps()
    with hooked() as healthy:
        urls = [f"json://ann:s3cret@{hook.address}/s3cret?+Token=s3cret", url(healthy)]
        with dispatching(notify=urls) as run:
            run.send(pumps.healthy("a") + pumps.faulty("a"))
            wait_for(lambda: run.couriers[0].failures > 1 and run.couriers[1].delivered)
            run.emit()
        hook.status = 200
        with dispatching(SavingFeed(run.feed.saved), notify=urls) as again:
            again.end()
        assert told(hook, 1) == told(healthy, 1)
    assert "notify json failed" in caplog.text
    assert "s3cret" not in caplog.text + str(run.feed.saved)


def test_check_sends_a_test_message(cli, hook):
    result = cli("check", "--notify", url(hook), "--send-test")
    assert (result.exit_code, "This is a test" in told(hook, 1)[0][2]) == (0, True)


@pytest.mark.parametrize("wrong", ["s3cret", "nosuch://s3cret", "json://", ""])
def test_a_wrong_url_is_wrong_usage_and_is_not_shown(cli, hook, wrong):
    result = cli("run", "-", "--notify", url(hook), "--notify", wrong, "--log-level", "debug", input="")
    assert (result.exit_code, "notify URL number 2" in result.stderr, "s3cret" in result.stderr) == (2, True, False)


@pytest.mark.parametrize("between", [",", ", ", " ", "\n"])
def test_a_variable_holds_several_urls_with_commas_of_their_own(monkeypatch, between):
    urls = ("json://127.0.0.1/?:to=a,b", "form://127.0.0.1/")
    monkeypatch.setenv("DETECTOR_NOTIFY", between.join(urls))
    assert config.load().notify == urls
