"""What an operator writes in a config file changes the verdicts as the manual says."""

from datetime import datetime
from pathlib import Path

import pytest

from tests.support import readings
from tests.support.command import json_lines
from tests.support.readings import FAULT, HEADER, verdicts

LINES = readings.lines()
HEALTHY = LINES[: FAULT.start]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """The scores, and the events that fired, under a config."""
    monkeypatch.chdir(tmp_path)

    def under(config, rows=LINES, header=HEADER):
        Path("a.csv").write_text(header + "".join(rows))
        Path("c.yaml").write_text(f"source: a.csv\nkey: pump\nwarmup: 100\nscores: s\nevents: e\n{config}")
        result = cli("run", "--config", "c.yaml")
        assert result.exit_code == 0, result.stderr
        return json_lines(Path("s")), [event for event in json_lines(Path("e")) if event["status"] == "firing"]

    return under


def with_heat(rows, changes):
    return [f"{row.rpartition(',')[0]},{changes[at]}\n" if at in changes else row for at, row in enumerate(rows)]


@pytest.mark.parametrize("rule", ["heat: {sentinels: [-9999]}", "'h*': {min: 0}", "'*': {min: -50, max: 100}"])
def test_a_value_that_a_rule_excludes_is_missing(run, rule):
    spoilt = with_heat(HEALTHY, {50: -9999, 500: -9999})
    assert run(f"rules: {{{rule}}}", spoilt) == run("", with_heat(HEALTHY, {50: "", 500: ""})) != run("", spoilt)


@pytest.mark.parametrize(
    ("rule", "pages"),
    [("direction: down", True), ("direction: up", False), ("min_change: 5", True), ("min_change: 50", False)],
)
def test_a_rule_decides_which_departures_page(run, rule, pages):
    rows = with_heat(HEALTHY, {at: f"{float(HEALTHY[at].split(',')[-1]) - 15:.4f}" for at in range(501, 600, 2)})
    scores, fired = run(f"rules: {{heat: {{{rule}}}}}", rows)
    assert scores[503]["alarm"]
    assert [(event["key"], event["sensors"][0]["name"]) for event in fired] == [("pump-1", "heat")] * pages


def test_min_duration_delays_a_page_and_drops_a_shorter_fault(run):
    scores, [_] = run("")
    [late] = run("min_duration: 30s")[1]
    waited = datetime.fromisoformat(late["time"]) - datetime.fromisoformat(scores[FAULT.start]["time"])
    assert 30 <= waited.total_seconds() <= 35
    assert run("min_duration: 10m")[1] == []


def test_more_evidence_pages_later(run):
    [early], [late] = run("")[1], run("evidence: 4")[1]
    assert early["offset"] < late["offset"]


def test_a_machine_that_is_off_is_neither_judged_nor_learned(run):
    scores, fired = run("off_when: flow < 22")
    off = range(FAULT.start + 1, FAULT.stop, 2)
    assert [line["offset"] for line in scores if line.get("state") == "off"] == list(off)
    assert fired == []
    without = run("no_data_after: 0", [row for at, row in enumerate(LINES) if at not in off])[0]
    assert verdicts(line for line in scores if line["offset"] not in off) == verdicts(without)


def test_each_mode_has_a_model_of_its_own(run):
    rows = [f"{'slow' if at in FAULT and at % 2 else 'fast'},{row}" for at, row in enumerate(LINES)]
    scores, fired = run("mode: gear", rows, "gear," + HEADER)
    assert {line.get("state") for line in scores[FAULT.start + 1 : FAULT.stop : 2]} == {"warming"}
    assert {line.get("state") for line in scores[FAULT.stop :]} == {None}
    assert fired == []
    assert run("mode: gear", [f"fast,{row}" for row in LINES], "gear," + HEADER)[1][0]["mode"] == "fast"


def test_the_end_of_a_file_that_is_a_key_is_no_outage(cli, tmp_path):
    healthy = readings.lines(3000)[FAULT.stop :: 2]
    files = readings.write(tmp_path / "a.csv", healthy[:200]), readings.write(tmp_path / "b.csv", healthy[200:])
    flags = "--key-by-file", "--warmup", 100
    assert "no_data" not in cli("run", *files, *flags).stdout
    assert "no_data" in cli("run", *files, *flags, "--set", "no_data_after=5m").stdout


def test_the_flags_of_the_model_reach_it(cli, tmp_path):
    source = readings.write(tmp_path / "a.csv", HEALTHY)

    def scores(*flags):
        return json_lines(cli("run", source, *readings.FLAGS, "--profile", "textbook", "--scores", "-", *flags).stdout)

    assert 0.15 * 400 < sum(line["alarm"] for line in scores("--alpha", 0.2)) < 0.3 * 400
    assert scores("--sensors", "flow,c*") == scores("--ignore", "heat") != scores()
    assert scores("--project", 2, "--seed", 1) == scores("--project", 2, "--seed", 1) != scores("--project", 2)


def test_a_folder_named_by_a_flag_is_steered_and_not_the_group_of_the_config(run, cli, monkeypatch):
    sent = []
    monkeypatch.setattr("detector.kafka.commands.send", lambda config, _: sent.append(config.group) or ["pump-1"])
    run("state: models", HEALTHY)
    Path("live.yaml").write_text("source: kafka://broker.invalid/pumps\ngroup: plant\nstate: models")
    assert "reset pump-1: done" in cli("reset", "pump-1", "--config", "live.yaml", "--state", "models").stderr
    assert cli("reset", "pump-1", "--config", "c.yaml", "--group", "plant").exit_code == 2
    assert not sent
    cli("reset", "pump-1", "--config", "live.yaml")
    assert sent == ["plant"]


@pytest.mark.parametrize("flag", ["--webhook", "--alertmanager", "--set"])
def test_the_form_of_an_address_is_shown_whole_and_a_real_login_is_not(cli, flag):
    address = "source=mqtt://me:hunter2@/" if flag == "--set" else "http://me:hunter2@/"
    said = cli("check", flag, address).stderr
    assert ("USER:PASSWORD@" in said, "hunter2" in said) == (True, False)


@pytest.mark.parametrize("flags", [("--metrics", "localhost"), ("--events", "c.yaml")])
def test_check_refuses_what_a_run_would(cli, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    Path("c.yaml").write_text("key: pump")
    arguments = readings.write(Path("a.csv"), LINES[:5]), "--config", "c.yaml", *flags
    checked, ran = cli("check", *arguments), cli("run", *arguments)
    assert (checked.exit_code, checked.output) == (2, ran.output)


def test_the_demo_s_interval_must_be_a_number(cli):
    result = cli("demo", "--to", "-", "--interval", "nan")
    assert (result.exit_code, "--interval" in result.stderr) == (2, True)
