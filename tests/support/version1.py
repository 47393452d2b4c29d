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

# Where today's method is meant to differ.
MISSED_RAMP = "creeping"
"""Its temperature is 3.5 to 5 standard deviations out from tick 0 on, which the release did not see. It may alarm."""
MISSED_PAGE = ("second-fault", "anomaly", ["temperature"])
"""A real fault from tick 40 on, which the release's `sensors` did not page."""
UNPROJECTED_PAGE = ("joined", "anomaly", ["torque"])
"""A real fault in a late sensor, which has no part in a projected `textbook`'s distance. The release did not page."""
PAGED_IN_EACH_MODE = "missing-in-two-modes"
"""A missing sensor is now one incident of its key, so the later of the release's two is superseded."""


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
    pages, endings = _pages(release["events"]), _endings(release["open"], release["events"])
    if variant.startswith("sensors") and place != "model":
        pages = sorted([*pages, MISSED_PAGE])
    if variant == "textbook-projected":
        pages = sorted([*pages, UNPROJECTED_PAGE])
    endings |= {(PAGED_IN_EACH_MODE, id): ["superseded"] for id in superseded(release["open"])}
    assert _pages(events) == pages
    assert _endings(release["open"], events) == endings


def superseded(opened):
    return [event["id"] for event in opened if event["key"] == PAGED_IN_EACH_MODE][1:]


def _assert_verdicts_agree(variant, key, lines, verdicts):
    states, scores, alarms, distances = zip(*verdicts, strict=True)
    judged = [(line.get("state"), line["score"] is None) for line in lines]
    assert judged == [(state, score is None) for state, score in zip(states, scores, strict=True)], key
    ours = {name: np.array([line[name] for line in lines], float) for name in ("score", "alarm", "distance")}
    if variant.startswith("textbook"):
        assert_allclose(ours["distance"], np.array(distances, float), rtol=1e-8, err_msg=key)
    differs = (
        ours["alarm"] < alarms if key == MISSED_RAMP and variant.startswith("sensors") else ours["alarm"] != alarms
    )
    assert np.mean(differs) <= (0 if variant.startswith("textbook") else MOST_OTHER_ALARMS), key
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
