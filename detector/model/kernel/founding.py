"""How sensors get a centre and a scale that one wild reading cannot spoil.

A key's first records are kept aside, measured and then learned. A sensor that comes later has a trial of its own.
"""

from math import nan, sqrt

from detector.model.jit import compiled
from detector.model.kernel.layout import Model, Sensor
from detector.model.kernel.readings import SETTLED, UNSCALED, value_of
from detector.model.kernel.triangle import clear
from detector.model.kernel.work import Work, is_plain_textbook

WILD = 10.0
"""An early reading is left out if it is this many times further from the median than the third furthest."""
TRIAL = 100
"""Readings, or the warm-up if that is shorter, from which a late sensor's mean and variance are taken."""
SHORTEST_TRIAL = 10


@compiled
def keep(work: Work, model: Model) -> bool:
    """Put the row aside, and say whether it was the last."""
    for j in range(model.width):
        model.early[model.learned * model.width + j] = nan if model.sensors[j].held else work.reading[j]
    model.learned += 1
    return model.learned >= model.founding


@compiled
def _sort_column(work: Work, model: Model, j: int, centre: float, distances: bool) -> int:
    """Sort a sensor's early readings, or their distances from `centre`, and count them."""
    count = 0
    for i in range(model.founding):
        x = model.early[i * model.width + j]
        if x == x:
            x, at = abs(x - centre) if distances else x, count
            while at and work.sorted[at - 1] > x:
                work.sorted[at] = work.sorted[at - 1]
                at -= 1
            work.sorted[at] = x
            count += 1
    return count


@compiled
def _measure(work: Work, model: Model, j: int) -> None:
    sensor, count = model.sensors[j], _sort_column(work, model, j, 0.0, False)
    if 2 * count < (1 if is_plain_textbook(work, model) else model.founding):
        return
    sensor.active, model.centre[j] = True, work.sorted[count >> 1]
    if is_plain_textbook(work, model):
        sensor.changes = UNSCALED
        return
    _sort_column(work, model, j, model.centre[j], True)
    limit = WILD * work.sorted[max(count - 3, count >> 1)]
    while work.sorted[count - 1] > limit:
        count -= 1
    if limit > 0:
        furthest, squares = work.sorted[count - 1], 0.0
        for i in range(count):
            squares += (work.sorted[i] / furthest) ** 2
        model.scale[j], sensor.changes = furthest * sqrt(squares / count), SETTLED
    for i in range(model.founding):
        if abs(model.early[i * model.width + j] - model.centre[j]) > limit:
            model.early[i * model.width + j] = nan


@compiled
def recall(work: Work, model: Model, i: int) -> bool:
    """Take up an early row, with the centre for whatever it lacks, and say whether it was complete."""
    complete = True
    clear(work.value, model.width)
    for j in range(model.width):
        sensor, reading = model.sensors[j], model.early[i * model.width + j]
        work.value[j] = (value_of(model, j, reading) if reading == reading else 0.0) if sensor.active else nan
        complete &= reading == reading or not sensor.active
    work.present, work.absent = model.width, 0
    return complete


@compiled
def found(work: Work, model: Model) -> bool:
    """Give the sensors their centres and scales. Say whether most early rows are complete, so that the rest can go."""
    for j in range(model.width):
        _measure(work, model, j)
    complete = 0
    for i in range(model.founding):
        complete += recall(work, model, i)
    return 2 * complete >= model.founding or is_plain_textbook(work, model)


@compiled
def add_to_trial(sensor: Sensor, x: float, count: int) -> None:
    """Welford's update of the sensor's own moments, for the trial's `count`-th reading."""
    if count == 1:
        sensor.trial_mean, sensor.trial_scatter = x, 0.0
    delta = x - sensor.trial_mean
    sensor.trial_mean += delta / count
    sensor.trial_scatter += delta * (x - sensor.trial_mean)


@compiled
def try_out(model: Model, j: int, reading: float) -> bool:
    """Take a reading of a late sensor, and say whether it now has a centre and a scale.

    The trial's first quarter only sets limits for the rest. A wild reading is then either forgotten or cut.
    """
    sensor = model.sensors[j]
    length = max(min(TRIAL, model.warmup), SHORTEST_TRIAL)
    first = length >> 2
    sensor.trial += 1
    count = sensor.trial if sensor.trial <= first else sensor.trial - first
    if sensor.trial > first and sensor.changes:
        reading = min(max(reading, model.centre[j] - WILD * model.scale[j]), model.centre[j] + WILD * model.scale[j])
    add_to_trial(sensor, reading, count)
    if sensor.trial != first and sensor.trial < length:
        return False
    spread = sqrt(sensor.trial_scatter / max(count - 1, 1))
    model.centre[j] = sensor.trial_mean
    model.scale[j], sensor.changes = (spread, SETTLED) if spread > 0 else (1.0, 0)
    if sensor.trial >= length:
        sensor.active, sensor.trial = True, 0
    return sensor.active != 0
