import json
import random
from pathlib import Path

import numpy as np
import pytest

from detector.decode.decoder import Decoder
from detector.decode.pivot import CLOCK_RESET
from detector.decode.settings import InputSettings
from detector.records import Messages
from detector.state.format import read_file
from tests.support.records import Result, decode


def join(readings, **settings):
    """Readings are (seconds, tag, value), and perhaps a key."""
    messages = [json.dumps(dict(zip(("time", "tag", "value", "k"), each, strict=False))) for each in readings]
    return decode(messages, pivot=("tag", "value"), **settings)


def test_equal_times_make_a_row_with_the_last_offset():
    result = join([(1, "a", 1), (1, "b", 2), (2, "b", 4), (2, "a", 3), (3, "a", 5)])
    assert result.values == [{"a": 1, "b": 2}, {"a": 3, "b": 4}, {"a": 5}]
    assert result.column("offset") == [1, 3, 4]


def test_keys_are_joined_apart():
    result = join([(1, "a", 1, "x"), (5, "a", 2, "y"), (1, "b", 3, "x"), (5, "b", 4, "y")], key="k")
    assert list(zip(result.column("key"), result.values, strict=True)) == [
        ("x", {"a": 1, "b": 3}),
        ("y", {"a": 2, "b": 4}),
    ]


def test_a_grid_takes_the_last_value_and_holds_it_up_to_max_age():
    readings = [(10, "a", 1), (11, "b", 9), (12, "a", 2), (20, "a", 3), (30, "a", 4), (40, "a", 5)]
    result = join(readings, grid=10, max_age=20)
    assert result.values == [{"a": 2, "b": 9}, {"a": 3, "b": 9}, {"a": 4, "b": 9}, {"a": 5}]
    assert result.column("nanoseconds") == [seconds * 10**9 for seconds in (10, 20, 30, 40)]


@pytest.mark.parametrize("spelled", ["total", "TOTAL"])
def test_a_grid_holds_no_counter(spelled, caplog):
    readings = [(0, "total", 0), (1, "total", 5), (2, "a", 1), (3, "total", 15)]
    assert join(readings, grid=1, counters=(spelled,)).values == [{}, {"total": 5}, {"a": 1}, {"a": 1, "total": 5}]
    assert "no record has" not in caplog.text


def test_a_bad_reading_ends_the_holding_of_the_one_before():
    assert join([(0, "a", 1), (1, "a", "Bad"), (2, "b", 2)], grid=1).values == [{"a": 1}, {}, {"b": 2}]


def test_a_late_reading_is_rejected_unless_lateness_allows_it():
    readings = [(1, "a", 1), (2, "a", 3), (1, "b", 2)]
    assert join(readings).causes == [(2, "late")]
    assert join(readings, lateness=1).values == [{"a": 1, "b": 2}, {"a": 3}]


def test_a_repeated_reading_is_harmless_and_a_conflicting_one_is_rejected():
    result = join([(1, "a", 1), (1, "a", 1), (1, "a", 2)])
    assert (result.values, result.causes) == ([{"a": 1}], [(2, "duplicate")])


def ticks(times, tags="ab"):
    return [(1_700_000_000 + time, tag, time) for time in times for tag in tags]


def seconds(result):
    return [time // 10**9 - 1_700_000_000 for time in result.column("nanoseconds")]


@pytest.mark.parametrize("settings", [{}, {"lateness": 2}, {"grid": 1}])
@pytest.mark.parametrize(
    "future", [[900], [900, 901, 902], [10**6, 10**8, 10**7], list(range(900, 1200))], ids=lambda times: len(times)
)
def test_readings_from_the_future_cost_only_themselves(future, settings):
    readings = ticks([*range(10), *future, *range(10, 20)])
    result = join(readings, **settings)
    present = [(time, row) for time, row in zip(seconds(result), result.values, strict=True) if time < 900]
    assert (present, result.rejects) == ([(time, {"a": time, "b": time}) for time in range(20)], [])
    assert sorted(seconds(result))[20:] == sorted(future)
    assert join(readings, batch=1, restart=True, **settings) == result


def test_one_sensor_with_a_wrong_clock_splits_no_row_of_the_others():
    readings = ticks(range(5)) + [
        (time + 9000 * (tag == "x"), tag, value) for time, tag, value in ticks(range(5, 50), "axb")
    ]
    assert [row for row in join(readings).values if "x" not in row] == [{"a": at, "b": at} for at in range(50)]


def test_a_real_gap_changes_no_row():
    times = [*range(10), *range(900, 910)]
    assert seconds(join(ticks(times))) == times


@pytest.mark.parametrize("count", [10, 300])
def test_a_clock_that_is_set_back_for_a_while_leaves_what_is_held(count):
    readings = [(1_700_001_000, "c", 7), *ticks([*range(1000, 1010), *range(count), *range(1010, 1020)])]
    result = join(readings, max_age=100)
    assert result.values[-10:] == [{"a": time, "b": time, "c": 7} for time in range(1010, 1020)]
    assert len(result.rejects) == min(2 * count, CLOCK_RESET - 1)


def test_a_tag_may_hold_the_mode_or_turn_the_machine_off():
    readings = [(1, "gear", "low"), (1, "a", 1), (2, "a", 0), (3, "a", 2), (3, "gear", "high")]
    result = join(readings, mode="gear", off_when="a < 1")
    assert result.values == [{"a": 1}, {"a": 0}, {"a": 2}]
    assert (result.column("mode"), result.column("off")) == (["low", "low", "high"], [False, True, False])


def test_a_tag_that_holds_no_number_is_reported(caplog):
    caplog.set_level("INFO")
    join([(1, "a", 1), (1, "state", "running"), (2, "a", 1)], batch=1)
    assert "Sensors: a. Not sensors: state." in caplog.messages


def test_a_reading_needs_a_time():
    assert decode(['{"tag": "a", "value": 1}'], pivot=("tag", "value")).causes == [(0, "time")]


def test_keys_are_limited_and_an_idle_one_makes_room():
    readings = [(0, "a", 1, "x"), (1, "a", 2, "y"), (100, "a", 3, "z")]
    result = join(readings, key="k", options={"max_keys": 1, "evict_after": 50})
    assert (result.column("key"), result.causes) == (["x", "z"], [(1, "too_many_keys")])


@pytest.mark.parametrize("settings", [{}, {"lateness": 3}, {"grid": 2, "lateness": 1, "counters": ("a",), "mode": "c"}])
def test_a_restart_at_any_cut_changes_nothing(settings):
    chance = random.Random(1)
    readings = [(at // 4 + chance.randrange(3), chance.choice("abc"), at, chance.choice("xyz")) for at in range(60)]
    given = {"key": "k", "options": {"max_keys": 2, "evict_after": 1}, **settings}
    expected = join(readings, **given)
    assert len(expected.rows) > 10
    for batch in range(1, len(readings)):
        assert join(readings, batch=batch, restart=True, **given) == expected


def test_what_the_first_release_saved_goes_on():
    """It had read, on 13/04/2024: gear low, speed 0, n 60 and a 1 at 10:00; n 120 at 10:01; and n 240 at 10:02."""
    inputs = InputSettings(pivot=("tag", "value"), grid=60, counters=("n",), mode="gear", off_when="speed < 1")
    decoder, result = Decoder(inputs), Result()
    decoder.restore(read_file(Path(__file__).parents[1] / "fixtures" / "decoder-v1"))
    readings = [("13/04/2024 10:03", "a", 2), ("13/04/2024 10:04", "speed", 9), ("01/05/2024 10:00", "a", 3)]
    payloads = [json.dumps({"time": time, "tag": tag, "value": value}).encode() for time, tag, value in readings]
    result.add(decoder.decode(Messages(payloads, np.arange(3))))
    result.add(decoder.finish())
    assert result.values == [{"a": 1, "n": 2, "speed": 0}, {"a": 2, "speed": 0}, {"a": 2, "speed": 9}, {"a": 3}]
    assert (result.column("off"), set(result.column("mode"))) == ([True, True, False, False], {"low"})
    assert result.rows[-1].time == "2024-05-01T10:00:00Z"
