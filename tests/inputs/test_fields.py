"""Which field is the key, a sensor, a counter or the mode, and what the user is told."""

import json
import logging

import pytest

from detector.decode.names import looks_like_label
from detector.decode.settings import InputSettings
from detector.errors import UsageError
from detector.model.settings import ModelSettings, SensorRule
from tests.support.records import decode

TABLE = "time,pump,site,flow,heat [°C],state,note\n1700000000,7,n,1,2,run,x\n1700000001,8,n,0,3,stop,y\n"


def test_time_key_mode_and_label_are_no_sensors(file):
    result = file("timestamp,date,pump,gear,fault,a\n1,2024-01-01,7,2,0,5\n", key="pump", mode="gear", label="fault")
    assert (result.values, result.rows[0][5:]) == ([{"a": 5}], ("2", None, "0"))


def test_sensors_are_chosen_by_name_or_glob(file):
    assert file(TABLE, sensors=("heat [°C]",)).values[0] == {"heat [°C]": 2}
    assert file(TABLE, sensors=("*",), ignore=("h*", "pump")).values[0] == {"flow": 1}


def test_keys(file):
    assert file(TABLE, key="site,pump").column("key") == ["n/7", "n/8"]
    assert file(TABLE, key="pump", key_by_file=True).rows[0].key.endswith("data.csv/7")
    assert decode(['{"k": 7}', '{"k": 7.0}', '{"k": " 7"}'], key="k").column("key") == ["7"] * 3
    assert decode(['{"a": 1}'] * 3, keys=[b"p", None, b"\xff"]).column("key") == ["p", "", "\\xff"]
    assert decode(["pump,id=a x=1"], keys=[b"p"], key="", format="influx").column("key") == [""]
    assert decode(['{"a": 1}', '{"k": null}'], key="k").causes == [(0, "no_field"), (1, "no_field")]


@pytest.mark.parametrize(
    "condition", ["flow < 0.5", "flow==0", "state == stop", "state != 'run'", "Flow * 2 < 1 and not pump < 8"]
)
def test_off_when(file, condition):
    assert file(TABLE, off_when=condition).column("off") == [False, True]


def test_a_missing_value_does_not_turn_the_machine_off():
    assert decode(['{"a": null}', '{"b": 1}'], off_when="a != 1").column("off") == [False, False]


@pytest.mark.parametrize("condition", ["flow", "flow = 1", "state == a or b"])
def test_a_condition_that_is_no_comparison_is_refused(condition):
    with pytest.raises(UsageError, match="off_when"):
        InputSettings(off_when=condition)


@pytest.mark.parametrize(
    "setting",
    [
        {"key": "pmp"},
        {"time": "pmp"},
        {"sensors": ("flow", "pmp")},
        {"mode": "pmp"},
        {"off_when": "pmp < 1"},
        {"pivot": ("pmp", "flow")},
    ],
)
def test_a_misspelt_field_is_an_error_with_a_suggestion(file, setting):
    with pytest.raises(UsageError, match="no record has a field 'pmp'; did you mean 'pump'"):
        file(TABLE, **setting)


def test_counters_become_rates_per_key_with_none_at_a_reset():
    readings = [("a", 0, 10), ("b", 0, 500), ("a", 2, 16), ("b", 4, 540), ("a", 3, 1), ("a", 4, 2), ("a", 4, 3)]
    messages = [json.dumps({"k": key, "time": time, "n": count}) for key, time, count in readings]
    for batch in (1, 7):
        result = decode(messages, key="k", counters=("n",), batch=batch, restart=True)
        assert [row.get("n") for row in result.values] == [None, None, 3, 10, None, 1, None]


@pytest.mark.parametrize("slip", [10**6, -(10**6), -3])
def test_a_wrong_time_gives_no_wrong_rate(slip):
    messages = [json.dumps({"time": 1_700_000_000 + at + slip * (at in (5, 6)), "n": 10 * at}) for at in range(12)]
    rates = [row.get("n") for row in decode(messages, counters=("n",), batch=1, restart=True).values]
    assert rates == [None, 10, 10, 10, 10, None, 10, None, 10, 10, 10, 10]


def test_a_name_in_a_setting_may_be_in_another_letter_case_if_only_one_fits(file):
    given = {"key": "PUMP", "time": "Time", "mode": "State", "label": "Note", "ignore": ("FLOW",)}
    [_, row] = file(TABLE, sensors=("Heat [°C]", "f*"), **given).rows
    assert (row.key, row.values, row.mode, row.label) == ("8", (("heat [°C]", 3),), "stop", "y")
    assert file(TABLE, counters=("HEAT [°C]",)).values[1]["heat [°C]"] == 1
    assert file("t,T,a\n1,2,3\n", ignore=("t",)).values == [{"T": 2, "a": 3}]
    with pytest.raises(UsageError, match="no record has a field 'KEY'"):
        file("key,Key,a\n1,2,3\n", key="KEY")


def test_a_space_that_cannot_be_seen_makes_no_second_machine(file):
    names = ["pump 1", "pump\u00a01", "pump 1\u00a0", "\ufeffpump\u202f1\u200b"]
    assert set(file("a,the\u00a0pump\n" + "".join(f"1,{name}\n" for name in names), key="the pump").column("key")) == {
        "pump 1"
    }
    assert set(decode(['{"a": 1}'] * 2, keys=[name.encode() for name in names[:2]]).column("key")) == {"pump 1"}


def test_nor_does_an_accent_that_is_typed_apart(file):
    assert set(file("a,k\n1,caf\u00e9\n1,cafe\u0301\n", key="k").column("key")) == {"caf\u00e9"}


def test_a_rule_for_no_sensor_is_named(caplog):
    rules = ["flwo", "f*", "x*", "pump"]
    decode(
        ['{"flow": 1, "pump": 1}'],
        key="pump",
        options={"model": ModelSettings(rules=dict.fromkeys(rules, SensorRule()))},
    )
    assert [message.split("'")[1] for message in caplog.messages] == ["flwo", "x*", "pump"]
    assert "did you mean 'flow'" in caplog.messages[0]


@pytest.mark.parametrize(
    ("name", "is_label"),
    [("Fault Detection Ground Truth", True), ("Machine failure", True), ("isAnomaly", True), ("ATT_FLAG", True),
     ("fault_current", False), ("target_speed", False), ("default", False)],
)  # fmt: skip
def test_a_label_is_known_by_its_words(name, is_label):
    assert looks_like_label(name) == is_label


def test_the_user_is_told_once_of_each_field(caplog):
    caplog.set_level(logging.INFO)
    first, later = '{"time": 1700000000, "a": 1, "b": null, "site": "north"}', '{"time": 1700000000, "b": 2, "c": 3}'
    decode([first] * 3 + [later] * 3, batch=1)
    assert caplog.messages == ["Time: time.", "Sensors: a. Not sensors: b, site ('north').", "More sensors: b, c."]


def test_a_label_that_is_about_to_be_a_sensor_is_pointed_out(caplog):
    decode(['{"a": 1, "is_anomaly": 0}'], label="is_anomaly")
    assert not caplog.messages
    decode(['{"a": 1, "is_anomaly": 0}'])
    assert "'is_anomaly' is named like a label" in caplog.text


def test_an_unnamed_time_is_pointed_out(caplog):
    decode(['{"a": 1, "when": 1700000000}'])
    assert "'when' seems to hold times" in caplog.text


def test_what_a_file_shows_is_not_sought_in_a_field_that_is_set_aside_in_another_letter_case(file, caplog):
    def table(name, cell):
        return f"{name};flow;fault\n" + "".join(f"{cell(row)};1.{100 + row * 7 % 13};0\n" for row in range(60))

    dates = table("Built", lambda row: f"2024-01-01T00:{row:02}:00Z")
    assert set(file(dates, ignore=("built",)).column("time")) == {None}
    assert file(table("Note", lambda row: "2,5"), ignore=("note",)).values[0]["flow"] == 1.1
    caplog.clear()
    file(table("Machine", lambda row: "ab"[row % 2]), ignore=("machine",), sensors=("flow", "FAULT"))
    assert ("apart" in caplog.text, "like a label" in caplog.text) == (False, False)
