"""What a context expects, and what a lasting fault does to it."""

from itertools import pairwise

import numpy as np
import pytest

from detector.model.actions import Command
from tests.support.driven import OIL, POWER, ROTOR, WIND, timed, turbine, wandering
from tests.support.engine import engine
from tests.support.history import machine

NAMES = ("flow", "power", "speed")
BLIP = (1000, 1008, "speed", 3)
"""A steady machine gets a context only after an incident."""


def follow(model, faults, seed=0):
    return model.process(timed(machine(length=11_000, faults=faults, seed=seed)[list(NAMES)].to_numpy(), NAMES, 60))


@pytest.mark.parametrize("size", [1, 3, 20])
@pytest.mark.parametrize("seed", range(3))
def test_a_lasting_fault_among_peers_is_one_incident_and_its_end_pages_nobody(seed, size):
    model = engine()
    events = [event for event in follow(model, [BLIP, (6100, 8000, "speed", size)], seed).events if event.offset > 1200]
    assert model.table.models[0][0].shape.peers
    assert [(event.status, event.sensors[0].name) for event in events] == [
        (status, "speed") for status in ("firing", "adopted", "resolved")
    ]
    assert 8000 < events[-1].offset < 8200


@pytest.mark.parametrize("seed", range(3))
def test_an_adopted_fault_among_peers_hides_neither_another_nor_its_end(seed):
    events = follow(engine(), [BLIP, (6100, 11_000, "speed", 6), (8000, 8200, "flow", 3)], seed).events
    pages = [(event.sensors[0].name, event.offset // 100) for event in events if event.status == "firing"]
    assert pages == [("speed", 10), ("speed", 61), ("flow", 80)]
    assert (events[-1].reason, events[-1].sensors[0].name, 8200 < events[-1].offset < 8400) == (
        "recovered",
        "flow",
        True,
    )


def test_a_fault_that_flaps_is_not_said_to_be_adopted_again_and_again():
    flaps = [(first, first + 150, "speed", 2.5) for first in range(6100, 11_000, 400)]
    said = [(event.id, event.status) for event in follow(engine(), [BLIP, *flaps]).events]
    assert any(status == "adopted" for _, status in said) and all(first != second for first, second in pairwise(said))


@pytest.mark.parametrize("seed", range(3))
def test_even_noise_gets_an_even_band(seed):
    model = engine(inputs=("flow",))
    model.process(timed(machine(length=1100, seed=seed)[list(NAMES)].to_numpy(), NAMES, 60))
    assert model.table.models[0][0]["drivers.band_trust"][1:].max() < 0.5


def test_a_sensor_is_not_expected_beyond_all_its_readings():
    rng = np.random.default_rng(0)
    wind = np.r_[np.clip(8 + 1.5 * wandering(3000, rng, 0.9), 0, 12), np.linspace(10, 16, 100)]
    power = 100 * np.minimum(wind, 12) + 5 * rng.normal(size=len(wind))
    verdicts = engine(inputs=("wind",)).process(timed(np.c_[power, wind], ("power", "wind"), 600), expected=True)
    assert verdicts.expected[-100::2].min() > 1150 and verdicts.expected[-100::2].max() <= power.max()
    assert verdicts.events == []


def test_a_sensor_at_rest_is_expected_at_exactly_0():
    sun = np.maximum(900 * np.sin(np.arange(3000) / 23), 0)
    power = 0.37 * sun * (1 + 0.02 * np.random.default_rng(0).normal(size=len(sun)))
    verdicts = engine(inputs=("sun",)).process(timed(np.c_[power, sun], ("power", "sun"), 600), expected=True)
    expected = verdicts.expected[::2][1000:]
    assert (expected == 0).sum() > 100 and not ((expected != 0) & (np.abs(expected) < 1e-5)).any()


@pytest.mark.parametrize("seed", range(3))
def test_a_temperature_that_lags_behind_a_bent_curve_is_expected_within_its_noise(seed):
    table = turbine(6000, seed)
    verdicts = engine(inputs=("wind",)).process(timed(table[:, [WIND, OIL]], ("wind", "oil"), 600), expected=True)
    assert (table[:, OIL] - verdicts.expected[1::2])[4000:].std() < 1.05 * 0.3


def test_a_context_learns_nothing_from_its_own_guesses():
    model, table = engine(inputs=("wind",)), turbine(3300)[:, [WIND, ROTOR]]
    table[3000:, 1] *= 2
    model.process(timed(table[:3050], ("wind", "rotor"), 600))
    before = model.table.models[0][0]["drivers.gram"].copy()
    model.process(timed(table[3050:], ("wind", "rotor"), 600, 3050))
    assert (model.table.models[0][0]["drivers.gram"] == before).all()


def test_a_slight_lasting_loss_seldom_ends_in_a_calm_or_pages_again_with_the_load():
    """Below a quarter of full power, the loss is smaller than the noise."""
    right = 0
    for seed in range(20):
        table = turbine(9000, seed)[:, [WIND, POWER]]
        table[:, 1] += 60 * np.random.default_rng(seed).normal(size=9000)
        table[5000:8000, 1] *= 0.88
        events = engine(inputs=("wind",)).process(timed(table, ("wind", "power"), 600)).events
        said = [(event.status, event.offset // 1000) for event in events if event.offset >= 5000]
        right += said == [("firing", 5), ("adopted", 5), ("resolved", 8)]
    assert right >= 15


def array(length, seed):
    """The power and the sun of a PV array, every half hour."""
    rng = np.random.default_rng(seed)
    sky = np.clip(700 + 150 * wandering(length, rng, 0.9), 100, 1000)
    sun = np.maximum(np.sin(np.arange(length) * np.pi / 24), 0) * sky
    return np.c_[3 * sun * (1 + 0.1 * rng.normal(size=length)), sun]


def accepted(table, at):
    """The rows from `at` on that page, and the expected power, if everything is accepted there."""
    model = engine(inputs=("sun",))
    model.process(timed(table[:at], ("power", "sun"), 1800))
    model.apply(Command(verb="accept", key="*"))
    verdicts = model.process(timed(table[at:], ("power", "sun"), 1800, at), expected=True)
    return [event.offset for event in verdicts.events if event.status == "firing"], verdicts.expected[::2]


@pytest.mark.parametrize("at", [6012, 6040], ids=["noon", "night"])
@pytest.mark.parametrize(("factor", "offset"), [(0.5, 0), (0.7, 0), (1.4, 0), (1, -500), (1, 500)])
@pytest.mark.parametrize("seed", range(3))
def test_an_accepted_change_is_normal_at_every_load_and_a_further_loss_pages(seed, factor, offset, at):
    table = array(8100, seed)
    table[8000:, 0] *= 0.5
    anyway = accepted(table, at)[0]
    table[5900:, 0] = factor * table[5900:, 0] + offset
    (*earlier, last), expected = accepted(table, at)
    assert {row // 48 for row in earlier} <= {row // 48 for row in anyway} and 8000 <= last < 8048
    assert np.nanmedian(np.abs(expected - offset)[table[at:, 1] == 0][:800]) < 10


def test_power_that_is_accepted_in_kilowatts_pages_no_more_than_in_watts_and_a_loss_pages():
    in_watts = in_kilowatts = 0
    for seed in range(12):
        table = array(10_100, seed)
        table[10_000:, 0] *= 0.5
        in_watts += len(accepted(table, 6004)[0])
        table[5900:, 0] /= 1000
        in_kilowatts += len(pages := accepted(table, 6004)[0])
        assert 10_000 <= pages[-1] < 10_048
    assert in_kilowatts <= in_watts


@pytest.mark.parametrize("at", [6020, 6100])
def test_a_wild_reading_after_accept_leaves_the_floor_where_the_sensor_rests(at):
    table = array(7000, 0)
    table[5900:, 0] *= 0.5
    table[at, 0] = -9999
    expected = accepted(table, 6012)[1]
    assert expected[-300:].min() == pytest.approx(0, abs=5)


@pytest.mark.parametrize("seed", range(3))
def test_a_loss_soon_after_accept_is_not_taken_into_the_accepted_line(seed):
    table = array(6400, seed)
    table[5900:, 0] *= 0.7
    table[6150:, 0] *= 0.6
    assert any(6150 <= row < 6200 for row in accepted(table, 6012)[0])


@pytest.mark.parametrize(("factor", "offset"), [(0.8, 0), (1, -15)])
def test_an_accepted_sensor_may_saturate_lower_and_its_freeze_still_pages(factor, offset):
    rng, rows, at = np.random.default_rng(0), np.arange(8000), 5300
    load = 60 + 55 * np.sin(rows / 37) + 8 * np.sin(rows / 11) + rng.normal(size=8000)
    table, names = np.c_[np.clip(1.2 * load + rng.normal(size=8000), 0, 100), load], ("valve", "load")
    table[5000:, 0] = factor * table[5000:, 0] + offset
    table[7500:, 0] = 40
    model = engine(inputs=("load",))
    model.process(timed(table[:at], names, 60))
    model.apply(Command(verb="accept", key="*"))
    pages = [event for event in model.process(timed(table[at:], names, 60, at)).events if event.status == "firing"]
    assert pages and pages[0].offset >= 7500
