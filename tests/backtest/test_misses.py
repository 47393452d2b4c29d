"""Why a fault was missed, and which machines were worst."""

from detector.backtest.tape import Tape
from tests.support.command import json_lines
from tests.support.history import backtest, machine, minute, write


def test_each_missed_fault_has_its_reason(cli, tmp_path):
    a = machine("a", faults=[(700, 900, "flow", 6)]).drop(range(1700, 1705)).assign(running=1)
    a.loc[1800:1850, "running"] = 0
    b = machine("b", faults=[(1300, 1301, "flow", 2)], seed=1).assign(running=1)
    rows = {
        "early": (100, 120, "a"),
        "straddles": (380, 420, "a"),
        "caught": (700, 749, "a"),
        "hidden": (780, 800, "*"),
        "blip": (1300, 1301, "b"),
        "nothing": (1500, 1505, "a"),
        "gap": (1701, 1703, "a"),
        "stopped": (1810, 1820, "a"),
        "later": (5000, 5100, "a"),
    }
    lines = [f"{minute(start)},{minute(end)},{key},{note}\n" for note, (start, end, key) in rows.items()]
    (tmp_path / "f.csv").write_text("start,end,key,note\n" + "".join(lines))
    flags = write(tmp_path / "h.csv", a, b), "--key", "unit", "--ignore", "label", "--off-when", "running < 1"
    flags += "--faults", tmp_path / "f.csv", "--set", "evidence=3"
    result = backtest(cli, *flags, "--report", tmp_path / "report.html")
    counted, others = ({fault["note"]: fault for fault in result[name]} for name in ("faults", "uncounted_faults"))
    assert {note: fault["reason"] for note, fault in counted.items()} == {
        "straddles": "warmup", "caught": None, "hidden": "incident_open", "blip": "low_score", "nothing": "low_score",
        "gap": "no_records",
    }  # fmt: skip
    assert [(note, fault["reason"]) for note, fault in others.items()] == [
        ("early", "warmup"), ("stopped", "off"), ("later", "outside")
    ]  # fmt: skip
    assert counted["hidden"]["open_incident"] == counted["caught"]["incident"]
    assert counted["nothing"]["peak_score"] < result["threshold"] < counted["blip"]["peak_score"]
    assert [(each["key"], each["missed"]) for each in result["machines"]] == [("a", 4), ("b", 1)]
    said = cli("backtest", *flags, "--baselines", "none").stdout
    assert "It fell in the warm-up" in said and "too low or too brief for a page" in said


def test_a_long_fault_ranks_above_a_short_one_and_both_above_a_silence(cli, tmp_path):
    machines = [
        machine("calm"),
        machine("silent", seed=1).drop(range(600, 1900)),
        machine("short", faults=[(700, 730, "power", 6)], seed=2),
        machine("long", faults=[(700, 900, "flow", 6)], seed=3),
    ]
    result = backtest(cli, write(tmp_path / "h.csv", *machines), "--key", "unit", "--ignore", "label")
    ranked = [(each["key"], each["pages"], each["most_blamed"]) for each in result["machines"]]
    assert ranked == [("long", 1, "flow"), ("short", 1, "power"), ("silent", 1, None), ("calm", 0, None)]
    assert result["machines"][0]["incident_records"] == max(each["records"] for each in result["incidents"]) >= 195
    assert sum(each["alarms"] for each in result["machines"]) == result["figures"]["alarms"]


def test_a_fault_that_a_limit_paged_while_the_machine_was_off_is_not_missed(cli, tmp_path):
    history = write(tmp_path / "h.csv", machine(faults=[(700, 760, "flow", 4), (1400, 1460, "power", -30)]))
    (tmp_path / "c.yaml").write_text("off_when: power < -10\nlimits: [{name: idle, when: power < -10, for: 10m}]\n")
    result = backtest(cli, history, "--key", "unit", "--label", "label", "--config", tmp_path / "c.yaml")
    (page,), (fault,) = [each for each in result["incidents"] if each["kind"] == "limit"], result["uncounted_faults"]
    assert (fault["incident"], fault["reason"], fault["delay_seconds"]) == (page["id"], None, 600)
    assert (result["figures"]["caught"], result["figures"]["faults"]) == (1, 1)


def test_a_limit_catches_a_fault_that_began_before_the_machine_went_off(cli, tmp_path):
    history = write(tmp_path / "h.csv", machine(faults=[(1390, 1400, "power", 0), (1400, 1460, "power", -30)]))
    (tmp_path / "c.yaml").write_text("off_when: power < -10\nlimits: [{name: idle, when: power < -10, for: 10m}]\n")
    result = backtest(cli, history, "--key", "unit", "--label", "label", "--config", tmp_path / "c.yaml")
    assert (result["figures"]["caught"], result["figures"]["median_delay_seconds"]) == (1, 1200)


def test_the_page_of_a_known_silence_in_the_warm_up_is_not_false(cli, tmp_path):
    history = write(tmp_path / "h.csv", machine("a").drop(range(200, 300)), machine("b", seed=1))
    (tmp_path / "f.csv").write_text(f"start,end,key\n{minute(200)},{minute(299)},a\n")
    result = backtest(cli, history, "--key", "unit", "--ignore", "label", "--faults", tmp_path / "f.csv")
    (page,), (fault,) = result["incidents"], result["uncounted_faults"]
    assert (page["kind"], page["false_page"]) == ("no_data", False)
    assert (fault["incident"], fault["reason"]) == (page["id"], None)


def test_an_incident_that_is_open_in_the_state_is_noted(cli, tmp_path):
    flags = "--key", "unit", "--state", tmp_path / "models"
    earlier = [machine(key, 1000, [(950, 1000, "flow", 6)]) for key in ("a", "elsewhere")]
    events = tmp_path / "events"
    assert (
        cli("run", write(tmp_path / "old.csv", *earlier), *flags, "--ignore", "label", "--events", events).exit_code
        == 0
    )
    (opened,) = {event["id"] for event in json_lines(events) if event["key"] == "a"}
    history = write(tmp_path / "h.csv", machine("a", 1500, [(1000, 1060, "flow", 6)], seed=1)[1000:])
    result = backtest(cli, history, *flags, "--label", "label")
    assert result["notes"] == ["--state has 1 open incident. A fault that is taken as part of one raises no page."]
    assert [(fault["reason"], fault["open_incident"]) for fault in result["faults"]] == [("incident_open", opened)]


def test_an_incident_of_the_state_hides_no_fault_after_its_end(cli, tmp_path):
    flags = "--key", "unit", "--state", tmp_path / "models"
    earlier = write(tmp_path / "old.csv", machine("a", 1000, [(950, 1000, "flow", 6)]))
    assert cli("run", earlier, *flags, "--ignore", "label").exit_code == 0
    history = write(tmp_path / "h.csv", machine("a", 1500, [(1400, 1405, "flow", 0)], seed=1)[1000:])
    assert [fault["reason"] for fault in backtest(cli, history, *flags, "--label", "label")["faults"]] == ["low_score"]


def test_a_fault_that_pages_only_without_mute_is_told_from_one_that_is_too_low(cli, tmp_path):
    history = write(tmp_path / "h.csv", machine(faults=[(700, 760, "flow", 6), (1400, 1405, "flow", 0)]))
    (tmp_path / "c.yaml").write_text("rules: {'*': {mute: [anomaly, drift]}}\n")
    flags = history, "--key", "unit", "--label", "label", "--config", tmp_path / "c.yaml", "--baselines", "none"
    assert [fault["reason"] for fault in backtest(cli, *flags)["faults"]] == ["muted", "low_score"]
    assert "It would have paged, but a rule mutes it" in cli("backtest", *flags).stdout


def test_a_mute_rule_keeps_no_readings_if_there_is_no_fault_to_explain(cli, tmp_path, monkeypatch):
    append, kept = Tape.append, set()
    monkeypatch.setattr(Tape, "append", lambda tape, arrays: (kept.update(arrays), append(tape, arrays)))
    (tmp_path / "c.yaml").write_text("rules: {'*': {mute: [anomaly, drift]}}\n")
    history = write(tmp_path / "h.csv", machine(faults=[(700, 760, "flow", 6)]))
    flags = history, "--key", "unit", "--config", tmp_path / "c.yaml"
    backtest(cli, *flags, "--ignore", "label")
    assert "score" in kept and "values" not in kept
    backtest(cli, *flags, "--label", "label")
    assert "values" in kept
