"""From a row's columns to a model's values: the operator's rules, sensors by name, and sensors that go missing."""

from math import nan

from detector.model.jit import compiled, inlined
from detector.model.kernel.lanes import LANES, every, lanes, unpadded
from detector.model.kernel.layout import FIRING, RESOLVED, Model
from detector.model.kernel.memory import Vector
from detector.model.kernel.triangle import clear, padded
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


@compiled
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


@compiled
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
def value_of(model: Model, j: int, reading: float) -> float:
    value = (reading - model.centre[j]) / model.scale[j]
    return value if model.sensors[j].changes == UNSCALED else min(max(value, -LARGEST_VALUE), LARGEST_VALUE)


@compiled
def count_absence(work: Work, model: Model, j: int) -> None:
    sensor = model.sensors[j]
    sensor.plain = model.plain = False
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
    if sensor.changes < SETTLED and reading != model.centre[j]:
        change = abs(reading - model.centre[j])
        model.scale[j] = min(model.scale[j], change) if sensor.changes else change
        sensor.changes += 1
    sensor.plain = sensor.changes >= SETTLED
    return value_of(model, j, reading)


@compiled
def standardise(work: Work, model: Model) -> None:
    """Fill in `value`, with NaN for the sensors that are not judged, and list those of them that the model has."""
    present = absent = 0
    readings, values, plain = work.reading, work.value, True
    clear(values + (padded(model.width) - LANES), 1)
    for j in range(model.width):
        sensor, reading = model.sensors[j], readings[j]
        value = value_of(model, j, reading) if sensor.plain and reading == reading else _take(work, model, j)
        values[j], plain = value, plain and sensor.plain != 0
        if value == value:
            present += 1
        elif sensor.active:
            work.gaps[absent] = j
            absent += 1
    work.present, work.absent, model.plain = present, absent, plain


@inlined
def take_plain(work: Work, layout: Layout, model: Model, given: Vector) -> bool:
    """Do `clean`, `place` and `standardise` in one sweep, if the row needs none of their care."""
    plain = model.plain != 0 and layout.plain != 0 and layout.signature == model.signature
    for i in lanes(model.width if plain else 0):
        reading = unpadded(given, i, model.width)
        work.value[i] = value = (reading - model.centre[i]) / model.scale[i]
        plain &= every((abs(value) < LARGEST_VALUE) & (abs(reading) <= LARGEST))
    work.reading, work.present, work.absent = given, model.width, 0
    return plain
