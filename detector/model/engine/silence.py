"""Keys that have stopped sending: found by the kernel in event time, or by the reader's own clock."""

import numpy as np

from detector.model.engine import wording
from detector.model.stages.clock import SILENT
from detector.model.stages.work import OFF
from detector.model.engine.keys import Keys
from detector.model.engine.ledger import SILENCE, Ledger, Moment
from detector.model.results import Event


def _fire(keys: Keys, ledger: Ledger, slot: int, patience: float) -> Event:
    """The event is placed at the key's last record, so it is the same whichever way the silence was found."""
    record = keys.records[slot]
    record["silent"] = True
    summary = f"No record for over {wording.duration(patience)}"
    return ledger.fire(slot, SILENCE, [], summary, Moment(int(record["offset"]), int(record["time"])))


def settle_overdue(keys: Keys, ledger: Ledger, at: Moment) -> list[Event]:
    """Raise `no_data` for the keys that the kernel marked, or evict them."""
    events = []
    for slot in sorted(np.flatnonzero(keys.records["overdue"]).tolist(), key=keys.names.__getitem__):
        record = keys.records[slot]
        if record["overdue"] == SILENT:
            record["overdue"] = False
            events.append(_fire(keys, ledger, slot, record["patience"]))
        else:
            events += ledger.resolve(slot, SILENCE, "evicted", at)
            keys.evict(slot)
    return events


def wait(keys: Keys, ledger: Ledger, seconds: float, fixed: float | None, last: Moment) -> list[Event]:
    """Nothing at all has come for this long. Several keys give one event, since they have one cause."""
    records = keys.records
    patience = records["patience"] if fixed is None else np.full(len(records), fixed or np.inf)
    excused = (records["held"] != 0) | (records["silent"] != 0) | (records["state"] == OFF)
    slots = np.flatnonzero((records["alive"] != 0) & ~excused & np.isfinite(patience))
    if ledger.silence or not len(slots) or seconds < (limit := float(np.median(patience[slots]))):
        return []
    if len(slots) == 1:
        return [_fire(keys, ledger, int(slots[0]), limit)]
    summary = f"No record from any of {len(slots):,} keys for over {wording.duration(limit)}"
    return [ledger.fire_silence(summary, last)]
