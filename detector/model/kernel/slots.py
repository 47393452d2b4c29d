"""A model's few places for open incidents, each with the relation that its first sensor obeyed before."""

from detector.model.jit import compiled, inlined
from detector.model.kernel.layout import ADOPTED, FIRING, FREE, INCIDENTS, SUPERSEDED, Model
from detector.model.kernel.memory import Vector
from detector.model.kernel.triangle import padded
from detector.model.kernel.work import Work, cite, in_units, note

NEAR, FAR, FURTHEST = 2.0, 9.0, 25.0
"""Squared misses, in spreads: the bounds of the bar for "back", and the most that one record counts."""


@inlined
def slopes_of(model: Model, slot: int) -> Vector:
    return model.relations + slot * padded(model.dims)


@compiled
def _expected(work: Work, model: Model, slot: int) -> float:
    """The value of an incident's first sensor by its old relation."""
    expected, slopes = model.incidents[slot].intercept, slopes_of(model, slot)
    for r in range(model.dims):
        if slopes[r]:
            known = work.point[r] == work.point[r]
            expected += slopes[r] * (work.point[r] if known else work.guess[r] if model.sensors[r].active else 0.0)
    return expected


@compiled
def squared_miss(work: Work, model: Model, slot: int) -> float:
    incident = model.incidents[slot]
    return ((work.value[incident.lead] - _expected(work, model, slot)) / incident.spread) ** 2


@compiled
def is_back(work: Work, model: Model, slot: int, needed: float, measuring: bool) -> bool:
    """Add to the evidence that the first sensor has returned. While `measuring`, the row shows the fault's size."""
    incident = model.incidents[slot]
    miss = min(squared_miss(work, model, slot), FURTHEST)
    if measuring:
        incident.away += (miss - incident.away) / incident.age
    bar = min(max((1 + incident.away) / 2, NEAR), FAR)  # halfway between healthy and the fault
    incident.back = min(needed, max(0.0, incident.back + 1 - miss / bar))
    return incident.back >= needed


@compiled
def report(work: Work, model: Model, slot: int, status: int) -> None:
    """Adopt, resolve or supersede an incident. A superseded one's sensors pass to the next in its slot."""
    incident = model.incidents[slot]
    lead = incident.lead
    note(work, incident.kind, status, slot)
    cite(work, lead, work.reading[lead], in_units(model, lead, _expected(work, model, slot)), 1.0)
    incident.status = status if status == ADOPTED else FREE
    if status != ADOPTED and status != SUPERSEDED:
        model.open &= ~(1 << slot)
        for j in range(model.width):
            model.sensors[j].owners &= ~(1 << slot)


@compiled
def pick(model: Model, status: int, sign: int) -> int:
    """The oldest incident with this status, or with sign −1 the newest. −1 if there is none."""
    best = -1
    for slot in range(INCIDENTS):
        incident = model.incidents[slot]
        if incident.status == status and (best < 0 or sign * incident.age > sign * model.incidents[best].age):
            best = slot
    return best


@compiled
def claim(work: Work, model: Model, kind: int, lead: int) -> int:
    """Begin an incident and its note. With no slot free the oldest gives way, an adopted one before a firing one."""
    slot = -1
    for status in (FREE, ADOPTED, FIRING):
        slot = pick(model, status, 1) if slot < 0 else slot
    incident = model.incidents[slot]
    if incident.status != FREE:
        report(work, model, slot, SUPERSEDED)
    incident.status, incident.kind, incident.lead, incident.age, incident.quiet = FIRING, kind, lead, 0, 0
    incident.away = incident.back = 0.0
    model.sensors[lead].owners |= 1 << slot
    model.open |= 1 << slot
    note(work, kind, FIRING, slot)
    return slot
