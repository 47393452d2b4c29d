"""One firing and one resolved a fault, with the sensor to blame."""

import numpy as np
import pytest

from detector.model.actions import Command
from detector.model.settings import SensorRule
from detector.model.stages.incidents import SLOTS
from detector.state import models
from tests.support.engine import FLOW, LEVELS, SD, TEMPERATURE, VIBRATION, engine, healthy, rows, run, story

every_profile = pytest.mark.parametrize("profile", ["sensors", "independent", "textbook"])
FLOW_FAULT = [("firing", "anomaly", "flow"), ("recovered", "anomaly", "flow")]


def faulty(count, *faults, seed=0):
    """Each fault is a sensor, a first and last row, and a size in standard deviations."""
    table = healthy(count, seed)
    for sensor, start, end, size in faults:
        table[start:end, sensor] += size * SD[sensor]
    return table


def pages(events):
    return [step for step in story(events) if step[0] != "adopted"]


@every_profile
@pytest.mark.parametrize("size", [-10, 10, 1000])
def test_a_fault_fires_once_names_its_sensor_and_resolves_only_after_its_end(profile, size):
    events = run(faulty(2000, (FLOW, 1000, 1300, size)), profile=profile).events
    assert pages(events) == FLOW_FAULT
    assert 1000 <= events[0].offset < 1010
    assert 1300 <= events[-1].offset < 1400
    assert len({event.id for event in events}) == 1
    [blamed] = events[0].sensors
    assert blamed.observed == pytest.approx(LEVELS[FLOW] + size * SD[FLOW], abs=4 * SD[FLOW])
    assert blamed.expected == pytest.approx(LEVELS[FLOW], abs=(3 + abs(size) / 50) * SD[FLOW])
    assert events[0].summary.startswith("flow is ")


@every_profile
def test_healthy_records_and_one_stray_one_page_nobody(profile):
    verdicts = run(faulty(20_000, (FLOW, 5000, 5001, 30)), profile=profile)
    assert verdicts.alarm[5000]
    assert verdicts.blame[5000][0].name == "flow"
    assert verdicts.events == []


@pytest.mark.parametrize("profile", ["sensors", "independent"])
def test_the_same_fault_pages_each_time(profile):
    table = faulty(4000, *[(FLOW, start, start + 100, 12) for start in (600, 1400, 2200, 3000)])
    events = run(table, profile=profile).events
    assert story(events) == FLOW_FAULT * 4
    assert len({event.id for event in events}) == 4


@every_profile
def test_a_lasting_change_is_adopted_stays_open_and_hides_no_later_fault(profile):
    table = faulty(9000, (FLOW, 1000, 7000, 10), (VIBRATION, 5000, 5100, 10))
    verdicts = run(table, profile=profile)
    assert [step for step in story(verdicts.events) if step != ("adopted", "anomaly", "vibration")] == [
        ("firing", "anomaly", "flow"),
        ("adopted", "anomaly", "flow"),
        ("firing", "anomaly", "vibration"),
        ("recovered", "anomaly", "vibration"),
        ("recovered", "anomaly", "flow"),
    ]
    assert verdicts.alarm[4000:5000].mean() < 0.01
    assert verdicts.events[-1].offset >= 7000


def test_a_further_step_in_an_adopted_sensor_fires_again():
    events = run(faulty(4200, (FLOW, 1000, 4200, 10), (FLOW, 4000, 4200, 10))).events
    assert story(events) == [(status, "anomaly", "flow") for status in ("firing", "adopted", "firing")]


@pytest.mark.parametrize("profile", ["sensors", "independent"])
def test_a_second_fault_fires_and_resolves_during_the_first(profile):
    events = run(faulty(2000, (FLOW, 1000, 1600, 50), (TEMPERATURE, 1200, 1300, 10)), profile=profile).events
    assert story(events) == [
        FLOW_FAULT[0],
        *[(s, "anomaly", "temperature") for s in ("firing", "recovered")],
        FLOW_FAULT[1],
    ]


@every_profile
def test_sensors_that_fail_together_give_one_page_that_names_both(profile):
    events = run(faulty(1500, (FLOW, 1000, 1200, 20), (VIBRATION, 1000, 1200, 15)), profile=profile).events
    [fired] = [event for event in events if event.status == "firing"]
    assert [sensor.name for sensor in fired.sensors] == ["flow", "vibration"]
    assert 1 >= fired.sensors[0].share > fired.sensors[1].share > 0


def test_a_slow_ramp_is_a_drift_and_is_not_called_recovered():
    table = healthy(12_000)
    table[4000:, TEMPERATURE] += np.linspace(0, 12 * SD[TEMPERATURE], 8000)
    assert pages(run(table, warmup=3000).events) == [("firing", "drift", "temperature")]


def test_state_is_bounded_however_many_incidents_stay_open():
    names = [f"s{j}" for j in range(SLOTS + 2)]
    table = np.random.default_rng(0).normal(size=(1000 + 1500 * len(names), len(names)))
    for j in range(len(names)):
        table[1000 + 1500 * j :, j] += 20
    detector = engine()
    steps = story(detector.process(rows(table, names=names)).events)
    assert [step[2] for step in steps if step[0] == "firing"] == names
    assert [step[2] for step in steps if step[0] in ("superseded", "recovered")] == names[:2]
    assert [event.sensors[0].name for event in detector.incidents()] == names[2:]
    assert len(models.snapshot(detector)["key/"]) < 10_000


@every_profile
@pytest.mark.parametrize(
    ("rule", "quiet", "loud"),
    [
        (SensorRule(direction="down"), 12, -12),
        (SensorRule(direction="up"), -12, 12),
        (SensorRule(min_change=10), 12, 40),
    ],
)
def test_only_a_change_that_matters_pages(profile, rule, quiet, loud):
    def fired(size):
        return pages(run(faulty(2000, (FLOW, 1000, 1200, size)), profile=profile, rules={"fl*": rule}).events)

    assert (fired(quiet), fired(loud)) == ([], FLOW_FAULT)


@pytest.mark.parametrize("profile", ["sensors", "independent"])
def test_a_change_that_does_not_matter_hides_no_other(profile):
    table = faulty(1500, (FLOW, 1000, 1500, 30), (VIBRATION, 1020, 1500, 10))
    events = run(table, profile=profile, rules={"flow": SensorRule(direction="down")}).events
    assert pages(events) == [("firing", "anomaly", "vibration")]


@pytest.mark.parametrize("profile", ["sensors", "independent"])
def test_a_fault_pages_only_after_the_minimum_duration(profile):
    table = faulty(3000, (FLOW, 1000, 1025, 20), (VIBRATION, 2000, 2200, 20))
    events = engine(profile=profile, min_duration=60).process(rows(table, seconds=2 * np.arange(3000))).events
    assert story(events) == [("firing", "anomaly", "vibration"), ("recovered", "anomaly", "vibration")]
    assert 2020 <= events[0].offset <= 2032


def test_more_evidence_pages_later():
    table = faulty(1500, (FLOW, 1000, 1500, 6))
    first, second = (run(table, evidence=evidence).events[0].offset for evidence in (1, 8))
    assert first < second


def test_an_id_depends_on_the_group_and_key_but_not_on_other_keys():
    table = faulty(1100, (FLOW, 1000, 1100, 20))
    alone = engine().process(rows(table, keys=["a"] * 1100)).events
    both = engine().process(rows(table.repeat(2, 0), keys=["b", "a"] * 1100)).events
    grouped = type(engine())(engine().settings, "group").process(rows(table, keys=["a"] * 1100)).events
    assert alone[0].id == both[1].id
    assert len({both[0].id, both[1].id, grouped[0].id}) == 3


@pytest.mark.parametrize("length", [500, 1000, 2400])
@pytest.mark.parametrize("seed", range(3))
def test_a_steady_sensors_ramp_is_seen_soon_after_the_warmup_too(length, seed):
    table = healthy(600 + length, seed)
    table[600:, TEMPERATURE] += np.linspace(0, 10 * SD[TEMPERATURE], length)
    [(status, kind, sensor)] = pages(run(table).events)
    assert (status, sensor) == ("firing", "temperature")
    assert kind == "drift" or length < 2000


@pytest.mark.parametrize("gap", [10, 20, 60])
@pytest.mark.parametrize("seed", range(3))
def test_a_second_fault_soon_after_the_first_has_its_own_incident(gap, seed):
    table = faulty(1200, (FLOW, 1000, 1200, 10), (VIBRATION, 1002 + gap, 1200, 10), seed=seed)
    assert story(run(table).events) == [("firing", "anomaly", "flow"), ("firing", "anomaly", "vibration")]


@pytest.mark.parametrize("profile", ["sensors", "independent"])
def test_an_incident_rests_while_its_sensor_is_missing(profile):
    table = faulty(3000, (FLOW, 1000, 3000, 20))
    table[1050:2900, FLOW] = np.nan
    assert [step for step in story(run(table, profile=profile).events) if step[1] == "anomaly"] == FLOW_FAULT[:1]


@pytest.mark.parametrize("marked", [False, True], ids=["open", "marked false"])
def test_a_sensor_that_joined_an_incident_by_chance_pages_for_a_fault_of_its_own(marked):
    table, model = faulty(1300, (FLOW, 1000, 1200, 40), (TEMPERATURE, 1050, 1100, 25)), engine()
    table[1000:1005, TEMPERATURE] = LEVELS[TEMPERATURE] + 3.6 * SD[TEMPERATURE]
    (page,) = model.process(rows(table[:1007])).events
    assert model.table.machines[0]["incidents.member"][TEMPERATURE]
    if marked:
        model.apply(Command(verb="mark", key="*", incident=page.id, verdict="false"))
    later = [event for event in model.process(rows(table[1007:], 1007)).events if event.status == "firing"]
    assert [(event.sensors[0].name, 1050 <= event.offset < 1060) for event in later] == [("temperature", True)]


@every_profile
def test_a_fault_that_flaps_up_and_down_pages_three_times(profile):
    table = faulty(6000, *[(FLOW, 2000 + 200 * n, 2010 + 200 * n, 20 * (-1) ** n) for n in range(15)])
    pages = [event.offset for event in run(table, profile=profile).events if event.status == "firing"]
    assert [offset // 10 * 10 for offset in pages] == [2000, 2200, 2400]
