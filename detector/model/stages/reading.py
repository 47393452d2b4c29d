"""From a row's columns to a key's sensors: the operator's rules, holds, angles, and sensors that go missing."""

from math import floor, inf, nan

from detector.model.maths.triangle import clear, padded
from detector.model.rows import NO_TIME
from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Count, Flag, Record, Table, cache, learned, live
from detector.model.runtime.simd import LANES
from detector.model.stages.work import FIRING, MISSING, MOST_BLAMED, RESOLVED, Layout, Work, cite, is_held, note

LARGEST = 1e150
"""A reading beyond this is refused, since its square must be added to others."""
MISSING_AFTER, USUAL_ABSENCES = 20, 3
"""A sensor is missing after that many records without it, or this many times its longest earlier absence."""
TOGETHER = 3
"""Sensors whose last readings were within this many records of each other went missing together."""
TURNING = 0.05
"""The gain of the running mean of an angle. Its readings are taken to be within half a turn of that."""


class Sensor(Record):
    name: int = cache()  # a hash; the text stays in Python
    turn: float = cache()  # of an angle, else 0
    muted: Flag = cache()  # its `missing` is
    bearing: float = live()  # an angle's running mean, or NaN
    held: Flag = live()
    held_from: int = live()
    held_until: int = live()
    absent: Count = live()  # records since the last reading
    missing: Count = live()  # the first sensor of its `missing` incident plus one, or 0
    longest_absence: Count


class Readings(Record):
    width: Count = cache()
    signature: int = cache()  # a hash of the sensors' names, in order
    plain: Flag = cache()  # no sensor is absent, held or an angle
    sensors: Table[Sensor] = learned("width")
    by_name: Table[Count] = cache("width")  # the sensors' places, sorted by name


@compiled
def clean(work: Work, layout: Layout) -> int:
    """Copy the row with NaN for whatever is no reading. Return the count of readings, or −1 if one is too large."""
    count, cleaned = 0, work.cleaned
    for c in range(layout.width):
        column, x = layout.columns[c], work.given[c]
        usable = column.low <= x <= column.high
        for s in range(column.sentinel_count):
            usable &= x != column.sentinels[s]
        if usable and abs(x) > LARGEST:
            return -1
        cleaned[c] = x if usable else nan
        count += usable
    return count


@compiled
def _find(readings: Readings, name: int, likely: int) -> int:
    if likely < readings.width and readings.sensors[likely].name == name:
        return likely
    low, high = 0, readings.width
    while low < high:
        middle = (low + high) >> 1
        found = readings.sensors[readings.by_name[middle]].name
        if found == name:
            return readings.by_name[middle]
        low, high = (middle + 1, high) if found < name else (low, middle)
    return -1


@compiled
def place(work: Work, layout: Layout, readings: Readings) -> bool:
    """Put the readings in the order of the key's sensors, less the held ones. False if the key lacks one of them."""
    work.reading, known, j = work.placed, True, -1
    clear(work.placed + (padded(readings.width) - LANES), 1)
    for empty in range(readings.width):
        work.placed[empty], work.column[empty] = nan, -1
    for c in range(layout.width):
        j, x = _find(readings, layout.columns[c].name, j + 1), work.cleaned[c]
        known &= j >= 0 or x != x
        if j >= 0:
            sensor, work.column[j] = readings.sensors[j], c
            if sensor.turn and abs(x - sensor.bearing) < 1e9 * sensor.turn:
                x -= sensor.turn * floor((x - sensor.bearing) / sensor.turn + 0.5)
            work.placed[j] = nan if is_held(sensor.held, sensor.held_from, sensor.held_until, work.time) else x
    return known


@compiled
def _members(readings: Readings, group: int) -> int:
    count = 0
    for j in range(readings.width):
        count += readings.sensors[j].missing == group
    return count


@compiled
def _cite_absent(work: Work, readings: Readings, group: int) -> None:
    """A reading that a rule made missing is given, so that the page can show it."""
    count, named = _members(readings, group), 0
    for turn in range(readings.width):
        j = (group - 1 + turn) % readings.width
        if readings.sensors[j].missing == group and named < MOST_BLAMED:
            cite(work, j, work.given[work.column[j]] if work.column[j] >= 0 else nan, inf, 1 / count)
            named += 1


@compiled
def _report_missing(work: Work, readings: Readings, active: Table[Flag], awaited: Table[Flag], lead: int) -> None:
    is_open = _members(readings, lead + 1) > 0
    for j in range(readings.width):
        sensor = readings.sensors[j]
        together = sensor.absent > 0 and abs(sensor.absent - readings.sensors[lead].absent) <= TOGETHER
        if together and (active[j] or awaited[j]) and not sensor.missing and not sensor.muted:
            sensor.missing = lead + 1
    if not is_open:
        note(work, MISSING, FIRING, lead)
        _cite_absent(work, readings, lead + 1)


@compiled
def _arrive(work: Work, readings: Readings, j: int) -> None:
    sensor, reading = readings.sensors[j], work.reading[j]
    group, sensor.missing = sensor.missing, 0
    if not group:
        sensor.longest_absence = max(sensor.longest_absence, sensor.absent)
    elif not _members(readings, group):
        note(work, MISSING, RESOLVED, group - 1)
        cite(work, group - 1, work.reading[group - 1], nan, 1.0)
    sensor.absent = 0
    if sensor.turn and not work.member[j]:
        near = abs(reading - sensor.bearing) <= sensor.turn
        sensor.bearing = sensor.bearing + TURNING * (reading - sensor.bearing) if near else reading


@compiled
def learn(work: Work, readings: Readings, active: Table[Flag], awaited: Table[Flag], modes: bool) -> None:
    """Count absences, and page for the sensors that this mode's model has or awaits."""
    readings.plain = True
    for j in range(readings.width):
        sensor = readings.sensors[j]
        sensor.held = sensor.held and (sensor.held_until == NO_TIME or work.reached < sensor.held_until)
        if work.reading[j] == work.reading[j]:
            _arrive(work, readings, j)
        elif active[j] or awaited[j] or not modes:
            held = is_held(sensor.held, sensor.held_from, sensor.held_until, work.time)
            sensor.absent = min(sensor.absent + (not held), 1 << 30)
        readings.plain &= not (sensor.absent or sensor.held or sensor.turn)
    for j in range(0 if work.warming else readings.width):
        sensor = readings.sensors[j]
        overdue = sensor.absent >= max(MISSING_AFTER, USUAL_ABSENCES * sensor.longest_absence)
        held = is_held(sensor.held, sensor.held_from, sensor.held_until, work.time)
        if overdue and (active[j] or awaited[j]) and not (sensor.missing or sensor.muted or held):
            _report_missing(work, readings, active, awaited, j)
