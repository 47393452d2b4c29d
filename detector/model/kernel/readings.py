"""From a row's columns to a model's values: the operator's rules, sensors by name, and sensors that go missing."""

from math import nan

from detector.model.jit import compiled, inlined
from detector.model.kernel.layout import FIRING, RESOLVED, Model, Sensor
from detector.model.kernel.memory import Vector
from detector.model.kernel.work import MISSING, Layout, Work, cite, note
from detector.model.rows import NO_TIME

LARGEST = 1e150
"""A reading beyond this is refused, since its square must be added to others."""
LARGEST_VALUE = 1e15
"""A value beyond this many scales is cut to it, so that its square fits a single-precision number."""
SETTLED = 2
"""A sensor that was constant takes the smaller of its first two changes as its scale, since one may be wild."""
UNSCALED = 3
"""In place of `changes`, for `textbook`, whose values are the readings themselves less the first."""
MISSING_AFTER = 20
USUAL_ABSENCES = 3
"""A sensor is missing after that many records without it, or this many times its longest earlier absence."""


@inlined
def clean(work: Work, layout: Layout, given: Vector) -> int:
    """Copy the row with NaN for whatever is no reading. Return the count of readings, or −1 if one is too large."""
    count, cleaned = 0, work.cleaned
    for c in range(layout.width):
        column, x = layout.columns[c], given[c]
        usable = column.low <= x <= column.high
        for s in range(column.sentinel_count):
            usable &= x != column.sentinels[s]
        if usable and abs(x) > LARGEST:
            return -1
        cleaned[c] = x if usable else nan
        count += usable
    return count


@compiled
def _find(model: Model, name: int, likely: int) -> int:
    if likely < model.width and model.sensors[likely].name == name:
        return likely
    low, high = 0, model.width
    while low < high:
        middle = (low + high) >> 1
        found = model.sensors[model.by_name[middle]].name
        if found == name:
            return model.by_name[middle]
        low, high = (middle + 1, high) if found < name else (low, middle)
    return -1


@inlined
def place(work: Work, layout: Layout, model: Model) -> bool:
    """Put the readings in the order of the model's sensors. False if the model lacks one of them."""
    if layout.signature == model.signature:
        work.reading = work.cleaned
        return True
    work.reading, known, j = work.placed, True, -1
    for empty in range(model.width):
        work.placed[empty] = nan
    for c in range(layout.width):
        if work.cleaned[c] == work.cleaned[c]:
            j = _find(model, layout.columns[c].name, j + 1)
            known &= j >= 0
            if j >= 0:
                work.placed[j] = work.cleaned[c]
    return known


@inlined
def is_held(held: int, until: int, time: int) -> bool:
    return held != 0 and (until == NO_TIME or time < until)


@inlined
def value_of(sensor: Sensor, reading: float) -> float:
    value = (reading - sensor.centre) / sensor.scale
    return (
        value if abs(value) < LARGEST_VALUE or sensor.changes == UNSCALED else LARGEST_VALUE * (1 if value > 0 else -1)
    )


@compiled
def count_absence(work: Work, model: Model, j: int) -> None:
    sensor = model.sensors[j]
    sensor.plain = False
    if sensor.held or sensor.missing:
        return
    sensor.absent = min(sensor.absent + 1, 1 << 28)
    overdue = sensor.absent >= max(MISSING_AFTER, USUAL_ABSENCES * sensor.longest_absence)
    if overdue and sensor.active and model.learned >= model.warmup:
        sensor.missing = True
        note(work, MISSING, FIRING, j)
        cite(work, j, nan, nan, 1.0)


@compiled
def _take(work: Work, model: Model, j: int) -> float:
    """The value of a sensor that is in any way unusual, or NaN if it is not to be judged."""
    sensor, reading = model.sensors[j], work.reading[j]
    sensor.held = is_held(sensor.held, sensor.held_until, work.time)
    if reading != reading:
        count_absence(work, model, j)
        return nan
    if sensor.missing:
        note(work, MISSING, RESOLVED, j)
        cite(work, j, reading, nan, 1.0)
    else:
        sensor.longest_absence = max(sensor.longest_absence, sensor.absent)
    sensor.missing, sensor.absent = False, 0
    if sensor.held or sensor.accepting or not sensor.active:
        return nan
    if sensor.changes < SETTLED and reading != sensor.centre:
        change = abs(reading - sensor.centre)
        sensor.scale = min(sensor.scale, change) if sensor.changes else change
        sensor.changes += 1
    sensor.plain = sensor.changes >= SETTLED
    return value_of(sensor, reading)


@inlined
def standardise(work: Work, model: Model) -> None:
    """Fill in `value`, with NaN for the sensors that are not judged, and list those of them that the model has."""
    present = absent = 0
    readings, values = work.reading, work.value
    for j in range(model.width):
        sensor, reading = model.sensors[j], readings[j]
        value = value_of(sensor, reading) if sensor.plain and reading == reading else _take(work, model, j)
        values[j] = value
        if value == value:
            present += 1
        elif sensor.active:
            work.gaps[absent] = j
            absent += 1
    work.present, work.absent = present, absent
