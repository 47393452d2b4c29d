"""A key's anomalies and drifts, in every profile and across its modes: their states, and the moves between them."""

from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Count, Flag, Record, Single, Small, Table, Vector, cache, learned, live
from detector.model.stages import work as said
from detector.model.stages.work import NOTABLE, Work, note

SLOTS = 6
"""The anomalies and drifts that a key can have at once."""

FREE, FIRING, ADOPTED, SETTLING, EXCUSED = STATES = range(5)
"""An adopted fault goes on, and is expected. A settling one is back, but may flap. An excused one never paged."""
FIRE, EXCUSE, WORSEN, OUTLAST, RETURN, RELAPSE, CLOSE, CROWD = MOVE_NAMES = range(8)

MOVES = {
    (FREE, FIRE): (FIRING, said.FIRING),
    (FREE, EXCUSE): (EXCUSED, said.SILENT),
    (FIRING, WORSEN): (FIRING, said.ESCALATED),
    (FIRING, OUTLAST): (ADOPTED, said.ADOPTED),
    (FIRING, RETURN): (SETTLING, said.SILENT),
    (ADOPTED, WORSEN): (FIRING, said.ESCALATED),
    (ADOPTED, RETURN): (SETTLING, said.SILENT),
    (ADOPTED, CROWD): (FREE, said.SUPERSEDED),
    (SETTLING, RELAPSE): (FIRING, said.SILENT),
    (SETTLING, CLOSE): (FREE, said.RESOLVED),
    (SETTLING, CROWD): (FREE, said.RESOLVED),
    (EXCUSED, WORSEN): (FIRING, said.FIRING),
    (EXCUSED, RETURN): (FREE, said.SILENT),
    (EXCUSED, CROWD): (FREE, said.SILENT),
}
"""Each state and move gives the next state, and what the event says. Any other move does nothing.

An operator's command frees an incident in any state, or with `mark false` excuses it: see `engine/steering.py`.
"""
_NEXT, _SAID = (
    tuple(MOVES.get((state, move), (state, said.SILENT))[part] for state in STATES for move in MOVE_NAMES)
    for part in range(2)
)
_MOVES = len(MOVE_NAMES)

STORED = 1.4
"""The most evidence that is kept, where 1 pages. The surplus keeps a fault that flickers one incident."""
YOUNG = 20
"""Records in which further sensors join an incident, and in which its size is measured."""
TOGETHER = 8
"""For this many records after an incident fires, any other sensor that departs joins it, even suddenly."""
SUDDEN = 6.0
"""Standard deviations at which a sensor's first departure is sudden."""
WORSE, WORSE_RECORDS = 3.0, 5
"""An incident escalates once it has been that many times its size for this many records."""
LEAST_SIZE = 4.0
"""The least size that an incident is taken to have, in standard deviations."""
ABSORBED = 100
"""Quiet records after which an anomaly that has not returned is adopted, since the model has absorbed it."""
BACK = 30.0
"""The evidence that a return needs. A healthy record adds up to 1."""
FLAPS, FLAPPING = 3, 400
"""A sensor flaps once it has fired that often, each within this many records. It then settles for twice the gap."""


class Incident(Record):
    state: Flag
    kind: Flag
    witness: Flag  # the stage that found it
    sign: Flag  # of the first sensor's miss
    real: Flag  # an operator has said so, and it is never adopted
    lead: Count  # the first sensor
    serial: int  # tells the incidents of one slot apart
    age: Count  # in records
    unspoken: Count  # records since it fired or escalated
    quiet: Count  # records since the key's evidence fell to 0 with it open; until then it is *loud*
    settle: Count  # records that it stays open after a return
    settled: Count
    worse: Count  # records in a row at which it was much worse
    recent: Single  # a running mean of its largest miss, in standard deviations
    size: Single  # the peak of that just after it fired or escalated
    away: Single  # the first sensor's usual squared miss
    back: Single  # the evidence of a return


class Suspect(Record):
    """A sensor's part in the key's incidents."""

    least_rise: Single = cache()  # the smallest departures that may page, by the operator's rules
    least_fall: Single = cache()
    mutes: Flag = cache()  # a bit for each kind
    is_input: Flag = cache()
    false_rise: Single  # the same, by the operator's verdicts
    false_fall: Single
    evidence: Single = live()  # of a fault of its own
    since: float = live()  # when its evidence began to add up
    sudden: Flag = live()  # its evidence began with a jump
    resolved: int = live()  # the key's count of rows at the end of its last incident
    flaps: Flag = live()  # its incidents in quick succession
    home: Flag = live()  # records in a row at which it was back, while its incident went on
    observed: float = live()  # at the latest row, while it has an incident
    expected: float = live()
    offset: float = live()  # under projection, the part of its fault that is expected, in its own units
    followed: Flag = live()  # the records that the offset rests on
    peak: Single = live()  # its largest miss in that incident, in its own units


class Incidents(Record):
    evidence: float = live()
    since: float = live()  # when it began to add up, in seconds
    serial: int = live()
    open: Flag = live()  # the slots in use
    loud: Flag = live()  # how many of them are loud
    suspecting: Flag = live()  # some sensor has evidence of its own
    slots: Table[Incident] = live(SLOTS)
    member: Table[Small] = live("width")  # each sensor's slot plus one, or 0
    firing: Table[Small] = live("width")
    suspects: Table[Suspect] = learned("width")


class Relation(Record):
    """What an incident's first sensor obeyed before it, in one mode. Learning does not touch it."""

    serial: int
    intercept: float
    spread: float  # of the sensor about the relation, when healthy
    bias: float  # its level in the charts
    leverage: float  # under projection, the share of its own fault that the slopes predict


class Relations(Record):
    relations: Table[Relation] = live(SLOTS)
    slopes: Vector = live(SLOTS, "dims")
    homes: Vector = live("width")  # each sensor's baseline before its incident
    spreads: Table[Single] = live("width")  # and how far a healthy one strays from it


@compiled
def add_evidence(work: Work, incidents: Incidents, gain: float) -> None:
    if incidents.evidence == 0:
        incidents.since = work.now
    incidents.evidence = min(STORED * work.needed, max(0.0, incidents.evidence + gain))


@compiled
def has_lasted(work: Work, evidence: float, since: float) -> bool:
    return evidence > work.needed - 1e-6 and abs(work.now - since) >= work.min_duration


@compiled
def may_page(incidents: Incidents, j: int, kind: int, change: float) -> bool:
    """Whether the operator lets this departure page. It is in the sensor's own units."""
    sensor = incidents.suspects[j]
    rises, falls = max(sensor.least_rise, sensor.false_rise), max(sensor.least_fall, sensor.false_fall)
    return not (sensor.is_input or sensor.mutes >> kind & 1) and (change >= rises if change > 0 else -change >= falls)


@compiled
def has_paged(incidents: Incidents, j: int) -> bool:
    return incidents.member[j] != 0 and incidents.slots[incidents.member[j] - 1].state != EXCUSED


@compiled
def pick(incidents: Incidents, state: int, sign: int) -> int:
    """The oldest incident in this state, or with sign −1 the newest. −1 if there is none."""
    best = -1
    for slot in range(SLOTS):
        incident = incidents.slots[slot]
        if incident.state == state and (best < 0 or sign * incident.age > sign * incidents.slots[best].age):
            best = slot
    return best


@compiled
def members(work: Work, incidents: Incidents, slot: int) -> int:
    count = 0
    for j in range(work.width):
        count += incidents.member[j] == slot + 1
    return count


@compiled
def tally(work: Work, incidents: Incidents) -> None:
    """Bring up to date all that follows from the slots and the members."""
    incidents.open = incidents.loud = 0
    for slot in range(SLOTS):
        incident = incidents.slots[slot]
        if incident.state != FREE:
            incidents.open, incidents.loud = incidents.open + 1, incidents.loud + (incident.quiet == 0)
            incidents.member[incident.lead] = incidents.member[incident.lead] or slot + 1
    for j in range(work.width):
        incidents.firing[j] = incidents.member[j] != 0 and incidents.slots[incidents.member[j] - 1].state == FIRING


@compiled
def move(work: Work, incidents: Incidents, slot: int, step: int) -> int:
    """Make a move, and begin its note. Returns what the note says; the caller cites the sensors."""
    incident = incidents.slots[slot]
    at = incident.state * _MOVES + step
    incident.state, status = _NEXT[at], _SAID[at]
    if status != said.SILENT:
        note(work, incident.kind, status, slot)
    if step in (WORSEN, RELAPSE):
        incident.age, incident.quiet, incident.back = min(incident.age, YOUNG), 0, 0.0
    if step == WORSEN:
        incident.unspoken = incident.worse = 0
    incident.settled = 0
    return status


@compiled
def begin(incidents: Incidents, slot: int, lead: int, kind: int, sign: int, rows: int) -> None:
    """Fill in a free slot. `rows` is the key's count."""
    incident, sensor = incidents.slots[slot], incidents.suspects[lead]
    incidents.serial += 1
    incident.serial, incident.kind, incident.lead, incident.real = incidents.serial, kind, lead, False
    incident.age = incident.unspoken = incident.quiet = incident.worse = 0
    incident.recent = incident.size = incident.away = incident.back = 0.0
    again = sensor.resolved > 0 and rows - sensor.resolved <= FLAPPING
    sensor.flaps = min(sensor.flaps + 1, FLAPS) if again else 1
    incident.sign, incident.settle = sign, 2 * (rows - sensor.resolved + int(BACK)) * (sensor.flaps == FLAPS)


@compiled
def measure(incident: Incident, size: float) -> bool:
    """Take this row's largest miss, in standard deviations. True once the incident is much worse."""
    incident.recent += (size - incident.recent) * max(0.2, 1 / incident.age)
    if incident.unspoken <= YOUNG:
        incident.size = max(incident.size, incident.recent, LEAST_SIZE)
    incident.worse = incident.worse + 1 if size > WORSE * incident.size else 0
    return incident.worse >= WORSE_RECORDS


@compiled
def weigh_return(incident: Incident, miss: float, possible: bool) -> bool:
    """Add the first sensor's miss, in spreads, to the evidence that it is back. True once that is enough."""
    squared = min(miss * miss, 25.0)
    if incident.quiet == 0 and incident.state != ADOPTED:
        incident.away += (squared - incident.away) / incident.age
    bar = min(max((1 + incident.away) / 2, 2.0), 9.0)  # halfway between healthy and the fault
    incident.back = back = min(BACK, max(0.0, incident.back + 1 - squared / bar)) if possible else 0.0
    return back >= BACK  # the field has single precision, and may round down


@compiled
def is_any_away(incidents: Incidents) -> bool:
    """Whether a new fault was still there at the last row, however far a baseline has followed it."""
    away = False
    for slot in range(SLOTS):
        incident = incidents.slots[slot]
        away |= incident.state == FIRING and incident.age < ABSORBED and incident.back < 1 and incident.recent > NOTABLE
    return away
