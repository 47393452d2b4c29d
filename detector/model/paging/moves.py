"""What an incident's moves do to the other stages, and which sensors their events name."""

from detector.model import offsets
from detector.model.layout import Machine, Model
from detector.model.paging.misses import has_baseline, is_charted, miss_of, note_home
from detector.model.runtime.jit import compiled
from detector.model.stages import charts, history, incidents
from detector.model.stages.incidents import CROWD, FREE, RETURN, WORSEN
from detector.model.stages.views import baseline
from detector.model.stages.work import BY_CHARTS, CONTEXT, SILENT, Work, cite


@compiled
def join(work: Work, machine: Machine, model: Model, j: int, slot: int) -> None:
    sensor = machine.incidents.suspects[j]
    if not work.member[j]:
        note_home(work, model, j)
        sensor.offset, sensor.followed = 0.0, 0
    work.member[j], sensor.evidence, sensor.peak, sensor.home = slot + 1, 0.0, 0.0, 0


@compiled
def cite_context(work: Work, model: Model, lead: int, witness: int) -> None:
    explaining = model.peers if witness == BY_CHARTS and model.peers.size else model.drivers
    for k in range(2 if explaining.size and explaining.explained[lead] else 0):
        j = explaining.main[2 * lead + k]
        if j >= 0:
            cite(work, j, work.reading[j], 0.0, CONTEXT)


@compiled
def release(work: Work, machine: Machine, model: Model, j: int, bias: float) -> None:
    """Give a sensor whose incident is over its old level again."""
    machine.incidents.suspects[j].offset = 0.0
    if has_baseline(work):
        baseline.release(work, model.views, j)
    if work.series:
        history.release(model.history, j)
    if model.charts.size:
        charts.restart(work, model.charts, j, bias)


@compiled
def move(work: Work, machine: Machine, model: Model, slot: int, step: int) -> None:
    """Move an open incident. One that is crowded out leaves its sensors to the incident that takes its slot."""
    state, incident = machine.incidents, machine.incidents.slots[slot]
    lead = worst = incident.lead
    if incidents.move(work, state, slot, step) != SILENT:
        cite(work, lead, state.suspects[lead].observed, state.suspects[lead].expected, 1.0)
        for j in range(work.width if step == WORSEN else 0):
            size, largest = miss_of(work, machine, model, slot, j)[1], miss_of(work, machine, model, slot, worst)[1]
            worst = j if work.member[j] == slot + 1 and abs(size) > abs(largest) else worst
        if worst != lead:
            cite(work, worst, state.suspects[worst].observed, state.suspects[worst].expected, 0.0)
        cite_context(work, model, lead, incident.witness)
    if step == RETURN and is_charted(model, lead) and work.adapt and not incident.real:
        charts.raise_bars(model.charts, lead, incident.age)
    for j in range(work.width if step == RETURN else 0):
        if work.member[j] == slot + 1:
            release(work, machine, model, j, model.relations.relations[slot].bias * (j == lead))
    for j in range(work.width if incident.state == FREE and step != CROWD else 0):
        work.member[j] *= work.member[j] != slot + 1
    incidents.tally(work, state)


@compiled
def take_level(work: Work, machine: Machine, model: Model, slot: int, whole: bool) -> None:
    """Expect the present level of the incident's sensors. With `whole`, also of those that moved along with them."""
    for j in range(work.width):
        joins = whole and not work.member[j] and has_baseline(work) and baseline.has_moved(model.views, j)
        if joins:
            join(work, machine, model, j, slot)
        if has_baseline(work) and (work.member[j] == slot + 1 or (whole and not work.firing[j])):
            baseline.take_level(work, model.views, j)
        if work.member[j] == slot + 1 and is_charted(model, j):
            charts.restart(work, model.charts, j, model.charts.level[j])
    if work.projected:
        offsets.take(work, machine, model, slot, whole)
