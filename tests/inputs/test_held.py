"""Values that are sent only on change, and rows that are sent in parts."""

import json
import random

import pytest

from tests.support.records import decode

START = 1_700_000_000


def wide(records, **settings):
    """Checks that batches and restarts change nothing."""
    messages = [json.dumps({"time": START + record.pop("at", at), **record}) for at, record in enumerate(records)]
    result = decode(messages, **settings)
    assert decode(messages, batch=1, restart=True, **settings) == result
    return result


def off(result):
    return "".join("o" if each else "." for each in result.column("off"))


def test_a_sensor_sent_on_change_holds_for_its_own_key():
    records = [{"k": "x", "a": 1, "set": 5}, {"k": "y", "a": 2}, {"k": "x", "set": None}, {"k": "x", "a": 3}]
    assert wide(records, key="k", on_change=("SET",)).values == [
        {"a": 1, "set": 5},
        {"a": 2},
        {"set": 5},
        {"a": 3, "set": 5},
    ]


def test_a_narrow_sensor_holds_until_it_is_said_to_have_no_value():
    readings = [(0, "set", 5), (0, "a", 1), (900, "a", 2), (901, "set", "unavailable"), (902, "a", 3)]
    records = [{"at": at, "tag": tag, "value": value} for at, tag, value in readings]
    assert wide(records, pivot=("tag", "value"), on_change=("set",)).values == [
        {"a": 1, "set": 5},
        {"a": 2, "set": 5},
        {},
        {"a": 3},
    ]


def test_a_mode_may_be_sent_on_change():
    records = [{"gear": "low", "a": 1}, {"a": 1}, {"gear": "high", "a": 1}, {"gear": None, "a": 1}]
    assert wide(records, mode="gear", on_change=("gear",)).column("mode") == ["low", "low", "high", "high"]


def test_the_fields_of_off_when_hold_each_by_itself(file):
    content = "time,running,valve,a\n" + "".join(
        f"{START + at},{cells},1\n" for at, cells in enumerate(["1,open", "0,", ",", ",shut", *[","] * 30, "1,", ","])
    )
    assert off(file(content, off_when="running < 1 and valve == shut")) == "..." + "o" * 31 + ".."


def test_a_sensor_that_is_polled_and_dies_does_not_keep_the_machine_off():
    records = [{"speed": 0, "a": 1} for _ in range(5)] + [{"a": 1} for _ in range(15)]
    assert off(wide(records, off_when="speed < 1")) == "o" * 15 + "." * 5


def test_a_narrow_status_that_comes_between_rows_counts():
    readings = [(0, "a", 1), (1, "state", "stop"), (2, "a", 1), (3, "a", 1), (4, "state", "run"), (5, "a", 1)]
    records = [{"at": at, "tag": tag, "value": value} for at, tag, value in readings]
    assert off(wide(records, pivot=("tag", "value"), off_when="state == stop", ignore=("state",))) == ".oo."


def test_a_back_fill_does_not_outlast_itself():
    records = [{"at": 100, "set": 5}, {"at": 101}, {"at": 10, "set": 0}, {"at": 11}, {"at": 102}]
    result = wide(records, on_change=("set",), off_when="set == 0")
    assert (result.values[-1], off(result)) == ({"set": 5}, "..oo.")


def system(ticks, hosts="ab"):
    return [
        f"{name},host={host} {fields} {START + 10 * tick}"
        for tick in range(ticks)
        for host in hosts
        for name, fields in [
            ("cpu", "idle=9"),
            ("system", f"load={tick}"),
            ("system", "uptime=7i"),
            ("system", 'up="1:02"'),
        ]
    ]


def test_the_parts_of_a_row_are_joined_from_the_start_of_a_file(file):
    result = file("\n".join(system(5)), "a.lp")
    rows = [dict(row.values) for row in result.rows if row.key == "system,host=b"]
    assert (rows, len(result.rows), result.rejects) == ([{"load": tick, "uptime": 7} for tick in range(5)], 20, [])


def test_on_a_topic_they_are_joined_from_the_first_sign_and_a_whole_row_does_not_wait(eager_scanner):
    result = decode(system(5), format="influx")
    rows = [row for row in result.rows if row.key == "system,host=a"]
    assert [dict(row.values) for row in rows[2:]] == [{"load": tick, "uptime": 7} for tick in range(1, 5)]
    offsets = result.column("offset")[-12:]
    assert offsets == sorted(offsets)
    for batch in 1, 2, 3, 7:
        assert decode(system(5), format="influx", batch=batch, restart=True) == result
    assert len(decode(system(5), format="influx", join=True).rows) == 20
    assert len(decode(system(5), format="influx", join=False).rows) == 40


def test_two_values_for_one_sensor_and_time_are_two_rows():
    records = [{"at": 0, "a": 1}, {"at": 0, "a": 2}, {"at": 0, "b": 3}]
    assert wide(records, join=True).values == [{"a": 1}, {"a": 2}, {"b": 3}]


@pytest.mark.parametrize("seed", range(5))
def test_joining_loses_no_value(seed):
    chance = random.Random(seed)
    records = [
        {"at": at // 4 + chance.randrange(2), "k": chance.choice("xyz"), chance.choice("abc"): at} for at in range(80)
    ]
    result = wide(records, join=True, key="k", options={"max_keys": 2, "evict_after": 1})
    assert sorted(value for row in result.values for value in row.values()) == list(range(80))
