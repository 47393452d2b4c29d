"""Fits, limits, marks and holds on a group, across crashes."""

import json
from unittest.mock import Mock

from detector.kafka import saved
from tests.support.job import KEYS, readings


def test_a_group_starts_from_a_fit_and_a_new_key_from_its_fleet(job, cli, tmp_path):
    history, folder = tmp_path / "history.jsonl", tmp_path / "state"
    history.write_text("".join(json.dumps(record | {"pump": key}) + "\n" for key, record in readings(range(300))))
    assert cli("fit", history, "--key", "pump", "--fleet", "--warmup", 200, "--state", folder).exit_code == 0
    job.settings["warmup"] = 200
    job.send(readings(range(9000, 9010)))
    job.run(state=folder)
    assert all(line["score"] is not None for line in job.lines("scores"))
    job.send(readings(range(9010, 9110), (*KEYS, "pump-5")))
    job.run()
    assert job.lines("scores", "pump-5")[-1]["score"] is not None
    assert job.lines("events") == []


def test_a_limit_fires_once_whatever_crashes(job):
    job.settings |= {"limits": "[{name: flood, when: flow > 40, for: 10m}]", "warmup": 1000}
    fault = range(15, 50)
    for ticks, end in (range(20), job.run), (range(20, 23), job.crash), (range(23, 30), job.crash):
        job.send(readings(ticks, fault=fault))
        end()
    job.send(readings(range(30, 60), fault=fault))
    job.run()
    assert [(line["limit"], line["status"]) for line in job.lines("events")] == [
        ("flood", "firing"),
        ("flood", "resolved"),
    ]
    assert job.outputs() == job.undisturbed()
    assert not [name for name in job.state() if "limits" in name]


def test_a_mark_and_a_waiting_hold_apply_once_across_a_crash(job):
    fault = range(60, 200)
    job.send(readings(range(80), fault=fault))
    job.run()
    (fired,) = job.lines("events")
    job.command("mark", fired["id"], "false", "--note", "a test of the valve")
    job.command("hold", "pump-5", "--until", "2023-11-14T23:43:20Z")
    job.command("hold", "pump-2", "--from", "2030-01-01", "--for", "1h")
    with job.running() as until:
        until(lambda: len(job.lines("events")) == 2)
    job.send(readings(range(80, 100), (*KEYS, "pump-5"), fault=fault))
    job.run()
    assert [(line["status"], line.get("note")) for line in job.lines("events")] == [
        ("firing", None),
        ("resolved", "a test of the valve"),
    ]
    assert [line["state"] for line in job.lines("scores", "pump-5")] == ["held"] * 10 + ["warming"] * 10


def test_a_mark_reads_the_state_once(job, monkeypatch):
    job.send(readings(range(80), fault=range(60, 80)))
    job.run()
    monkeypatch.setattr(saved, "read_state", spy := Mock(wraps=saved.read_state))
    job.command("mark", job.lines("events")[0]["id"], "false")
    assert spy.call_count == 1


def test_holds_that_wait_in_a_folder_reach_the_group_and_a_glob_calls_one_off(job, cli, tmp_path):
    history, folder = tmp_path / "history.jsonl", tmp_path / "state"
    history.write_text("".join(json.dumps(record | {"pump": key}) + "\n" for key, record in readings(range(30))))
    assert cli("fit", history, "--key", "pump", "--state", folder).exit_code == 0
    for key in "new-fan", "new-pump":
        assert cli("hold", key, "--state", folder).exit_code == 0
    job.send(readings(range(30, 35)))
    job.run(state=folder)
    job.command("resume", "*-fan")
    job.run()
    job.send(readings(range(35, 37), ("new-fan", "new-pump")))
    job.run()
    states = {key: [line["state"] for line in job.lines("scores", key)] for key in ("new-fan", "new-pump")}
    assert states == {"new-fan": ["warming"] * 2, "new-pump": ["held"] * 2}
