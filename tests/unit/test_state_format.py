"""Saved state: refused with the cause when it is unfit, and readable for good once released."""

import struct
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detector.errors import StateError
from detector.model.actions import Command
from detector.model.engine import Engine
from detector.model.results import RowState
from detector.state import fields, format, models
from tests.support.engine import FLOW, LEVELS, SD, VIBRATION, engine, healthy, rows, story

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODELS = {
    "sensors": {},
    "sensors-projected": {"project": 3},
    "independent": {"profile": "independent"},
    "textbook": {"profile": "textbook"},
}


def history(first, count):
    """Flow is far off from row 1,000 to 1,100, and vibration is missing from 990 to 1,060."""
    table = healthy(1500)
    table[1000:1100, FLOW] += 60 * SD[FLOW]
    table[990:1060, VIBRATION] = np.nan
    return rows(table[first : first + count], first, seconds=range(first, first + count), keys=["pump"] * count)


def in_the_midst(settings):
    """A key with two open incidents, one that has just begun, and a held one with a mode."""
    detector = engine(**settings)
    detector.process(history(0, 1020))
    detector.process(rows(healthy(5), keys=["new"] * 5))
    detector.process(rows(healthy(500), keys=["held"] * 500, modes=["fast"] * 500))
    detector.apply(Command(verb="hold", key="held"))
    return detector


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("saved_by", ["0.1.0", "today"])
def test_a_state_opens_whole(saved_by, name):
    """The fixtures are what that release saved of `in_the_midst`."""
    today = saved_by == "today"
    entries = models.snapshot(in_the_midst(MODELS[name])) if today else format.read_file(FIXTURES / "models-v1" / name)
    detector = Engine(models.saved_settings(entries))
    models.restore(detector, entries)
    assert [(key.key, key.state, key.records) for key in detector.status()] == [
        ("pump", "incident", 1020),
        ("held", "held", 500),
        ("new", "warming", 5),
    ]
    fired = detector.incidents()
    assert story(fired) == [("firing", "anomaly", "flow"), ("firing", "missing", "vibration")]
    after = detector.process(history(1020, 480))
    assert (after.state == RowState.SCORED).all()
    assert after.alarm[100:].sum() <= 2  # 380 healthy rows, at an alpha of 0.001
    assert [event for event in after.events if event.status == "firing"] == []
    assert {event.id for event in after.events if event.reason == "recovered"} == {event.id for event in fired}
    detector.apply(Command(verb="resume", key="held"))
    probes = detector.process(rows([LEVELS, LEVELS + 50 * SD], keys=["held"] * 2, modes=["fast"] * 2))
    assert probes.alarm.tolist() == [False, True]


@pytest.mark.parametrize("name", MODELS)
def test_a_restored_engine_goes_on_as_the_original_and_saves_the_same_bytes(name):
    original, restored = in_the_midst(MODELS[name]), engine(**MODELS[name])
    models.restore(restored, models.snapshot(original))
    ours, theirs = (detector.process(history(1020, 480)) for detector in (restored, original))
    assert_array_equal(ours.score, theirs.score)
    assert ours.events == theirs.events
    assert models.snapshot(restored) == models.snapshot(original)


def test_only_changed_keys_are_saved_again():
    detector = in_the_midst({})
    models.snapshot(detector)
    detector.process(history(1020, 1))
    assert set(models.snapshot(detector, changed_only=True)) == {"engine", "key/pump"}


@pytest.mark.parametrize("change", [{"profile": "textbook"}, {"project": 3}, {"seed": 1}], ids=str)
def test_a_setting_that_shapes_the_models_is_refused_with_the_remedy(change):
    with pytest.raises(StateError, match=f"saved models have {next(iter(change))} .* go back to that setting"):
        models.restore(engine(**change), models.snapshot(in_the_midst({})))


def test_another_threshold_or_warmup_keeps_the_models():
    detector = engine(alpha=1e-5, warmup=2000)
    models.restore(detector, models.snapshot(in_the_midst({})))
    assert [(key.learned, key.warmup) for key in detector.status()] == [(400, 400), (400, 400), (5, 2000)]


def test_every_cut_and_every_flipped_bit_is_refused():
    serialised = format.serialise({"a": [1.5, "text"]})
    assert format.deserialise(serialised, dict, "it") == {"a": [1.5, "text"]}
    for length in range(len(serialised)):
        with pytest.raises(StateError, match="it is truncated"):
            format.deserialise(serialised[:length], dict, "it")
    for bit in range(8 * len(serialised)):
        with pytest.raises(StateError):
            format.deserialise((int.from_bytes(serialised) ^ 1 << bit).to_bytes(len(serialised)), dict, "it")


def test_a_newer_version_says_to_upgrade():
    with pytest.raises(StateError, match=f"version {format.VERSION + 1}, newer .* upgrade"):
        format.deserialise(struct.pack("B", format.VERSION + 1) + format.serialise(1)[1:], int, "it")


def saved_with(change):
    """A snapshot in which `change` has had the pump's saved model, as MessagePack gives it."""
    entries = models.snapshot(in_the_midst({}))
    key = format.deserialise(entries["key/pump"], dict, "it")
    change(key["blocks"]["models"][0])
    return entries | {"key/pump": format.serialise(key)}


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.update(fields=[model["fields"][0], model["fields"][1][:-64]]),
        lambda model: model.update(fields=[model["fields"][0], model["fields"][1] + bytes(64)]),
        lambda model: model.update(fields=[b"no schema", model["fields"][1]]),
        lambda model: model["lengths"].update(width=60),
    ],
)
def test_a_model_of_the_wrong_size_never_reaches_the_kernel(change):
    with pytest.raises(StateError, match="model of 'pump' is damaged"):
        models.restore(engine(), saved_with(change))


def test_fields_go_by_name_so_a_stage_may_gain_lose_or_move_one():
    def change(model):
        arrays = fields.named(fields.Fields(*model["fields"]))
        del arrays["review_from"]
        arrays = dict(reversed(arrays.items())) | {"views.retired": np.ones(3)}
        schema = msgspec.json.encode([(path, array.dtype.str, array.shape) for path, array in arrays.items()])
        model["fields"] = [zlib.compress(schema), b"".join(array.tobytes() for array in arrays.values())]

    restored = engine()
    models.restore(restored, saved_with(change))
    ours, theirs = (detector.process(history(1020, 480)) for detector in (restored, in_the_midst({})))
    assert_array_equal(ours.score, theirs.score)
