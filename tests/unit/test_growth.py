"""What bounds the models: `max_memory`, names that are retired, modes that make way. And the compile cache."""

import numpy as np
import pytest

from detector.model.actions import Command
from detector.model.engine.growth import GONE_AFTER, MOST_MODES
from detector.model.results import RowState
from detector.model.rows import Rows
from tests.support.engine import FLOW, NAMES, SD, engine, healthy, rows, story
from tests.support.scene import restored

every_profile = pytest.mark.parametrize("profile", ["sensors", "independent", "textbook"])


def wide(count, width, **columns):
    return rows(np.random.default_rng(0).normal(size=(count, width)), names=[f"s{j}" for j in range(width)], **columns)


def with_extras(table, extras):
    """Each row also has the sensor that `extras` names for it."""
    count, (names, layout) = len(table), np.unique(extras, return_inverse=True)
    values = np.c_[table, np.random.default_rng(1).normal(size=count)].ravel()
    return Rows([(*NAMES, str(name)) for name in names], layout, np.arange(count) * 7, values, np.arange(count))


@every_profile
@pytest.mark.parametrize("column", ["keys", "modes"])
def test_models_past_max_memory_are_refused_with_the_remedy_and_the_others_go_on(profile, column):
    detector, labels = engine(profile=profile, max_memory=2), [f"k{i}" for i in range(60)]
    verdicts = detector.process(wide(120, 100, **{column: 2 * labels}))
    assert {refusal.cause for refusal in verdicts.refusals} == {"too_much_memory"}
    assert "max_memory" in verdicts.refusals[0].reason
    assert 1 << 20 < detector.table.memory <= 2 << 20
    assert verdicts.state[0] == verdicts.state[60] == RowState.WARMING
    assert restored(detector).table.memory == detector.table.memory
    detector.apply(Command(verb="reset", key="*"))
    assert detector.process(wide(1, 100, **{column: labels[-1:]})).refusals == []


def test_a_key_may_widen_as_long_as_its_new_model_fits():
    detector = engine(max_memory=1)
    detector.process(wide(30, 170))
    assert detector.table.memory > 1 << 19
    assert detector.process(wide(1, 171)).refusals == []


def test_a_key_with_many_modes_cannot_widen_past_max_memory():
    detector = engine(max_memory=2)
    detector.process(wide(30, 3, modes=[str(mode) for mode in range(30)]))
    assert [refusal.cause for refusal in detector.process(wide(1, 120, modes=["0"])).refusals] == ["too_much_memory"]
    assert detector.table.memory <= 2 << 20


def test_contexts_stay_within_max_memory():
    detector, rng = engine(max_memory=1, inputs=("current",), warmup=200), np.random.default_rng(0)
    keys = [f"k{i}" for i in range(12)]
    verdicts = detector.process(rows(healthy(12 * 1100) * rng.normal(1, 0.001, (12 * 1100, 1)), keys=keys * 1100))
    assert verdicts.refusals == []
    assert detector.table.memory <= 1 << 20


@every_profile
@pytest.mark.parametrize("project", [None, 4])
@pytest.mark.parametrize("life", [1, 10])
def test_names_that_keep_changing_fill_no_key_and_hide_no_fault(profile, project, life):
    table, detector = healthy(600 + 200 * life), engine(profile=profile, project=project, max_sensors=150)
    table[-50:, FLOW] += 30 * SD[FLOW]
    detector.process(rows(table[:600]))
    verdicts = detector.process(with_extras(table[600:], [f"job{i // life}" for i in range(200 * life)]))
    assert verdicts.refusals == []
    assert story(verdicts.events) == [("firing", "anomaly", "flow")]
    assert restored(detector).sensors("") == detector.sensors("")


@every_profile
def test_names_that_last_long_enough_to_join_are_retired_too(profile):
    table, detector = healthy(18_000), engine(profile=profile, max_sensors=60)
    table[-50:, FLOW] += 30 * SD[FLOW]
    verdicts = detector.process(with_extras(table, [f"job{i // 200}" for i in range(len(table))]))
    assert verdicts.refusals == []
    assert ("firing", "anomaly", "flow") in story(verdicts.events)
    assert ("retired", "missing") in [step[:2] for step in story(verdicts.events)]


@every_profile
@pytest.mark.parametrize("project", [None, 4])
def test_a_new_name_in_a_retired_ones_place_is_judged_as_itself(profile, project):
    count, detector = GONE_AFTER + 2500, engine(profile=profile, project=project)
    table = healthy(count)
    table[1000:, FLOW] = np.nan
    detector.process(rows(table[:-1400]))
    table[:, FLOW] = np.random.default_rng(1).normal(500, 20, count)
    table[-100:, FLOW] += 600
    events = detector.process(rows(table[-1400:], names=[name.replace("flow", "level") for name in NAMES])).events
    assert story(events) == [("retired", "missing", "flow"), ("firing", "anomaly", "level")]
    assert "flow" not in detector.sensors("")


@every_profile
def test_a_mode_in_use_keeps_its_model_and_its_incident_among_endless_others(profile):
    table, detector = healthy(3000), engine(profile=profile)
    table[2000:2600, FLOW] += 30 * SD[FLOW]
    modes = [f"batch{i}" if i % 10 == 0 and i > 1000 else "usual" for i in range(3000)]
    verdicts = detector.process(rows(table, modes=modes))
    assert verdicts.refusals == []
    assert len(detector.table.models[0]) == MOST_MODES
    assert [step for step in story(verdicts.events) if step[0] != "adopted"] == [
        ("firing", "anomaly", "flow"),
        ("recovered", "anomaly", "flow"),
    ]


def feed_noise(detector, count, names, **changes):
    """Readings of 0 ± 1. A change is a sensor's offset, or with the prefix `stuck_` its only reading."""
    first = int(detector.workspace.stream["rows"])
    table = np.random.default_rng(first).normal(size=(count, len(names)))
    for j, name in enumerate(names):
        table[:, j] = changes.get(f"stuck_{name}", table[:, j] + changes.get(name, 0))
    return detector.process(rows(table, first, tuple(names))).events


def test_an_incident_outlasts_a_retired_sensor_that_it_named():
    detector = engine()
    feed_noise(detector, 1000, "abcd")
    feed_noise(detector, 100, "abcd", a=30, b=20)
    feed_noise(detector, 300, "abcd", a=30)
    feed_noise(detector, GONE_AFTER + 100, "acd", a=30)
    assert story(feed_noise(detector, 10, "acde", a=30)) == [("retired", "missing", "b")]
    (incident,) = detector.incidents()
    assert [(each.name, each.observed is None) for each in incident.latest] == [("a", False), ("b", True)]
    assert detector.status()[0].incidents == [incident]


def test_a_retired_sensors_stuck_incident_ends():
    detector = engine()
    feed_noise(detector, 1000, "abcd")
    assert story(feed_noise(detector, 200, "abcd", stuck_c=0.1)) == [("firing", "stuck", "c")]
    feed_noise(detector, GONE_AFTER + 100, "abd")
    assert story(feed_noise(detector, 3000, "abde")) == [("retired", "missing", "c"), ("retired", "stuck", "c")]
    assert detector.incidents() == []
    assert story(feed_noise(detector, 200, "abde", stuck_e=0.3)) == [("firing", "stuck", "e")]


def test_a_sensor_is_not_retired_while_another_is_stuck_in_its_incident():
    detector = engine()
    feed_noise(detector, 1000, "abcd")
    assert story(feed_noise(detector, 200, "abcd", stuck_c=0.1, stuck_d=0.2)) == [("firing", "stuck", "c")]
    feed_noise(detector, GONE_AFTER + 100, "abd", stuck_d=0.2)
    feed_noise(detector, 3000, "abde", stuck_d=0.2)
    assert story(feed_noise(detector, 200, "abde", stuck_d=0.2, stuck_e=0.3)) == [("firing", "stuck", "e")]
    assert story(feed_noise(detector, 100, "abde")) == [("recovered", "stuck", "e")]
    assert story(feed_noise(detector, 1, "abdef")) == [("retired", "missing", "c"), ("retired", "stuck", "c")]
    assert detector.incidents() == []
