"""The report's score over time: one lane a key, with its incidents and known faults."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from detector.backtest import wording
from detector.backtest.history import History, Mask, Part
from detector.backtest.lanes import thinned
from detector.backtest.result import Backtest
from detector.backtest.thinning import axis, evenly, line

MOST_LANES = 200
POINTS = 300_000
"""Of all lanes together. A million records of one key keep the highest and lowest score of every seven."""
BANDS = 20_000
"""The most incidents, and the most faults, marked on all lanes together."""
LEAST_POINTS = 100
OVERLAP = 0.5
"""Lanes zoom together if a typical key covers this share of the whole history."""


def timeline(backtest: Backtest, featured: Sequence[int], missed: Sequence[int], detail: float) -> dict[str, Any]:
    """The worst keys come first. Those without a lane share one, so that no spike is lost.

    The keys of the `featured` incidents and of the `missed` faults are the first to get one.
    """
    history = backtest.history
    own = _keys_to_show(backtest, featured, missed)
    groups = [[key] for key in own]
    if others := sorted(set(history.keys) - set(own)):
        groups.append(others)
    lane_of = {key: lane for lane, keys in enumerate(groups) for key in keys}
    incidents, faults = _incidents(backtest, lane_of, featured, detail), _faults(backtest, lane_of, detail)
    misses = _misses(backtest, lane_of, missed)
    counts = np.diff(history.key_starts)
    points = np.array([LEAST_POINTS + int(detail * POINTS * counts[keys].sum() / len(history)) for keys in groups])
    lanes = []
    for lane, (keys, drawn) in enumerate(zip(groups, thinned(history, backtest.run, groups, points), strict=True)):
        name = wording.key(backtest.result, history.key_names[keys[0]]) if len(keys) == 1 else f"{len(keys):,} others"
        scores = _scores(history, keys, *drawn, int(points[lane]))
        lanes.append(
            {"name": name, **scores, "incidents": incidents[lane], "faults": faults[lane], "misses": misses[lane]}
        )
    covered = np.median([lane["range"][1] - lane["range"][0] for lane in lanes])
    whole = axis(history, (history.start, history.end))
    is_shared = covered >= OVERLAP * (whole[1] - whole[0])
    for each in lanes:  # a silence, or a page at a rejected record, can come after the lane's usable records
        each["range"][1] = max([each["range"][1], *(incident["span"][1] for incident in each["incidents"])])
        whole[1] = max(whole[1], each["range"][1])
    return {"lanes": lanes, "range": whole if is_shared else None}


def _keys_to_show(backtest: Backtest, featured: Sequence[int], missed: Sequence[int]) -> list[int]:
    codes = {name: code for code, name in enumerate(backtest.history.key_names)}
    ranked = [codes[machine.key] for machine in backtest.result.machines]
    opened = {backtest.run.incidents[number].first.key for number in featured}
    opened |= {backtest.misses[number].key for number in missed}
    chosen = set(sorted(ranked, key=lambda key: key not in opened)[:MOST_LANES])
    return [key for key in ranked if key in chosen]


def _scores(history: History, keys: list[int], rows: Part, after_gap: Mask | None, points: int) -> dict[str, Any]:
    start, end = history.earliest[keys].min(), history.latest[keys].max()
    points = max(points, len(rows))
    return {
        "range": axis(history, (start, end)),
        "warming": axis(history, (start, min(end, history.first_verdict[keys].min()))),
        **line(history, rows.clock, points, after_gap, score=rows.score.round(2), alarm=rows.alarm),
    }


def _incidents(
    backtest: Backtest, lane_of: dict[int, int], featured: Sequence[int], detail: float
) -> defaultdict[int, list[dict[str, Any]]]:
    history, incidents = backtest.history, backtest.run.incidents
    lanes = defaultdict(list)
    for number in sorted({*featured, *evenly(len(incidents), int(detail * BANDS)).tolist()}):
        incident, false = incidents[number], backtest.result.incidents[number].false_page
        band = {"number": number + 1, "span": axis(history, incident.span), "false": bool(false), "kind": incident.kind}
        lanes[lane_of[incident.first.key]].append(band)
    return lanes


def _misses(
    backtest: Backtest, lane_of: dict[int, int], missed: Sequence[int]
) -> defaultdict[int, list[dict[str, Any]]]:
    lanes, known = defaultdict(list), backtest.truth.known if backtest.truth else []
    for number in missed:
        span = axis(backtest.history, (known[number].fault.start, known[number].fault.end))
        lanes[lane_of[backtest.misses[number].key]].append({"number": number + 1, "span": span})
    return lanes


def _faults(backtest: Backtest, lane_of: dict[int, int], detail: float) -> defaultdict[int, list[list[float]]]:
    lanes: defaultdict[int, list[list[float]]] = defaultdict(list)
    if truth := backtest.truth:
        marks = [(fault, lane) for fault, keys, _ in truth.known for lane in {lane_of[k] for k in keys}]
        for place in evenly(len(marks), int(detail * BANDS)):
            fault, lane = marks[place]
            lanes[lane].append(axis(backtest.history, (fault.start, fault.end)))
    return lanes
