"""A folder or a Python file of release 0.1.0 goes on with no new warm-up, no second page and no lost hold."""

import json
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from detector import Detector
from tests.fixtures import plant
from tests.support import version1
from tests.support.command import json_lines


@pytest.fixture
def here(variant, tmp_path, monkeypatch):
    version1.unpack(variant, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def run(cli, variant, here):
    def run(*sources):
        outputs = ("--scores", "scores.jsonl", "--events", "events.jsonl")
        result = cli("run", *sources, "--state", "folder", *outputs, *plant.flags(variant))
        assert result.exit_code == 0, result.stderr

    return run


def assert_the_folder_went_on(variant, here):
    earlier, now = version1.files(variant)["events.jsonl"], (here / "events.jsonl").read_bytes()
    assert now.startswith(earlier)
    version1.assert_goes_on(variant, "folder", json_lines(here / "scores.jsonl"), json_lines(now[len(earlier) :]))


@pytest.mark.parametrize("variant", version1.EVERY_VARIANT)
@pytest.mark.parametrize("cuts", [[0, plant.END], [0, 1, 70, plant.END]], ids=["at once", "saved on the way"])
def test_a_folder_goes_on(run, variant, here, cuts):
    for first, end in pairwise(cuts):
        run(plant.write(here / f"from-{first}.jsonl", variant, first, end))
    assert_the_folder_went_on(variant, here)


@pytest.mark.parametrize("variant", ["sensors", plant.NARROW])
def test_a_folder_knows_the_files_that_it_has_read(run, variant, here):
    parts = {"first": (plant.FIRST, plant.COMMANDED), "second": (plant.COMMANDED, 0), "third": (0, plant.END)}
    run(*(plant.write(here / f"{name}.jsonl", variant, *ticks) for name, ticks in parts.items()))
    assert_the_folder_went_on(variant, here)


@pytest.mark.parametrize("variant", ["sensors"])
def test_a_command_that_saves_one_key_anew_leaves_the_others_readable(cli, run, variant, here):
    for verb in ("hold", "resume"):
        assert cli(verb, version1.PAGED_IN_EACH_MODE, "--state", "folder").exit_code == 0
    run(plant.write(here / "third.jsonl", variant, 0, plant.END))
    assert_the_folder_went_on(variant, here)


@pytest.mark.parametrize("variant", plant.VARIANTS)
def test_status_shows_what_was_open_held_and_warming(cli, variant, here):
    keys = {key["key"]: key for key in json.loads(cli("status", "--state", "folder", "--json").stdout)["keys"]}
    opened = {event["id"]: event["status"] for key in keys.values() for event in key["incidents"]}
    before = version1.expected(variant, "folder")["open"]
    assert opened == {
        event["id"]: event["status"] for event in before if event["id"] not in version1.superseded(before)
    }
    assert all(event["since"] == event["time"] for key in keys.values() for event in key["incidents"])
    assert {name: key["records"] for name, key in keys.items()} == {
        name: -start - 100 * (name == "silent") for name, start in plant.STARTS.items()
    }
    held = {name: key["held_until"] for name, key in keys.items() if key["state"] == "held"}
    assert held == {"held": None, "held-until": "2024-02-01T01:00:00Z", "reset": "2024-02-01T01:00:00Z"}
    sensors = {name: key["held_sensors"] for name, key in keys.items() if key["held_sensors"]}
    assert sensors == {"sensor-held": ["flow"], "sensor-held-until": ["flow"]}
    assert {name: key["learned"] for name, key in keys.items() if key["state"] == "warming"} == {
        "modes-still-new": 20,
        "new": 5,
        "warming": 150,
    }
    assert (here / "folder/state").read_bytes() == version1.files(variant)["folder/state"]


@pytest.mark.filterwarnings("ignore:the sensor 'torque'")
@pytest.mark.parametrize("variant", plant.VARIANTS)
def test_a_python_file_goes_on(variant, here):
    scores, events = plant.update(Detector.load("model"), 0, plant.END)
    version1.assert_goes_on(variant, "model", scores, msgspec.to_builtins(events))


@pytest.fixture(scope="module")
def turbine():
    """Its healthy rows and its faulty ones. The release paged in neither."""
    detector = Detector.load(version1.ARCHIVES / "turbine")
    parts = pairwise((plant.TURBINE_SAVED, plant.TURBINE_FAULT, plant.TURBINE_END))
    return [plant.turbine(detector, first, end) for first, end in parts]


def test_a_machine_that_follows_its_load_gains_its_context_as_it_runs(turbine):
    healthy, faulty = turbine
    assert np.isfinite(healthy.score).all()
    page = faulty.events[0]
    assert (page.status, page.sensors[0].name, "wind" in page.context) == ("firing", "power", True)
    assert page.offset < plant.TURBINE_FAULT + 100


def test_a_machine_that_gains_its_context_pages_nobody_while_it_is_healthy(turbine):
    assert turbine[0].events == []
