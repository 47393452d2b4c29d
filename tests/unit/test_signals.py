"""What is normal for a machine, under the default profile: duties, seasons, trends, rest, angles and its context."""

import itertools
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detector.model.settings import SensorRule
from tests.support.driven import MONDAY, OIL, POWER, ROTOR, TURBINE, WIND, timed, turbine
from tests.support.engine import CURRENT, FLOW, PRESSURE, TEMPERATURE, VIBRATION, engine
from tests.support.scene import SEEDS, Scene, restored

pytestmark = pytest.mark.parametrize("seed", SEEDS)
ANGLE = {"heading": SensorRule(wraps=360)}


def pages(events, after=0):
    fired = [event for event in events if event.status == "firing" and event.offset >= after]
    return [(event.kind, event.sensors[0].name, event.offset) for event in fired]


def only_page(events, sensor, first, last, after=0):
    found = pages(events, after)
    assert [(name, first <= at <= last) for _, name, at in found] == [(sensor, True)], found


@pytest.mark.parametrize(
    ("period", "length", "ramp", "size"),
    [(600, 100, 1, 30), (250, 40, 1, -20), (1440, 480, 1, 100), (700, 150, 6, 40), (900, 300, 40, 30)],
)
def test_a_duty_that_recurs_is_learned_and_a_fault_in_it_is_seen(seed, period, length, ramp, size):
    scene, at = Scene(12 * period, seed), np.arange(12 * period) % period
    share = np.clip(np.minimum(at - (period - length) + 1, period - at) / ramp, 0, 1)
    for sensor, gain in (FLOW, 1), (CURRENT, 1.3), (PRESSURE, -0.5):
        scene.add(sensor, 0, None, gain * size * share)
    start = 11 * period - length // 2
    scene.add(CURRENT, start, start + length // 3, -12)
    scene.play()
    only_page(scene.events, "current", start, start + length // 3, after=5 * period)
    assert len(pages(scene.events)) <= 4
    assert [event for event in scene.engine.incidents() if event.offset < 11 * period] == []


@pytest.mark.parametrize(
    ("zone", "step", "hour"), [(None, 3600, 3), ("Europe/Berlin", 3600, 5), ("Asia/Kolkata", 1800, 23)]
)
def test_a_nightly_job_is_normal_in_its_time_zone_and_its_absence_is_not(seed, zone, step, hour):
    count, rng = 60 * 86_400 // step, np.random.default_rng(seed)
    local = np.array([datetime.fromtimestamp(MONDAY + step * i, ZoneInfo(zone or "UTC")).hour for i in range(count)])
    table, missed = np.where(local == hour, rng.normal(100, 3, count), 0.0), np.flatnonzero(local == hour)[-5]
    table[missed] = 0
    verdicts = engine(timezone=zone).process(timed(table[:, None], ["rows"], step))
    assert verdicts.alarm[missed]
    assert verdicts.alarm[count // 3 :].sum() <= 6
    assert [page for page in pages(verdicts.events, count // 3) if not 0 <= page[2] - missed < 5] == []


@pytest.mark.parametrize("step", [900, 3600])
def test_a_working_week_is_normal_and_a_weekday_as_quiet_as_a_sunday_is_not(seed, step):
    hours, rng = np.arange(0, 10 * 168, step / 3600), np.random.default_rng(seed)
    busy = (hours % 168 < 120) & (hours % 24 >= 8) & (hours % 24 < 18)
    quiet = np.flatnonzero(busy & (hours // 24 == 9 * 7 + 2))
    busy[quiet] = False
    events = engine().process(timed((20 + 60 * busy + rng.normal(0, 2, len(hours)))[:, None], ["calls"], step)).events
    only_page(events, "calls", quiet[0], quiet[-1], after=len(hours) // 2)


@pytest.mark.parametrize(
    ("start", "length", "sensors", "value"),
    [
        (100, 10, [FLOW], 65535),
        (0, 3, [FLOW], -9999),
        (5, 10, [FLOW], -9999),
        (200, 60, [FLOW], -999),
        (150, 80, [CURRENT, FLOW, PRESSURE], 0),
        (0, 60, [CURRENT, FLOW, PRESSURE], 0),
        (370, 60, [CURRENT, FLOW, PRESSURE], 0),
    ],
)
def test_dirt_in_the_warm_up_blinds_nothing(seed, start, length, sensors, value):
    scene = Scene(2000, seed)
    scene.table[start : start + length, sensors] = value
    scene.add(FLOW, 1500, 1600, -10)
    scene.play()
    only_page(scene.events, "flow", 1500, 1530, after=430)
    assert scene.open() == []


@pytest.mark.parametrize(("slope", "drop"), [(0.1, -160), (-0.02, 30), (1, -300), (0.003, -15)])
@pytest.mark.parametrize("alone", [False, True])
@pytest.mark.parametrize("draw", range(3))
def test_a_trend_that_was_always_there_is_normal_and_a_step_from_it_is_not(seed, draw, slope, drop, alone):
    scene = Scene(6000, 3 * seed + draw)
    scene.add(TEMPERATURE, 0, None, slope * np.arange(6000))
    scene.add(TEMPERATURE, 5000, 5030, drop)
    if alone:
        scene.table, scene.names = scene.table[:, [TEMPERATURE]], ["temperature"]
    scene.play()
    only_page(scene.events, "temperature", 5000, 5015)
    assert scene.open() == []


@pytest.mark.parametrize(("step", "days"), [(900, 2), (600, 1), (3600, 2)])
def test_sensors_at_rest_with_their_machine_are_not_stuck(seed, step, days):
    week = 7 * 86_400 // step
    table = Scene(10 * week, seed).table
    table[np.arange(len(table)) % week >= week * (7 - days) // 7, :4] = 0
    events = engine().process(timed(table, Scene(1).names, step)).events
    assert pages(events, max(2 * week, 600)) == []
    assert "stuck" not in [event.kind for event in events]


@pytest.mark.parametrize("inputs", [(), ("wind", "heading")])
@pytest.mark.parametrize("draw", range(4))
def test_a_sensor_at_its_rated_limit_is_not_stuck_but_one_frozen_below_it_is(seed, draw, inputs):
    table = turbine(6000, 4 * seed + draw)
    start = 5000 + np.argmax((table[5000:, POWER] > 500) & (table[5000:, POWER] < 1500))
    table[start:, POWER] = table[start, POWER]
    events = engine(inputs=inputs, rules=ANGLE).process(timed(table, TURBINE, 600)).events
    assert (table[:5000, POWER] == 2000).mean() > 0.05
    assert [page for page in pages(events) if page[0] == "stuck" and page[2] < start] == []
    only_page(events, "power", start, start + 100, after=start)


@pytest.mark.parametrize(
    ("turn", "centre", "jump"), [(360, 0, 90), (360, 358, -170), (2 * np.pi, np.pi, 1), (24, 0, -5)]
)
def test_an_angle_wraps(seed, turn, centre, jump):
    scene = Scene(2000, seed, rules={"vibration": SensorRule(wraps=turn)})
    angle = scene.rng.normal(centre, turn / 90, 2000) + np.repeat([0, jump, 0], [1500, 100, 400])
    scene.table[:, VIBRATION] = (angle + centre) % turn - centre if centre == np.pi else angle % turn
    scene.play()
    scene.expect("firing", ("vibration", 1500, 1530))
    scene.expect("recovered", ("vibration", 1600, 1700))
    assert all(0 <= x < turn for x in msgspec.structs.astuple(scene.events[0].sensors[0])[1:3])


@pytest.mark.parametrize("draw", range(4))
def test_an_angle_that_keeps_turning_is_normal(seed, draw):
    scene = Scene(8000, 4 * seed + draw, rules={"vibration": SensorRule(wraps=360)})
    scene.table[:, VIBRATION] = np.cumsum(scene.rng.normal(0, 8, 8000)) % 360
    scene.play()
    scene.expect("firing")


def faulty_turbine(seed, count, sensor=POWER, factor=0.6):
    """The fault begins in a steady breeze, 600 records or fewer before the end, and lasts for 100."""
    table = turbine(count, seed)
    breeze = np.convolve(np.abs(table[:, WIND] - 9.5) < 2.5, np.ones(20))[19:] == 20
    start = count - 600 + np.argmax(breeze[-600:])
    table[start : start + 100, sensor] *= factor
    return table, start


@pytest.mark.parametrize("inputs", [(), ("wind", "heading")])
@pytest.mark.parametrize(("sensor", "factor"), [(POWER, 0.6), (POWER, 0), (ROTOR, 1.1), (OIL, 1.1)])
def test_a_fault_within_a_sensors_range_pages_with_its_context(seed, inputs, sensor, factor):
    table, start = faulty_turbine(seed, 5000, sensor, factor)
    events = engine(inputs=inputs, rules=ANGLE).process(timed(table, TURBINE, 600)).events
    only_page(events, TURBINE[sensor], start, start + 30, after=2500)
    [page] = [event for event in events if event.status == "firing" and event.offset >= start]
    assert page.sensors[0].expected == pytest.approx(
        turbine(5000, seed)[page.offset, sensor], rel=0.05 + 0.1 * (sensor == POWER)
    )
    name, reading = next(iter(page.context.items()))
    assert name == "wind" or not inputs
    assert reading == table[page.offset, TURBINE.index(name)]
    assert f" at {name} {float(f'{reading:.3g}'):g}" in page.summary


def test_an_incident_leaves_nothing_that_would_split_the_next(seed):
    detector, table = engine(inputs=("wind", "heading"), rules=ANGLE), turbine(5000, seed)
    table[4000:4100, ROTOR] *= 1.1
    events = detector.process(timed(table, TURBINE, 600)).events
    assert "resolved" in [event.status for event in events if event.offset > 4100 and event.sensors[0].name == "rotor"]
    model = detector.table.models[0][0]
    assert model["charts.fired"][ROTOR] == model["charts.peak"][ROTOR] == 0


def test_a_lone_trend_does_not_make_gaussian_noise_look_heavy_tailed(seed):
    scene = Scene(6000, 9 + seed)
    scene.add(TEMPERATURE, 0, None, -0.02 * np.arange(6000))
    scene.add(TEMPERATURE, 5000, 5030, 30)
    scene.table, scene.names = scene.table[:, [TEMPERATURE]], ["temperature"]
    scene.play()
    only_page(scene.events, "temperature", 5000, 5005)


def test_sensors_that_go_wrong_together_are_each_expected_at_their_own_level(seed):
    scene = Scene(1000, seed)
    for sensor, size in (FLOW, -20), (CURRENT, -26), (PRESSURE, 10):
        scene.add(sensor, 900, None, size)
    scene.play()
    [page] = scene.events
    expected = {sensor.name: sensor.expected for sensor in page.sensors}
    assert expected == pytest.approx({"flow": 32, "current": 1.2, "pressure": 2.5}, rel=0.02)


def test_a_steady_machine_has_no_context(seed):
    detector = engine()
    detector.process(timed(Scene(6000, seed).table, Scene(1).names, 600))
    shape = detector.table.models[0][0].shape
    assert (shape.drivers, shape.peers, shape.charted, shape.sample) == (0, 0, 0, 0)


@pytest.mark.parametrize(
    "settings",
    [{}, {"inputs": ("wind", "heading"), "timezone": "Europe/Berlin"}, {"inputs": ("wind",), "project": 3}],
    ids=["peers", "inputs", "projected"],
)
def test_a_context_gives_the_same_results_in_any_batches_and_across_restores(seed, settings):
    (table, _), rng = faulty_turbine(seed, 5500), np.random.default_rng(seed)
    table[:, OIL] += 3 * np.sin(2 * np.pi * np.arange(5500) / 144)
    table[rng.random(table.shape) < 0.01] = np.nan
    detector = engine(rules=ANGLE, **settings)
    whole, parts = restored(detector).process(timed(table, TURBINE, 600), expected=True), []
    for start, end in itertools.pairwise(sorted({0, 5500, *range(398, 403), *rng.integers(5500, size=25).tolist()})):
        parts.append(detector.process(timed(table[start:end], TURBINE, 600, start), blame=True, expected=True))
        detector = restored(detector)
    assert detector.table.models[0][0].shape.charted
    for name in "score", "distance", "alarm", "expected":
        assert_array_equal(np.concatenate([getattr(part, name) for part in parts]), getattr(whole, name), name)
    assert [event for part in parts for event in part.events] == whole.events != []
