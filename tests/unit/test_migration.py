"""The mapper from format version 1, on what the saved fixtures do not show by going on."""

from dataclasses import replace

import msgspec
import numpy as np
import pytest

from detector.errors import StateError
from detector.model.actions import Command
from detector.model.engine import Engine
from detector.model.engine.plans import plan_for
from detector.model.engine.sizing import Shape
from detector.model.layout import Machine, Model
from detector.model.results import RowState
from detector.model.settings import SensorRule
from detector.model.stages.incidents import SLOTS
from detector.state import format, migration, models, version1
from tests.fixtures import plant
from tests.support.engine import rows, story
from tests.support.version1 import PAGED_IN_EACH_MODE, files

SAVED_AT = int(plant.SAVED_AT.timestamp())


def entries(variant="sensors"):
    return format.deserialise(files(variant)["folder/state"], dict[str, bytes], variant)


def as_version_1(value):
    return b"\x01" + format.serialise(value)[1:]


def restored(saved):
    engine = Engine(models.saved_settings(saved))
    models.restore(engine, saved)
    return engine


def feed(engine, key, table, first_tick=0):
    count = len(table)
    seconds = SAVED_AT + 60 * (first_tick + np.arange(count))
    return engine.process(rows(table, names=plant.NAMES, seconds=seconds, keys=[key] * count, modes=["slow"] * count))


def send(engine, key, ticks):
    return feed(engine, key, plant.table(key)[np.array(ticks) - plant.FIRST], ticks[0])


def alone(key, variant="sensors"):
    return {name: entry for name, entry in entries(variant).items() if name in ("engine", f"key/{key}")}


@pytest.mark.parametrize("variant", plant.VARIANTS)
def test_every_value_has_a_field_to_go_to(variant):
    """A block passes over a name that it lacks. So a field that a stage renames must be renamed in the mapper too."""
    for key in plant.STARTS:
        new = migration.key(version1.read_key(key, entries(variant)[f"key/{key}"]), 0, SAVED_AT)
        assert new.record.keys() <= models.KEY_PLAN.saved.keys()
        for model in new.models:
            machine = plan_for(Machine, Shape(len(new.sensors), series=model.shape.series))
            for values, plan in (new.machine, machine), (model.values, plan_for(Model, model.shape)):
                assert values.keys() - plan.saved.keys() == set()
                assert {path: np.ndim(value) for path, value in values.items()} == {
                    path: len(plan.saved[path].shape) for path in values
                }


def test_the_settings_the_streams_silence_and_waiting_events_are_kept():
    saved = alone("firing")
    header = format.deserialise(saved["engine"], dict, "it")
    born, event = format.deserialise(saved["key/firing"], list, "it")[2][0][1]
    rule = {"min": -np.inf, "max": 50.0, "sentinels": [-1.0], "min_change": 2.0, "direction": "up"}
    header["settings"] |= {"rules": {"flow": rule}, "evidence": 2.0, "no_data_after": 900.0}
    header["silence"] = [born + 1, event | {"id": "silence", "kind": "no_data", "key": None, "sensors": []}]
    header["pending"] = [event | {"id": "waiting", "status": "resolved", "reason": "reset"}]
    engine = restored(saved | {"engine": as_version_1(header)})
    assert engine.settings.rules == {"flow": SensorRule(max=50, sentinels=(-1,), min_change=2, direction="up")}
    assert (engine.settings.evidence, engine.settings.no_data_after) == (2, 900)
    assert [each.id for each in engine.incidents()] == [event["id"], "silence"]
    said = [(each.id, each.reason) for each in send(engine, "firing", [0]).events]
    assert said == [("waiting", "reset"), ("silence", "recovered")]


def test_incidents_past_the_keys_slots_are_superseded_and_the_firing_ones_stay():
    old = version1.read_key("firing", entries()["key/firing"])
    ((subject, entry),), (model,) = old.incidents, old.models
    modes, statuses = "abcdefgh", ["adopted"] * 3 + ["firing"] * 5
    opened = [
        (subject._replace(mode=mode), version1.Open(born, msgspec.structs.replace(entry.event, id=mode, status=status)))
        for born, (mode, status) in enumerate(zip(modes, statuses, strict=True))
    ]
    new = migration.key(replace(old, models=[replace(model, mode=mode) for mode in modes], incidents=opened), 0, 0.0)
    assert [entry.event.id for entry in new.incidents.values()] == list("adefgh")
    assert (sorted(subject.which for subject in new.incidents), new.record["open"]) == (list(range(SLOTS)), SLOTS)
    assert [(event.id, event.reason) for event in new.superseded] == [("b", "superseded"), ("c", "superseded")]


def test_a_superseded_incident_ends_once_however_often_the_state_is_saved():
    saved = alone(PAGED_IN_EACH_MODE)
    for _ in range(2):
        saved |= models.snapshot(restored(saved), changed_only=True)
    assert story(send(restored(saved), PAGED_IN_EACH_MODE, [0]).events) == [("superseded", "missing", "vibration")]


@pytest.mark.parametrize("variant", plant.VARIANTS)
@pytest.mark.parametrize("key", ["firing", "adopted", "missing", "two-missing"])
def test_an_operator_can_accept_what_the_release_paged(variant, key):
    engine = restored(alone(key, variant))
    opened = {event.id for event in engine.incidents()}
    assert {event.id for event in engine.apply(Command(verb="accept", key=key))} == opened != set()
    ticks = range(-12, 15) if key == "firing" else range(-50, 50)  # all of them faulty
    assert feed(engine, key, plant.table(key)[np.array(ticks) - plant.FIRST]).events == []


def test_a_fault_that_grows_much_worse_after_the_upgrade_escalates():
    engine = restored(alone("second-fault"))
    (fired,) = engine.incidents()
    assert send(engine, "second-fault", range(30)).events == []
    table = plant.table("calm")[:30] + 400 * plant.SD * (np.arange(7) == plant.FLOW)
    (event,) = feed(engine, "second-fault", table, first_tick=30).events
    assert (event.status, event.id, event.since) == ("escalated", fired.id, fired.time)


@pytest.mark.parametrize("variant", ["sensors", "sensors-projected"])
def test_a_sensor_that_freezes_at_the_first_record_is_not_taken_to_be_at_rest(variant):
    table = plant.table("calm")[-plant.FIRST :][:60].copy()
    table[:, plant.TEMPERATURE] = plant.LEVELS[plant.TEMPERATURE] + 1.5
    assert story(feed(restored(alone("calm", variant)), "calm", table).events) == [("firing", "stuck", "temperature")]


def test_a_back_fill_from_before_the_upgrade_is_late_and_pages_nobody():
    engine = restored(alone("calm"))
    send(engine, "calm", range(5))
    after = send(engine, "calm", range(-400, -100))
    assert (set(after.state.tolist()), after.events) == ({RowState.REJECTED}, [])


def test_a_key_whose_last_time_was_wild_is_not_blind_for_good():
    saved = alone("calm")
    key = format.deserialise(saved["key/calm"], list, "it")
    record = np.frombuffer(key[0], version1.KEY).copy()
    record["time"] += 10**17
    after = send(restored(saved | {"key/calm": as_version_1([record.tobytes(), *key[1:]])}), "calm", range(100))
    assert (set(after.state.tolist()), after.events) == ({RowState.SCORED}, [])


def test_a_model_of_another_profile_is_refused():
    with pytest.raises(StateError, match="model of 'calm' is damaged"):
        restored(alone("calm") | {"key/calm": entries("textbook")["key/calm"]})
