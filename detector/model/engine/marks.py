"""What `mark false` teaches a key: how large an incident was, and that its like must not page again."""

from detector.errors import UsageError
from detector.model.engine.keys import Keys, Marked, Open, Subject
from detector.model.rows import NO_TIME
from detector.model.stages import reading, stuck
from detector.model.stages.work import MISSING, NO_DATA, STUCK

LIKE_SIZE = 2.0
"""After `mark false`, a departure of up to this many times the incident's largest does not page."""
MOST_ENDED = 20
"""The ended incidents of one key that can still be marked."""

_COUNTED = {
    STUCK: ("runs.longest", stuck.LEAST_RUN, stuck.USUAL_RUNS),
    MISSING: ("readings.sensors.longest_absence", reading.MISSING_AFTER, reading.USUAL_ABSENCES),
}
"""For kinds counted in records: the longest healthy count, and how the count that pages follows from it."""


def refusal(incident: str, has_limits: bool) -> UsageError:
    """For an id that cannot be marked."""
    problem = (
        f"no incident has the id {incident!r} among those that can be marked: the open ones, "
        f"and each key's last {MOST_ENDED} that have ended, unless by accept or reset"
    )
    limits = (
        ". A limit learns nothing from a mark, so its incident takes one only while it is open. "
        "If it should not have paged, change its `when` or `for`"
    )
    return UsageError(problem + limits * has_limits)


def measure(keys: Keys, slot: int, subject: Subject, entry: Open, time: int) -> Marked:
    """An incident's size up to this time. The kernel may have freed its sensors already."""
    record, machine, sizes = keys.records[slot], keys.machines[slot], {}
    if machine is None or subject.kind == NO_DATA:
        gap = 0.0 if NO_TIME in (time, entry.time) else time * 1e-9 - entry.time * 1e-9
        return Marked(entry.event.id, NO_DATA, {"": max(gap, float(record["patience"]))})
    path = {STUCK: "runs.stuck", MISSING: "readings.sensors.missing"}.get(subject.kind, "incidents.member")
    named = {sensor.name: sensor for sensor in entry.first or entry.event.sensors}
    for j, name in enumerate(machine.names):
        is_member, first = machine[path][j] == subject.which + 1, named.get(name)
        if not (is_member or first):
            continue
        if subject.kind in _COUNTED:
            longest, least, times = _COUNTED[subject.kind]
            lasted = 0 if entry.rows is None else int(record["rows"]) - entry.rows
            sizes[name] = max(least, times * float(machine[longest][j])) + lasted
        else:
            sizes[name] = float(machine["incidents.suspects.peak"][j])
            if not sizes[name] and first and first.observed is not None and first.expected is not None:
                sizes[name] = first.observed - first.expected
    return Marked(entry.event.id, subject.kind, sizes)


def remember(keys: Keys, slot: int, ended: Marked) -> None:
    keys.ended[slot] = [*keys.ended.get(slot, ()), ended][-MOST_ENDED:]


def tolerate(keys: Keys, slot: int, incident: Marked) -> None:
    record, machine = keys.records[slot], keys.machines[slot]
    if incident.kind == NO_DATA:
        record["longest_gap"] = max(record["longest_gap"], incident.sizes[""])
    for name, size in incident.sizes.items():
        if incident.kind != NO_DATA and machine is not None and name in machine.names:
            j = machine.names.index(name)
            path, size = (_COUNTED[incident.kind][0], size) if incident.kind in _COUNTED else _allowance(size)
            machine[path][j] = max(machine[path][j], size)


def withdraw(keys: Keys, slot: int, incident: Marked) -> None:
    """An anomaly or a drift was real after all, so its like pages again."""
    machine = keys.machines[slot]
    for name, size in incident.sizes.items():
        if incident.kind not in (NO_DATA, *_COUNTED) and machine is not None and name in machine.names:
            machine[_allowance(size)[0]][machine.names.index(name)] = 0.0


def _allowance(peak: float) -> tuple[str, float]:
    return f"incidents.suspects.false_{'rise' if peak > 0 else 'fall'}", LIKE_SIZE * abs(peak)
