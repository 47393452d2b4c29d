"""What simpler or better-known methods make of the same rows, each with the same warm-up and one model a key."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import NormalDist

import msgspec
import numpy as np

from detector.backtest.groups import Ranks, found_in, spanned
from detector.backtest.history import History, Mask, Part
from detector.backtest.replay import Incident, Run, replay
from detector.backtest.tape import Tape
from detector.errors import UsageError
from detector.model.engine.sizing import warmup_for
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
TREES_AT_ONCE = 50
"""Models in one pass through the history. Each takes megabytes."""


def textbook(history: History, settings: ModelSettings) -> Run:
    """The plain Mahalanobis method, with the engine's incidents."""
    return replay(history, msgspec.structs.replace(settings, profile="textbook", lower_tail=False))


def limits(history: History, settings: ModelSettings) -> Run:
    """A fixed band for each sensor, from the warm-up, as wide as `alpha` allows for all sensors together."""
    readings = Readings(history, settings)
    cells, mean, spread = readings.of_the_warm_up()
    varying = np.bincount(cells // readings.sensors, spread > 0, len(history.key_names) * history.modes)
    counts, of_model = np.unique(np.maximum(varying, 1), return_inverse=True)
    limit = np.array([-NormalDist().inv_cdf(settings.alpha / (2 * count)) for count in counts])[of_model]
    tape = Tape()
    for part, rows, cell, values in readings.parts():
        known, at = found_in(cells, cell)
        score = np.where(_is_on(part), 0.0, np.nan)
        with np.errstate(all="ignore"):  # sensors that are constant
            np.maximum.at(score, rows[known], np.nan_to_num(np.abs(values[known] - mean[at]) / spread[at]))
        tape.append({"score": score, "alarm": (score > limit[history.model_of(part)]) & part.judged})
    return _paging(history, tape)


def trees(history: History, settings: ModelSettings) -> Run:
    """river's HalfSpaceTrees behind its MinMaxScaler."""
    readings, tape = Readings(history, settings), Tape()
    warming, judged = np.zeros((2, len(history.key_names) * history.modes), np.int64)
    for part in history.parts(*readings.states):
        np.add.at(warming, history.model_of(part), _is_on(part) & ~part.judged)
        np.add.at(judged, history.model_of(part), part.judged)
        tape.append({"score": np.full(len(part), np.nan), "alarm": np.zeros(len(part), np.bool_)})
    models = np.flatnonzero(judged)
    for first in range(0, len(models), TREES_AT_ONCE):
        own = models[first : first + TREES_AT_ONCE]
        forests = {model: Forest(int(warming[model]), settings.seed) for model in own.tolist()}
        earlier, tape = tape, Tape()
        for part, rows, cell, values in readings.parts(earlier):
            model = history.model_of(part)
            for row in np.flatnonzero(_is_on(part) & np.isin(model, own)).tolist():
                start, stop = rows.searchsorted([row, row + 1])
                record = dict(
                    zip((cell[start:stop] % readings.sensors).tolist(), values[start:stop].tolist(), strict=True)
                )
                part.score[row], part.alarm[row] = forests[model[row]].take(record)
            tape.append({"score": part.score, "alarm": part.alarm & part.judged})
    return _paging(history, tape)


METHODS = {"textbook": textbook, "limits": limits, "trees": trees}


def named(text: str) -> list[str]:
    """The methods in a list with commas."""
    names = [name.strip() for name in text.split(",") if name.strip() != "none"]
    if unknown := [name for name in names if name not in METHODS]:
        raise UsageError(f"--baselines takes {', '.join(METHODS)} or none, not {unknown[0]!r}")
    return names


class Rule:
    """When an alert rule on one model's alarms would page."""

    def __init__(self) -> None:
        self._latest, self._in_a_row, self._is_armed = -1, 0, True

    def take(self, rank: int) -> bool:
        """Note an alarm at the model's record of this number, and say whether it pages."""
        quiet, self._latest = rank - self._latest - 1, rank
        self._in_a_row = 1 if quiet else self._in_a_row + 1
        self._is_armed |= quiet >= REARM_AFTER
        pages = self._is_armed and self._in_a_row == PAGE_AFTER
        self._is_armed &= not pages
        return pages


class Readings:
    """A history's values in the long form. A cell is a number for one sensor of one model."""

    def __init__(self, history: History, settings: ModelSettings) -> None:
        self._history = history
        self.states = [_with_warm_up(history, settings)] if history.fitted else []
        """A tape to replace the rows' states, if saved models spared the detector its warm-up."""
        codes = {name: code for code, name in enumerate(sorted(history.sensor_names))}
        self.sensors = max(1, len(codes))
        self._widths = np.array([len(names) for names in history.layouts], np.int64)
        self._firsts = self._widths.cumsum() - self._widths
        self._codes = np.array([codes[name] for names in history.layouts for name in names], np.int64)

    def parts(self, *beside: Tape, warm_up: bool = False) -> Iterator[tuple[Part, Ints, Ints, Floats]]:
        """Each part, with the row, cell and value of each reading that was taken while the machine was on."""
        history = self._history
        for part in history.parts(*self.states, *beside):
            rows = np.flatnonzero(_is_on(part) & ~(part.judged & warm_up))
            widths, firsts = self._widths[part.layout[rows]], self._firsts[part.layout[rows]]
            values = history.values_at(part.address[rows], widths)
            cells = (
                np.repeat(history.model_of(part)[rows] * self.sensors, widths)
                + self._codes[spanned(firsts, firsts + widths)]
            )
            known = np.isfinite(values)
            yield part, np.repeat(rows, widths)[known], cells[known], values[known]

    def of_the_warm_up(self) -> tuple[Ints, Floats, Floats]:
        """The cells in order, and the mean and deviation of each over the rows that were not judged."""
        cells, firsts, sums = np.zeros(0, np.int64), np.zeros(0), np.zeros((3, 0))
        with np.errstate(all="ignore"):
            for _, _, cell, values in self.parts(warm_up=True):
                met, rows = np.unique(cell, return_index=True)
                if len(new := np.delete(rows, found_in(cells, met)[0])):
                    at = cells.searchsorted(cell[new])
                    cells, firsts = np.insert(cells, at, cell[new]), np.insert(firsts, at, values[new])
                    sums = np.insert(sums, at, 0.0, axis=1)
                at = cells.searchsorted(cell)
                for power in range(3):  # about each cell's first value, so that a high level costs no digits
                    np.add.at(sums[power], at, (values - firsts[at]) ** power)
            mean, square = sums[1:] / sums[0]
            return cells, firsts + mean, np.sqrt(square - mean**2)


class Forest:
    """HalfSpaceTrees for one model."""

    def __init__(self, warm_up: int, seed: int) -> None:
        from river import anomaly, preprocessing, stats

        self._window, self._records = max(1, min(TREES_WINDOW, warm_up // 2)), 0
        self._scaler, self._threshold = preprocessing.MinMaxScaler(), stats.Quantile(TREES_QUANTILE)
        self._trees = anomaly.HalfSpaceTrees(window_size=self._window, seed=seed)

    def take(self, record: dict[int, float]) -> tuple[float, bool]:
        """Score a record and learn it. Gives the score and the alarm."""
        score, alarm, self._records = 0.0, False, self._records + 1
        if record:
            self._scaler.learn_one(record)
            record = self._scaler.transform_one(record)
            if self._records > self._window:
                score = self._trees.score_one(record)
                alarm = score > (self._threshold.get() or math.inf)
                self._threshold.update(score)
            self._trees.learn_one(record)
        return score, alarm


def _is_on(part: Part) -> Mask:
    return part.kept & (part.state != RowState.OFF)


def _with_warm_up(history: History, settings: ModelSettings) -> Tape:
    """The rows' states, with each model's first rows as a warm-up."""
    tape, ranks, length = Tape(), Ranks(), warmup_for(settings, max(map(len, history.layouts)))
    for part in history.parts():
        on, state = np.flatnonzero(_is_on(part)), part.state.copy()
        state[on[ranks.take(history.model_of(part)[on]) < length]] = RowState.WARMING
        tape.append({"state": state})
    return tape


def _paging(history: History, verdicts: Tape) -> Run:
    run, ranks, rules = Run(verdicts), Ranks(), defaultdict[int, Rule](Rule)
    for part in history.parts(verdicts):
        part = part[_is_on(part)]
        model, alarms = history.model_of(part), np.flatnonzero(part.alarm)
        for row, own, rank in zip(
            alarms.tolist(), model[alarms].tolist(), ranks.take(model)[alarms].tolist(), strict=True
        ):
            if rules[own].take(rank):
                run.incidents.append(Incident(point := part.point(row), point, point.clock))
    return run
