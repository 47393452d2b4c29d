"""`detector run` on files: the lines, the summary and each mistake that a user can make."""

import json
import os
import re

import pytest

from tests.support import readings
from tests.support.command import json_lines
from tests.support.readings import FAULT, FLAGS


@pytest.fixture(autouse=True)
def pumps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return readings.write(tmp_path / "pumps.csv")


def errors(result):
    return [line for line in result.stderr.splitlines() if line.startswith("error: ")]


def test_by_default_only_events_are_written(cli, pumps):
    result = cli("run", pumps, *FLAGS)
    first = json_lines(result.stdout)[0]
    assert result.exit_code == 0
    assert (first["status"], first["kind"], first["key"]) == ("firing", "anomaly", "pump-1")
    assert first["offset"] in FAULT
    assert first["sensors"][0]["name"] == "flow"


def test_every_record_gives_one_score_or_one_reject(cli, tmp_path):
    rows = readings.lines()
    rows[17:18] = ["\n", "2024-01-01T00:00:08Z,pump-1,1,2,3,4,5\n"]
    result = cli("run", readings.write(tmp_path / "a.csv", rows), *FLAGS, "--scores", "-", "--rejects", "bad.jsonl")
    scores, [reject] = json_lines(result.stdout), json_lines(tmp_path / "bad.jsonl")
    assert [line["offset"] for line in scores] == [offset for offset in range(1200) if offset != 17]
    assert (reject["offset"], reject["record"].strip()) == (17, rows[18].strip())
    nothing = {"score": None, "distance": None, "p_value": None, "alarm": False, "state": "warming"}
    assert scores[0] == {"offset": 0, "key": "pump-0", "time": "2024-01-01T00:00:00Z"} | nothing
    assert list(scores[-1]) == ["offset", "key", "time", "score", "distance", "p_value", "alarm"]
    alarms = sum(line["alarm"] for line in scores)
    summary = f"1,200 records: 999 scored, {alarms} alarms; 1 rejected ({reject['cause']} 1); 2 keys, 0 still warming; "
    assert result.stderr.splitlines()[-1].startswith(summary)


def test_the_pump_experiment_runs_as_published(cli, data):
    flags = ["--profile", "textbook", "--warmup", 400, "--ignore", "anomaly,changepoint", "--scores", "-"]
    scores = json_lines(cli("run", data / "skab/valve1/0.csv", *flags).stdout)
    assert len(scores) == len((data / "skab/valve1/0.csv").read_text().splitlines()) - 1
    assert [line["score"] is None for line in scores] == [True] * 400 + [False] * (len(scores) - 400)


def test_standard_input_and_several_files_give_the_same_verdicts(cli, pumps, tmp_path):
    parts = readings.write(tmp_path / "a.csv", readings.lines()[:650]), tmp_path / "b.csv"
    readings.write(parts[1], readings.lines()[650:])
    piped = json_lines(cli("run", "-", *FLAGS, "--scores", "-", input=pumps.read_bytes()).stdout)
    split = json_lines(cli("run", "a.csv", "b.csv", *FLAGS, "--scores", "-").stdout)
    assert readings.verdicts(piped) == readings.verdicts(split)
    assert [(line["source"], line["offset"]) for line in split[649:651]] == [("a.csv", 649), ("b.csv", 0)]


def test_a_config_file_can_say_everything(cli, tmp_path):
    (tmp_path / "c.yaml").write_text("source: pumps.csv\nkey: pump\nwarmup: 5\nscores: '-'\ninclude_record: true\n")
    scores = json_lines(cli("run", "--set", "warmup=50", env={"DETECTOR_CONFIG": "c.yaml"}).stdout)
    assert sum("state" in line for line in scores) == 100
    assert [line["record"].strip() for line in scores] == [line.strip() for line in readings.lines()]


def test_logs_can_be_json(cli, pumps):
    logs = json_lines(cli("run", pumps, *FLAGS, "--log-format", "json").stderr)
    assert all({"time", "level", "message"} <= set(line) for line in logs)
    assert (logs[-1]["summary"]["records"], logs[-1]["summary"]["keys"]) == (1200, 2)
    [failure] = json_lines(cli("run", pumps, "--alpha", "x", env={"DETECTOR_LOG_FORMAT": "json"}).stderr)
    assert failure["level"] == "error"


def test_a_file_shorter_than_the_warm_up_says_so(cli, pumps):
    result = cli("run", pumps, "--key", "pump", "--warmup", 5000)
    assert result.exit_code == 0
    assert "no key has finished its warm-up" in result.stderr
    assert "2 keys, 2 still warming" in result.stderr


def test_nearly_all_rejected_is_said_early_and_seldom(cli, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"a": 1}\n' + "{broken\n" * 30_000)
    result = cli("run", "a.jsonl")
    assert result.exit_code == 0
    assert re.search("nearly every record is being rejected, such as offset 1: .", result.stderr)
    assert len(result.stderr.splitlines()) < 8


@pytest.mark.parametrize("content", ["", "\n\n", "{broken\n" * 3, '{"name": "text"}\n'])
def test_a_run_with_no_usable_record_fails(cli, tmp_path, content):
    (tmp_path / "a.jsonl").write_text(content)
    result = cli("run", "a.jsonl")
    assert (result.exit_code, result.stdout, len(errors(result))) == (1, "", 1)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ([], 2, "name a SOURCE"),
        (["pumps.csv", "--alpha", "0.7"], 2, "alpha must be"),
        (["pumps.csv", "--key", "pmup"], 2, "pmup"),
        (["pumps.csv", "--config", "absent.yaml"], 2, "absent.yaml"),
        (["pumps.csv", "--set", "warmpu=3"], 2, "did you mean warmup?"),
        (["pumps.csv", "--state", ""], 2, "--state is empty"),
        (["absent.csv"], 2, "cannot read absent.csv"),
        (["-", "--from", "latest"], 1, "standard input held none"),
        (["pumps.csv", "--set", "kafka=3"], 2, "kafka is a section"),
        (["pumps.csv", "--group", "g"], 2, "--state"),
        (["pumps.csv", "kafka://127.0.0.1:1/t"], 2, "all files or all topics"),
        (["pumps.csv", "--state", "pumps.csv"], 2, "takes a folder"),
        (["pumps.csv", "--scores", "absent/s.jsonl"], 1, "cannot write absent/s.jsonl: No such file"),
        (["pumps.csv", "--scores", "."], 1, "Is a directory"),
        (["pumps.csv", "--scores", "/dev/full"], 1, "cannot write /dev/full: No space left"),
    ],
)
def test_a_mistake_gets_one_line_and_its_status(cli, arguments, status, cause):
    result = cli("run", *arguments)
    [line] = errors(result)
    assert cause in line
    assert result.exit_code == status


@pytest.mark.parametrize("arguments", [["run", "pumps.csv", "--warmpu", 3], ["--warmpu"], ["warmpu"]])
def test_an_unknown_flag_or_command_is_one_line(cli, arguments):
    result = cli(*arguments)
    [line] = result.stderr.splitlines()
    assert (result.exit_code, line.startswith("error: No such"), "warmpu" in line) == (2, True, True)


def test_backtest_takes_its_files_from_the_config_too(cli, tmp_path):
    (tmp_path / "c.yaml").write_text("source: pumps.csv\nkey: pump\n")
    assert cli("backtest", "--config", "c.yaml").stdout == cli("backtest", "pumps.csv", "--key", "pump").stdout != ""
    assert "name a FILE" in errors(cli("backtest"))[0]


def test_a_date_with_no_dashes_is_a_date(cli, tmp_path):
    (tmp_path / "a.csv").write_text("date,flow\n20240101,1\n20240102,2\n")
    assert '"time":"2024-01-02T00:00:00Z"' in cli("run", "a.csv", "--scores", "-").stdout


@pytest.mark.parametrize("flag", ["--scores", "--state", "--warmup", "--ignore"])
def test_a_flag_without_its_value_is_not_passed_over(cli, flag):
    result = cli("run", "pumps.csv", flag)
    assert (result.exit_code, f"'{flag}' requires an argument" in result.stderr) == (2, True)


@pytest.mark.parametrize("mistake", [["absent.csv"], ["pumps.csv", "--rejects", "absent/r.jsonl"]])
def test_a_run_that_cannot_start_leaves_earlier_output_alone(cli, tmp_path, mistake):
    (tmp_path / "s.jsonl").write_text("earlier\n")
    result = cli("run", *mistake, "--scores", "s.jsonl")
    assert result.exit_code != 0
    assert "absent" in errors(result)[0]
    assert (tmp_path / "s.jsonl").read_text() == "earlier\n"


@pytest.mark.parametrize(
    "outputs",
    [
        ["--scores", "./pumps.csv"],
        ["--events", "soft"],
        ["--rejects", "hard"],
        ["--scores", "c.yaml", "--config", "c.yaml"],
        ["--scores", "new", "--events", "./new"],
        ["--scores", "models/state", "--state", "models"],
    ],
)
def test_an_output_that_would_destroy_something_is_refused(cli, pumps, tmp_path, outputs):
    os.symlink(pumps, "soft")
    os.link(pumps, "hard")
    (tmp_path / "c.yaml").write_text("key: pump\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = cli("run", pumps, *outputs)
    assert (result.exit_code, len(errors(result))) == (2, 1)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_output_named_as_another_format_gets_a_warning(cli, pumps):
    assert "warning: s.csv gets plain JSON Lines" in cli("run", pumps, "--scores", "s.csv").stderr


def test_several_outputs_may_go_nowhere(cli, pumps):
    assert cli("run", pumps, "--scores", os.devnull, "--events", os.devnull).exit_code == 0


def test_control_characters_do_not_reach_the_log(cli, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"a\x1b[2J\nb": 1}) + "\n")
    log = cli("run", "a.jsonl").stderr
    assert "\x1b" not in log
    assert r"a\x1b[2J\nb" in log


def test_a_file_name_that_is_not_utf8_is_still_a_source(cli, pumps):
    os.link(pumps, odd := os.fsdecode(b"p\xe9.csv"))
    readings.write(pumps.with_name("b.csv"), readings.lines(2))
    assert json_lines(cli("run", odd, "b.csv", "--scores", "-").stdout)[0]["source"] == r"p\xe9.csv"
