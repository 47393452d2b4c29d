"""How often each sensor changes, which tells a stuck sensor from one that is coarse, constant or at rest."""

from math import inf

from detector.model.maths.long_run import MEMORY
from detector.model.maths.triangle import padded
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Count, Flag, Record, Single, Table, Vector, cache, learned, live
from detector.model.runtime.simd import every, lanes, where
from detector.model.stages.work import FIRING, MOST_BLAMED, NOTABLE, RESOLVED, STUCK, Work, cite, note

LEAST_RUN, USUAL_RUNS = 30.0, 4.0
"""A sensor is stuck after that many equal readings, or this many times its longest healthy run."""
FROZEN = 4.0
"""After this many, and twice the longest, it is frozen: a broken relation is no longer blamed on the others."""
LIVELY, LIVELY_CHANGES = 0.2, 20.0
"""A sensor can be stuck only if this share of its readings, and this many, were changes."""
RESTLESS, REPEATING, RECENT = 0.9, 0.25, 0.1
"""A sensor with that share of changes is being rounded while this share of its recent readings are repeats. The last
figure is the gain of that running share."""
COARSE = 0.5
"""It is coarse if fewer than this share were."""
ACCEPTED = -1
"""The group of the sensors whose freeze an operator has accepted. It has no incident."""


class Runs(Record):
    records: float
    open: Count = live()  # groups of stuck sensors
    last: Vector = live("width")  # the latest reading, or NaN
    lowest: Vector = learned("width")
    highest: Vector = learned("width")
    run: Table[Single] = live("width")  # equal readings so far
    repeats: Table[Single] = live("width")  # their recent share
    changes: Table[Single] = live(3, "width")  # the latest ones
    rounding: Table[Single] = learned("width")  # the step that the models have allowed for
    longest: Table[Single] = learned("width")
    liveliness: Table[Single] = learned("width")  # the share of readings that were changes
    stuck: Table[Count] = live("width")  # the first sensor of its `stuck` incident plus one, ACCEPTED or 0
    muted: Table[Flag] = cache("width")


@compiled
def begin(runs: Runs, j: int, varies: bool) -> None:
    """A late sensor is taken to be just lively enough not to be coarse, if it varied in its trial."""
    runs.run[j], runs.longest[j], runs.liveliness[j] = 0.0, LEAST_RUN, COARSE * varies


@inlined
def any_long(runs: Runs, width: int) -> bool:
    short = True
    for i in lanes(width):
        short &= every((runs.run[i] < FROZEN) | (runs.run[i] < 2 * runs.longest[i]) | (runs.liveliness[i] < LIVELY))
        short &= every((runs.repeats[i] < REPEATING) | (runs.liveliness[i] < RESTLESS))
    return not short or runs.open != 0


@compiled
def _is_at_limit(runs: Runs, j: int) -> bool:
    """A sensor rests at the bottom of its range and saturates at the top. A jump to either is an anomaly."""
    idle = runs.last[j] == 0 and runs.lowest[j] > -runs.highest[j] / 10  # it may read a little below 0 on standby
    return idle or runs.last[j] <= runs.lowest[j] or runs.last[j] >= runs.highest[j]


@compiled
def is_frozen(work: Work, runs: Runs, j: int) -> bool:
    long = runs.run[j] >= max(2 * runs.longest[j], FROZEN) and runs.liveliness[j] > COARSE
    return work.reading[j] == runs.last[j] and (runs.stuck[j] != 0 or (long and not _is_at_limit(runs, j)))


@compiled
def take_rounding(runs: Runs, j: int, width: int, miss: float, sd: float) -> float:
    """The step to which the sensor's source has begun to round it, or 0 if there is no news of that.

    `miss` is the reading less its long-run mean. A step far beyond `sd` may be a loose contact, which repeats a reading
    that is a whole step away. Rounding takes it half a step at most.
    """
    step = min(runs.changes[j], runs.changes[padded(width) + j], runs.changes[2 * padded(width) + j])
    if runs.repeats[j] < REPEATING or runs.liveliness[j] < RESTLESS or step < 2 * runs.rounding[j]:
        return 0.0
    if step > 2 * NOTABLE * sd and (not runs.run[j] or abs(miss) > step / 2 + NOTABLE * sd):
        return 0.0
    runs.rounding[j] = step
    return step


@compiled
def present_rounding(runs: Runs, j: int) -> float:
    """The step that was taken earlier, while the sensor's readings still repeat now and then, or else 0."""
    return runs.rounding[j] if runs.repeats[j] > RECENT / 10 else 0.0


@compiled
def _can_stick(runs: Runs, j: int) -> bool:
    lively = runs.liveliness[j] >= max(LIVELY, LIVELY_CHANGES / runs.records)
    return lively and not (_is_at_limit(runs, j) or runs.stuck[j] or runs.muted[j])


@compiled
def _is_overdue(work: Work, runs: Runs, j: int) -> bool:
    long = runs.run[j] >= max(LEAST_RUN, USUAL_RUNS * runs.longest[j]) and work.reading[j] == runs.last[j]
    return long and _can_stick(runs, j) and not (work.duty or work.paged[j] or work.warming)


@compiled
def _members(work: Work, runs: Runs, group: int) -> int:
    count = 0
    for j in range(work.width):
        count += runs.stuck[j] == group
    return count


@compiled
def _report(work: Work, runs: Runs, lead: int) -> None:
    """Sensors that stop together, as in a frozen feed, are one incident."""
    is_open, named = _members(work, runs, lead + 1) > 0, 0
    for j in range(work.width):
        if runs.run[j] == runs.run[lead] and _can_stick(runs, j):
            runs.stuck[j] = lead + 1
    if is_open:
        return
    runs.open += 1
    note(work, STUCK, FIRING, lead)
    for turn in range(work.width):
        j = (lead + turn) % work.width
        if runs.stuck[j] == lead + 1 and named < MOST_BLAMED:
            cite(work, j, work.reading[j], inf, 1 / _members(work, runs, lead + 1))
            named += 1


@compiled
def _review(work: Work, runs: Runs, varied: Table[Flag]) -> None:
    for j in range(work.width):
        group, changed = runs.stuck[j], abs(work.reading[j] - runs.last[j]) > 0
        if changed and (group or work.member[j] or _is_at_limit(runs, j)):
            runs.stuck[j], runs.run[j] = 0, 0.0  # this run was not a healthy one
        if changed and group and not _members(work, runs, group):
            runs.open -= 1
            if group != ACCEPTED:
                note(work, STUCK, RESOLVED, group - 1)
                cite(work, group - 1, work.reading[group - 1], work.reading[group - 1], 1.0)
    for j in range(work.width):
        if varied[j] and _is_overdue(work, runs, j):
            _report(work, runs, j)


@inlined
def learn(work: Work, runs: Runs, varied: Table[Flag]) -> None:
    """`varied` says which sensors have done so in this mode."""
    runs.records = min(runs.records + 1, MEMORY)
    if runs.open or work.long_run:
        _review(work, runs, varied)
    rate = 1 / runs.records
    for i in lanes(work.width):
        reading, run, lively = work.reading[i], runs.run[i], runs.liveliness[i]
        change = abs(reading - runs.last[i])
        changed, same = change > 0, change == 0
        # A long rest or saturation must not excuse a freeze within the range.
        inside = (runs.lowest[i] < runs.last[i]) & (runs.last[i] < runs.highest[i])
        healthy = changed & (inside | (run <= LEAST_RUN / 2))
        runs.last[i] = where(reading == reading, reading, runs.last[i])
        runs.longest[i] = where(healthy & (run > runs.longest[i]), run, runs.longest[i])
        runs.run[i] = where(changed, 0.0, where(same, run + 1, run))
        for age in range(3):
            changes = runs.changes + age * padded(work.width)
            changes[i], change = where(changed, change, changes[i]), changes[i]
        runs.repeats[i] += RECENT * where(changed, -runs.repeats[i], where(same, 1 - runs.repeats[i], 0.0))
        runs.liveliness[i] = lively + rate * where(changed, 1 - lively, where(same, -lively, 0.0))


@inlined
def learn_range(work: Work, runs: Runs, wild: Table[Single]) -> None:
    """A `wild` reading is left out, or one sentinel would put every later rest inside the range."""
    for i in lanes(work.width):
        reading, sound = work.reading[i], wild[i] == 0
        runs.lowest[i] = where(sound & (reading < runs.lowest[i]), reading, runs.lowest[i])
        runs.highest[i] = where(sound & (reading > runs.highest[i]), reading, runs.highest[i])
