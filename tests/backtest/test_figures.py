"""A backtest's figures, against `run`, the scoreboard and sums done by hand."""

import json
import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from detector.backtest import precision
from detector.backtest.baselines import Rule
from tests.support.command import COMMAND, json_lines
from tests.support.history import backtest, machine, minute, write

FAULTS = [(700, 760, "flow", 4), (1400, 1460, "power", -4)]


def test_skab_as_published_agrees_with_the_scoreboard(cli, shared, data):
    command = [sys.executable, shared / "scoreboard.py", "skab", "--json", "--command", shlex.join(COMMAND)]
    expected = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    folders = [data / "skab" / name for name in ("valve1", "valve2", "other")]
    untimed = "--time", ""  # as the scoreboard gives them; the gaps in the times would move a few scores
    result = backtest(cli, *folders, "--key-by-file", "--label", "anomaly", "--ignore", "changepoint", *untimed)
    names = {
        "f1": "f1",
        "false": "false_alarm_percent",
        "ap": "average_precision",
        "caught": "caught_percent",
        "pages": "false_pages_per_10k_records",
    }
    assert (result["keys"], result["figures"]["faults"]) == (34, 34)
    for theirs, ours in names.items():
        assert result["figures"][ours] == pytest.approx(expected[theirs], abs=0.0006), ours


def test_incidents_and_record_figures_are_those_of_run(cli, tmp_path):
    path = write(tmp_path / "h.csv", machine("a", faults=FAULTS), machine("b", faults=FAULTS[:1], seed=1))
    flags = path, "--key", "unit", "--label", "label"
    events = json_lines(cli("run", *flags, "--scores", tmp_path / "scores").stdout)
    result = backtest(cli, *flags)

    fields = "id", "kind", "key", "offset", "time", "summary", "sensors"
    fired = [[event[name] for name in fields] for event in events if event["status"] == "firing"]
    assert [[incident[name] for name in fields] for incident in result["incidents"]] == fired
    assert len(fired) == 3

    rows = pd.read_csv(path).join(pd.DataFrame(json_lines(tmp_path / "scores"))[["score", "alarm"]]).dropna()
    hits = (rows.alarm & (rows.label == 1)).sum()
    assert result["judged"] == len(rows) == 3200
    assert result["figures"]["precision"] == pytest.approx(hits / rows.alarm.sum())
    assert result["figures"]["recall"] == pytest.approx(hits / 180)
    assert result["figures"]["f1"] == pytest.approx(2 * hits / (rows.alarm.sum() + 180))


def test_without_labels_it_lists_incidents_and_pages_a_day(cli, tmp_path):
    path = write(tmp_path / "h.csv", machine(length=400 + 2881, faults=FAULTS))
    result = backtest(cli, path, "--ignore", "label", baselines=None)
    assert (result["days"], result["figures"]["pages_per_day"]) == (2, 1)
    assert (result["faults"], result["figures"]["f1"], result["baselines"]) == (None, None, {})
    text = cli("backtest", path, "--ignore", "label").stdout
    assert all(incident["summary"] in text for incident in result["incidents"])
    assert text.endswith("2 pages, or 1 a day.\n")


def test_a_hole_in_the_history_is_not_quiet_time(cli, tmp_path):
    table = machine(length=400 + 1442)
    table.loc[1000:, "time"] = [minute(number + 30 * 1440) for number in table.index[1000:]]
    assert backtest(cli, write(tmp_path / "h.csv", table), "--ignore", "label")["days"] == 1


def test_caught_missed_and_false_are_told_apart(cli, tmp_path):
    table = machine(faults=[*FAULTS, (1000, 1050, "speed", 0), (100, 110, "speed", 0)])
    table.loc[1400:1460, "label"] = 0
    result = backtest(cli, write(tmp_path / "h.csv", table), "--label", "label")
    caught, missed = result["faults"]
    true, false = result["incidents"]
    assert (caught["start"], caught["end"], caught["incident"]) == (minute(700), minute(759), true["id"])
    assert (caught["delay_records"], caught["delay_seconds"]) == (true["offset"] - 700, 60 * (true["offset"] - 700))
    assert (missed["start"], missed["incident"]) == (minute(1000), None)
    assert (true["false_page"], false["false_page"]) == (False, True)
    assert result["figures"]["false_pages_per_10k_records"] == pytest.approx(10_000 / (1600 - 110))
    assert [note[:27] for note in result["notes"]] == ["Not counted: 1 fault with n", "The warm-up learned 10 faul"]


def test_one_alarm_does_not_credit_the_rest_of_its_fault(cli, tmp_path):
    table = machine(faults=[(700, 705, "flow", 9), (705, 1200, "flow", 0)])
    figures = backtest(cli, write(tmp_path / "h.csv", table), "--label", "label")["figures"]
    assert figures["caught"] == 1
    assert figures["recall"] < 0.2


def test_files_are_one_stream_and_disorder_is_said(cli, tmp_path):
    table = machine(faults=FAULTS)
    first, second = write(tmp_path / "1.csv", table[:1000]), write(tmp_path / "2.csv", table[1000:])
    whole = backtest(cli, write(tmp_path / "h.csv", table), "--label", "label")
    parts = backtest(cli, first, second, "--label", "label")
    assert (parts["figures"], parts["faults"], parts["notes"]) == (whole["figures"], whole["faults"], [])
    assert "Time runs backwards 1 time" in backtest(cli, second, first, "--label", "label")["notes"][-1]


def test_a_rejected_record_is_counted_and_not_judged(cli, tmp_path):
    table = machine(faults=FAULTS)
    table.loc[720, ["flow", "power", "speed"]] = None
    path = write(tmp_path / "h.csv", table)
    path.write_text(path.read_text() + "1,2\n")
    result = backtest(cli, path, "--label", "label")
    assert (result["records"], result["rejects"], result["judged"], len(result["faults"])) == (2001, 2, 1599, 2)


def test_baselines_see_the_same_faults(cli, tmp_path):
    """A shift of 1.5 breaks the relation and stays inside each sensor's own range. One of 9 leaves it."""
    path = write(tmp_path / "h.csv", machine(faults=[(700, 760, "flow", 1.5), (1400, 1430, "power", 9)]))
    result = backtest(cli, path, "--label", "label", baselines=None)
    textbook = backtest(cli, path, "--label", "label", "--profile", "textbook")
    limits, trees = result["baselines"]["limits"], result["baselines"]["trees"]
    assert result["baselines"]["textbook"] == textbook["figures"]
    assert (result["figures"]["caught"], limits["caught"], limits["median_delay_records"]) == (2, 1, 2)

    table = pd.read_csv(path)[["flow", "power", "speed"]]
    departure = ((table[400:] - table[:400].mean()) / table[:400].std(ddof=0)).abs().max(axis=1)
    assert limits["alarms"] == (departure > 3.588).sum()  # 0.1% over both tails of three sensors
    assert trees["faults"] == 2
    assert trees["average_precision"] > 1.5 * 90 / 1600  # chance is the share of faulty records


def test_average_precision_treats_ties_as_one_threshold():
    def average_precision(score, faulty):
        return precision.average_precision(lambda: [(np.zeros(4, int), score, faulty)], 1)

    faulty = np.array([True, False, True, False])
    assert average_precision(np.array([4.0, 3, 2, 1]), faulty) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(np.array([4.0, 2, 2, 2]), faulty) == pytest.approx((1 + 2 / 4) / 2)
    assert average_precision(np.array([np.nan, 3, 4, -1]), faulty) == pytest.approx((1 + 2 / 4) / 2)


def test_a_baseline_pages_once_until_it_has_been_quiet():
    alarm = "11" + "0" + "1111" + "0" * 19 + "111" + "0" * 20 + "111"
    rule = Rule()
    assert [rank for rank, mark in enumerate(alarm) if mark == "1" and rule.take(rank)] == [5, 51]


def test_an_escalation_is_shown_with_its_incident(cli, tmp_path):
    path = write(tmp_path / "h.csv", machine(faults=[(700, 900, "flow", 4), (800, 900, "flow", 60)]))
    result = backtest(cli, path, "--label", "label")
    assert [(each["status"], each["escalations"]) for each in result["incidents"]] == [("resolved", 1)]
    assert (result["figures"]["pages"], result["figures"]["caught"]) == (1, 1)
    assert "escalated" in cli("backtest", path, "--label", "label", "--baselines", "none").stdout


def test_a_replay_allows_for_rows_that_were_held_back_as_the_first_pass_does(cli, tmp_path):
    """Joined rows come out a key at a time, which is no silence of the other key."""
    tables = machine("a", 900), machine("b", 900, seed=1)
    path = write(tmp_path / "h.csv", *(each.melt(["time", "unit"], ["flow", "power"], "tag") for each in tables))
    flags = "--key", "unit", "--pivot", "tag,value", "--set", "lateness=2h", "--profile", "textbook"
    result = backtest(cli, path, *flags, baselines="textbook")
    assert result["baselines"]["textbook"] == result["figures"] and result["figures"]["pages"] == 0


def test_saved_keys_that_the_history_lacks_have_no_part_in_it(cli, tmp_path):
    flags = "--key", "unit", "--ignore", "label", "--state", tmp_path / "models"
    a, b = machine("a", faults=FAULTS[1:]), machine("b", 600, [(550, 600, "flow", 9)], seed=1)
    assert cli("run", write(tmp_path / "old.csv", a[:1000], b), *flags).exit_code == 0
    for more in [], ["--set", "evict_after=1h"], ["--ignore", "label,flow"]:
        result = backtest(cli, write(tmp_path / "new.csv", a[1000:]), *flags, *more)
        assert [(each["key"], each["sensors"][0]["name"]) for each in result["incidents"]] == [("a", "power")]


def test_a_saved_key_whose_records_are_all_rejected_has_no_part_in_the_history(cli, tmp_path):
    flags = "--key", "unit", "--ignore", "label", "--state", tmp_path / "models"
    a, b = machine("a", 900), machine("b", 900, seed=1)
    assert cli("run", write(tmp_path / "old.csv", a[:600], b[:600]), *flags).exit_code == 0
    b[["flow", "power", "speed"]] = np.nan
    result = backtest(cli, write(tmp_path / "new.csv", a[600:], b[600:]), *flags)
    assert (result["keys"], result["rejects"], result["incidents"]) == (1, 300, [])
