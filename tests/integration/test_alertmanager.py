"""The Alertmanager sink against a real Alertmanager, as heard by its webhook."""

import base64
import signal

import pytest

from detector.delivery import alertmanager as sink
from detector.delivery import alerts
from detector.delivery.alertmanager import open_alertmanager
from detector.monitor.server import serve
from tests.support.command import wait_for
from tests.support.servers import Alertmanager, fetch, listening, tool, total
from tests.support.watched import HOSTILE_KEY, HOSTILE_SENSOR, WARMUP, LiveFeed, Pumps, as_lines


@pytest.fixture(autouse=True)
def quick_timers(monkeypatch):
    monkeypatch.setattr(sink, "RENEW_SECONDS", 0.2)
    monkeypatch.setattr(sink, "TURN_SECONDS", 0.05)
    monkeypatch.setattr(alerts, "SHORTEST_SECONDS", 1.5)


@pytest.fixture
def manager(tmp_path, webhook):
    with Alertmanager(tmp_path, webhook, group_wait="300ms") as server:
        yield server


def test_an_incident_pages_once_across_a_restart_and_then_resolves(manager, webhook):
    feed, pumps = LiveFeed(), Pumps(HOSTILE_SENSOR)
    with open_alertmanager([manager.url], feed, "plant") as pager:
        feed.sinks = [pager]
        (incident,) = feed.send(pumps.healthy(HOSTILE_KEY) + pumps.faulty(HOSTILE_KEY)).events
        (page,) = wait_for(lambda: webhook.notified("firing"))
    identity = {"id": incident.id, "key": HOSTILE_KEY, "kind": "anomaly", "sensor": HOSTILE_SENSOR}
    assert page["labels"] == {"alertname": "DetectorIncident", "group": "plant", "severity": "critical", **identity}
    assert page["annotations"]["summary"] == f"{HOSTILE_KEY}: {incident.summary}"

    (before,) = manager.alerts()
    restarted = LiveFeed()
    restarted.stream.restore(feed.stream.snapshot())
    with open_alertmanager([manager.url], restarted, "plant") as pager:
        restarted.sinks = [pager]
        wait_for(lambda: manager.alerts()[0]["endsAt"] > before["endsAt"])
        assert not webhook.notified("resolved")
        restarted.send(pumps.healthy(HOSTILE_KEY))
        (end,) = wait_for(lambda: webhook.notified("resolved"))
    assert (end["fingerprint"], end["annotations"]["reason"]) == (page["fingerprint"], "recovered")
    assert (len(webhook.notified("firing")), manager.alerts()) == (1, [])


def test_an_outage_loses_neither_an_open_incident_nor_a_brief_one(manager, webhook, caplog):
    feed, pumps = LiveFeed(), Pumps()
    manager.kill()
    with serve(":0") as monitor, open_alertmanager([manager.url], feed, None, monitor.registry) as pager:
        feed.sinks = [pager]
        feed.send(pumps.healthy("open") + pumps.faulty("open"))
        feed.send(pumps.healthy("brief") + pumps.faulty("brief") + pumps.healthy("brief"))
        wait_for(lambda: total(monitor.url, "detector_alertmanager_failures_total") > 3)
        assert total(monitor.url, "detector_alertmanager_up") == 0
        assert total(monitor.url, "detector_alertmanager_unsent_alerts") == 2
        assert tool("promtool", "check", "metrics", input=fetch(f"{monitor.url}/metrics")[1]) == ""
        assert caplog.text.count("Connection refused") == 1

        manager.start()
        wait_for(lambda: {alert["labels"]["key"] for alert in webhook.notified("firing")} == {"open", "brief"})
        assert [alert["labels"]["key"] for alert in wait_for(lambda: webhook.notified("resolved"))] == ["brief"]

        manager.kill()  # it keeps no alerts on disk
        manager.start()
        assert [alert["labels"]["key"] for alert in wait_for(manager.alerts)] == ["open"]


def test_a_frozen_member_holds_up_neither_scoring_nor_the_other_member(manager):
    feed, pumps = LiveFeed(), Pumps()
    manager.process.send_signal(signal.SIGSTOP)
    with listening() as other, open_alertmanager([manager.url, other.url], feed, None) as pager:
        feed.sinks = [pager]
        feed.send(pumps.healthy("a") + pumps.faulty("a"))
        wait_for(lambda: any(other.bodies))
        manager.process.send_signal(signal.SIGCONT)
        assert len(wait_for(manager.alerts)) == 1


def test_a_short_run_pages_for_its_incident_and_leaves_it_to_end(cli, manager, webhook, tmp_path):
    pumps = Pumps()
    (tmp_path / "in.jsonl").write_text(as_lines(pumps.healthy("a") + pumps.faulty("a") + pumps.healthy("a")))
    result = cli("run", tmp_path / "in.jsonl", "--key", "machine", "--warmup", WARMUP, "--alertmanager", manager.url)
    assert result.exit_code == 0
    wait_for(lambda: webhook.notified("resolved"))
    assert [body["status"] for body in webhook.bodies] == ["firing", "resolved"]


@pytest.mark.parametrize("status", [302, 401, 500])
def test_a_refusal_or_a_redirect_is_no_delivery_and_the_password_is_not_shown(webhook, caplog, status):
    feed, pumps = LiveFeed(), Pumps()
    feed.send(pumps.healthy("a") + pumps.faulty("a"))
    webhook.status = status
    with open_alertmanager([webhook.url.replace("//", "//ann:s3cret%2F@") + "/api/v2/alerts"], feed, None):
        wait_for(lambda: len(webhook.bodies) > 1)
    assert webhook.headers[0]["Authorization"] == "Basic " + base64.b64encode(b"ann:s3cret/").decode()
    assert f"Alertmanager at {webhook.url} answered {status}" in caplog.text
    assert "did not get 1 alert" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:x", "http://127.0.0.1:9/s3cret@h"])
def test_a_malformed_address_is_wrong_usage(cli, url):
    result = cli("run", "-", "--alertmanager", url, input="")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "the address of Alertmanager must be" in result.stderr
    assert "s3cret" not in result.stderr
