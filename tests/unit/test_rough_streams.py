"""Seeded streams with every kind of trouble at once. Whatever they hold, a few things must be true."""

import itertools
import os
import re
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from detector.model.actions import Command, Silence
from detector.model.results import RowState
from detector.model.settings import SensorRule
from detector.state import models
from tests.support.engine import engine, rows

SEEDS = int(os.environ.get("SEEDS", 45))
COUNT = 3000


def troubled_table(rng, width):
    table = rng.normal(size=(COUNT, width)) @ (np.eye(width) + rng.normal(size=(width, width)) * rng.choice([0, 1]))
    for _ in range(rng.integers(4, 25)):
        start = rng.choice([0, rng.integers(COUNT)], p=[0.2, 0.8])
        span, j = slice(start, start + rng.choice([1, 5, 60, 400, COUNT])), rng.integers(width)
        column = table[span, j]
        table[span, j] = [
            np.nan,
            0.0,
            column + rng.choice([5, 50, 1e6]),
            column * rng.choice([1e-9, 30]),
            column.round(),
            column.cumsum(),
            table[span, 0] + table[span, -1],
            rng.choice([-9999, 1e30, 1e149, 1e308, 5e-324, np.inf]),
        ][rng.integers(8)]
    table[rng.random(table.shape) < rng.choice([0, 0.01, 0.3])] = np.nan
    return table * 10.0 ** rng.integers(-6, 7, width)


def scenario(seed):
    rng = np.random.default_rng(seed)
    width = int(rng.choice([1, 2, 3, 8, 9, 20]))
    names = [f"s{j}" for j in range(width)]
    settings = {
        "profile": ("sensors", "independent", "textbook")[seed % 3],
        "project": [None, None, 2, "auto"][rng.integers(4)],
        "warmup": int(rng.choice([1, 30, 200])),
        "rules": {"s1": SensorRule(direction="up", min_change=1.0)} if rng.random() < 0.3 else {},
    }
    if seed % 2:
        settings["inputs"] = ("s0",)
        settings["rules"] |= {"s2": SensorRule(wraps=3.0)}
    with np.errstate(all="ignore"):
        table = troubled_table(rng, width)
    columns = {
        "seconds": np.cumsum(rng.choice([1, 0, 500, -3], COUNT, p=[0.97, 0.02, 0.005, 0.005])) * rng.choice([1, 3600]),
        "keys": rng.choice(["a", "b"], COUNT, p=[0.8, 0.2]).tolist(),
        "modes": np.where(np.arange(COUNT) // 700 % 2, "x", "").tolist() if rng.random() < 0.3 else [""] * COUNT,
    }
    actions = {int(rng.integers(COUNT)): Silence(1e4)}
    for row in rng.integers(COUNT, size=6).tolist():
        verb = ("accept", "accept", "hold", "resume", "resume", "reset")[rng.integers(6)]
        actions[row] = Command(verb=verb, key=str(rng.choice(["a", "*"])), sensor=rng.choice([None, *names[:2]]))
    return settings, names, table, columns, actions


def play(seed, cuts, restoring):
    settings, names, table, columns, actions = scenario(seed)
    detector, events, batches = engine(**settings), [], []
    bounds = sorted({0, COUNT, *actions, *cuts})
    for start, end in itertools.pairwise(bounds):
        if start in actions:
            events += detector.apply(actions[start])
        batch = rows(table[start:end], start, names, **{name: column[start:end] for name, column in columns.items()})
        batches.append(detector.process(batch, blame=True))
        events += batches[-1].events
        if restoring:
            entries, detector = models.snapshot(detector), engine(**settings)
            models.restore(detector, entries)
    fields = ("state", "score", "distance", "p_value", "alarm")
    return {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in fields}, events, detector


@pytest.mark.parametrize("seed", range(SEEDS))
def test_verdicts_are_numbers_incidents_have_a_life_and_nothing_depends_on_batches(seed):
    verdicts, events, detector = play(seed, [], restoring=False)
    scored = verdicts["state"] == RowState.SCORED
    for name, (low, high) in {"score": (-40, 1e6), "distance": (0, 1e6), "p_value": (0, 1)}.items():
        assert ((low <= verdicts[name][scored]) & (verdicts[name][scored] <= high)).all(), name
        assert np.isnan(verdicts[name][~scored]).all()

    lives = {}
    for event in events:
        lives.setdefault(event.id, []).append(event)
        assert all(0 <= sensor.share <= 1 for sensor in event.sensors)
    for life in lives.values():
        steps = " ".join(event.status for event in life)
        assert re.fullmatch("firing( adopted)?( escalated( adopted)?){0,3}( resolved)?", steps)
        assert len({tuple(sensor.name for sensor in event.sensors[:1]) for event in life}) == 1
    assert {event.id for event in detector.incidents()} == {id for id, life in lives.items() if not life[-1].reason}

    again, events_again, _ = play(seed, np.random.default_rng(seed).integers(COUNT, size=25).tolist(), restoring=True)
    for name, column in verdicts.items():
        assert_array_equal(again[name], column, name)
    assert msgspec.json.encode(events_again) == msgspec.json.encode(events)


@pytest.mark.parametrize("seed", range(0, SEEDS, 5))
def test_scoring_alone_changes_nothing_that_is_saved_and_agrees_with_learning(seed):
    settings, names, table, columns, _ = scenario(seed)
    detector = engine(**settings)
    for start in range(0, COUNT, 100):
        one, rest = (
            rows(table[part], part.start, names, **{name: column[part] for name, column in columns.items()})
            for part in (slice(start, start + 1), slice(start + 1, start + 100))
        )
        before = models.snapshot(detector)
        peeked = detector.process(one, blame=True, expected=True, learn=False)
        detector.process(rest, learn=False)
        assert models.snapshot(detector) == before
        learned = detector.process(one)
        if learned.state[0] == peeked.state[0] == RowState.SCORED:
            assert learned.score[0] == peeked.score[0]
        detector.process(rest)


def test_no_stream_takes_the_kernel_outside_its_tables():
    """The same streams again, with every access checked. The second script shows that the check can fail."""
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1"}
    every = "from tests.unit.test_rough_streams import *\nfor seed in range(SEEDS): play(seed, [700], restoring=True)"
    done = subprocess.run([sys.executable, "-c", every], env=checked, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    short = "from tests.support.engine import *\nbatch = rows(healthy(9)); batch.start += 1; engine().process(batch)"
    done = subprocess.run([sys.executable, "-c", short], env=checked, capture_output=True, text=True)
    assert "IndexError: out of bounds" in done.stderr
