"""What pages and what does not, under every profile, with and without projection and modes."""

import functools
import itertools

import numpy as np
import pytest

from detector.model.settings import SensorRule
from tests.support.engine import CURRENT, FLOW, NAMES, PRESSURE, SD, SECOND, TEMPERATURE, VIBRATION
from tests.support.scene import SEEDS, Scene

PROFILES = ("sensors", "independent", "textbook")
either_way = pytest.mark.parametrize("sign", [1, -1])


@pytest.fixture(
    params=itertools.product(PROFILES, (None, 4), (False, True), SEEDS),
    ids=lambda each: "-".join(
        [each[0], "projected" if each[1] else "full", "modes" if each[2] else "one", str(each[3])]
    ),
)
def new(request):
    profile, project, modes, seed = request.param
    return functools.partial(Scene, seed=seed, modes=modes, profile=profile, project=project)


@pytest.mark.parametrize(("first", "then"), [(12, 200), (-12, -100), (15, -300)])
@pytest.mark.parametrize("after", [300, 2500])
def test_a_fault_that_grows_much_worse_escalates_once_also_after_adoption(new, first, then, after):
    scene, worse = new(3300 + after), 3000 + after
    scene.add(FLOW, 3000, None, first)
    scene.add(FLOW, worse, None, then)
    scene.play()
    scene.expect("firing", ("flow", 3000, 3030))
    scene.expect("escalated", ("flow", worse, worse + 20))
    scene.expect("resolved")
    assert {event.since for event in scene.events + scene.engine.incidents()} == {scene.events[0].time}


@pytest.mark.parametrize("end", [3150, 5450])
def test_the_status_has_the_latest_reading_and_what_it_should_be(new, end):
    scene = new(end)
    usual = scene.table[-1, FLOW]
    scene.add(FLOW, 3000, None, 20)
    scene.play()
    [incident] = scene.engine.status()[0].incidents
    assert (incident.latest[0].name, incident.latest[0].observed) == ("flow", scene.table[-1, FLOW])
    assert incident.latest[0].expected == pytest.approx(usual, abs=5 * SD[FLOW])
    assert incident.first == scene.events[0].sensors


@pytest.mark.parametrize(("size", "length"), [(15, 250), (-15, 1600), (300, 250), (-300, 1600), (40, 4000)])
def test_a_fault_is_one_page_that_ends_after_it_and_its_end_pages_nobody(new, size, length):
    scene, end = new(4500 + length), 3020 + length
    scene.add(FLOW, 3020, end, size)
    scene.play()
    scene.expect("firing", ("flow", 3020, 3050))
    scene.expect("escalated")
    scene.expect("recovered", ("flow", end, end + 300))


@either_way
def test_a_fault_that_swings_to_the_other_side_is_not_called_recovered(new, sign):
    scene = new(4000)
    scene.add(FLOW, 3000, 3300, 20 * sign)
    scene.add(FLOW, 3300, None, -20 * sign)
    scene.play()
    scene.expect("firing", ("flow", 3000, 3030))
    scene.expect("resolved")


@pytest.mark.parametrize(("period", "length", "size"), [(200, 25, 16), (90, 30, -40), (350, 60, 25)])
def test_a_fault_that_flaps_pages_a_few_times_and_ends_when_it_stops(new, period, length, size):
    scene, starts = new(8500), range(3000, 6000, period)
    for start in starts:
        scene.add(FLOW, start, start + length, size)
    scene.play()
    assert 1 <= len(scene.said("firing")) <= 4, scene.said("firing")
    assert {name for name, _ in scene.said("firing")} == {"flow"}
    assert scene.open() == []


@pytest.mark.parametrize("gone", [[FLOW], [CURRENT, PRESSURE, VIBRATION]])
def test_sensors_that_vanish_together_are_one_page(new, gone):
    scene = new(4000)
    scene.table[3000:3500, gone] = np.nan
    scene.play()
    scene.expect("firing", (NAMES[gone[0]], 3000, 3030))
    scene.expect("recovered", (NAMES[gone[0]], 3500, 3500))
    assert [sensor.name for sensor in scene.events[0].sensors] == [NAMES[j] for j in gone]


@pytest.mark.parametrize("min_duration", [0, 30])
@pytest.mark.parametrize(("first", "second", "after"), [(20, 12, 200), (-200, -12, 200), (20, -12, 1500)])
def test_a_second_fault_pages(new, min_duration, first, second, after):
    scene, start = new(3400 + after, min_duration=min_duration), 3000 + after
    scene.add(FLOW, 3000, None, first)
    scene.add(TEMPERATURE, start, None, second)
    scene.play()
    scene.expect("firing", ("flow", 3000, 3060), ("temperature", start, start + 100))
    scene.expect("resolved")


def test_a_flat_sensor_that_steps_and_stays_pages(new):
    scene = new(3500)
    scene.table[:, VIBRATION] = np.repeat([0, 500], [3000, 500])
    scene.play()
    scene.expect("firing", ("vibration", 3000, 3060))


RULES = [
    (SensorRule(direction="down"), 30),
    (SensorRule(direction="up"), -300),
    (SensorRule(min_change=15), 15),
    (SensorRule(mute=("anomaly", "drift")), 30),
]


@pytest.mark.parametrize(("rule", "size"), RULES)
@pytest.mark.parametrize("after", [150, 3000])
def test_what_a_rule_excuses_hides_no_other_fault(new, rule, size, after):
    scene, start = new(2300 + after, rules={"flow": rule}), 2000 + after
    scene.add(FLOW, 2000, None, size)
    scene.add(TEMPERATURE, start, None, 12)
    scene.play()
    scene.expect("firing", ("temperature", start, start + 100))


@pytest.mark.parametrize(("rule", "size"), RULES)
@pytest.mark.parametrize("length", [200, 1500])
def test_the_end_of_what_a_rule_excuses_is_no_fault(new, rule, size, length):
    scene = new(3000 + length, rules={"flow": rule})
    scene.add(FLOW, 2000, 2000 + length, size)
    scene.play()
    scene.expect("firing")


@pytest.mark.parametrize("length", [200, 1500])
def test_an_excused_sensor_pages_when_it_goes_the_way_that_matters(new, length):
    scene, start = new(2300 + length, rules={"flow": SensorRule(direction="down")}), 2000 + length
    scene.add(FLOW, 2000, start, 20)
    scene.add(FLOW, start, None, -20)
    scene.play()
    scene.expect("firing", ("flow", start, start + 50))


@pytest.mark.parametrize("verb", ["reset", "accept"])
@pytest.mark.parametrize(("named", "other"), [("flow", "temperature"), ("temperature", "flow")])
def test_a_command_for_one_blamed_sensor_leaves_the_others_fault_open(new, verb, named, other):
    scene = new(4200)
    scene.add(FLOW, 3000, None, 30)
    scene.add(TEMPERATURE, 3000, None, 20)
    scene.play(3050)
    assert {sensor.name for sensor in scene.events[0].sensors} >= {"flow", "temperature"}
    scene.order(verb, sensor=named)
    scene.play()
    assert scene.open() == [other]
    assert named not in [name for name, row in scene.said("firing", "escalated") if row >= 3050]


@pytest.mark.parametrize("sensor", [None, "flow"])
@pytest.mark.parametrize(("size", "after"), [(15, 50), (-300, 250), (30, 1500)])
def test_an_accepted_level_is_normal_and_a_fault_from_it_pages(new, sensor, size, after):
    scene, start = new(4700 + after), 4500 + after
    scene.add(FLOW, 3000, None, size)
    scene.add(FLOW, start, None, 10 * size)
    scene.play(3000 + after)
    assert [event.reason for event in scene.order("accept", sensor=sensor)] == ["accepted"]
    scene.play()
    scene.expect("firing", ("flow", 3000, 3030), ("flow", start, start + 30))


@pytest.mark.parametrize("size", [8, 50])
def test_accepted_noise_does_not_page_again(new, size):
    scene = new(6000)
    scene.add(FLOW, 3000, None, size * scene.rng.normal(size=3000))
    scene.play(3250)
    scene.order("accept")
    scene.play()
    scene.expect("firing", ("flow", 3000, 3050))


@pytest.mark.parametrize("frozen", [slice(None), slice(1, 2), slice(0, 3)])
def test_an_accepted_frozen_feed_does_not_page_again(new, frozen):
    scene = new(6000)
    scene.table[3000:, frozen] = scene.table[2999, frozen]
    if scene.modes is not None:
        scene.modes[3000:] = scene.modes[2999]
        scene.table[3000:] = np.where(
            np.isin(range(6), range(6)[frozen]), scene.table[2999], new(3000, modes=False).table + 40 * SD
        )
    scene.play(3100)
    scene.order("accept")
    assert scene.play().events == []
    pages = ["stuck"] if scene.engine.settings.profile == "sensors" else []  # no other looks for stuck sensors
    assert [event.kind for event in scene.events if event.status == "firing"] == pages
    assert len(scene.said("accepted")) == len(pages)


def test_a_held_sensor_pages_nobody_in_any_mode_until_its_hold_ends(new):
    scene = new(5000)
    scene.modes = np.array(["low"] * 5000, "U8") if scene.modes is None else scene.modes.astype("U8")
    scene.modes[2500:3600] = "new"
    scene.table[2500:3600] = new(1100, modes=False).table
    scene.add(FLOW, 2100, 2400, 50)
    scene.add(FLOW, 3300, 3500, 50)
    scene.add(FLOW, 4500, None, 50)
    scene.play(2000)
    scene.order("hold", sensor="flow", until=4000 * SECOND)
    scene.play()
    scene.expect("firing", ("flow", 4500, 4530))


def test_a_fault_marked_false_does_not_page_again_but_a_far_larger_one_does(new):
    scene = new(6300)
    for start, size in (3000, 15), (4500, 15), (6000, 150):
        scene.add(FLOW, start, start + 80, size)
    scene.play(3050)
    scene.order("mark", incident=scene.events[0].id, verdict="false")
    scene.play()
    scene.expect("firing", ("flow", 3000, 3030), ("flow", 6000, 6030))


@either_way
@pytest.mark.parametrize(("width", "project"), [(20, 8), (6, 4), (150, "auto")])
@pytest.mark.parametrize("modes", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_projected_model_sees_drift(sign, width, project, modes, seed):
    scene = Scene(12_000, seed, modes, project=project)
    scene.table, scene.names = scene.rng.normal(size=(12_000, width)), [f"s{j}" for j in range(width)]
    scene.table[4000:, 3] += sign * np.linspace(0, 8, 8000)
    scene.play()
    scene.expect("firing", ("s3", 4000, 12_000))
    scene.expect("resolved")


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("narrow", "wide", "at"), [(3, 300, 5), (3, 300, 1000), (100, 2100, 1000), (200, 260, 1000)])
def test_an_automatic_projection_copes_with_a_record_that_widens_late(profile, narrow, wide, at):
    scene = Scene(at + 1100, profile=profile, project="auto")
    scene.table, scene.names = scene.rng.normal(size=(at + 1100, wide)), [f"s{j}" for j in range(wide)]
    scene.table[:at, narrow:] = np.nan
    scene.table[at + 1000 :, -1] += 30
    assert scene.play().refusals == []
    scene.expect("firing", (f"s{wide - 1}", at + 1000, at + 1030))
