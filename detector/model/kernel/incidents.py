"""From alarms to pages for the models of `step.py`: one `firing` and one `resolved` a fault.

Evidence adds up over records until it pages. The incident then keeps the relation that its first sensor obeyed, and
ends only when the sensor obeys it again. If the alarms stop before that, the model has learned the fault: `adopted`.
While an incident fires, the other sensors are judged without its own, so that a second fault is seen.
"""

from math import nan

from detector.model.jit import compiled
from detector.model.kernel.blame import NOTABLE, cite_notable, culprit
from detector.model.kernel.layout import ADOPTED, FIRING, FREE, INCIDENTS, RESOLVED, Model
from detector.model.kernel.slots import FURTHEST, claim, is_back, pick, report, squared_miss
from detector.model.kernel.work import ANOMALY, Work

EVIDENCE = 9.0
"""The sum of scores above the threshold that pages."""
MOST_A_RECORD = 4.0
"""What one record can add, so that it takes three to page."""
SPREADING = 10
"""Sensors that go wrong before the others have been calm for this many records are part of the same fault."""
BACK = 20.0
"""The evidence of a return that resolves an incident: about as many records."""
MOST_HIDDEN = 32
"""Leaving sensors out costs their number squared. A fault in more than these hides any other."""
CALM = 10
"""Records without an alarm before an incident may resolve."""
PATIENCE = 1000
"""Records for which a firing incident stops all learning, outside `textbook`."""
LEARNED = 50
"""Records without an alarm, and with the sensor still away, before it is adopted."""


@compiled
def hide_firing(work: Work, model: Model) -> bool:
    """Make the sensors of firing incidents absent. False, and nothing is done, if that is none, all or too many."""
    firing = 0
    for slot in range(INCIDENTS):
        firing |= (model.incidents[slot].status == FIRING) << slot
    hidden = 0
    for j in range(model.width):
        hidden += model.sensors[j].owners & firing != 0 and work.value[j] == work.value[j]
    if hidden == 0 or hidden == work.present or (hidden > MOST_HIDDEN and not model.projected):
        return False
    for j in range(model.width):
        work.sorted[j] = work.value[j]
        if model.sensors[j].owners & firing and work.value[j] == work.value[j]:
            work.value[j], work.gaps[work.absent] = nan, j
            work.absent, work.present = work.absent + 1, work.present - 1
    return True


@compiled
def unhide(work: Work, model: Model) -> None:
    for j in range(model.width):
        if work.value[j] != work.value[j] and work.sorted[j] == work.sorted[j]:
            work.value[j] = work.sorted[j]
            work.absent, work.present = work.absent - 1, work.present + 1


@compiled
def follow(work: Work, model: Model, strongest: int) -> None:
    """Adopt or resolve the open incidents. `strongest` is the sensor behind this row's alarm, or −1."""
    for slot in range(INCIDENTS):
        incident = model.incidents[slot]
        if incident.status == FREE or work.value[incident.lead] != work.value[incident.lead]:
            continue
        incident.age = min(incident.age + 1, 1 << 30)
        back = is_back(work, model, slot, BACK, incident.status == FIRING and incident.quiet == 0)
        still_away = incident.back == 0 and work.strength[incident.lead] > NOTABLE
        alarming = strongest >= 0 and (still_away or model.sensors[strongest].owners >> slot & 1 != 0)
        incident.quiet = 0 if alarming and incident.status == FIRING else min(incident.quiet + 1, LEARNED)
        if back and incident.quiet >= CALM:
            report(work, model, slot, RESOLVED)
        elif incident.status == FIRING and incident.quiet >= LEARNED:
            report(work, model, slot, ADOPTED)


@compiled
def is_young(work: Work, model: Model) -> bool:
    """Whether a fault has begun too lately to be taken for a lasting change."""
    young = False
    for slot in range(INCIDENTS):
        incident = model.incidents[slot]
        judged = work.value[incident.lead] == work.value[incident.lead]
        young |= incident.status == FIRING and incident.age < PATIENCE and judged
    return young


@compiled
def _is_known(work: Work, model: Model, j: int) -> bool:
    """Whether the sensor's alarm is that of a firing incident, or its return from an adopted one."""
    for slot in range(INCIDENTS):
        owned = model.sensors[j].owners >> slot & 1
        if owned and (model.incidents[slot].status == FIRING or squared_miss(work, model, slot) < FURTHEST):
            return True
    return False


@compiled
def _spread_to(work: Work, model: Model, lead: int) -> None:
    slot = pick(model, FIRING, -1)
    for j in range(model.width):
        if j == lead or (work.value[j] == work.value[j] and work.strength[j] > NOTABLE):
            model.sensors[j].owners |= 1 << slot
    model.spreading = SPREADING


@compiled
def _open(work: Work, model: Model, lead: int) -> int:
    slot = claim(work, model, ANOMALY, lead)
    model.spreading = SPREADING
    cite_notable(work, model, lead)
    return slot


@compiled
def weigh(work: Work, model: Model) -> int:
    """Add the row's evidence; an alarm must have been blamed. Returns the slot of a new incident, or −1."""
    excess = work.score - work.threshold
    lead = culprit(work, model) if excess > 0 else -1
    if lead < 0 or _is_known(work, model, lead):
        model.evidence = max(0.0, model.evidence + (excess if excess <= 0 else -work.threshold))
        model.spreading = max(0, model.spreading - 1)
        return -1
    crowded = pick(model, FREE, 1) < 0 and pick(model, ADOPTED, 1) < 0
    if crowded or (model.spreading and pick(model, FIRING, -1) >= 0):
        _spread_to(work, model, lead)
        return -1
    if model.evidence == 0:
        model.since = work.now
    needed = EVIDENCE * work.needed
    model.evidence = min(model.evidence + min(excess, MOST_A_RECORD), needed)
    if model.evidence < needed or abs(work.now - model.since) < work.min_duration:
        return -1
    model.evidence = 0.0
    return _open(work, model, lead)
