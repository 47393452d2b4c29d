"""What a model makes of records that it has not seen: gaps, off periods, failed inputs and late sensors."""

import numpy as np
import pytest
from msgspec.structs import replace

from detector import Detector
from detector.model.actions import Command
from detector.model.engine.growth import GONE_AFTER
from tests.support.engine import TEMPERATURE, engine, healthy, rows, story
from tests.support.scene import restored

NAMES = ("load", "power", "heat", "flow")


def wandering(rng, count, keep):
    """Of unit variance."""
    level, walk = rng.normal(), []
    for step in np.sqrt(1 - keep**2) * rng.normal(size=count):
        walk.append(level := keep * level + step)
    return np.array(walk)


def plant(seed, count, keep=0.99):
    rng = np.random.default_rng(seed)
    return (
        np.array([50, 20, 30, 10])
        + np.outer(wandering(rng, count, keep), [10, 5, 3, -2])
        + rng.normal(0, 0.1, (count, 4))
    )


def pages(detector, table, first=0, **columns):
    events = detector.process(rows(table, first, NAMES, **columns)).events
    return [event for event in events if event.status == "firing" and event.kind in ("anomaly", "drift")]


def with_breaks(table, how):
    """From row 2,000 on, the model sees only every other stretch of 300 rows."""
    at = np.arange(len(table))
    away = (at // 300 % 2 == 1) & (at > 2000)
    if how == "gap":
        return pages(engine(), table[~away], seconds=at[~away])
    return pages(engine(), table, **{"off": away} if how == "off" else {"modes": np.where(away, "a", "b").tolist()})


def slow_heat(seed, count):
    rng = np.random.default_rng(seed)
    table = rng.normal(0, 0.05, (count, 4))
    table[:, 2] += wandering(rng, count, 0.998)
    return table


@pytest.mark.parametrize("how", ["gap", "off", "modes"])
def test_a_sensor_that_wandered_on_during_a_break_seldom_pages(how):
    assert sum(len(with_breaks(slow_heat(seed, 14_000), how)) for seed in range(4)) <= 4  # after 80 breaks or more


@pytest.mark.parametrize("how", ["gap", "off", "modes"])
@pytest.mark.parametrize(("sensor", "size"), [(2, 10.0), (3, 0.5)], ids=["wandering", "steady"])
def test_a_fault_that_began_during_a_break_pages(how, sensor, size):
    table = slow_heat(0, 6200)
    table[6000:, sensor] += size
    assert NAMES[sensor] in [page.sensors[0].name for page in with_breaks(table, how)[-1:]]


@pytest.mark.parametrize("keep", [0.9, 0.99])
def test_gaps_in_an_input_page_nobody_and_a_fault_after_them_does(keep):
    table = plant(0, 9000, keep)
    for start in range(5000, 8500, 250):
        table[start : start + 15, 0] = np.nan
    table[8800:, 1] += 2
    assert [(page.offset // 100, page.sensors[0].name) for page in pages(engine(inputs=("load",)), table)] == [
        (88, "power")
    ]


@pytest.mark.parametrize("inputs", [(), ("load",)], ids=["peers", "inputs"])
@pytest.mark.parametrize("sensor", ["load", "power", None], ids=["load is reset", "power is reset", "heat comes late"])
def test_a_new_probe_on_a_machine_that_follows_its_load_seldom_pages_and_is_watched(inputs, sensor):
    false = 0
    for seed in range(4):
        table, detector = plant(seed, 14_200), engine(inputs=inputs)
        if sensor is None:
            table[:8000, 2] = np.nan
        pages(detector, table[:8000])
        if sensor:
            detector.apply(Command(verb="reset", key="", sensor=sensor))
        false += len(pages(detector, table[8000:14_000], 8000))
        table[14_000:, 1 if sensor else 2] += 20
        assert [page.sensors[0].name for page in pages(detector, table[14_000:], 14_000)][:1] == [
            "power" if sensor else "heat"
        ]
    assert false <= 3


@pytest.mark.parametrize("age", [2000, 4000, 7000])
def test_a_reset_sensor_soon_has_its_inputs_again(age):
    table, detector = plant(0, age + 1600), engine(inputs=("load",))
    table[age + 1500 :, 1] += 2
    pages(detector, table[:age])
    detector.apply(Command(verb="reset", key="", sensor="power"))
    last = pages(detector, table[age:], age)[-1]
    assert (last.sensors[0].name, (last.offset - age) // 20) == ("power", 75)


@pytest.mark.parametrize("seed", [16, 28, 33])
def test_the_blank_readings_of_a_reset_sensors_trial_do_not_bend_its_fit(seed):
    table, detector = plant(seed, 6000), engine(inputs=("load",))
    pages(detector, table[:3000])
    detector.apply(Command(verb="reset", key="", sensor="power"))
    assert pages(detector, table[3000:], 3000) == []


def test_a_reset_late_in_the_warm_up_leaves_the_other_sensors_their_inputs():
    table, detector = plant(0, 900, keep=0.9), engine(inputs=("load",), adapt=False)
    pages(detector, table[:350])
    detector.apply(Command(verb="reset", key="", sensor="power"))
    expected = detector.process(rows(table[350:], 350, NAMES), expected=True).expected.reshape(-1, 4)
    assert np.median(np.abs(expected - table[350:])[200:, 2]) < 0.2 and detector.table.models[0][0].shape.drivers


def test_a_reset_sensor_can_be_held_until_its_probe_is_there():
    table, model = healthy(1100), Detector()
    model.update_many(table[:1000])
    model.reset(sensor="0")
    model.hold(sensor="0")
    table[:, 0] = np.nan
    assert model.update_many(table[1000:]).events == []


@pytest.mark.parametrize("profile", ["sensors", "independent", "textbook"])
@pytest.mark.parametrize("readings", [0, 50])
def test_a_new_probe_that_stops_or_never_reports_is_missing(profile, readings):
    table, detector = healthy(1500), engine(profile=profile)
    table[1000 + readings :, TEMPERATURE] = np.nan
    detector.process(rows(table[:1000]))
    detector.apply(Command(verb="reset", key="", sensor="temperature"))
    assert story(detector.process(rows(table[1000:1200], 1000)).events) == [("firing", "missing", "temperature")]
    assert "temperature" in detector.sensors("")
    detector.apply(Command(verb="accept", key="", sensor="temperature"))
    assert detector.process(rows(table[1200:], 1200)).events == detector.incidents() == []


@pytest.mark.parametrize(("unit", "spike"), [(1000, 15), (1000, -15), (0.001, -15)])
def test_a_lone_metric_that_was_reset_forgets_its_old_extremes(unit, spike):
    table, detector = np.random.default_rng(0).normal(50, 1, (6000, 1)), engine()
    table[5000] += spike
    table[3000:] *= unit
    detector.process(rows(table[:3030], names=("flow",)))
    detector.apply(Command(verb="reset", key="", sensor="flow"))
    events = detector.process(rows(table[3030:], 3030, ("flow",))).events
    assert [event.offset for event in events if event.status == "firing"] == [5000]


@pytest.mark.parametrize("verb", ["reset", "accept"])
@pytest.mark.parametrize("seed", range(3))
def test_a_new_probe_among_projected_sensors_that_wander_together_pages_only_for_its_fault(verb, seed):
    rng, names, detector = np.random.default_rng(seed), tuple(f"s{j}" for j in range(40)), engine(project=8)
    table = 1000 + np.outer(wandering(rng, 6100, 0.95), rng.uniform(70, 130, 40)) + rng.normal(0, 5, (6100, 40))
    table[3000:, 0] /= 1000
    table[6000:, 0] *= 0.3
    detector.process(rows(table[:3030], names=names))
    detector.apply(Command(verb=verb, key="", sensor="s0"))
    events = detector.process(rows(table[3030:], 3030, names)).events
    assert (story(events), events[0].offset >= 6000) == ([("firing", "anomaly", "s0")], True)


@pytest.mark.parametrize(("frozen", "after", "size"), [(False, 150, 100), (False, 350, 20), (True, 3000, 10)])
def test_a_young_sensor_pages_for_a_large_step(frozen, after, size):
    table, detector = 20 * slow_heat(0, 6200 + after), engine()
    table[6000 + after :, 3] += size
    pages(detector, table[:6000])
    detector.apply(Command(verb="reset", key="", sensor="flow"))
    pages(detector, table[6000:6130], 6000)
    detector.settings = replace(detector.settings, adapt=not frozen)
    assert [page.sensors[0].name for page in pages(detector, table[6130:], 6130)] == ["flow"]


def test_once_a_missing_input_is_accepted_the_others_are_watched_without_it():
    table, detector = plant(0, 7000), engine(inputs=("load",))
    table[5000:, 0] = np.nan
    table[6800:, 1] += 20
    pages(detector, table[:5100])
    detector.apply(Command(verb="accept", key=""))
    events = detector.process(rows(table[5100:], 5100, NAMES)).events
    assert "missing" not in {event.kind for event in events}
    assert ("firing", "anomaly", "power") in story(event for event in events if event.offset >= 6800)


def false_pages_before_a_fault_that_only_the_load_shows(detector, table, first):
    """Every output ends too high, by just what more load would explain. That must page."""
    table[-100:, 1:] += np.array([5, 3, -2]) / 2
    true = [page.offset >= len(table) - 100 for page in pages(detector, table[first:], first)]
    assert any(true)
    return true.count(False)


def test_a_short_loss_of_an_input_does_not_spoil_what_was_learned():
    for seed in range(4):
        table, detector = plant(seed, 14_000, 0.9), engine(inputs=("load",))
        table[5000:5100, 0] = np.nan
        pages(detector, table[:5100])
        detector.settings = replace(detector.settings, adapt=False)
        assert false_pages_before_a_fault_that_only_the_load_shows(detector, table, 5100) == 0


@pytest.mark.parametrize(
    ("back", "settings"),
    [(5110, {}), (5150, {"project": 3}), (5400, {}), (11_000, {}), (5400, {"adapt": False})],
    ids=["at once", "projected", "after a refit", "after the sample", "frozen"],
)
def test_an_input_that_returns_after_its_loss_was_accepted_is_used_again(back, settings):
    """A context that is fitted anew is young, and about one run in thirty has a false page."""
    false = 0
    for seed in range(4):
        table, detector = plant(seed, 14_000), engine(inputs=("load",), project=settings.get("project"))
        table[5000:back, 0] = np.nan
        pages(detector, table[:5100])
        detector.settings = replace(detector.settings, **settings)
        assert story(detector.apply(Command(verb="accept", key=""))) == [("accepted", "missing", "load")]
        false += false_pages_before_a_fault_that_only_the_load_shows(detector, table, 5100)
    assert false <= 1


@pytest.mark.parametrize("first", [3000, 9000], ids=["during the sample", "after it"])
def test_an_input_that_comes_late_is_used(first):
    table, detector = plant(0, 14_000, 0.9), engine(inputs=("load",))
    table[:first, 0] = np.nan
    assert false_pages_before_a_fault_that_only_the_load_shows(detector, table, 0) == 0


def noisy_plant(seed):
    return plant(seed, 14_000) + np.random.default_rng(seed + 50).normal(0, 0.2, (14_000, 4))


@pytest.mark.parametrize(("reading", "first"), [(0, 6000), (200, 6000), (-999, 6000), (-999, 3000)])
def test_an_inputs_glitch_does_not_spoil_what_is_learned(reading, first):
    for seed in range(3):
        table, detector = noisy_plant(seed), engine(inputs=("load",))
        table[first : first + 20, 0] = reading
        pages(detector, table[: first + 25])
        assert false_pages_before_a_fault_that_only_the_load_shows(detector, table, first + 25) == 0


@pytest.mark.parametrize("thaw", [6400, 13_500])
@pytest.mark.parametrize(("inputs", "j"), [((), 1), (("load",), 0), (("load",), 1)], ids=["peer", "input", "driven"])
def test_an_accepted_freeze_is_left_out_until_the_sensor_moves_and_is_then_judged_as_before(inputs, j, thaw):
    table, detector = noisy_plant(1), engine(inputs=inputs)
    table[6000:thaw, j] = table[6000, j]
    table[-100:, 1] += 10
    pages(detector, table[:6200])
    assert story(detector.apply(Command(verb="accept", key=""))) == [("accepted", "stuck", NAMES[j])]
    assert detector.process(rows(table[6200:6300], 6200, NAMES)).events == []
    events = restored(detector).process(rows(table[6300:], 6300, NAMES)).events
    assert story(events)[0] == ("firing", "anomaly", "power") and events[0].offset >= 13_900


@pytest.mark.parametrize(
    ("trouble", "command"),
    [(np.nan, {"verb": "accept"}), (50.0, {"verb": "accept"}), (None, {"verb": "reset", "sensor": "load"})],
    ids=["its loss was accepted", "its freeze was accepted", "it was reset"],
)
def test_an_input_is_found_stuck_soon_after_a_command(trouble, command):
    table, detector = noisy_plant(0)[:6200], engine(inputs=("load",))
    if trouble:
        table[5000:5110, 0] = trouble
    table[5600:, 0] = table[5600, 0]
    pages(detector, table[:5100])
    detector.apply(Command(key="", **command))
    assert ("firing", "stuck", "load") in story(detector.process(rows(table[5100:], 5100, NAMES)).events)


def test_accepting_the_anomaly_of_a_frozen_sensor_does_not_move_its_level():
    table, detector = noisy_plant(0), engine(inputs=("load",))
    table[6000:6400, 1] = table[6000, 1]
    pages(detector, table[:6200])
    assert story(detector.apply(Command(verb="accept", key=""))) == [("accepted", "anomaly", "power")]
    events = detector.process(rows(table[6200:], 6200, NAMES)).events
    assert story(events) == [("firing", "stuck", "power"), ("recovered", "stuck", "power")]


def test_a_new_sensor_does_not_take_the_place_of_a_missing_input():
    table, detector = plant(0, GONE_AFTER + 7000), engine(inputs=("load",))
    table[5000:, 0] = np.nan
    pages(detector, table[:-1500])
    table[:, 0] = np.random.default_rng(1).normal(size=len(table))
    assert detector.process(rows(table[-1500:], len(table) - 1500, ("level", *NAMES[1:]))).events == []


@pytest.mark.parametrize("change", [{"seasons": "day"}, {"inputs": ("load",)}], ids=["seasons", "inputs"])
def test_a_weekly_season_does_not_hold_up_other_settings(change):
    table, detector, hours = plant(0, 11_500, 0.9), engine(), np.arange(11_500) / 6
    table[:, 1:] += (10 * np.sin(2 * np.pi * hours / 24) + 20 * (hours // 24 % 7 > 4))[:, None]
    pages(detector, table[:10_000], seconds=3600 * hours[:10_000])
    assert detector.table.models[0][0]["drivers.days"]
    detector.settings = replace(detector.settings, **change)
    pages(detector, table[10_000:], 10_000, seconds=3600 * hours[10_000:])
    model = detector.table.models[0][0]
    assert not (model.shape.drivers and model["drivers.days"])


def test_a_new_key_measures_the_level_of_a_sensor_that_came_late_to_its_fleet():
    table, detector = np.random.default_rng(0).normal([0, 0, 3, 0], size=(4500, 4)), engine()
    table[:2000, 2] = np.nan
    table[3000:, 2] += 5
    detector.begin_fit(fleet=True)
    pages(detector, table[:3000])
    detector.end_fit()
    assert pages(detector, table[3000:], 3000, keys=["new"] * 1500) == []


@pytest.mark.parametrize("profile", ["sensors", "independent"])
@pytest.mark.parametrize("at", [0, 5, 19])
def test_a_wild_reading_just_after_accept_does_not_blind_the_sensor(profile, at):
    table, detector = healthy(4000), engine(profile=profile)
    table[1000:, TEMPERATURE] += 10
    table[1100 + at, TEMPERATURE] = -9999
    table[3800:, TEMPERATURE] += 20
    detector.process(rows(table[:1100]))
    detector.apply(Command(verb="accept", key=""))
    events = detector.process(rows(table[1100:], 1100)).events
    assert story(events) == [("firing", "anomaly", "temperature")] and events[0].offset >= 3800


def test_a_fault_just_after_accept_does_not_spoil_the_accepted_level():
    rng, detector = np.random.default_rng(0), engine()
    table = rng.normal(size=(5000, 1)) + 0.3 * rng.normal(size=(5000, 4))
    table[2000:, 0] += 12
    table[2103:2203, 1] += 12
    detector.process(rows(table[:2100], 0, NAMES))
    detector.apply(Command(verb="accept", key=""))
    events = detector.process(rows(table[2100:], 2100, NAMES)).events
    assert story(events) == [("firing", "anomaly", "power"), ("recovered", "anomaly", "power")]
    assert events[1].offset < 2300


def test_a_hold_that_has_ended_does_not_silence_a_clock_that_went_back():
    detector, start = engine(), 1_700_000_000
    detector.process(rows(healthy(500), seconds=start + np.arange(500)))
    detector.apply(Command(verb="hold", key="", until=(start + 510) * 10**9))
    detector.process(rows(healthy(500), 500, seconds=start + 500 + np.arange(500)))
    events = detector.process(rows(healthy(500), 1000, seconds=start - 86_400 + np.arange(500))).events
    assert story(events) == [("firing", "no_data")]


def test_a_sensor_that_was_young_when_its_model_was_frozen_pages_for_a_ramp():
    table, detector = 20 * slow_heat(0, 12_000), engine()
    table[:5700, 2] = np.nan
    table[6000:, 2] += np.linspace(0, 600, 6000)
    pages(detector, table[:6000])
    detector.settings = replace(detector.settings, adapt=False)
    assert [page.sensors[0].name for page in pages(detector, table[6000:7500], 6000)][:1] == ["heat"]
