"""Nothing is lost to a crash or a burst, and an outage of the broker is not taken for silent machines."""

import signal
import threading
import time
from collections import Counter

import pytest

from detector.errors import StateError
from detector.mqtt import connection
from detector.mqtt.connection import Connection
from detector.mqtt.inbox import Inbox
from tests.support.broker import free_port
from tests.support.command import json_lines, started, wait_for
from tests.support.mosquitto import Mosquitto, lines_in, running
from tests.support.mqtt_chaos import survive
from tests.support.receivers import hooked
from tests.support.servers import fetch, samples


def test_kills_and_outages_lose_no_reading_and_no_event_and_repeats_are_identical(tmp_path):
    readings, events, repeated_lines, _ = survive(tmp_path, kills=21, seed=1)
    assert (readings > 5000, events > 20, repeated_lines > 0) == (True, True, True)


def test_a_burst_of_100_000_arrives_whole_while_the_detector_is_frozen(mosquitto, tmp_path):
    scores, count = tmp_path / "scores", 100_000
    with running(tmp_path / "log", f"{mosquitto.url}/#", "--state", tmp_path / "state", "--scores", scores) as run:
        run.send_signal(signal.SIGSTOP)
        mosquitto.publish(
            (f"m{number % 10}", b'{"time":%d,"x":%d}' % (1e9 + number, number % 7)) for number in range(count)
        )
        run.send_signal(signal.SIGCONT)
        wait_for(lambda: time.sleep(0.2) or (scores.exists() and scores.read_bytes().count(b"\n") >= count), 120)
        run.terminate()
        assert run.wait() == 0
    assert len({score["time"] for score in lines_in(scores)}) == len(lines_in(scores)) == count
    assert (tmp_path / "state/mqtt-inbox").stat().st_size < 10 * 2**20


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_what_was_saved_but_not_acknowledged_is_judged_once_and_equal_values_each(drain, monkeypatch, version):
    flags, messages = ("--set", f"mqtt.version={version}"), [("plant/a", {"flow": 1})] * 10
    with monkeypatch.context() as patch:
        patch.setattr(Connection, "acknowledge", lambda *_: None)
        assert len(drain(messages, *flags).scores) == 10
    assert [score["offset"] for score in drain(messages * 5, *flags).scores] == list(range(10, 60))


def test_a_whole_window_whose_acknowledgements_were_lost_is_judged_once(drain, monkeypatch):
    messages = [("plant/a", {"flow": number % 5}) for number in range(50_000)]
    with monkeypatch.context() as patch:
        patch.setattr(Connection, "acknowledge", lambda *_: None)
        first = len(drain(messages).scores)
    assert (first > 30_000, first + len(drain([]).scores)) == (True, len(messages))


def test_what_could_not_be_saved_is_not_acknowledged(drain, monkeypatch):
    def full_disk(inbox, received):
        if received:
            raise StateError("the disk is full")

    drain([])
    with monkeypatch.context() as patch:
        patch.setattr(Inbox, "add", full_disk)
        drain([("plant/a", {"flow": 1})] * 10, exit_code=1)
    assert len(drain([]).scores) == 10


def test_stop_at_end_reads_the_backlog_and_ends_although_readings_keep_coming(drain, mosquitto, tmp_path):
    def report():
        while not ended.wait(0.01):
            mosquitto.publish([("plant/live", {"flow": 1})])

    flags, ended, scores = ("--set", "mqtt.version=3.1.1"), threading.Event(), tmp_path / "scores"  # a window of 20
    drain([], *flags)
    mosquitto.publish([("plant/kept", {"flow": 1})] * 3000)
    (reporter := threading.Thread(target=report)).start()
    flags += "--state", tmp_path / "state", "--scores", scores, "--stop-at-end"
    try:
        with started("run", f"{mosquitto.url}/plant/#", *flags) as run:
            assert run.wait(30) == 0
    finally:
        ended.set()
        reporter.join()
    assert sum(score["key"] == "plant/kept" for score in lines_in(scores)) == 3000


@pytest.mark.parametrize(
    ("version", "window"), [("5", ""), ("3.1.1", ""), ("3.1.1", "max_inflight_messages 0\nmax_inflight_bytes 9000")]
)
def test_stop_at_end_ends_although_no_moment_is_quiet_and_loses_nothing(cli, tmp_path, monkeypatch, version, window):
    def probe_after_a_reading(self):
        assert len(live) < 400, "the run does not end"
        live.append(("live", {"flow": 1}))
        server.publish(live[-1:])
        probe(self)

    def keys():
        result = cli("run", f"{server.url}/#", *flags, "--set", f"mqtt.version={version}")
        assert result.exit_code == 0, result.exception
        return Counter(score["key"] for score in json_lines(result.stdout))

    flags, probe, live = ("--state", tmp_path / "state", "--scores", "-", "--stop-at-end"), Connection.probe, []
    with Mosquitto(tmp_path, f"allow_anonymous true\n{window}") as server:
        keys()
        server.publish(("kept", {"flow": 1, "note": "x" * (number // 500 % 2 * 300)}) for number in range(2000))
        with monkeypatch.context() as patch:
            patch.setattr(Connection, "probe", probe_after_a_reading)
            first = keys()
        assert (first["kept"], first + keys()) == (2000, {"kept": 2000, "live": len(live)})


def test_a_lost_session_and_a_damaged_inbox_are_said(drain, mosquitto, tmp_path):
    drain([])
    mosquitto.__exit__()
    mosquitto.start()
    assert "has kept no session for us" in drain([]).log
    (tmp_path / "state/mqtt-inbox").write_text("rubbish" * 100)
    assert "mqtt-inbox: file is not a database" in drain([], exit_code=1).log


def test_an_outage_pages_as_an_outage_and_only_a_live_broker_makes_machines_silent(cli, mosquitto, tmp_path):
    address, log = f"127.0.0.1:{free_port()}", tmp_path / "log"

    def report():
        mosquitto.publish((f"plant/{key}", {"flow": 1}) for key in "ab")

    def heard():
        return [(body["kind"], body["status"]) for body in hook.bodies()]

    with hooked() as hook:
        command = [
            f"{mosquitto.url}/plant/+",
            "--state",
            tmp_path / "state",
            "--webhook",
            hook.url,
            "--metrics",
            address,
        ]
        command += [f"--set={each}" for each in ("no_data_after=5", "mqtt.timeout=5.5", "mqtt.outage_after=0.1")]
        with running(log, *command, "--events", "none") as run:
            report()
            wait_for(lambda: samples(f"http://{address}", "detector_keys") == [({}, 2)])
            mosquitto.process.send_signal(signal.SIGSTOP)  # it closes nothing, and answers nothing
            wait_for(hook.taken)
            assert [fetch(f"http://{address}/-/{probe}")[0] for probe in ("healthy", "ready")] == [200, 503]
            assert [labels["kind"] for labels, _ in samples(f"http://{address}", "detector_incident_firing")] == [
                "outage"
            ]
            assert "1 open incident" in cli("status", "--state", tmp_path / "state").stdout
            marked = cli("mark", hook.bodies()[0]["id"], "false", "--state", tmp_path / "state")
            assert (marked.exit_code, "is an outage" in marked.stderr) == (2, True)
            mosquitto.process.send_signal(signal.SIGCONT)
            mosquitto.stop()
            run.terminate()
            assert run.wait() == 0

        with running(log, *command, "--events", "none", subscribed=False):
            wait_for(lambda: "trying again" in log.read_text())
            mosquitto.start()
            report()
            wait_for(lambda: len(hook.taken()) == 3)
        assert heard() == [("outage", "firing"), ("outage", "resolved"), ("no_data", "firing")]
        assert "any of 2 keys" in hook.bodies()[2]["summary"]


def test_a_gap_in_arrival_times_while_the_detector_was_away_is_no_silence(drain, monkeypatch, tmp_path):
    flags, messages = (
        ("--events", tmp_path / "events", "--set", "no_data_after=60"),
        [("plant/a", {"x": 1}), ("plant/b", {"x": 1})],
    )
    drain(messages * 20, *flags)
    monkeypatch.setattr(connection.time, "time_ns", lambda: int((time.time() + 600) * 1e9))
    assert len(drain(messages * 20, *flags).scores) == 40
    assert lines_in(tmp_path / "events") == []


def test_a_command_between_runs_keeps_the_place_in_the_stream(cli, drain, tmp_path):
    messages = [(f"plant/a/{name}", 1) for name in "xy"]
    drain(messages * 2)
    assert cli("hold", "plant/a", "--state", tmp_path / "state").exit_code == 0
    assert [(score["offset"], score["state"]) for score in drain(messages).scores] == [(3, "held")]


def test_a_stop_with_no_state_scores_the_half_built_row(mosquitto, tmp_path):
    scores = tmp_path / "scores"
    with running(tmp_path / "log", f"{mosquitto.url}/#", "--scores", scores) as run:
        mosquitto.publish([("a/x", 1), ("a/y", 1), ("a/x", 2)])
        wait_for(lambda: lines_in(scores))
        run.terminate()
        assert run.wait(30) == 0
    assert [score["offset"] for score in lines_in(scores)] == [1, 2]


def test_a_server_that_is_no_broker_is_one_line(cli):
    with hooked() as web:
        result = cli("run", f"mqtt://{web.address}/a", "--set", "mqtt.timeout=0.3")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)


def test_a_broker_that_has_never_answered_is_an_error(cli, tmp_path):
    result = cli("run", f"mqtt://127.0.0.1:{free_port()}/a", "--state", tmp_path)
    assert (result.exit_code, result.stderr.endswith("Connection refused\n")) == (1, True)


def test_readings_at_qos_0_are_read_with_a_warning(mosquitto, tmp_path):
    with running(
        tmp_path / "log", f"{mosquitto.url}/a", "--state", tmp_path / "state", "--scores", tmp_path / "scores"
    ):
        mosquitto.publish([("a", {"flow": 1})] * 3, qos=0)
        wait_for(lambda: len(lines_in(tmp_path / "scores")) == 3)
    assert (tmp_path / "log").read_text().count("a comes at QoS 0") == 1


def test_a_run_that_waits_for_the_registry_can_be_stopped_and_loses_nothing(drain, mosquitto, tmp_path):
    log, message = tmp_path / "log", ("plant/a", b'\0\0\0\0\7{"flow": 1}')
    flags = "--state", tmp_path / "state", "--registry", f"http://127.0.0.1:{free_port()}"
    with running(log, f"{mosquitto.url}/plant/#", *flags) as run:
        mosquitto.publish([message] * 3)
        wait_for(lambda: "Waiting for the Schema Registry" in log.read_text())
        run.terminate()
        assert run.wait(15) == 0
    with hooked() as registry:
        registry.text = '{"schema": "{}", "schemaType": "JSON"}'
        assert [score["offset"] for score in drain([message], "--registry", registry.url).scores] == [0, 1, 2, 3]
