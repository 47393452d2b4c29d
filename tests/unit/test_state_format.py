"""Saved state: refused with the cause when it is unfit, and readable for good once released.

`python -m tests.unit.test_state_format` writes the fixtures of the current version, if they are not there.
"""

import struct
from pathlib import Path

import numpy as np
import pytest
from detector.model.kernel import layout
from numpy.testing import assert_array_equal

from detector.errors import StateError
from detector.model.actions import Command
from detector.model.engine import Engine
from detector.model.results import RowState
from detector.model.runtime.records import Record, tables_of
from detector.state import format, models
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


def described_layout():
    records = [kind for kind in vars(layout).values() if isinstance(kind, type) and Record in kind.__bases__]
    lines = [
        f"{kind.__name__}.{name} {dtype.str} at {at}"
        for kind in records
        for name, (dtype, at) in kind.dtype.fields.items()
    ]
    lines += [f"Model.{name} holds {dtype.str}" for name, dtype in tables_of(layout.Model).items()]
    return "\n".join([*lines, f"{layout.INCIDENTS} incidents", ""])


def test_the_kernels_records_are_those_of_this_version():
    """If this fails, raise format.VERSION, write a migration from the layout in the fixture, and add new fixtures."""
    assert described_layout() == (FIXTURES / f"models-v{format.VERSION}/layout.txt").read_text()


@pytest.mark.parametrize("version", range(1, format.VERSION + 1))
@pytest.mark.parametrize("name", MODELS)
def test_the_state_of_every_release_opens_whole(version, name):
    entries = format.read_file(FIXTURES / f"models-v{version}" / name)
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
    assert after.alarm[100:].mean() < 0.2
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
    sealed = format.seal({"a": [1.5, "text"]})
    assert format.unseal(sealed, dict, "it") == {"a": [1.5, "text"]}
    for length in range(len(sealed)):
        with pytest.raises(StateError, match="it is truncated"):
            format.unseal(sealed[:length], dict, "it")
    for bit in range(8 * len(sealed)):
        with pytest.raises(StateError):
            format.unseal((int.from_bytes(sealed) ^ 1 << bit).to_bytes(len(sealed)), dict, "it")


def test_a_newer_version_says_to_upgrade():
    with pytest.raises(StateError, match=f"version {format.VERSION + 1}, newer .* upgrade"):
        format.unseal(struct.pack("B", format.VERSION + 1) + format.seal(1)[1:], int, "it")


def test_a_model_of_the_wrong_size_never_reaches_the_kernel():
    entries = models.snapshot(in_the_midst({}))
    key = format.unseal(entries["key/pump"], list, "it")
    key[1][0][3] = key[1][0][3][:-64]
    with pytest.raises(StateError, match="model of 'pump' is damaged"):
        models.restore(engine(), entries | {"key/pump": format.seal(key)})


if __name__ == "__main__":
    folder = FIXTURES / f"models-v{format.VERSION}"
    folder.mkdir()
    (folder / "layout.txt").write_text(described_layout())
    for name, settings in MODELS.items():
        format.write_file(folder / name, models.snapshot(in_the_midst(settings)))
