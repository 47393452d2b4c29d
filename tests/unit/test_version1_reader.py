"""The frozen reader gives back what release 0.1.0 had learned, as numpy computes it from the same records."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detector.errors import StateError
from detector.state import format, version1
from tests.fixtures import plant
from tests.support.version1 import expected, files


def entries(variant):
    return format.deserialise(files(variant)["folder/state"], dict[str, bytes], variant)


def read(variant, key):
    return version1.read_key(key, entries(variant)[f"key/{key}"])


def history(key):
    return plant.table(key)[plant.STARTS[key] - plant.FIRST : -plant.FIRST, : plant.TORQUE]


@pytest.mark.parametrize("variant", plant.VARIANTS)
def test_every_key_has_its_settings_and_open_incidents(variant):
    engine = version1.read_engine(entries(variant)["engine"])
    assert {name: getattr(engine.settings, name) for name in plant.VARIANTS[variant]} == plant.VARIANTS[variant]
    assert engine.last.time == plant.time_of(-1).timestamp() * 10**9
    keys = [read(variant, key) for key in plant.STARTS]
    assert engine.clock.rows == sum(key.fields["rows"] for key in keys)
    opened = {entry.event.id: version1.KINDS[subject.kind] for key in keys for subject, entry in key.incidents}
    assert opened == {event["id"]: event["kind"] for event in expected(variant, "folder")["open"]}


def test_the_moments_and_their_factor():
    (model,) = read("textbook", "calm").models
    tables, readings = model.tables, history("calm")
    assert (model.names, model.mode, model.fields["weight"]) == (plant.NAMES[: plant.TORQUE], "slow", len(readings))
    assert_allclose(tables["centre"] + tables["scale"] * tables["mean"], readings.mean(0))
    assert_allclose(tables["scatter"], np.cov(readings.T) * (len(readings) - 1))
    inverse = tables["inverse"]
    assert_allclose(inverse.T @ np.diag(tables["precision"]) @ inverse, np.linalg.inv(tables["scatter"]), rtol=1e-6)


def test_the_moments_beside_a_projection():
    (model,) = read("textbook-projected", "warming").models
    tables = model.tables
    values = (history("warming") - tables["centre"]) / tables["scale"]
    mixed = values @ tables["mixing"] / version1.MIXING_UNIT
    joint = np.cov(values.T, mixed.T) * (len(values) - 1)
    assert len(tables["waiting"])
    assert_allclose(tables["cross"] + tables["waiting"].T @ tables["waiting_mixed"], joint[:6, 6:])
    assert_allclose(tables["wide_scatter"], joint[6:, 6:])


def test_the_two_views_and_the_first_records():
    (model,) = read("sensors", "calm").models
    scale = model.tables["scale"]
    level, shift = np.diagonal(model.tables["scatter"], axis1=1, axis2=2) * scale**2 / plant.SD[: plant.TORQUE] ** 2
    assert_allclose(level, 1, rtol=0.2)
    assert_allclose(shift, 0.2 / 1.8, rtol=0.4)
    assert_array_equal(read("sensors", "new").models[0].tables["early"], history("new"))


@pytest.mark.parametrize(
    ("place", "spoil"),
    [
        ((0,), lambda record: record[:-1]),
        ((1, 0, 1), lambda names: names[1:]),
        ((1, 0, 2, 2), lambda dims: dims + 8),
        ((1, 0, 3), lambda content: content[:100]),
        ((1, 0, 3), lambda content: content[:-64]),
        ((1, 0, 3), lambda content: content + bytes(64)),
        ((2, 0, 0, 0), lambda mode: "another"),
        ((2, 0, 0, 2), lambda slot: 6),
    ],
)
def test_parts_that_do_not_fit_are_refused(place, spoil):
    part = key = format.deserialise(entries("sensors")["key/firing"], list, "it")
    for index in place[:-1]:
        part = part[index]
    part[place[-1]] = spoil(part[place[-1]])
    with pytest.raises(StateError, match="the saved model of 'firing' is damaged"):
        version1.read_key("firing", format.serialise(key))
