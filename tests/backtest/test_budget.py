"""The search for settings that keep to a page budget."""

import pytest
import yaml

from tests.support.command import json_lines
from tests.support.history import backtest, blips, machine, refusal, write

WEEK = 7 * 1440
BLIPS = blips(WEEK)
LONG, SHORT = (2300, 2450, "flow", 6), (4800, 4808, "power", 2.5)


@pytest.fixture(scope="module")
def week(tmp_path_factory):
    """A week with many harmless blips, a long fault, and a fault that is no more than a blip."""
    table = machine(length=WEEK + 401, faults=[*BLIPS, LONG, SHORT])
    for first, stop, *_ in BLIPS:
        table.loc[first : stop - 1, "label"] = 0
    return write(tmp_path_factory.mktemp("week") / "week.csv", table)


def pages(cli, history, config):
    done = cli("run", history, "--config", config)
    assert done.exit_code == 0, done.stderr
    return [event for event in json_lines(done.stdout) if event["status"] == "firing"]


def test_the_config_runs_and_keeps_the_budget(cli, tmp_path, week):
    config = tmp_path / "tuned.yaml"
    result = backtest(cli, week, "--key", "unit", "--ignore", "label", "--budget", "4/week", "--write-config", config)
    tuning = result["budget"]
    assert (tuning["status"], tuning["periods"]) == ("met", 1)
    assert result["figures"]["pages"] > 20
    assert 1 <= len(pages(cli, week, config)) == tuning["chosen"]["counted"] <= 4
    assert yaml.safe_load(config.read_text()) == {"key": "unit", "ignore": ["label"], **tuning["chosen"]["changes"]}


def test_with_labels_it_says_what_the_budget_costs(cli, tmp_path, week):
    config = tmp_path / "tuned.yaml"
    flags = week, "--label", "label", "--budget", "4/week", "--baselines", "none"
    assert "That costs 1 fault: 1 of 2 are caught." in cli("backtest", *flags, "--write-config", config).stdout
    offsets = [event["offset"] for event in pages(cli, week, config)]
    caught = [offset for offset in offsets if LONG[0] <= offset < LONG[1]]
    assert len(caught) == 1
    assert len(offsets) - len(caught) <= 3


def test_the_config_is_printed_if_no_file_is_named(cli, week):
    text = cli("backtest", week, "--ignore", "label", "--budget", "4/week").stdout
    assert yaml.safe_load(text.partition("# --write-config FILE saves this")[2]).keys() == {"ignore", "evidence"}


def test_the_config_holds_only_what_was_set(cli, tmp_path):
    path = write(tmp_path / "h.csv", machine().drop(columns="label"))
    flags = path, "--budget", "10/day", "--set", "rules={flow: {max: 90}}"
    config = backtest(cli, *flags, "--key-by-file")["budget"]["config"]
    assert yaml.safe_load(config) == {"key_by_file": True, "rules": {"flow": {"max": 90}}}
    assert "no_data_after: 0" in backtest(cli, *flags, "--set", "no_data_after=0")["budget"]["config"]


def test_settings_that_fit_are_left_alone(cli, tmp_path):
    path, config = write(tmp_path / "h.csv", machine().drop(columns="label")), tmp_path / "tuned.yaml"
    tuning = backtest(cli, path, "--budget", "10/day", "--write-config", config)["budget"]
    assert pages(cli, path, config) == []
    assert (tuning["status"], tuning["chosen"]["changes"]) == ("met", {})


def test_room_in_the_budget_is_spent_on_a_missed_fault(cli, tmp_path):
    path = write(tmp_path / "h.csv", machine(length=5000, faults=[(2000, 2006, "flow", 3)]))
    result = backtest(cli, path, "--label", "label", "--budget", "2/day", "--set", "evidence=3")
    chosen = result["budget"]["chosen"]
    assert (result["figures"]["caught"], chosen["figures"]["caught"], chosen["fits"]) == (0, 1, True)


def test_too_short_a_history_is_said_and_writes_nothing(cli, tmp_path, week):
    done = cli("backtest", week, "--ignore", "label", "--budget", "1/week", "--write-config", tmp_path / "tuned.yaml")
    assert "too short to tell whether any settings keep to 1/week. That takes 21 d" in done.stdout
    assert "there are 7 d. It can test 3/week or more." in done.stdout
    assert (done.exit_code, (tmp_path / "tuned.yaml").exists()) == (1, False)
    assert "tuned.yaml was not written" in done.stderr.splitlines()[-1]


def test_a_history_that_is_barely_too_short_does_not_seem_long_enough(cli, week):
    said = cli("backtest", week, "--ignore", "label", "--budget", "2.99/week").stdout
    assert "That takes 7 d of normal running after the warm-up, and there are just under 7 d." in said


def test_pages_that_no_setting_stops_are_named(cli, tmp_path):
    table = machine(length=5000)
    for first in range(600, 5000, 300):
        table.loc[first : first + 100, "speed"] = None
    done = cli("backtest", write(tmp_path / "h.csv", table), "--ignore", "label", "--budget", "1/day")
    assert "No settings that were tried keep to 1/day" in done.stdout
    assert " missing)" in done.stdout


def test_records_with_no_time_take_a_budget_in_records(cli, week):
    flags = week, "--ignore", "label", "--time", "", "--budget"
    assert "the records have no time" in refusal(cli, *flags, "1/week")
    assert backtest(cli, *flags, "1/2000records")["budget"]["chosen"]["counted"] <= 5
