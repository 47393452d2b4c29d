"""The report's score over time: one lane a key, with its incidents and known faults."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.backtest import wording
from detector.backtest.result import Backtest, span
from detector.backtest.thinning import axis, evenly, line
from detector.model.rows import Ints

MOST_LANES = 200
POINTS = 300_000
"""Of all lanes together. A million records of one key keep the highest and lowest score of every seven."""
BANDS = 20_000
"""The most incidents, and the most faults, marked on all lanes together."""
LEAST_POINTS = 100
OVERLAP = 0.5
"""Lanes zoom together if a typical key covers this share of the whole history."""


def timeline(backtest: Backtest, featured: Sequence[int], detail: float) -> dict[str, Any]:
    """Keys without a lane share one, so that no spike is lost. `featured` incidents' keys are the first to get one."""
    history = backtest.history
    own = _keys_to_show(backtest, featured)
    groups = [[key] for key in own]
    if others := sorted(set(history.keys) - set(own)):
        groups.append(others)
    lane_of = {key: lane for lane, keys in enumerate(groups) for key in keys}
    incidents, faults = _incidents(backtest, lane_of, featured, detail), _faults(backtest, lane_of, detail)
    lanes = []
    for lane, keys in enumerate(groups):
        rows = np.concatenate([history.rows_of(key) for key in keys])
        name = wording.key(backtest.result, history.key.texts[keys[0]]) if len(keys) == 1 else f"{len(keys):,} others"
        points = LEAST_POINTS + int(detail * POINTS * len(rows) / len(history))
        lanes.append(
            {"name": name, **_scores(backtest, rows, points), "incidents": incidents[lane], "faults": faults[lane]}
        )
    covered = np.median([lane["range"][1] - lane["range"][0] for lane in lanes])
    whole = axis(history, (history.start, history.end))
    return {"lanes": lanes, "range": whole if covered >= OVERLAP * (whole[1] - whole[0]) else None}


def _keys_to_show(backtest: Backtest, featured: Sequence[int]) -> list[int]:
    """In the order of the history if all fit on one screen's worth of choices, and else the eventful ones first."""
    history, incidents = backtest.history, backtest.run.incidents
    if len(history.keys) <= MOST_LANES:
        return history.keys
    highest = np.full(len(history.key.texts), -np.inf)
    np.fmax.at(highest, history.key.code, backtest.run.score)
    paged = {int(history.key.code[incidents[number].row]) for number in featured}
    return sorted(history.keys, key=lambda key: (key not in paged, -highest[key]))[:MOST_LANES]


def _scores(backtest: Backtest, rows: Ints, points: int) -> dict[str, Any]:
    history, run = backtest.history, backtest.run
    clock = history.clock[rows]
    judged = rows[history.judged[rows]]
    first_verdict = history.clock[judged].min() if len(judged) else clock.max()
    if history.key.code[rows[0]] != history.key.code[rows[-1]]:  # one key's warm-up must not break the others' line
        rows = judged
    return {
        "range": axis(history, (clock.min(), clock.max())),
        "warming": axis(history, (clock.min(), first_verdict)),
        **line(history, history.clock[rows], points, score=run.score[rows].round(2), alarm=run.alarm[rows]),
    }


def _incidents(
    backtest: Backtest, lane_of: dict[int, int], featured: Sequence[int], detail: float
) -> defaultdict[int, list[dict[str, Any]]]:
    history, incidents = backtest.history, backtest.run.incidents
    lanes = defaultdict(list)
    for number in sorted({*featured, *evenly(len(incidents), int(detail * BANDS)).tolist()}):
        incident, false = incidents[number], backtest.result.incidents[number].false_page
        band = {"number": number + 1, "span": axis(history, span(history, incident)), "false": bool(false)}
        lanes[lane_of[history.key.code[incident.row]]].append(band)
    return lanes


def _faults(backtest: Backtest, lane_of: dict[int, int], detail: float) -> defaultdict[int, list[list[float]]]:
    lanes: defaultdict[int, list[list[float]]] = defaultdict(list)
    if truth := backtest.truth:
        marks = [
            (fault, lane)
            for fault, keys in zip(truth.faults, truth.keys, strict=True)
            for lane in {lane_of[k] for k in keys}
        ]
        for place in evenly(len(marks), int(detail * BANDS)):
            fault, lane = marks[place]
            lanes[lane].append(axis(backtest.history, (fault.start, fault.end)))
    return lanes
