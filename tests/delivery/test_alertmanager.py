"""Paging through a real Alertmanager, as heard by its webhook."""

import base64
import signal
import threading
import time

import pytest

from detector.delivery import dispatcher
from detector.monitor import web
from detector.monitor.server import serve
from tests.support.command import wait_for
from tests.support.receivers import SavingFeed, dispatching, hooked, live, timed
from tests.support.servers import Alertmanager, fetch, tool, total
from tests.support.watched import HOSTILE_KEY, HOSTILE_SENSOR, WARMUP, Pumps, as_lines


@pytest.fixture
def manager(tmp_path, hook):
    with Alertmanager(tmp_path, hook) as server:
        yield server


def labels(hook, status, name):
    return {alert["labels"].get(name) for alert in hook.notified(status)}


def test_an_incident_pages_once_across_a_restart_and_then_resolves(manager, hook):
    pumps = Pumps(HOSTILE_SENSOR)
    with dispatching(alertmanager=[manager.url], group="plant") as run:
        (incident,) = run.send(pumps.healthy(HOSTILE_KEY) + pumps.faulty(HOSTILE_KEY))
        (page,) = wait_for(lambda: hook.notified("firing"))
        run.end()
    identity = {"id": incident.id, "key": HOSTILE_KEY, "kind": "anomaly", "sensor": HOSTILE_SENSOR}
    assert page["labels"] == {"alertname": "DetectorIncident", "group": "plant", "severity": "critical", **identity}
    assert page["annotations"]["summary"] == f"{HOSTILE_KEY}: {incident.summary}"

    (before,) = manager.alerts()
    with dispatching(SavingFeed(run.feed.saved), alertmanager=[manager.url], group="plant") as run:
        wait_for(lambda: manager.alerts()[0]["endsAt"] > before["endsAt"])
        assert not hook.notified("resolved")
        run.send(pumps.healthy(HOSTILE_KEY))
        (end,) = wait_for(lambda: hook.notified("resolved"))
    assert (end["fingerprint"], end["annotations"]["reason"]) == (page["fingerprint"], "recovered")
    assert end["annotations"]["summary"] == page["annotations"]["summary"]
    assert (len(hook.notified("firing")), manager.alerts()) == (1, [])


def test_a_short_incident_that_joins_a_group_fires_at_the_next_group_interval(tmp_path, hook):
    with (
        Alertmanager(tmp_path, hook, group_interval="3s") as manager,
        dispatching(alertmanager=[manager.url]) as run,
    ):
        run.emit(live("first"), live("first", "resolved"))
        wait_for(lambda: hook.notified("firing"))
        run.emit(live("second"), live("second", "resolved"))
        wait_for(lambda: "second" in labels(hook, "firing", "id") | labels(hook, "resolved", "id"))
        assert "second" in labels(hook, "firing", "id")
        wait_for(lambda: not manager.alerts())


def test_each_escalation_notifies_again_and_ends_with_its_incident(manager, hook):
    with dispatching(alertmanager=[manager.url]) as run:
        for offset, status in enumerate(["firing", "escalated", "adopted", "escalated"]):
            told = len(hook.bodies())
            run.emit(live("a", status, offset=offset, sensor="flow" if status == "firing" else "current"))
            wait_for(lambda: status == "adopted" or len(hook.bodies()) > told)  # noqa: B023
        assert labels(hook, "firing", "escalation") == {None, "1", "3"}
        assert (labels(hook, "firing", "sensor"), len(hook.bodies())) == ({"flow"}, 3)
        run.emit(live("a", "resolved", reason="false", note="a test run"))
        wait_for(lambda: labels(hook, "resolved", "escalation") == {None, "1", "3"})
    assert hook.notified("resolved")[0]["annotations"]["note"] == "a test run"


def test_an_outage_loses_neither_an_open_incident_nor_a_brief_one(manager, hook, caplog):
    pumps = Pumps()
    manager.kill()
    with serve(":0") as monitor, dispatching(monitor=monitor, alertmanager=[manager.url]) as run:
        run.send(pumps.healthy("open") + pumps.faulty("open"))
        run.send(pumps.healthy("brief") + pumps.faulty("brief") + pumps.healthy("brief"))
        wait_for(lambda: total(monitor.url, "detector_alertmanager_failures_total") > 3)
        assert total(monitor.url, "detector_alertmanager_up") == 0
        assert total(monitor.url, "detector_alertmanager_unsent_alerts") == 2
        assert total(monitor.url, "detector_outbox_events") == 3
        assert tool("promtool", "check", "metrics", input=fetch(f"{monitor.url}/metrics")[1]) == ""
        assert caplog.text.count("Connection refused") == 1

        manager.start()
        wait_for(lambda: labels(hook, "firing", "key") == {"open", "brief"})
        assert [alert["labels"]["key"] for alert in wait_for(lambda: hook.notified("resolved"))] == ["brief"]

        manager.kill()  # it keeps no alerts on disk
        manager.start()
        assert [alert["labels"]["key"] for alert in wait_for(manager.alerts)] == ["open"]


def test_an_alert_that_alertmanager_took_and_forgot_fires_again(tmp_path, hook):
    """Both die before the notification, and neither sees the other down."""
    with Alertmanager(tmp_path, hook, group_wait="10m") as manager:
        with dispatching(alertmanager=[manager.url]) as run:
            run.emit(live("a"), live("a", "resolved"))
            wait_for(lambda: run.couriers[0].delivered == 2)
            manager.kill()
            run.emit()
        Alertmanager(tmp_path, hook, group_wait="1s")  # rewrites the config for the next start
        time.sleep(2.2)  # longer than an alert must fire under that config
        assert not hook.bodies()
        manager.start()
        with dispatching(SavingFeed(run.feed.saved), alertmanager=[manager.url]):
            wait_for(lambda: hook.notified("firing"))


def test_a_frozen_member_holds_up_neither_scoring_nor_the_other_member(manager, monkeypatch):
    """Whatever waited for the frozen member could go on only after a timeout, which counts as a failure."""
    monkeypatch.setattr(web, "TIMEOUT_SECONDS", 60)
    pumps = Pumps()
    manager.process.send_signal(signal.SIGSTOP)
    with hooked() as other, dispatching(alertmanager=[manager.url, other.url]) as run:
        frozen, answering = run.couriers
        run.send(pumps.healthy("a") + pumps.faulty("a"))
        wait_for(lambda: answering.delivered == 1, 30)
        run.send(pumps.healthy("b") + pumps.faulty("b"))
        wait_for(lambda: answering.delivered == 2, 30)
        assert {alert["labels"]["key"] for body in other.bodies() for alert in body} == {"a", "b"}
        assert (frozen.failures, frozen.delivered, frozen.backlog()) == (0, 0, 2)
        manager.process.send_signal(signal.SIGCONT)
        wait_for(lambda: {alert["labels"]["key"] for alert in manager.alerts()} == {"a", "b"})


def run_brief_fault(cli, tmp_path, *flags, ended_ago=0):
    pumps = Pumps()
    records = timed(pumps.healthy("a") + pumps.faulty("a") + pumps.healthy("a"), int(time.time()) - ended_ago)
    if not (tmp_path / "in.jsonl").exists():
        (tmp_path / "in.jsonl").write_text(as_lines(records))
    return cli("run", tmp_path / "in.jsonl", "--key", "machine", "--warmup", WARMUP, *flags)


def test_a_short_run_pages_for_its_incident_and_leaves_it_to_end(cli, manager, hook, tmp_path):
    assert run_brief_fault(cli, tmp_path, "--alertmanager", manager.url).exit_code == 0
    wait_for(lambda: hook.notified("resolved"))
    assert [body["status"] for body in hook.bodies()] == ["firing", "resolved"]


def test_a_run_fails_if_alertmanager_was_down_and_the_next_run_pages(cli, manager, hook, tmp_path):
    flags = ("--alertmanager", manager.url, "--state", tmp_path / "state")
    manager.kill()
    result = run_brief_fault(cli, tmp_path, *flags)
    assert result.exit_code == 1
    assert "did not get 2 events, which the next run with this state delivers" in result.stderr
    manager.start()
    assert run_brief_fault(cli, tmp_path, *flags).exit_code == 0
    wait_for(lambda: hook.notified("resolved"))
    assert [body["status"] for body in hook.bodies()] == ["firing", "resolved"]


def test_one_member_of_a_cluster_is_enough(cli, manager, hook, tmp_path):
    manager.kill()
    result = run_brief_fault(cli, tmp_path, "--alertmanager", manager.url, "--alertmanager", hook.url)
    assert (result.exit_code, any(hook.bodies())) == (0, True)
    assert f"warning: alertmanager {manager.url} did not get 2 events" in result.stderr


def test_an_incident_that_ended_long_ago_pages_only_if_asked_for(cli, hook, tmp_path):
    with Alertmanager(tmp_path, hook, group_interval="5m") as manager:  # a brief incident's alert lasts that long
        result = run_brief_fault(cli, tmp_path, "--alertmanager", manager.url, ended_ago=7200)
        assert (result.exit_code, manager.alerts()) == (0, [])
        assert "paged nobody for 1 incident" in result.stderr
        run_brief_fault(cli, tmp_path, "--alertmanager", manager.url, "--set", "max_page_age=3h")
        assert len(manager.alerts()) == 1


def test_check_sends_a_test_that_fires_and_ends(cli, manager, hook):
    assert cli("check", "--alertmanager", manager.url, "--send-test").exit_code == 0
    assert wait_for(lambda: labels(hook, "resolved", "kind")) == labels(hook, "firing", "kind") == {"test"}


@pytest.mark.parametrize("status", [302, 401, 500])
def test_a_refusal_or_a_redirect_is_no_delivery_and_the_password_is_not_shown(cli, hook, tmp_path, monkeypatch, status):
    def lose_patience_after_a_retry():
        wait_for(lambda: len(hook.requests) > 1)
        dispatcher.UNSAVED_PATIENCE = 0

    monkeypatch.setattr(dispatcher, "UNSAVED_PATIENCE", 60)
    (watcher := threading.Thread(target=lose_patience_after_a_retry)).start()
    said = 'refused {"password":"s3cret/"} {"token": "s3cret/"} for ann:s3cret/@proxy '
    hook.status, hook.text = status, said.ljust(189, ".") + " ann:s3cret/@proxy"  # the quotation ends in this login
    url = hook.url.replace("//", "//ann:s3cret%2F@") + "/api/v2/alerts"
    result = run_brief_fault(cli, tmp_path, "--alertmanager", url)
    watcher.join()
    assert len(hook.requests) > 1
    assert hook.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"ann:s3cret/").decode()
    assert f"Alertmanager at {hook.url} answered {status}" in result.stderr
    assert (result.exit_code, "did not get 2 events" in result.stderr, "s3cret" in result.stderr) == (1, True, False)


@pytest.mark.parametrize("url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:x", "http://127.0.0.1:9/s3cret@h"])
def test_a_malformed_address_is_wrong_usage(cli, url):
    result = cli("run", "-", "--alertmanager", url, input="")
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert "the address of Alertmanager must be" in result.stderr
    assert "s3cret" not in result.stderr
