"""What `accept`, `hold`, `resume` and `reset` do to a model."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detector.model.actions import Command
from detector.model.results import RowState
from detector.shelf import Shelf
from detector.state import models
from tests.support.engine import FLOW, LEVELS, NAMES, SD, VIBRATION, engine, healthy, rows, run, story

every_model = pytest.mark.parametrize("settings", [{}, {"profile": "independent"}, {"project": 5}], ids=str)


def in_an_incident(table, **settings):
    detector = engine(**settings)
    assert [event.status for event in detector.process(rows(table[:1100])).events] == ["firing"]
    return detector


@pytest.mark.parametrize("profile", ["sensors", "independent"])
@pytest.mark.parametrize("change", ["level", "noise"])
def test_an_accepted_change_is_the_new_normal_and_the_next_fault_is_seen(profile, change):
    table = healthy(4100)
    table[1000:, FLOW] += 15 * SD[FLOW] * (1 if change == "level" else np.random.default_rng(1).normal(size=3100))
    table[4000:, FLOW] += (15 if change == "level" else 200) * SD[FLOW]
    detector = in_an_incident(table, profile=profile)
    assert story(detector.apply(Command(verb="accept", key=""))) == [("accepted", "anomaly", "flow")]
    after = detector.process(rows(table[1100:], 1100))
    assert after.alarm[:2900].mean() < 0.01
    assert (story(after.events), after.events[0].offset >= 4000) == ([("firing", "anomaly", "flow")], True)


@every_model
@pytest.mark.parametrize("units", [[0.001], [0.1], [1000, 1], [14.5, 1]], ids=str)
def test_a_sensor_that_is_accepted_in_a_smaller_unit_is_not_left_blind(settings, units):
    table, detector = healthy(6000), engine(**settings)
    detector.process(rows(table[:1000]))
    for at, unit in zip((1000, 3000), units, strict=False):
        changed = table * np.where(np.arange(len(NAMES)) == FLOW, unit, 1)
        assert story(detector.process(rows(changed[at : at + 100], at)).events)[0] == ("firing", "anomaly", "flow")
        detector.apply(Command(verb="accept", key=""))
        assert detector.process(rows(changed[at + 100 : at + 2000], at + 100)).events == []
    changed[:, FLOW] += 15 * SD[FLOW] * unit
    assert story(detector.process(rows(changed[5000:5020], 5000)).events) == [("firing", "anomaly", "flow")]


@every_model
def test_a_sensor_that_is_accepted_far_lower_with_its_old_noise_keeps_its_model(settings):
    table = healthy(1200)
    table[1000:, FLOW] -= 0.9 * LEVELS[FLOW]
    detector = in_an_incident(table, **settings)
    detector.apply(Command(verb="accept", key=""))
    assert detector.process(rows(table[1100:1130], 1100)).notices == []
    assert detector.status()[0].warming_sensors == []


def test_accepting_one_sensor_leaves_another_incident_open():
    table = healthy(1400)
    table[1000:, FLOW] += 15 * SD[FLOW]
    table[1150:, VIBRATION] += 15 * SD[VIBRATION]
    detector = in_an_incident(table)
    detector.process(rows(table[1100:1200]))
    assert story(detector.apply(Command(verb="accept", key="", sensor="flow"))) == [("accepted", "anomaly", "flow")]
    assert detector.process(rows(table[1200:])).events == []
    assert story(detector.incidents()) == [("firing", "anomaly", "vibration")]


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "missing"), (LEVELS[FLOW], "stuck")])
def test_an_accepted_dead_sensor_pages_no_more(value, kind):
    table = healthy(6000)
    table[1000:, FLOW] = value
    detector = in_an_incident(table)
    assert story(detector.apply(Command(verb="accept", key="*"))) == [("accepted", kind, "flow")]
    assert detector.process(rows(table[1100:])).events == []


@every_model
def test_a_replaced_probe_warms_up_alone_while_the_others_are_judged(settings):
    table = healthy(3000)
    table[1000:, FLOW] = 3 * table[1000:, FLOW] + 100
    table[2900:, FLOW] += 100 * SD[FLOW]
    detector = engine(**settings)
    detector.process(rows(table[:1000]))
    detector.apply(Command(verb="reset", key="", sensor="flow"))
    after = detector.process(rows(table[1000:], 1000))
    assert (after.state == RowState.SCORED).all()
    assert after.events[0].offset >= 2900
    assert "flow" in [sensor.name for sensor in after.events[0].sensors]


@every_model
def test_a_reset_key_is_a_new_one(settings):
    table = healthy(2000)
    table[1000:, FLOW] += 50 * SD[FLOW]
    detector = in_an_incident(table, **settings)
    assert [event.reason for event in detector.apply(Command(verb="reset", key=""))] == ["reset"]
    assert_array_equal(detector.process(rows(table[1100:])).score, run(table[1100:], **settings).score)


def test_a_held_key_learns_nothing():
    table, detector = healthy(1500), engine()
    detector.process(rows(table[:1000]))
    detector.apply(Command(verb="hold", key=""))
    assert (detector.process(rows(np.zeros((500, 6)))).state == RowState.HELD).all()
    assert (detector.census().held, detector.status()[0].state) == (1, "held")
    detector.apply(Command(verb="resume", key=""))
    assert_array_equal(detector.process(rows(table[1000:])).score, run(table).score[1000:])


def test_a_held_sensor_is_neither_judged_nor_missed_until_its_hold_ends():
    table, detector = healthy(1600), engine()
    table[1000:1200, FLOW], table[1200:, FLOW] = np.nan, table[1200:, FLOW] / 2
    detector.process(rows(table[:1000], seconds=range(1000)))
    detector.apply(Command(verb="hold", key="", sensor="flow", until=1500 * 10**9))
    assert detector.status()[0].held_sensors == ["flow"]
    [fired] = detector.process(rows(table[1000:], 1000, seconds=range(1000, 1600))).events
    assert 1500 <= fired.offset < 1505


@pytest.mark.parametrize("wild", [1, 5])
def test_readings_from_the_future_do_not_end_a_sensors_hold(wild):
    table, seconds, detector = healthy(1600), np.arange(1600), engine(no_data_after=0)
    table[1200:, FLOW] /= 2
    seconds[1100 : 1100 + wild] += 10**8
    detector.process(rows(table[:1000], seconds=seconds[:1000]))
    detector.apply(Command(verb="hold", key="", sensor="flow", until=1500 * 10**9))
    [fired] = detector.process(rows(table[1000:], 1000, seconds=seconds[1000:])).events
    assert 1500 <= fired.offset < 1505


def test_a_sensor_that_a_new_config_ignores_leaves_the_model_and_ends_its_incident():
    table = healthy(1500)
    table[1000:, FLOW] += 15 * SD[FLOW]
    restored, others = engine(), [name for name in NAMES if name != "flow"]
    models.restore(restored, saved := models.snapshot(in_an_incident(table)))
    Shelf(restored, lambda name: name != "flow").restore(saved)
    after = restored.process(rows(np.delete(table[1100:], FLOW, 1), names=others))
    assert story(after.events) == [("reset", "anomaly", "flow")]
    assert (after.state == RowState.SCORED).all()
    assert restored.sensors("") == others


def test_a_sensor_that_was_reset_and_then_ignored_is_not_missing():
    table, detector = healthy(1100), engine()
    detector.process(rows(table[:1000]))
    detector.apply(Command(verb="reset", key="", sensor="flow"))
    Shelf(detector, lambda name: name != "flow").restore({})
    table[:, FLOW] = np.nan
    assert detector.process(rows(table[1000:], 1000)).events == []


def test_shelving_the_faulty_sensor_of_a_key_named_star_resets_no_other_key():
    table, detector = healthy(1100), engine()
    detector.process(rows(table, keys=["pump"] * 1100))
    table[1000:, FLOW] += 15 * SD[FLOW]
    detector.process(rows(table, keys=["*"] * 1100))
    Shelf(detector, lambda name: name != "flow").restore({})
    detector.apply(Command(verb="resume", key="*"))
    assert ("flow" in detector.sensors("pump"), "flow" in detector.sensors("*")) == (True, False)


def test_a_key_that_looks_like_a_glob_is_matched_as_it_is():
    detector = engine()
    detector.process(rows(healthy(3), keys=["pump[1]", "pump1", "pump2"]))
    assert (detector.keys("pump[1]"), detector.keys("pump[12]")) == (["pump[1]"], ["pump1", "pump2"])
