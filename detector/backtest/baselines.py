"""What simpler or better-known methods make of the same rows, each with the same warm-up and one model a key."""

import math
import warnings
from collections.abc import Callable, Iterator
from statistics import NormalDist

import msgspec
import numpy as np

from detector.backtest.history import History, Mask
from detector.backtest.replay import Incident, Run, replay
from detector.errors import UsageError
from detector.model.results import RowState
from detector.model.rows import Floats, Ints
from detector.model.settings import ModelSettings

PAGE_AFTER, REARM_AFTER = 3, 20
"""A method that has no incidents of its own pages at this many alarms in a row, and again only after this many
quiet records, as an alert rule would. Paging at every alarm would make it look worse than it is."""

TREES_WINDOW = 250
"""river's default. It is halved to fit twice into a shorter warm-up."""
TREES_QUANTILE = 0.95
"""river's own example alarms above this quantile of the scores so far."""

Scorer = Callable[[Floats, Mask, ModelSettings], tuple[Floats, Mask]]


def textbook(history: History, settings: ModelSettings) -> Run:
    """The plain Mahalanobis method, with the engine's incidents."""
    return replay(history, msgspec.structs.replace(settings, profile="textbook", lower_tail=False))


def limits(history: History, settings: ModelSettings) -> Run:
    """A fixed band for each sensor, from the warm-up, as wide as `alpha` allows for all sensors together."""
    return _by_model(history, settings, _outside_limits)


def trees(history: History, settings: ModelSettings) -> Run:
    """river's HalfSpaceTrees behind its MinMaxScaler."""
    return _by_model(history, settings, _half_space_trees)


METHODS = {"textbook": textbook, "limits": limits, "trees": trees}


def named(text: str) -> list[str]:
    """The methods in a list with commas."""
    names = [name.strip() for name in text.split(",") if name.strip() != "none"]
    if unknown := [name for name in names if name not in METHODS]:
        raise UsageError(f"--baselines takes {', '.join(METHODS)} or none, not {unknown[0]!r}")
    return names


def debounce(alarm: Mask) -> list[int]:
    """The places at which an alert rule would page."""
    edges = np.flatnonzero(np.diff(alarm, prepend=False, append=False)).tolist()
    pages, armed, quiet_since = [], True, 0
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        armed = armed or start - quiet_since >= REARM_AFTER
        if armed and stop - start >= PAGE_AFTER:
            pages.append(start + PAGE_AFTER - 1)
            armed = False
        quiet_since = stop
    return pages


def _by_model(history: History, settings: ModelSettings, scorer: Scorer) -> Run:
    run = Run(np.full(len(history), np.nan), np.zeros(len(history), bool))
    for rows in _models(history):
        judged = history.judged[rows]
        if judged.any():
            table = history.readings.table(rows, history.readings.sensors(rows))
            score, alarm = scorer(table, ~judged, settings)
            run.score[rows], run.alarm[rows] = score, alarm & judged
            run.incidents += [Incident(int(rows[place])) for place in debounce(run.alarm[rows])]
    run.incidents.sort(key=lambda incident: incident.row)
    return run


def _models(history: History) -> Iterator[Ints]:
    """The rows of each key in each mode, while it was on."""
    for rows in map(history.rows_of, history.keys):
        on = rows[history.state[rows] != RowState.OFF]
        yield from (on[history.mode.code[on] == mode] for mode in np.unique(history.mode.code[on]))


def _outside_limits(table: Floats, warming: Mask, settings: ModelSettings) -> tuple[Floats, Mask]:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):  # sensors that are absent or constant
        spread = np.nanstd(table[warming], axis=0)
        score = np.nan_to_num(np.abs(table - np.nanmean(table[warming], axis=0)) / spread).max(axis=1)
    return score, score > -NormalDist().inv_cdf(settings.alpha / (2 * max(int(np.sum(spread > 0)), 1)))


def _half_space_trees(table: Floats, warming: Mask, settings: ModelSettings) -> tuple[Floats, Mask]:
    from river import anomaly, preprocessing, stats

    window = max(1, min(TREES_WINDOW, int(warming.sum()) // 2))
    scaler, threshold = preprocessing.MinMaxScaler(), stats.Quantile(TREES_QUANTILE)
    forest = anomaly.HalfSpaceTrees(window_size=window, seed=settings.seed)
    score, alarm = np.zeros(len(table)), np.zeros(len(table), bool)
    for place, values in enumerate(table):
        record = {sensor: value for sensor, value in enumerate(values.tolist()) if not math.isnan(value)}
        if not record:
            continue
        scaler.learn_one(record)
        record = scaler.transform_one(record)
        if place >= window:
            score[place] = forest.score_one(record)
            alarm[place] = score[place] > (threshold.get() or math.inf)
            threshold.update(score[place])
        forest.learn_one(record)
    return score, alarm
