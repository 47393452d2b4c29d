"""Keys that have stopped sending: found in event time, by a gap that has ended, or by the reader's own clock."""

import numpy as np

from detector.model.engine import wording
from detector.model.engine.keys import Keys, is_held
from detector.model.engine.ledger import SILENCE, Ledger, Moment
from detector.model.results import Event
from detector.model.rows import iso_time
from detector.model.stages.clock import BEHIND, IDLE
from detector.model.stages.work import OFF


def _fire(keys: Keys, ledger: Ledger, slot: int, summary: str) -> Event:
    """The event is placed at the key's last record, so it is the same whichever way the silence was found."""
    record = keys.records[slot]
    record["silent"] = True
    return ledger.fire(slot, SILENCE, [], summary, Moment(int(record["offset"]), int(record["time"])))


def _of_one(patience: float) -> str:
    return f"No record for over {wording.duration(patience)}"


def _of_all(count: int, patience: float) -> str:
    return f"No record from any of {count:,} keys for over {wording.duration(patience)}"


def settle_overdue(keys: Keys, ledger: Ledger, at: Moment) -> list[Event]:
    """Raise `no_data` for the keys that the kernel marked, or evict them."""
    events = []
    for slot in sorted(np.flatnonzero(keys.records["overdue"]).tolist(), key=keys.names.__getitem__):
        record = keys.records[slot]
        why, record["overdue"] = record["overdue"], False
        if why == IDLE:
            events += ledger.resolve(slot, SILENCE, "evicted", at)
            keys.evict(slot)
        elif why == BEHIND:
            summary = f"Its clock has gone back to {iso_time(at.time)}, so its records are rejected as late"
            events.append(_fire(keys, ledger, slot, f"{summary}. Mend the clock, or accept this to go on by it"))
        else:
            events.append(_fire(keys, ledger, slot, _of_one(record["patience"])))
    return events


def settle_gap(keys: Keys, ledger: Ledger, slot: int, previous: float, at: Moment) -> list[Event]:
    """A key's record ends a gap. `previous` is the time of the stream's last row, in seconds.

    A gap that several keys share is one incident. The first of them to come back may only have a wrong clock, so
    it is the second that pages.
    """
    records, record = keys.records, keys.records[slot]
    start, patience = record["time"] * 1e-9, float(record["patience"])
    record["excused"] = True
    heard = (records["alive"] != 0) & (records["silent"] == 0) & (records["state"] != OFF)
    waiting = heard & (records["excused"] == 0) & (np.abs(records["time"] * 1e-9 - start) <= patience)
    back = (records["first_back"] != 0) & (np.abs(records["before"] * 1e-9 - start) <= patience)
    if back.any():
        records["first_back"][back], records["changed"][back] = False, True
        last = records[max([slot, *np.flatnonzero(waiting).tolist()], key=lambda each: records["offset"][each])]
        summary = _of_all(1 + int(waiting.sum() + back.sum()), patience)
        fired = ledger.fire_silence(summary, Moment(int(last["offset"]), int(last["time"])))
        return [fired, *ledger.resolve_silence("recovered", at)]
    if waiting.any() and previous <= start + patience:
        record["first_back"] = True
        return []
    return [_fire(keys, ledger, slot, _of_one(patience))]


def wait(keys: Keys, ledger: Ledger, seconds: float, fixed: float | None, last: Moment) -> list[Event]:
    """Nothing at all has come for this long. Several keys give one event, since they have one cause."""
    records = keys.records
    patience = records["patience"] if fixed is None else np.full(len(records), fixed or np.inf)
    now = last.time * 1e-9 + seconds
    excused = is_held(records, now, grace=patience) | (records["silent"] != 0) | (records["state"] == OFF)
    slots = np.flatnonzero((records["alive"] != 0) & ~excused & np.isfinite(patience))
    if ledger.silence or not len(slots) or seconds < (limit := float(np.median(patience[slots]))):
        return []
    keys.pass_time(now)
    if len(slots) == 1:
        return [_fire(keys, ledger, int(slots[0]), _of_one(limit))]
    return [ledger.fire_silence(_of_all(len(slots), limit), last)]
