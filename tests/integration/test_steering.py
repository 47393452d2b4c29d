"""`accept`, `hold`, `resume`, `reset` and `mark` on a state folder, at rest and under a run."""

import os
import time
from pathlib import Path
from subprocess import PIPE

import pytest

from detector.model.actions import Command
from detector.state import directory, steering
from detector.state.directory import StateDirectory
from tests.support import readings
from tests.support.command import json_lines, started, wait_for
from tests.support.readings import FLAGS, HEADER

MODELS = ("--state", "models")
SAVED = (*FLAGS, *MODELS, "--scores", "scores", "--events", "events")
LINES = readings.lines()
CUT = 700
"""In the middle of the fault."""


@pytest.fixture(autouse=True)
def in_an_incident(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("run", readings.write(Path("a.csv"), LINES[:CUT]), *SAVED)
    assert [event["status"] for event in json_lines(Path("events"))] == ["firing"]


def carry_on(cli, name="b.csv", rows=LINES[CUT:]):
    """The state of each key's next score lines."""
    assert cli("run", readings.write(Path(name), rows), *SAVED).exit_code == 0
    scores = json_lines(Path("scores"))[-len(rows) :]
    return {key: [line.get("state") for line in scores if line["key"] == key] for key in ("pump-0", "pump-1")}


def resolutions():
    first, *rest = json_lines(Path("events"))
    return [event["reason"] for event in rest if event["id"] == first["id"] and event["status"] == "resolved"]


@pytest.mark.parametrize(("verb", "reason"), [("accept", "accepted"), ("reset", "reset")])
def test_at_rest_the_state_changes_at_once_and_the_next_run_writes_the_event_once(cli, verb, reason):
    assert cli(verb, "pump-1", *MODELS).exit_code == 0
    assert directory.read("models")[0].engine.incidents() == []
    carry_on(cli, "b.csv", LINES[CUT:800])
    carry_on(cli, "c.csv", LINES[800:])
    assert resolutions() == [reason]


def test_reset_warms_only_that_key_again(cli):
    cli("reset", "pump-1", *MODELS)
    assert carry_on(cli) == {"pump-0": [None] * 250, "pump-1": ["warming"] * 100 + [None] * 150}


def test_a_glob_is_held_until_it_is_resumed(cli):
    assert cli("hold", "pump-*", *MODELS).stderr == "hold pump-0, pump-1: done\n"
    assert carry_on(cli, "b.csv", LINES[CUT:800]) == {"pump-0": ["held"] * 50, "pump-1": ["held"] * 50}
    cli("resume", "pump-0", *MODELS)
    assert carry_on(cli, "c.csv", LINES[800:]) == {"pump-0": [None] * 200, "pump-1": ["held"] * 200}


@pytest.mark.parametrize("end", [["2024-01-01T00:06:40Z"], ["2024-01-01 01:06:40", "--set", "timezone=Europe/Berlin"]])
def test_a_hold_ends_by_event_time(cli, end):
    assert "warning" not in cli("hold", "pump-0", *MODELS, "--until", *end).stderr
    assert carry_on(cli)["pump-0"] == ["held"] * 50 + [None] * 200


@pytest.mark.parametrize("names", [["K\udcfchler"], ["new", "--sensor", "K\udcfchler"], ["pump-[0\udcfc]"]])
def test_a_name_that_is_not_utf_8_is_refused(cli, names):
    result = cli("hold", *names, *MODELS)
    assert (result.exit_code, "is not UTF-8" in result.stderr) == (2, True)


def test_a_hold_by_the_clock_on_old_records_gets_a_warning(cli):
    assert "is from 2024-01-01T00:05:49Z" in cli("hold", "pump-0", *MODELS, "--for", "2h").stderr


def test_a_hold_that_is_over_by_the_records_clock_is_refused_with_the_likely_cause(cli, tmp_path):
    past = cli("hold", "pump-0", *MODELS, "--until", "2024-01-01T00:01Z")
    assert (past.exit_code, "has a record from 2024-01-01T00:05:49Z. Give a later end" in past.stderr) == (2, True)
    assert carry_on(cli)["pump-0"] == [None] * 250
    (tmp_path / "local.csv").write_text(f"time,flow\n{int(time.time()) + 3 * 3600},1\n")
    cli("run", tmp_path / "local.csv", "--state", tmp_path / "local")
    ahead = cli("hold", "", "--state", tmp_path / "local", "--for", "2h")
    assert (ahead.exit_code, "check --timezone" in ahead.stderr) == (2, True)


def test_holding_one_sensor_leaves_the_others_judged(cli):
    assert cli("hold", "pump-1", "--sensor", "flow", *MODELS).exit_code == 0
    assert carry_on(cli)["pump-1"] == [None] * 250
    assert max(line["score"] for line in json_lines(Path("scores"))[CUT:]) < 6


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["reset", "pmup-1", *MODELS], 2, "no key matches 'pmup-1'; did you mean 'pump-1'?"),
        (["hold", "fan*", *MODELS], 2, "the keys are pump-0, pump-1"),
        (["reset", "pump-1", "--sensor", "flwo", *MODELS], 2, "no sensor 'flwo'; did you mean 'flow'?"),
        (["hold", "pump-1", "--for", "soon", *MODELS], 2, "--for must be a duration"),
        (["hold", "pump-1", "--for", "1e30", *MODELS], 2, "between the years"),
        (["hold", "pump-1", "--until", "noon", *MODELS], 2, "--until must be a time"),
        (["hold", "pump-1", "--for", "1h", "--until", "2030-01-01", *MODELS], 2, "not both"),
        (["hold", "Pump_1", *MODELS], 2, "did you mean 'pump-1'? If it is new, give --from"),
        (["hold", "pump-1", "--from", "2030-01-02", "--until", "2030-01-01", *MODELS], 2, "must end after --from"),
        (["resume", "pump-7", *MODELS], 2, "no key matches 'pump-7'"),
        (["mark", "0123", "false", *MODELS], 2, "no incident has the id '0123'"),
        (["mark", "0123", "maybe", *MODELS], 2, "not one of 'false', 'real'"),
        (["accept", "pump-1"], 2, "say where the models are"),
        (["accept", "pump-1", "--state", "absent"], 2, "absent holds no saved state"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(cli, arguments, status, cause):
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    result = cli(*arguments)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, cause in line) == (status, True), line
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_a_run_takes_a_command_and_a_kill_does_not_undo_or_repeat_it(cli):
    with started("run", "-", *SAVED, stdin=PIPE) as process:
        process.stdin.write((HEADER + "".join(LINES[CUT : CUT + 10])).encode())
        wait_for(lambda: Path("scores").read_bytes().count(b"\n") == CUT + 10)
        assert cli("reset", "pump-1", *MODELS).stderr == "reset pump-1: done\n"
        assert resolutions() == ["reset"]
    assert carry_on(cli, rows=LINES[CUT + 10 :])["pump-1"].count("warming") == 100
    assert resolutions() == ["reset"]


def test_a_command_waits_for_the_holder_of_the_lock_or_its_successor(cli, monkeypatch):
    monkeypatch.setattr(steering, "PATIENCE", 0.1)
    with StateDirectory("models").lock():
        assert "queued" in cli("hold", "pump-*", *MODELS).stderr
        assert "queued" in cli("resume", "pump-1", *MODELS).stderr
    assert carry_on(cli) == {"pump-0": ["held"] * 250, "pump-1": [None] * 250}


def test_a_command_whose_file_outlived_its_save_is_not_applied_again(cli, monkeypatch):
    StateDirectory("models").submit(Command(verb="reset", key="pump-1"))
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda *_, **__: None)
        carry_on(cli, "b.csv", LINES[CUT:1000])
    assert os.listdir("models/commands")
    assert carry_on(cli, "c.csv", LINES[1000:])["pump-1"] == [None] * 100
    assert not os.listdir("models/commands")


def open_id():
    return json_lines(Path("events"))[0]["id"]


def test_a_note_goes_into_the_event(cli):
    cli("accept", "pump-1", "--note", "new impeller\n<b>", *MODELS)
    carry_on(cli)
    assert json_lines(Path("events"))[1]["note"] == "new impeller\n<b>"


def test_an_incident_marked_false_ends_and_its_like_does_not_page_again(cli):
    assert cli("mark", open_id(), "false", *MODELS).stderr == f"mark {open_id()} of pump-1 as false: done\n"
    carry_on(cli)
    assert anomalies_after_a_repeat(cli) == ["firing", "resolved"]


def test_a_mark_never_has_all_the_models_in_memory(cli, monkeypatch):
    loaded = []
    monkeypatch.setattr(steering, "KEYS_AT_ONCE", 1)
    monkeypatch.setattr(steering, "models_of", lambda *given: loaded.append(given[1]) or directory.models_of(*given))
    assert cli("mark", open_id(), "false", *MODELS).exit_code == 0
    assert max(map(len, loaded)) == 1


def anomalies_after_a_repeat(cli):
    carry_on(cli, "c.csv", [line.replace("T00:", "T01:") for line in LINES[500:]])
    return [event["status"] for event in json_lines(Path("events")) if event["kind"] == "anomaly"]


@pytest.mark.parametrize(("verdicts", "pages"), [(["false"], 1), (["real"], 2), (["false", "real"], 2)])
def test_an_incident_that_has_ended_can_be_marked_and_the_mark_taken_back(cli, verdicts, pages):
    carry_on(cli)
    assert resolutions() == ["recovered"]
    for verdict in verdicts:
        assert cli("mark", open_id(), verdict, *MODELS).exit_code == 0
    assert anomalies_after_a_repeat(cli) == ["firing", "resolved"] * pages


def test_status_shows_holds_that_are_set_ahead_or_wait_for_their_key_with_their_notes(cli):
    cli("hold", "pump-0", "--from", "2024-01-01T00:06:40Z", "--for", "1h", "--note", "new seal", *MODELS)
    cli("hold", "pump-0", "--sensor", "flow", "--from", "2024-01-02", "--note", "calibration", *MODELS)
    cli("hold", "fan", "--note", "commissioning", *MODELS)
    text = " ".join(cli("status", *MODELS).stdout.split())
    assert "normal, to be held from 2024-01-01T00:06:40Z until 2024-01-01T01:06:40Z: new seal, flow to be" in text
    assert "yet to report Key State fan held: commissioning" in text
    carry_on(cli, rows=[line.replace("pump-1", "fan") for line in LINES[CUT:]])
    cli("reset", "pump-0", *MODELS)
    [report] = json_lines(cli("status", "--json", "--only", "held", *MODELS).stdout.replace("\n", ""))
    holds = [(hold["key"], hold["begun"], hold["note"]) for key in report["keys"] for hold in key["holds"]]
    assert holds == [("fan", True, "commissioning"), ("pump-0", True, "new seal"), ("pump-0", False, "calibration")]
    assert report["awaited"] == []


def test_an_incident_marked_real_stays_open_until_it_recovers(cli):
    assert cli("mark", open_id(), "real", *MODELS).exit_code == 0
    assert [event.id for event in directory.read("models")[0].engine.incidents()] == [open_id()]
    carry_on(cli)
    assert resolutions() == ["recovered"]


def test_a_hold_can_be_set_ahead(cli):
    result = cli("hold", "pump-0", *MODELS, "--from", "2024-01-01T00:06:40Z", "--for", "1m")
    assert result.stderr == "hold pump-0 from 2024-01-01T00:06:40Z until 2024-01-01T00:07:40Z: done\n"
    assert carry_on(cli)["pump-0"] == [None] * 50 + ["held"] * 60 + [None] * 140


@pytest.mark.parametrize(
    ("resumed", "named", "state"),
    [
        (None, None, "held"),
        ("pump-[01]", "pump-0, pump-1", "held"),
        ("pump-2", "pump-2", "warming"),
        ("*-2", "pump-2", "warming"),
        ("pump-*", "pump-0, pump-1, pump-2", "warming"),
    ],
)
def test_a_hold_waits_for_a_key_that_has_yet_to_report(cli, resumed, named, state):
    assert "'pump-2' has not reported yet" in cli("hold", "pump-2", *MODELS).stderr
    if resumed:
        assert cli("resume", resumed, *MODELS).stderr == f"resume {named}: done\n"
    carry_on(cli, rows=[line.replace("pump-0", "pump-2") for line in LINES[CUT:800]])
    assert {line["state"] for line in json_lines(Path("scores")) if line["key"] == "pump-2"} == {state}


def test_a_sensors_hold_can_be_ended_while_it_waits_after_a_reset(cli):
    cli("hold", "pump-0", "--sensor", "flow", *MODELS)
    cli("reset", "pump-0", *MODELS)
    assert cli("resume", "pump-0", "--sensor", "flow", *MODELS).stderr == "resume flow of pump-0: done\n"
    assert directory.read("models")[0].engine.status("pump-0")[0].holds == []
