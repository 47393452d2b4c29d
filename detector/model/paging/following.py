"""When an open incident is worse, is adopted, or is over."""

from detector.model import offsets
from detector.model.layout import Machine, Model
from detector.model.paging.misses import forecast_of, has_baseline, is_charted, measure, miss_of, relate
from detector.model.paging.moves import move, release, take_level
from detector.model.runtime.jit import compiled
from detector.model.stages import charts, history, incidents
from detector.model.stages.incidents import (
    ABSORBED,
    ADOPTED,
    CLOSE,
    EXCUSED,
    FIRING,
    FREE,
    OUTLAST,
    RETURN,
    SETTLING,
    SLOTS,
    WORSEN,
    YOUNG,
    Incident,
)
from detector.model.stages.work import ANOMALY, BY_CHARTS, BY_GAUSSIAN, BY_HISTORY, DRIFT, NOTABLE, Work

HOLD = 0.25
"""The share of a page's evidence at which learning stops."""
PATIENCE, PATIENCE_SHARE = 1000, 0.2
"""An incident is adopted after so many records. A large one waits for this share of those learned, if longer."""
SLOW_PATIENCE = 500
"""Records before adoption where the charts or the history judge the sensor. They are fewer, as those page late."""
CLEARING = 8
"""Of the records of a return, this many must be ones that could show the fault."""


@compiled
def _let_go(work: Work, machine: Machine, model: Model, slot: int) -> None:
    """A sensor that is back leaves the incident, so that a fault of its own can page.

    One that joined by chance leaves at once if it jumps far beyond anything that it did in the incident.
    """
    for j in range(work.width):
        if work.member[j] == slot + 1 and j != machine.incidents.slots[slot].lead and work.point[j] == work.point[j]:
            sensor, (miss, size) = machine.incidents.suspects[j], miss_of(work, machine, model, slot, j)
            back, jumps = abs(size) < NOTABLE, abs(miss * work.unit[j]) > incidents.WORSE * abs(sensor.peak)
            if is_charted(model, j):
                back = charts.is_calm(work, model.charts, j, 1.0, 0.0, False)
                back &= charts.is_calm(work, model.charts, j, -1.0, 0.0, False)
            bystander = sensor.home >= incidents.TOGETHER and jumps and abs(size) > incidents.SUDDEN
            sensor.home = sensor.home + 1 if back else 0
            if bystander or sensor.home >= 2 * incidents.BACK:
                release(work, machine, model, j, 0.0)
                work.member[j] = work.firing[j] = 0


@compiled
def _is_overdue(work: Work, model: Model, incident: Incident, calm: bool) -> bool:
    """Whether to adopt the incident: it has lasted long enough, or the model has absorbed it."""
    large = incident.kind == ANOMALY and incident.away > NOTABLE**2 and has_baseline(work)
    patience = max(PATIENCE, int(PATIENCE_SHARE * model.views.weight * large))
    if is_charted(model, incident.lead) or incident.witness == BY_HISTORY:
        patience = SLOW_PATIENCE * max(model.charts.stride, 1)
    absorbed = (
        incident.quiet > ABSORBED
        and incident.witness == BY_GAUSSIAN
        and incident.kind == ANOMALY
        and calm
        and incident.back < 1
    )
    age = incident.age
    if is_charted(model, incident.lead) and age >= charts.BRIEF:  # earlier spells count too, but no blip is adopted
        age = incident.unspoken
    return (age >= patience or absorbed) and work.adapt != 0 and not incident.real


@compiled
def _is_cleared(work: Work, machine: Machine, model: Model, slot: int, size: float, calm: bool) -> bool:
    """Whether the sensor has been calm where its fault would show. A lasting loss is not over because it is night."""
    incident = machine.incidents.slots[slot]
    lead, sensor = incident.lead, machine.incidents.suspects[incident.lead]
    load, band = abs(sensor.expected), forecast_of(work, model).plain_band[lead]
    if incident.age == 1:
        charts.note_fault(model.charts, lead, load, band, 1.0)
    elif size * incident.sign > charts.CALM and not calm:  # a small miss in a narrow band says little of the fault
        share = min(1.0, abs((sensor.observed - sensor.expected) / sensor.peak))
        charts.note_fault(model.charts, lead, load, band, share * model.charts.gains[charts.QUICK])
    model.charts.cleared[lead] += charts.could_show(model.charts, lead, load, band)
    model.charts.cleared[lead] *= calm and incident.age > 1
    return model.charts.cleared[lead] >= CLEARING or incident.age < charts.BRIEF


@compiled
def _follow(work: Work, machine: Machine, model: Model, slot: int, rows: int) -> None:
    """Escalate, adopt or resolve an incident, by a relation that learning never touches."""
    state, incident, relation = machine.incidents, machine.incidents.slots[slot], model.relations.relations[slot]
    lead = incident.lead
    if relation.serial != incident.serial:
        relate(work, machine, model, slot)
        if incident.age:  # in this mode the same fault may be many more spreads
            incident.size = max(incident.size, abs(state.suspects[lead].peak / work.unit[lead]) / relation.spread)
    incident.age, incident.unspoken = min(incident.age + 1, 1 << 30), min(incident.unspoken + 1, 1 << 30)
    _let_go(work, machine, model, slot)
    largest = measure(work, machine, model, slot)
    miss, size = miss_of(work, machine, model, slot, lead)
    calm = not is_charted(model, lead) or charts.is_calm(
        work, model.charts, lead, incident.sign, relation.bias, incident.kind == DRIFT
    )
    inside = not has_baseline(work) or is_charted(model, lead) or model.views.gain[lead] == 0
    inside = inside or history.is_inside(model.history, lead, model.relations.homes[lead])
    by_charts = incident.witness == BY_CHARTS and is_charted(model, lead)
    frozen = work.long_run != 0 and work.frozen[lead] != 0  # it is then right only by chance
    back = incidents.weigh_return(incident, 0.0 if by_charts else size, calm and inside and not frozen)
    back &= not by_charts or _is_cleared(work, machine, model, slot, size, calm)
    if incident.state == EXCUSED:
        pages = abs(size) > NOTABLE and incidents.may_page(state, lead, incident.kind, miss * work.unit[lead])
        incident.worse = incident.worse + 1 if pages else 0
        worse = incident.worse >= incidents.WORSE_RECORDS * work.needed
    else:
        worse = incidents.measure(incident, largest)
    if incident.state == SETTLING:
        incident.settled += 1
    elif worse:
        move(work, machine, model, slot, WORSEN)
    elif back and (incident.quiet > 0 or state.loud > 1):
        incident.quiet = max(incident.quiet, 1)
        move(work, machine, model, slot, RETURN)
    elif incident.state == FIRING and _is_overdue(work, model, incident, calm):
        move(work, machine, model, slot, OUTLAST)
        if incident.witness == BY_HISTORY and has_baseline(work) and model.views.gain[lead] > 0:
            history.stretch(model.history, lead, incident.age)
        take_level(work, machine, model, slot, incident.quiet == 0)
    elif incident.state != FIRING and incident.quiet == 0 and incident.age % YOUNG == 0 and not incident.worse:
        take_level(work, machine, model, slot, False)
    elif incident.state != FIRING and work.projected:
        offsets.follow(work, machine, model, slot)
    if incident.state == SETTLING and incident.settled >= incident.settle and state.evidence < HOLD + state.loud * 1e9:
        state.suspects[lead].resolved = rows
        move(work, machine, model, slot, CLOSE)


@compiled
def follow_all(work: Work, machine: Machine, model: Model, rows: int) -> bool:
    """Follow each incident whose first sensor has a value. Returns whether one of them stops learning."""
    state, holds = machine.incidents, False
    for slot in range(SLOTS):
        incident = state.slots[slot]
        if work.switched and incident.state in (ADOPTED, EXCUSED):  # this mode's model may have yet to take its level
            incident.quiet = min(incident.quiet, 1)
        if incident.state != FREE and (incident.quiet > 0 or state.evidence == 0):
            judged = work.point[incident.lead] == work.point[incident.lead]
            incident.quiet = min(incident.quiet + 1, 1 << 30) if judged else max(incident.quiet, 1)
    incidents.tally(work, state)
    for slot in range(SLOTS):
        incident = state.slots[slot]
        if incident.state != FREE and work.point[incident.lead] == work.point[incident.lead]:
            _follow(work, machine, model, slot, rows)
            lasting = incident.kind == ANOMALY or incident.quiet == 0 or incident.witness == BY_CHARTS
            holds |= incident.state == FIRING and (lasting or incident.real != 0)
    return holds
