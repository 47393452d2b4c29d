"""Stuck, missing, coarse, constant and wild sensors, and the modes and off periods of a machine."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detector.model.engine.growth import MOST_MODES
from detector.model.results import RowState
from detector.model.settings import SensorRule
from tests.support.engine import (
    CURRENT,
    FLOW,
    LEVELS,
    PRESSURE,
    SD,
    SPEED,
    TEMPERATURE,
    VIBRATION,
    engine,
    healthy,
    rows,
    run,
    story,
)

learning_profiles = pytest.mark.parametrize("profile", ["sensors", "independent"])


@pytest.mark.parametrize("project", [None, 3])
def test_a_sensor_that_stops_varying_is_stuck_until_it_varies(project):
    table = healthy(2000)
    table[1000:1300, FLOW] = LEVELS[FLOW]
    events = run(table, project=project).events
    assert story(events) == [("firing", "stuck", "flow"), ("recovered", "stuck", "flow")]
    assert (events[0].offset < 1040, events[0].sensors[0].observed, events[1].offset) == (True, LEVELS[FLOW], 1300)


def test_a_stuck_sensor_hides_no_fault():
    table = healthy(2000)
    table[1000:, FLOW] = LEVELS[FLOW] + 2.5 * SD[FLOW]
    table[1500:, VIBRATION] += 10 * SD[VIBRATION]
    assert {("firing", "stuck", "flow"), ("firing", "anomaly", "vibration")} <= set(story(run(table).events))


@pytest.mark.parametrize("step", [1, 3, 6])
def test_a_quantised_sensor_is_not_stuck(step):
    table = healthy(20_000)
    table[:, TEMPERATURE] = np.round((table[:, TEMPERATURE] - 70) / step) * step
    assert run(table).events == []


def test_a_coarse_sensors_next_level_pages_nobody():
    table = healthy(8000)
    table[:, TEMPERATURE] = 70 + np.repeat([0, 1, 0, 1, 2, 1, 0, -1], [100, 150, 1750, 1000, 1000, 1000, 1500, 1500])
    assert run(table).events == []


def test_a_constant_sensors_first_change_alarms_and_pages_if_it_lasts():
    table = healthy(2000)
    table[:, SPEED] = np.repeat([1450, 1451], 1000)
    alone = run(table)
    assert (alone.alarm[1000], alone.blame[1000][0].name) == (True, "speed")
    assert story(alone.events)[0] == ("firing", "anomaly", "speed")
    assert run(np.vstack([table[:1001], table[:500]])).events == []
    table[1000:, FLOW] -= 10 * SD[FLOW]
    assert [event.status for event in run(table[:1500]).events] == ["firing"]


@learning_profiles
@pytest.mark.parametrize("wild", [-9999, 1e30, 1e149, 1e308])
@pytest.mark.parametrize("row", [0, 5, 25, 399, 400, 700])
@pytest.mark.parametrize("sensor", [FLOW, SPEED], ids=["varying", "constant"])
def test_one_wild_value_pages_nobody_and_leaves_the_next_fault_in_sight(profile, wild, row, sensor):
    table = healthy(1300)
    table[:, SPEED] = 1450
    table[row, sensor] = wild
    table[1000:1100, FLOW] += 10 * SD[FLOW]
    verdicts = run(table, profile=profile)
    assert story(verdicts.events) == [("firing", "anomaly", "flow"), ("recovered", "anomaly", "flow")]
    assert row < 400 or verdicts.alarm[row] or verdicts.state[row] == RowState.REJECTED


@pytest.mark.parametrize("profile", ["sensors", "independent", "textbook"])
@pytest.mark.parametrize("hole", [np.nan, np.inf, -9999, 500])
def test_a_sensor_with_no_valid_reading_is_missing_and_the_rest_are_scored(profile, hole):
    table = healthy(1500)
    table[1000:1200, FLOW] = hole
    verdicts = run(table, profile=profile, rules={"flow": SensorRule(sentinels=(-9999,), max=100)})
    assert story(verdicts.events) == [("firing", "missing", "flow"), ("recovered", "missing", "flow")]
    assert [event.offset for event in verdicts.events] == [1019, 1200]
    assert np.isfinite(verdicts.score[400:]).all()
    assert verdicts.alarm.mean() < 0.01


def test_a_sensor_that_reports_seldom_is_not_missing_between_its_readings():
    table = healthy(10_000)
    table[np.arange(10_000) % 60 != 0, TEMPERATURE] = np.nan
    table[9000:, TEMPERATURE] = np.nan
    events = run(table).events
    assert story(events) == [("firing", "missing", "temperature")]
    assert events[0].offset > 9000


def test_a_lone_sensor_can_go_missing():
    table = healthy(600)[:, :1]
    table[500:] = np.nan
    verdicts = engine().process(rows(table, names=["current"]))
    assert story(verdicts.events) == [("firing", "missing", "current")]
    assert {refusal.cause for refusal in verdicts.refusals} == {"no_values"}


@learning_profiles
def test_a_dead_sensor_stops_no_learning_and_is_judged_fairly_when_it_returns(profile):
    table = healthy(30_000)
    table[50:25_000, FLOW] = np.nan
    table[20_000:20_100, VIBRATION] += 10 * SD[VIBRATION]
    table[28_000:, FLOW] += 10 * SD[FLOW]
    verdicts = run(table[:28_100], profile=profile)
    assert [step[1:] for step in story(verdicts.events) if step[0] == "firing"] == [
        ("missing", "flow"),
        ("anomaly", "vibration"),
        ("anomaly", "flow"),
    ]
    assert verdicts.alarm[25_000:28_000].mean() < 0.01


@pytest.mark.parametrize("profile", ["sensors", "independent", "textbook"])
def test_a_late_sensor_joins_and_leaves_the_others_as_they_were(profile):
    table = healthy(2000)
    table[:1000, VIBRATION] = np.nan
    table[1500:, VIBRATION] += 15 * SD[VIBRATION]
    verdicts, without = (
        run(table, profile=profile),
        engine(profile=profile).process(rows(table[:1100, :5], names="abcde")),
    )
    assert verdicts.score[400:1020] == pytest.approx(without.score[400:1020], abs=0.05)
    assert story(verdicts.events)[0] == ("firing", "anomaly", "vibration")
    assert verdicts.events[0].offset >= 1500


def test_each_mode_has_its_own_model():
    table, fast = healthy(4000), np.arange(4000) // 100 % 2 == 1
    table[fast] += 30 * SD
    table[3520:3600, FLOW] -= 30 * SD[FLOW]  # normal when slow
    events = engine().process(rows(table, modes=np.where(fast, "fast", "slow").tolist())).events
    assert (story(events)[0], events[0].mode) == (("firing", "anomaly", "flow"), "fast")
    assert events[0].offset >= 3520


def test_endless_modes_take_the_places_of_those_used_longest_ago():
    detector, modes = engine(), ["usual" if row % 2 else str(row) for row in range(2000)]
    verdicts = detector.process(rows(healthy(2000), modes=modes))
    assert (verdicts.refusals, len(detector.table.models[0])) == ([], MOST_MODES)
    assert (verdicts.state[801::2] == RowState.SCORED).all()


def test_nothing_is_judged_or_learned_while_the_machine_is_off():
    table, off = healthy(2000), (np.arange(2000) // 500) == 2
    table[off] = 0
    verdicts = engine().process(rows(table, off=off))
    assert (verdicts.state[off] == RowState.OFF).all()
    assert_array_equal(verdicts.score[~off], run(table[~off]).score)
    assert verdicts.events == []


@pytest.mark.parametrize("flag", [0.0, 0.5], ids=["at rest", "in its range"])
def test_a_flag_that_last_changed_as_a_sensor_froze_does_not_keep_the_incident_open(flag):
    table = healthy(4500)
    table[:, SPEED] = np.arange(4500) // 50 % 3 / 2
    table[1950:2000, SPEED], table[2000:, SPEED] = 1.0, flag
    table[2000:2200, FLOW] = table[3500:3700, FLOW] = LEVELS[FLOW]
    events = [event for event in run(table).events if event.kind == "stuck" and event.sensors[0].name == "flow"]
    assert story(events) == [("firing", "stuck", "flow"), ("recovered", "stuck", "flow")] * 2


@pytest.mark.parametrize("seed", range(3))
def test_a_source_that_begins_to_round_is_allowed_for_in_every_mode(seed):
    table = 0.05 * np.random.default_rng(seed).normal(size=(12_000, 3))
    table[:, 0] += 2 * np.sin(np.arange(12_000) / 50)
    table[4250:, 0] = 2 * np.round(table[4250:, 0] / 2)
    modes = np.where(np.arange(12_000) // 700 % 2, "fast", "slow").tolist()
    events = engine().process(rows(table, names=("a", "b", "c"), modes=modes)).events
    assert [event.offset for event in events if event.status == "firing" and event.offset > 4400] == []


@pytest.mark.parametrize("bad", [0.0, -9999.0])
def test_a_loose_contact_is_not_taken_for_rounding(bad):
    table = healthy(4000)
    table[[2000, *range(2002, 2012)], TEMPERATURE] = bad
    table[3000:3200, TEMPERATURE] += 20 * SD[TEMPERATURE]
    assert (
        story(run(table).events) == [("firing", "anomaly", "temperature"), ("recovered", "anomaly", "temperature")] * 2
    )


@pytest.mark.parametrize("at", [10, 200, 2950], ids=["first rows", "warm-up", "later"])
def test_a_sentinel_does_not_make_every_rest_a_stuck_sensor(at):
    table, sun = healthy(288 * 20), np.sin(2 * np.pi * (np.arange(288 * 20) + 10) / 288)
    table[:, FLOW] = np.where(sun > 0, np.abs(100 * sun + table[:, FLOW] - LEVELS[FLOW]), 0.0)
    table[at, FLOW] = -9999
    assert [event for event in run(table).events if event.kind == "stuck"] == []


@pytest.mark.parametrize("rule", [{"direction": "up"}, {"min_change": 20.0}, {"mute": ("anomaly", "drift")}])
def test_an_excused_step_excuses_no_later_freeze(rule):
    table, rules = healthy(4000), {"temperature": SensorRule(**rule)}
    table[1000:, TEMPERATURE] -= 10
    table[3000:, TEMPERATURE] = 60.1
    assert story(run(table, rules=rules).events) == [("firing", "stuck", "temperature")]


def test_a_muted_drift_excuses_no_jump():
    table = healthy(7500)
    table[3000:, TEMPERATURE] += 8 * np.minimum(np.arange(4500) / 3000, 1)
    table[7000:, TEMPERATURE] += 100
    events = run(table, rules={"temperature": SensorRule(mute=("drift",))}).events
    assert story(events) == [("firing", "anomaly", "temperature")] and 7000 <= events[0].offset < 7010


def test_a_sensor_that_a_mode_keeps_constant_is_not_stuck_in_it():
    table, at = healthy(20_000), np.arange(20_000)
    manual = at % 1000 < np.where(at < 15_000, 20, 100)
    table[manual, SPEED] = LEVELS[SPEED]
    modes = np.where(manual, "manual", "auto").tolist()
    assert engine(warmup=100).process(rows(table, modes=modes)).events == []


def test_a_fault_that_was_adopted_in_one_mode_does_not_page_again_in_another():
    table = healthy(12_000)
    table[4250:, FLOW] += 10 * SD[FLOW]
    modes = np.where(np.arange(12_000) // 700 % 2, "fast", "slow").tolist()
    events = engine().process(rows(table, modes=modes)).events
    assert story(events) == [("firing", "anomaly", "flow"), ("adopted", "anomaly", "flow")]


@pytest.mark.parametrize("seed", range(3))
def test_a_freeze_whose_anomaly_is_muted_pages_as_stuck(seed):
    table = healthy(2000, seed)
    table[1500:, FLOW] = LEVELS[FLOW] + 2.5 * SD[FLOW]
    table[1500:, [CURRENT, PRESSURE, SPEED]] -= 2 * SD[[CURRENT, PRESSURE, SPEED]]
    rules = {"*": SensorRule(mute=("anomaly", "drift"))}
    assert story(run(table, rules=rules).events) == [("firing", "stuck", "flow")]
