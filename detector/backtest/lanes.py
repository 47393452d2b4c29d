"""Chooses the rows of each lane of the timeline in one pass, so that no spike and no long gap is lost."""

from collections.abc import Sequence

import numpy as np

from detector.backtest.groups import Ranks, Steps
from detector.backtest.history import History, Mask, Part
from detector.backtest.replay import Run
from detector.backtest.thinning import GAP_STEPS, most_gaps
from detector.model.rows import Ints


def thinned(history: History, run: Run, lanes: Sequence[Sequence[int]], points: Ints) -> list[tuple[Part, Mask | None]]:
    """For each lane of keys: its rows, and which follow a gap, or None if their clocks will have to tell.

    A lane's rows are cut into stretches, and those with the lowest and the highest score of each are kept.
    """
    lane_of, counts = np.zeros(len(history.key_names), np.int64), np.diff(history.key_starts)
    for lane, keys in enumerate(lanes):
        lane_of[keys] = lane
    rows, is_shared = np.bincount(lane_of, counts).astype(np.int64), np.array([len(keys) > 1 for keys in lanes])
    size = np.where(rows <= points, 1, -(-rows // np.maximum(points // 2, 1)))
    firsts = np.append(0, np.cumsum(-(-rows // size)))
    best, places = np.full((2, firsts[-1]), -np.inf), np.full((2, firsts[-1]), -1)
    usual, gaps = np.zeros(firsts[-1], np.int64), np.zeros((3, 0), np.int64)
    ranks, steps = Ranks(), Steps(len(history.key_names))
    for part in history.parts(run.verdicts):
        # A row with no score breaks the line, so a lane of several keys takes only their judged rows.
        part = part[np.where(is_shared[lane_of[part.key]], part.judged, part.kept)]
        of_row, step = lane_of[part.key], steps.take(part.key, part.clock)
        stretch = firsts[of_row] + ranks.take(of_row) // size[of_row]
        usual[stretch] = step
        for side, score in enumerate((-part.score, part.score)):
            score = np.nan_to_num(score, nan=-np.inf)
            np.maximum.at(best[side], stretch, score)
            wins = score == best[side][stretch]
            places[side][stretch[wins]] = part.place[wins]
        gaps = _longest(np.hstack([gaps, [of_row, step, part.place]]), [most_gaps(each) for each in points])

    chosen, breaks = [], []
    for lane, keys in enumerate(lanes):
        own, step = places[:, firsts[lane] : firsts[lane + 1]], usual[firsts[lane] : firsts[lane + 1]]
        limit = GAP_STEPS * np.median(step[step > 0]) if (step > 0).any() else np.inf
        breaks.append(gaps[2, (gaps[0] == lane) & (gaps[1] > limit) & ~is_shared[lane]])
        ends = history.key_starts[keys[0] : keys[0] + 2] - [0, 1] if len(keys) == 1 else own[0, :0]
        chosen.append(np.unique(np.r_[own[own >= 0], ends, breaks[-1], breaks[-1] - 1]))
    found = history.gather(np.concatenate(chosen), run.verdicts)
    parts = [found[lane_of[found.key] == lane] for lane in range(len(lanes))]
    return [
        (part, None if is_shared[lane] or size[lane] == 1 else np.isin(part.place, breaks[lane]))
        for lane, part in enumerate(parts)
    ]


def _longest(gaps: Ints, most: Sequence[int]) -> Ints:
    """Of columns of a lane, a step and a place, those with each lane's longest steps."""
    gaps = gaps[:, np.argsort(-gaps[1], kind="stable")]
    return gaps[:, Ranks().take(gaps[0]) < np.array(most)[gaps[0]]]
