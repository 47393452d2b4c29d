"""Event time: each key's rate, and the keys that have fallen silent.

A key is overdue only when two measures agree. The *watermark* is the earlier of the last two rows' times, so one wild
time cannot move it. The *clock* advances by the keys' own steps, so keys whose clocks disagree, or a whole stream that
pauses, do not look silent.
"""

from math import inf

from detector.model.jit import compiled, inlined
from detector.model.kernel.layout import Key
from detector.model.kernel.work import OFF, Work
from detector.model.rows import NO_TIME

SILENT, IDLE = 1, 2
"""Why a key is overdue: for `no_data`, or for eviction."""
KNOWN_GAPS = 10
"""Gaps between records before a key's rate is known."""
LEAST_SILENCE, PERIODS, LONGEST_GAPS = 30.0, 10.0, 2.0
"""`no_data` waits for the longest of: these seconds, this many usual gaps, and this many of the longest."""
FADING = 0.999
"""What each record leaves of the longest gap, so that one outage does not raise the limit for good."""
SCAN_SHIFT = 8
"""With many keys, they are looked through only every keys / 2^this rows."""


@inlined
def _learn_gap(work: Work, key: Key, gap: float) -> None:
    if gap <= key.patience:
        work.clock = max(work.clock, key.heard + gap)
    gap = min(gap, key.patience)
    key.gaps = min(key.gaps + 1, KNOWN_GAPS)
    key.period += (gap - key.period) / key.gaps
    key.longest_gap = max(key.longest_gap * FADING, gap)


@inlined
def tick(work: Work, key: Key, time: int) -> None:
    """Note that the key has a record at this time."""
    if time != NO_TIME:
        if key.time != NO_TIME and time >= key.time:
            _learn_gap(work, key, time * 1e-9 - key.time * 1e-9)
        work.watermark, work.previous = min(time * 1e-9, work.previous), time * 1e-9
    if work.no_data_after == work.no_data_after:
        key.patience = work.no_data_after or inf
    elif key.gaps >= KNOWN_GAPS:
        key.patience = max(LEAST_SILENCE, PERIODS * key.period, LONGEST_GAPS * key.longest_gap)
    key.time, key.heard = time, work.clock
    work.clock_due = min(work.clock_due, key.heard + min(key.patience, work.evict_after))


@compiled
def _has_passed(work: Work, key: Key, limit: float) -> bool:
    if work.clock <= key.heard + limit:
        work.clock_due = min(work.clock_due, key.heard + limit)
    elif work.watermark <= key.time * 1e-9 + limit:
        work.watermark_due = min(work.watermark_due, key.time * 1e-9 + limit)
    else:
        return True
    return False


@compiled
def find_overdue(work: Work) -> bool:
    """Mark the keys that are overdue, and say whether there are any."""
    if work.clock <= work.clock_due and work.watermark <= work.watermark_due:
        return False
    if work.rows % ((work.alive >> SCAN_SHIFT) + 1):
        return False
    work.clock_due, work.watermark_due, any_overdue = inf, inf, False
    for slot in range(work.slots):
        key = work.keys[slot]
        if not key.alive or key.time == NO_TIME:
            continue
        held = key.held and (key.held_until == NO_TIME or work.watermark < key.held_until * 1e-9)
        if held and key.held_until != NO_TIME:
            work.watermark_due = min(work.watermark_due, key.held_until * 1e-9 - 1)
        if not (held or key.silent or key.state == OFF) and _has_passed(work, key, key.patience):
            key.overdue = SILENT
        if not (held or key.open) and _has_passed(work, key, work.evict_after):
            key.overdue = IDLE
        any_overdue |= key.overdue != 0
    return any_overdue
