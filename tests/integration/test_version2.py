"""A state of format version 2 goes on as it did in the release that saved it."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from detector.state import format
from tests.support.version2 import ARCHIVES, END, SCENES, Group

SCORE_GAP, SHARE = 0.01, 1e-3
"""Far more than processors differ by, or than the fixtures' three decimals lose."""


def assert_close(ours, theirs, gap, place):
    assert_allclose(np.array(ours, float), np.array(theirs, float), SHARE, gap, err_msg=place)


def expected(name):
    with tarfile.open(ARCHIVES / f"{name}.tar.xz") as archive:
        return json.load(archive.extractfile("expected.json"))


def test_every_version_of_the_format_has_fixtures():
    kept = {path.name for path in ARCHIVES.parent.glob("version*")}
    assert kept == {f"version{number}" for number in range(1, format.VERSION + 1)}


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("name", SCENES)
def test_a_saved_state_gives_the_verdicts_that_followed_it(name, tmp_path, monkeypatch, request):
    """A later method may need wider tolerances, as in `tests/support/version1.py`. It may not have new fixtures."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(ARCHIVES / f"{name}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            Path(member.name).parent.mkdir(parents=True, exist_ok=True)
            Path(member.name).write_bytes(archive.extractfile(member).read())
    servers = [request.getfixturevalue("broker")] if isinstance(SCENES[name], Group) else []
    ours, release = SCENES[name].go_on(*servers), expected(name)

    assert ours["keys"] == release["keys"]
    assert ours["verdicts"].keys() == release["verdicts"].keys()
    for key, then in release["verdicts"].items():
        now = ours["verdicts"][key]
        assert [verdict[:2] for verdict in now] == [verdict[:2] for verdict in then], key
        assert_close([verdict[2:] for verdict in now], [verdict[2:] for verdict in then], SCORE_GAP, key)
    assert len(ours["events"]) == len(release["events"])
    for now, then in zip(ours["events"], release["events"], strict=True):
        fields = then.keys() - {"summary", "sensors", "context"}
        assert {field: now.get(field) for field in fields} == {field: then[field] for field in fields}
        assert now.get("context", {}).keys() == then.get("context", {}).keys()
        for sensor, was in zip(now["sensors"][:1], then["sensors"][:1], strict=True):
            assert sensor["name"] == was["name"]
            assert_close([sensor["observed"], sensor["expected"]], [was["observed"], was["expected"]], 0, then["id"])


def test_the_fixtures_show_what_they_are_for():
    def story(name):
        return {(event["key"], event["status"], event["kind"]) for event in expected(name)["events"]}

    ended = {"adopted": "anomaly", "firing": "anomaly", "firing-in-two-modes": "anomaly", "missing": "missing"}
    ended |= {"off": "limit", "silent": "no_data", "stuck": "stuck"}
    for name in "sensors", "group":
        assert story(name) >= {(key, "resolved", kind) for key, kind in ended.items()} | {("off", "firing", "limit")}
    assert story("group-crashed") >= {("firing", "resolved", "anomaly"), ("off", "firing", "limit")}
    assert story("mqtt-inbox") >= {("plant/firing", "resolved", "anomaly"), ("plant/calm", "firing", "anomaly")}
    assert [len(verdicts) for verdicts in expected("mqtt-inbox")["verdicts"].values()] == [END, END, END - 1]
    assert ("stuck", "firing", "stuck") in story("outbox")  # from before the save
    for name in "turbines", "turbines-with-inputs", "fleet":
        pages = [event for event in expected(name)["events"] if (event["key"], event["status"]) == ("sound", "firing")]
        assert [(page["sensors"][0]["name"], "wind" in page["context"]) for page in pages] == [("power", True)]
