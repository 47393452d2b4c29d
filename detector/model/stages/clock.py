"""Event time: each key's rate, the records that come too late, and the keys that have fallen silent.

A key is overdue only when two measures agree. The *watermark* is the earlier of the last two rows' times, so one wild
time cannot move it. The *clock* advances by the keys' own steps, so keys whose clocks disagree do not look silent.
"""

from math import inf

from detector.model.rows import NO_TIME
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Count, Flag, Record, Small, Table, cache
from detector.model.stages.work import OFF, is_held

SILENT, IDLE, BEHIND = 1, 2, 3
"""Why a key is overdue: for `no_data`, for eviction, or because its clock has gone back for good."""
KNOWN_GAPS = 10
"""Gaps between records before a key's rate is known."""
LEAST_SILENCE, PERIODS, LONGEST_GAPS = 30.0, 10.0, 2.0
"""`no_data` waits for the longest of: these seconds, this many usual gaps, and this many of the longest."""
FADING = 0.999
"""What each record leaves of the longest gap, so that one outage does not raise the limit for good."""
WILD, EXCURSION = 10, 100
"""For WILD records after a jump in time, the clock may still go back to where it was. That is EXCURSION records if the
jump is longer than the key's history. Later it must have kept pace, or the old times are taken for a back-fill."""
RESET = 365 * 86_400.0
"""A clock that stays this many seconds before a key's first record was reset: no back-fill is that old."""
SCAN_SHIFT = 8
"""With many keys, they are looked through only every keys / 2^this rows."""


class Key(Record):
    """What a key has apart from its sensors and models. Times are nanoseconds, and lengths of time are seconds."""

    machine: int = cache()  # addresses, or 0
    model: int = cache()  # the first; each has the next
    current: int  # the mode last used
    rows: int
    offset: int  # of the latest record
    time: int
    first: int  # the earliest time
    before: int  # the two ends of the latest jump in time, which may yet prove to be a wrong clock
    after: int
    furthest: int  # the time that the clock last came back from
    excused_at: int  # its time when it was last excused
    held_from: int
    held_until: int
    heard: float  # the stream's clock at the latest record
    period: float
    longest_gap: float
    patience: float  # the silence that raises `no_data`
    score: float
    since_jump: Count  # records
    late: Count  # records in a row whose time was before `first`
    ties: Count  # records at its latest time, after the first
    echoes: Count  # records at that time that are expected to come again
    open: Count  # incidents other than `no_data`
    gaps: Small  # measured so far, up to the number needed
    alive: Flag
    held: Flag
    silent: Flag  # a `no_data` incident is open
    excused: Flag  # an outage that began at about that time is accounted for
    first_back: Flag  # it ended a gap that other keys may turn out to share
    overdue: Flag  # for Python to act on
    changed: Flag = cache()  # since the last snapshot
    state: Flag  # of the latest record


class Stream(Record):
    no_data_after: float  # NaN to learn it
    evict_after: float
    held_back: float  # the span of rows that the decoder may still hold when an outage begins
    max_keys: int
    keys: Table[Key]
    slots: int
    alive: int
    rows: int
    clock: float
    watermark: float
    previous: float  # the last row's time
    clock_due: float  # no key is overdue before the clock or the watermark reaches these
    watermark_due: float


@compiled
def _is_borne_out(key: Key) -> bool:
    """Whether the latest jump in time is more likely a gap than a few wrong times."""
    far = key.after * 1e-9 - key.before * 1e-9 > key.before * 1e-9 - key.first * 1e-9
    return key.since_jump > (EXCURSION if far else WILD)


@compiled
def is_late(key: Key, time: int) -> bool:
    """Whether a time up to the key's latest is a late record, and not a clock that is right again after a jump."""
    if time == key.time:
        return key.echoes > 0
    if not key.before < time < key.after:
        jump, back = (key.after * 1e-9 - key.before * 1e-9) / key.period, (key.time * 1e-9 - time * 1e-9) / key.period
        return not (jump > PERIODS and abs(jump - back - 2) < 1)  # a step back that undoes the jump
    steps = (time * 1e-9 - key.before * 1e-9) / key.period
    in_pace = key.since_jump / 2 < steps and (steps < 2 * key.since_jump or key.since_jump <= EXCURSION)
    return _is_borne_out(key) and not in_pace


@compiled
def count_late(key: Key, time: int) -> bool:
    """Note a late record. True if the clock was reset, so that the key is to go on by it."""
    key.changed, key.late = True, key.late + 1 if time < key.first else 0
    # A replay ends with the records of the latest time. A coarse clock has new ones too, so each late record from just
    # before accounts for one at most, and all of them for no more than the key has had.
    if time == key.time:
        key.echoes -= 1
    elif key.time * 1e-9 - time * 1e-9 <= key.patience or (time == key.before and key.time == key.after):
        key.echoes = min(key.echoes, key.ties) + 1
    if key.before < time < key.after:
        key.before = key.after = NO_TIME  # the gap is being filled in
    if key.late <= min(key.rows, EXCURSION):
        return False
    if key.rows >= EXCURSION and key.first * 1e-9 - time * 1e-9 < RESET:
        key.overdue = 0 if key.silent or is_held(key.held, key.held_from, key.held_until, key.time) else BEHIND
        return False
    key.furthest, key.first, key.time = key.time, time, NO_TIME
    return True


@compiled
def ends_gap(key: Key, time: int) -> bool:
    """Whether the key had been silent for long enough to raise `no_data`, and nothing has said so."""
    now, silence = time * 1e-9, time * 1e-9 - key.time * 1e-9
    if key.held and (key.held_until == NO_TIME or key.held_until > key.time) and key.held_from < time:
        after = 0.0 if key.held_until == NO_TIME else now - key.held_until * 1e-9
        silence = max(after, key.held_from * 1e-9 - key.time * 1e-9)
    resumes = abs(now - key.furthest * 1e-9) <= key.patience + (key.since_jump + EXCURSION) * key.period
    return silence > key.patience and not (key.silent or key.excused or key.late or key.state == OFF or resumes)


@inlined
def skipped(key: Key, time: int) -> float:
    """The records that the key would have had in a long gap before this time."""
    gap = time * 1e-9 - key.time * 1e-9
    return gap / key.period if key.time != NO_TIME and gap > PERIODS * key.period > 0 else 0.0


@inlined
def _learn_gap(stream: Stream, key: Key, time: int) -> None:
    gap = time * 1e-9 - key.time * 1e-9
    if gap > 1.5 * key.period and (key.since_jump > EXCURSION or gap > key.after * 1e-9 - key.before * 1e-9):
        key.before, key.after, key.since_jump = key.time, time, 0
    if gap <= key.patience:
        stream.clock = max(stream.clock, key.heard + gap)
    gap = min(gap, key.patience)
    key.gaps = min(key.gaps + 1, KNOWN_GAPS)
    key.period += (gap - key.period) / key.gaps
    key.longest_gap = max(key.longest_gap * FADING, gap)


@inlined
def _set_patience(stream: Stream, key: Key) -> None:
    if stream.no_data_after == stream.no_data_after:
        key.patience = stream.no_data_after or inf
    elif key.gaps >= KNOWN_GAPS:
        key.patience = max(LEAST_SILENCE, PERIODS * key.period, LONGEST_GAPS * key.longest_gap)


@inlined
def tick(stream: Stream, key: Key, time: int) -> None:
    """Note that the key has a record at this time."""
    if time != NO_TIME:
        # Rows from before an outage can be released after it, so an excuse lasts until the key's time is past those.
        key.excused &= abs(time * 1e-9 - key.excused_at * 1e-9) <= key.patience + stream.held_back
        key.excused &= key.time != NO_TIME and time * 1e-9 - key.time * 1e-9 <= key.patience
        if time < key.time:
            key.furthest, key.before, key.after, key.since_jump = key.time, NO_TIME, NO_TIME, 0
        elif key.time != NO_TIME:
            if key.patience == inf:  # as after a fit, where the wait for the first run is no usual gap
                _set_patience(stream, key)
            _learn_gap(stream, key, time)
        key.first = time if key.first == NO_TIME else min(key.first, time)
        key.since_jump, key.late = min(key.since_jump + 1, 1 << 30), 0
        key.ties, key.echoes = min(key.ties + 1, 1 << 30) if time == key.time else 0, 0
        stream.watermark, stream.previous = min(time * 1e-9, stream.previous), time * 1e-9
    _set_patience(stream, key)
    key.time, key.heard = time, stream.clock
    stream.clock_due = min(stream.clock_due, key.heard + min(key.patience, stream.evict_after))


@compiled
def _has_passed(stream: Stream, key: Key, limit: float) -> bool:
    if stream.clock <= key.heard + limit:
        stream.clock_due = min(stream.clock_due, key.heard + limit)
    elif stream.watermark <= key.time * 1e-9 + limit:
        stream.watermark_due = min(stream.watermark_due, key.time * 1e-9 + limit)
    else:
        return True
    return False


@compiled
def find_overdue(stream: Stream) -> bool:
    """Mark the keys that are overdue, and say whether there are any."""
    if stream.clock <= stream.clock_due and stream.watermark <= stream.watermark_due:
        return False
    if stream.rows % ((stream.alive >> SCAN_SHIFT) + 1):
        return False
    stream.clock_due, stream.watermark_due, any_overdue = inf, inf, False
    for slot in range(stream.slots):
        key = stream.keys[slot]
        if not key.alive or key.time == NO_TIME:
            continue
        begun = key.held != 0 and stream.watermark >= key.held_from * 1e-9
        held = begun and (key.held_until == NO_TIME or stream.watermark < key.held_until * 1e-9)
        due = key.held_until * 1e-9 + (0.0 if held else key.patience)  # after a hold it has its usual time to report
        awaited = held or (begun and stream.watermark <= due)
        if awaited and key.held_until != NO_TIME:
            stream.watermark_due = min(stream.watermark_due, due - 1)
        patience = max(key.patience, 2 * stream.held_back)  # held rows come out in bursts
        if not (awaited or key.silent or key.state == OFF) and _has_passed(stream, key, patience):
            key.overdue = SILENT
        if not (held or key.open) and _has_passed(stream, key, stream.evict_after):
            key.overdue = IDLE
        any_overdue |= key.overdue != 0
    return any_overdue
