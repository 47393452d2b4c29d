"""The states that release 0.1.0 saved, and what it means to go on from one as that release did."""

import json
import tarfile
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from tests.fixtures import plant

ARCHIVES = Path(plant.__file__).with_name("version1")
EVERY_VARIANT = (*plant.VARIANTS, plant.NARROW)

MOST_OTHER_ALARMS = 0.02
"""The share of a key's rows on which `alarm` may differ, where the method is free to change."""
MOST_SCORE_GAP = 0.5
"""The median gap between a key's scores and the release's, on the rows where neither alarms."""


@cache
def files(variant):
    with tarfile.open(ARCHIVES / f"{variant}.tar.xz") as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def unpack(variant, folder):
    for name, content in files(variant).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)


def expected(variant, place):
    """`place` is "folder", "model" or "group"."""
    return json.loads(files(variant)["expected.json"])[place]


def assert_goes_on(variant, place, scores, events):
    """`scores` and `events` are the lines from tick 0 on."""
    release, by_key = expected(variant, place), defaultdict(list)
    for line in scores:
        by_key[line["key"]].append(line)
    assert by_key.keys() == release["verdicts"].keys()
    for key, lines in by_key.items():
        _assert_verdicts_agree(variant, key, lines, release["verdicts"][key])
    assert _pages(events) == _pages(release["events"])
    assert _endings(release["open"], events) == _endings(release["open"], release["events"])


def _assert_verdicts_agree(variant, key, lines, verdicts):
    states, scores, alarms, distances = zip(*verdicts, strict=True)
    judged = [(line.get("state"), line["score"] is None) for line in lines]
    assert judged == [(state, score is None) for state, score in zip(states, scores, strict=True)], key
    ours = {name: np.array([line[name] for line in lines], float) for name in ("score", "alarm", "distance")}
    if variant.startswith("textbook"):
        assert_allclose(ours["distance"], np.array(distances, float), rtol=1e-8, err_msg=key)
    assert np.mean(ours["alarm"] != alarms) <= (0 if variant.startswith("textbook") else MOST_OTHER_ALARMS), key
    gaps = np.abs(ours["score"] - np.array(scores, float))[(ours["alarm"] == 0) & ~np.array(alarms)]
    if (gaps := gaps[np.isfinite(gaps)]).size:
        assert np.median(gaps) <= MOST_SCORE_GAP, key


def _pages(events):
    """One more than the release gave would be a second page, or a lost hold. One fewer would be a fault unseen."""
    firing = [event for event in events if event["status"] == "firing"]
    return sorted((event["key"], event["kind"], [each["name"] for each in event["sensors"][:1]]) for event in firing)


def _endings(opened, events):
    """Each incident that was open ends once, under the id that receivers know, or stays open."""
    ends = [event for event in events if event["status"] == "resolved"]
    return {(old["key"], old["id"]): [end["reason"] for end in ends if end["id"] == old["id"]] for old in opened}
