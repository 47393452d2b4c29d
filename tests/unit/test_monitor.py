import json
import os
import socket
import subprocess

import pytest

from detector.model.actions import Command
from detector.monitor import health
from detector.monitor.server import serve
from tests.support.broker import free_port
from tests.support.command import COMMAND, wait_for
from tests.support.receivers import hooked
from tests.support.servers import fetch, total
from tests.support.watched import (
    HOSTILE_KEY,
    WARMUP,
    LiveFeed,
    Pumps,
    as_lines,
    event,
    hold,
    key_status,
    still_feed,
    still_stream,
)


def plant():
    pumps = Pumps()
    records = pumps.healthy("fan") + pumps.healthy("pump-1") + pumps.healthy("pump-2") + pumps.faulty("pump-2")
    return records + pumps.healthy(HOSTILE_KEY, 25)


@pytest.fixture(scope="module")
def running():
    feed = LiveFeed()
    feed.send(plant())
    feed.step(Command(verb="hold", key="fan"))
    with serve("127.0.0.1:0") as monitor:
        monitor.watch(feed)
        yield monitor.url.removeprefix("http://")


def test_ready_waits_for_the_restore_and_healthy_follows_the_beat(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(health, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    with serve(":0") as monitor:

        def probes():
            return [fetch(f"{monitor.url}/-/{name}")[0] for name in ("healthy", "ready")]

        clock[0] += 1000  # a long restore before there is a loop is no stall
        assert probes() == [200, 503]
        feed = still_feed()
        feed.ready = False
        monitor.watch(feed)
        assert probes() == [200, 503]
        assert "Connecting or restoring" in fetch(monitor.url)[1]
        feed.ready = True
        assert probes() == [200, 200]
        clock[0] += health.STALL_SECONDS
        assert fetch(f"{monitor.url}/-/healthy") == (503, "stalled: the loop last turned 30 seconds ago\n")
        assert "Stalled" in fetch(monitor.url)[1]
        monitor.beat()
        assert probes() == [200, 200]


def test_a_run_serves_its_port_while_it_waits_for_input():
    address = f"127.0.0.1:{free_port()}"
    command = [*COMMAND, "run", "-", "--key", "machine", "--metrics", address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        process.stdin.write(as_lines(Pumps().healthy("a", 5)))
        process.stdin.flush()
        wait_for(lambda: total(f"http://{address}", "detector_records_total") == 5, 120)
        assert fetch(f"http://{address}/-/ready") == (200, "ready\n")
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0


def test_a_port_in_use_is_one_line_and_touches_no_output(cli, tmp_path):
    (tmp_path / "in.jsonl").write_text(as_lines(plant()))
    (scores := tmp_path / "scores.jsonl").write_text("earlier")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = cli("run", tmp_path / "in.jsonl", "--metrics", address, "--scores", scores)
    assert (result.exit_code, scores.read_text()) == (1, "earlier")
    assert result.stderr == f"error: cannot serve metrics on {address}: Address already in use\n"


@pytest.mark.parametrize("address", ["localhost", "127.0.0.1:99999", "127.0.0.1:http", "::1:80", "a..b:80"])
def test_a_malformed_address_is_wrong_usage(cli, address):
    result = cli("run", "-", "--metrics", address, input="")
    assert result.exit_code == 2
    assert result.stderr == f"error: metrics must be HOST:PORT, such as 127.0.0.1:9464, not {address!r}\n"


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/", b"", 405),
        ("/status", b"{}", 405),
        ("/reset", None, 404),
        ("/?limit=x", None, 400),
        ("/?offset=-1", None, 400),
        ("/?only=x", None, 400),
    ],
)
def test_the_port_changes_nothing_and_refuses_plainly(running, path, body, status):
    assert fetch(f"http://{running}{path}", body)[0] == status


def test_status_shows_each_state_and_the_incident(cli, running):
    headline, *lines = cli("status", "--metrics", running).stdout.splitlines()
    rows = [line.split() for line in lines]
    assert headline == "Running: 1 open incident, 4 keys, 1 warming, 1 held"
    assert any(row[:3] == ["pump-2", "anomaly", "firing"] and "flow" in row for row in rows)
    assert {("pump-2", "incident"), ("pump-1", "normal"), ("fan", "held")} <= {tuple(row[:2]) for row in rows}
    assert [r'<script>document.title="key"</script>"\\n\x1b[2J[bold]{0}', "warming", "25/100"] in [r[:3] for r in rows]


@pytest.mark.parametrize("columns", ["40", "80"])
def test_a_narrow_terminal_still_shows_the_key_beside_a_long_state(cli, columns):
    held = key_status("pump-1", "held", holds=[hold("pump-1", until="2030-03-17T17:46:40Z")])
    with serve(":0") as monitor:
        monitor.watch(still_feed(still_stream([held])))
        shown = cli("status", "--metrics", monitor.url, env={"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": columns})
    assert "pump-1" in shown.stdout
    assert "2030-03-17T17:46:40Z" in shown.stdout


def test_status_lists_the_keys_of_all_partitions_in_one_order(cli):
    first = [key_status("a"), key_status("c")]
    second = [key_status("d", "incident", [event("1", "d")]), key_status("b")]
    with serve(":0") as monitor:
        monitor.watch(still_feed(still_stream(first), still_stream(second, partition=1)))
        keys = json.loads(cli("status", "--metrics", monitor.url, "--json").stdout)["keys"]
    assert [(key["key"], key["partition"]) for key in keys] == [("d", 1), ("a", 0), ("b", 1), ("c", 0)]


def test_status_filters_and_limits(cli, running):
    def listed(*arguments):
        report = json.loads(cli("status", "--metrics", f"http://{running}/", "--json", *arguments).stdout)
        return [key["key"] for key in report["keys"]], report["truncated"], report["counts"]["keys"]

    assert listed("pump-*") == (["pump-2", "pump-1"], False, 4)
    assert listed("pump-*", "--limit", 2) == (["pump-2", "pump-1"], False, 4)
    assert listed("--limit", 1) == (["pump-2"], True, 4)
    assert listed("fan", "--limit", 0) == ([], True, 4)
    assert listed("--find", "UMP") == (["pump-2", "pump-1"], False, 4)
    assert listed("--only", "held") == (["fan"], False, 4)
    assert listed("pump-*", "--only", "held") == ([], False, 4)


def test_status_reads_a_state_folder_as_the_port_would_show_it(cli, running, tmp_path):
    (tmp_path / "in.jsonl").write_text(as_lines(plant()))
    state = tmp_path / "state"
    cli("run", tmp_path / "in.jsonl", "--key", "machine", "--warmup", WARMUP, "--state", state, "--events", os.devnull)
    cli("hold", "fan", "--state", state)
    # The flag decides, though the environment names a port too.
    saved = json.loads(cli("status", "--state", state, "--json", env={"DETECTOR_METRICS": running}).stdout)
    live = json.loads(cli("status", "--json", env={"DETECTOR_METRICS": running}).stdout)
    assert (saved["healthy"], live["healthy"]) == (None, True)
    assert saved["checkpoint"].endswith("Z")
    for part in ("keys", "incidents", "counts"):
        assert saved[part] == live[part]


def test_each_mistake_of_status_is_one_line(cli, running, tmp_path):
    mistakes = [
        ((), 2, "say where to look"),
        (("--state", tmp_path, "--metrics", running), 2, "give only one of --state and --metrics"),
        (("pump-9", "--metrics", running), 2, "no key matches 'pump-9'"),
        (("", "--metrics", running), 2, "no key matches ''"),
        (("--state", tmp_path), 2, "holds no saved state"),
        (("--metrics", f":{free_port()}"), 1, "Connection refused"),
        (("--metrics", running, "--limit", 10**6), 1, "lists from 0 to 10,000 keys"),
        (("--metrics", running, "--only", "ill"), 2, "only must be incident, silent, warming, held, off or normal"),
        (("--group", "g"), 2, "kafka://"),
    ]
    with hooked() as other:
        mistakes.append((("--metrics", other.url), 1, "did not answer with a detector's status"))
        for arguments, status, said in mistakes:
            result = cli("status", *arguments)
            assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (status, "", 1), result.stderr
            assert said in result.stderr
