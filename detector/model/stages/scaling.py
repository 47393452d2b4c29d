"""How sensors get a centre and a scale that one wild reading cannot spoil, and with them their values.

A model's first records are kept aside, measured and then learned. A sensor that comes later has a trial of its own,
and so has one whose new level an operator accepts.
"""

from math import nan, sqrt

from detector.model.maths.triangle import clear, padded
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Count, Flag, Record, Small, Table, Vector, cache, learned, live
from detector.model.runtime.simd import LANES, every, lanes, unpadded
from detector.model.stages.work import Work

LARGEST_VALUE = 1e15
"""A value beyond this many scales is cut to it, so that its square fits a single-precision number."""
SETTLED = 2
"""A sensor that was constant takes the smaller of its first two changes as its scale, since one may be wild."""
STARTED = 0.2
"""It was stopped, and has started, if those two changes differ by less than this share."""
UNSCALED = 3
"""In place of `changes`, for `textbook`, whose values are the readings themselves less the centre."""
WILD = 10.0
"""An early reading is left out if it is this many times further from the median than the third furthest."""
TRIAL, SHORTEST_TRIAL = 100, 10
"""Readings, or the warm-up if that is shorter, from which a late sensor's mean and variance are taken."""
ACCEPTING = 20
"""Records over which an accepted sensor's new normal is measured."""
RESTARTS = 4
"""The most times that this measuring restarts, at a wild reading or the return from one. More jumps are noise."""
REFINING = 600
"""Further records over which that is improved, where the slow charts would otherwise see its error as a drift."""


class Trial(Record):
    """A sensor's own moments, while it joins the model or takes a new normal."""

    mean: float
    scatter: float
    own_mean: float  # of an accepted sensor's values, beside those of its misses; or of a late sensor's predictions
    own_scatter: float
    count: Small  # it goes on after a sensor has joined, while that is young
    accepting: Flag  # and one more for each time that its measuring has begun again
    refining: Small  # records for which an accepted level is still improved, though it is judged again


class Scaling(Record):
    plain: Flag = cache()  # every sensor is in the model, with a settled scale
    first_rows: Count = cache()  # records to keep aside before anything is learned, or 0 once that is done
    centre: Vector = learned("width")
    scale: Vector = learned("width")
    active: Table[Flag] = learned("width")  # the sensor is in the model
    awaited: Table[Flag] = live("width")  # it was reset, so it is missed even before it is in the model again
    changes: Table[Flag] = learned("width")  # how often it has left its centre, counted until its scale is settled
    trials: Table[Trial] = live("width")
    early: Vector = live("first_rows", "width")


@inlined
def score_plain(work: Work, scaling: Scaling, width: int, largest: float) -> bool:
    """Take the row as it came, in one sweep. False if some reading needs more care."""
    plain = True
    for i in lanes(width):
        reading = unpadded(work.given, i, width)
        work.value[i] = value = (reading - scaling.centre[i]) / scaling.scale[i]
        work.placed[i] = reading
        plain &= every((abs(value) < LARGEST_VALUE) & (abs(reading) <= largest))
    work.reading, work.scale, work.present, work.absent.count = work.placed, scaling.scale, width, 0
    return plain


@compiled
def value_of(scaling: Scaling, j: int, reading: float, scale: float) -> float:
    value = (reading - scaling.centre[j]) / scale
    return value if scaling.changes[j] == UNSCALED else min(max(value, -LARGEST_VALUE), LARGEST_VALUE)


@compiled
def score(work: Work, scaling: Scaling) -> None:
    """Fill in the values, with NaN for the sensors that are not judged, and list those of them that the model has."""
    absent, work.scale = work.absent, work.scales
    work.present = absent.count = 0
    clear(work.value + (padded(work.width) - LANES), 1)
    for j in range(work.width):
        reading, changes, scale = work.reading[j], scaling.changes[j], scaling.scale[j]
        judged = reading == reading and scaling.active[j] and not scaling.trials[j].accepting
        change = abs(reading - scaling.centre[j])
        if judged and changes < SETTLED and change:
            scale = min(scale, change) if changes else change
        work.scales[j], work.value[j] = scale, value_of(scaling, j, reading, scale) if judged else nan
        if judged:
            work.present += 1
        elif scaling.active[j]:
            absent.index[absent.count] = j
            absent.count += 1


@compiled
def learn(work: Work, scaling: Scaling) -> None:
    scaling.plain = work.present == work.width
    for j in range(work.width):
        if scaling.changes[j] < SETTLED and abs(work.value[j]) > 0:
            scaling.scale[j] = work.scale[j]
            scaling.changes[j] += 1
        scaling.plain &= scaling.changes[j] >= SETTLED and not (scaling.trials[j].refining or scaling.trials[j].count)


@compiled
def has_started(work: Work, scaling: Scaling, j: int) -> bool:
    """Whether a sensor that was constant is now varying about a level far from there, as when its machine starts."""
    apart = abs(abs(work.reading[j] - scaling.centre[j]) - scaling.scale[j])
    return scaling.changes[j] == 1 and 0 < apart < STARTED * scaling.scale[j]


@compiled
def keep(work: Work, scaling: Scaling, row: int) -> None:
    for j in range(work.width):
        scaling.early[row * padded(work.width) + j] = work.reading[j]


@compiled
def _sort_column(work: Work, scaling: Scaling, j: int, centre: float, distances: bool) -> int:
    """Sort a sensor's early readings, or their distances from `centre`, and count them."""
    count = 0
    for i in range(scaling.first_rows):
        x = scaling.early[i * padded(work.width) + j]
        if x == x:
            x, at = abs(x - centre) if distances else x, count
            while at and work.sorted[at - 1] > x:
                work.sorted[at] = work.sorted[at - 1]
                at -= 1
            work.sorted[at] = x
            count += 1
    return count


@compiled
def _leave_out_beyond(work: Work, scaling: Scaling, j: int, centre: float, limit: float) -> None:
    for i in range(scaling.first_rows):
        if abs(scaling.early[i * padded(work.width) + j] - centre) > limit:
            scaling.early[i * padded(work.width) + j] = nan


@compiled
def _leave_out_sentinels(work: Work, scaling: Scaling, j: int) -> None:
    """Of a sensor that mostly varies, equal readings count once, so that a wild one is wild however often it comes.

    The limit reaches at least to 0, which is how a pump that is off reads.
    """
    count, ordered = 0, work.sorted
    for i in range(_sort_column(work, scaling, j, 0.0, False)):
        if not count or ordered[i] > ordered[count - 1]:
            ordered[count], count = ordered[i], count + 1
    if 2 * count >= scaling.first_rows:
        centre = ordered[count >> 1]
        _leave_out_beyond(work, scaling, j, centre, max(WILD * (ordered[count - 2] - ordered[1]), abs(centre)))


@compiled
def _measure(work: Work, scaling: Scaling, j: int, unscaled: bool) -> None:
    if work.series:
        _leave_out_sentinels(work, scaling, j)
    count = _sort_column(work, scaling, j, 0.0, False)
    if 2 * count < (1 if unscaled else scaling.first_rows):
        return
    scaling.active[j], scaling.centre[j] = True, work.sorted[count >> 1]
    if unscaled:
        scaling.changes[j] = UNSCALED
        return
    _sort_column(work, scaling, j, scaling.centre[j], True)
    limit = WILD * work.sorted[max(count - 3, count >> 1)]
    while work.sorted[count - 1] > limit:
        count -= 1
    if limit > 0:
        furthest, squares = work.sorted[count - 1], 0.0
        for i in range(count):
            squares += (work.sorted[i] / furthest) ** 2
        scaling.scale[j], scaling.changes[j] = furthest * sqrt(squares / count), SETTLED
    _leave_out_beyond(work, scaling, j, scaling.centre[j], limit)


@compiled
def recall(work: Work, scaling: Scaling, row: int) -> bool:
    """Take up an early row, with the centre for whatever it lacks, and say whether it was complete."""
    complete, work.reading, work.scale = True, scaling.early + row * padded(work.width), scaling.scale
    clear(work.value, work.width)
    for j in range(work.width):
        reading = work.reading[j]
        value = value_of(scaling, j, reading, scaling.scale[j]) if reading == reading else 0.0
        work.value[j] = value if scaling.active[j] else nan
        complete &= reading == reading or not scaling.active[j]
    work.present, work.absent.count = work.width, 0
    return complete


@compiled
def measure(work: Work, scaling: Scaling, unscaled: bool) -> bool:
    """Give the sensors their centres and scales. Say whether most early rows are complete, so that the rest can go."""
    for j in range(work.width):
        _measure(work, scaling, j, unscaled)
    complete = 0
    for row in range(scaling.first_rows):
        complete += recall(work, scaling, row)
    return 2 * complete >= scaling.first_rows or unscaled


@compiled
def _added(mean: float, scatter: float, x: float, count: int) -> tuple[float, float]:
    """Welford's update, for a trial's `count`-th reading."""
    if count == 1:
        return x, 0.0
    moved = mean + (x - mean) / count
    return moved, scatter + (x - mean) * (x - moved)


@compiled
def try_out(scaling: Scaling, j: int, reading: float, guess: float, warmup: int) -> bool:
    """Take a reading of a late sensor, and say whether it now has a centre and a scale.

    The trial's first quarter only sets limits for the rest. A wild reading is then either forgotten or cut.
    """
    trial, length = scaling.trials[j], max(min(TRIAL, warmup), SHORTEST_TRIAL)
    first, reach = length >> 2, WILD * scaling.scale[j]
    trial.count += 1
    count = trial.count if trial.count <= first else trial.count - first
    if trial.count > first and scaling.changes[j]:
        reading = min(max(reading, scaling.centre[j] - reach), scaling.centre[j] + reach)
    trial.mean, trial.scatter = _added(trial.mean, trial.scatter, reading, count)
    trial.own_mean, trial.own_scatter = _added(trial.own_mean, trial.own_scatter, guess, count)
    if trial.count != first and trial.count < length:
        return False
    spread = sqrt(trial.scatter / max(count - 1, 1))
    scaling.centre[j] = trial.mean
    scaling.scale[j], scaling.changes[j] = (spread, SETTLED) if spread > 0 else (1.0, 0)
    scaling.active[j] = trial.count >= length
    return scaling.active[j] != 0


@compiled
def accept(scaling: Scaling, j: int, value: float, miss: float, usual: float) -> float:
    """Take an accepted sensor's value and miss. At the end, move its centre and return its variance; else NaN.

    `usual` is the standard deviation of its healthy misses.
    """
    trial = scaling.trials[j]
    if trial.count and trial.accepting <= RESTARTS and abs(miss - trial.mean) > WILD * usual:
        trial.accepting, trial.count = trial.accepting + 1, 0
    trial.count += 1
    trial.mean, trial.scatter = _added(trial.mean, trial.scatter, miss, trial.count)
    trial.own_mean, trial.own_scatter = _added(trial.own_mean, trial.own_scatter, value, trial.count)
    if trial.count < ACCEPTING:
        return nan
    scaling.centre[j] += trial.mean * scaling.scale[j]
    trial.accepting, trial.count = False, 0
    return trial.scatter / (ACCEPTING - 1)
