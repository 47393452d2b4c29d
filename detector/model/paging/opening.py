"""When to page, and whom to blame.

The joint score adds to the key's evidence, and the other stages add to single sensors'. Either makes a *claim* against
a sensor. A claim is a new incident unless an open one, an operator's rule or the sensor's habits account for it.
"""

from detector.model import offsets, youth
from detector.model.layout import Machine, Model
from detector.model.paging.misses import (
    blame,
    blame_gaussian,
    has_baseline,
    is_charted,
    measure,
    miss_of,
    relate,
    stage_of,
)
from detector.model.paging.moves import cite_context, join, move, take_level
from detector.model.runtime.jit import compiled
from detector.model.stages import charts, history, incidents, stuck
from detector.model.stages.blame import cite_notable, next_strongest
from detector.model.stages.evidence import SEVERE_FROM
from detector.model.stages.incidents import (
    ABSORBED,
    ADOPTED,
    CROWD,
    EXCUSE,
    EXCUSED,
    FIRE,
    FIRING,
    FREE,
    RELAPSE,
    SETTLING,
    SLOTS,
    STORED,
    SUDDEN,
    TOGETHER,
    WORSEN,
    YOUNG,
)
from detector.model.stages.scaling import SETTLED
from detector.model.stages.views import baseline
from detector.model.stages.views.record import LEVEL
from detector.model.stages.work import (
    ANOMALY,
    BY_CHARTS,
    BY_GAUSSIAN,
    BY_HISTORY,
    BY_SPIKE,
    DOUBTFUL,
    DRIFT,
    FADING,
    NOTABLE,
    SILENT,
    Work,
)

UPSET = 3
"""A loud incident with this many sensors is a machine-wide upset: others that creep out of line join it."""


@compiled
def _kind_of(work: Work, model: Model, j: int, witness: int) -> int:
    """Drift if the departure built up slowly, else anomaly. A steady sensor needs less of it to have come early."""
    if witness != BY_GAUSSIAN or not has_baseline(work):
        return DRIFT if witness == BY_HISTORY or (witness == BY_CHARTS and charts.is_gradual(work)) else ANOMALY
    views = model.views
    size = abs(views.shift[j]) / views.sd[j]
    if model.history.steady[j]:
        crept = work.seen[LEVEL].score < SEVERE_FROM and size > 1 and baseline.is_gradual(views, j, 0.3)
    else:
        crept = views.gain[j] == 0 and size > 0.5 and baseline.is_gradual(views, j, 0.5)
    return DRIFT if crept else ANOMALY


@compiled
def _find_slot(state: incidents.Incidents, pages: bool) -> int:
    """A free slot, or that of the incident which matters least. −1 if all matter more."""
    slot = -1
    for kept in (FREE, EXCUSED, SETTLING, ADOPTED):
        slot = incidents.pick(state, kept, 1) if slot < 0 and (pages or kept in (FREE, EXCUSED)) else slot
    return slot


@compiled
def _open(work: Work, machine: Machine, model: Model, lead: int, miss: float, witness: int, rows: int) -> None:
    """Open an incident with this first sensor, and with the others that are far off. A rule may excuse it."""
    state, kind = machine.incidents, _kind_of(work, model, lead, witness)
    # Whichever stage saw it first, only the charts can tell when a residual is back.
    witness = BY_CHARTS if is_charted(model, lead) and model.charts.joint else stage_of(witness)
    pages = incidents.may_page(state, lead, kind, miss * work.unit[lead])
    slot = _find_slot(state, pages)
    if slot < 0:
        if pages:
            join(work, machine, model, lead, incidents.pick(state, FIRING, -1))
        state.evidence *= pages or state.loud != 0
        return
    move(work, machine, model, slot, CROWD)
    incident = state.slots[slot]
    incidents.begin(state, slot, lead, kind, 1 if miss > 0 else -1, rows)
    incident.witness = witness
    incident.quiet = witness in (BY_CHARTS, BY_HISTORY) and state.evidence == 0
    incident.away = 25.0 * (witness == BY_HISTORY)
    again = work.member[lead] != 0 and work.member[lead] != slot + 1
    join(work, machine, model, lead, slot)
    relate(work, machine, model, slot)
    if again and has_baseline(work) and witness != BY_HISTORY:  # measure its return from the adopted level
        model.relations.relations[slot].intercept += work.baseline[lead] - model.relations.homes[lead]
    blame(work, machine, model, incident.witness)
    work.miss[lead] = miss
    for j in range(work.width if pages else 0):
        far = abs(work.alone[j]) > NOTABLE * work.alone_sd[j] and work.point[j] == work.point[j]
        if witness == BY_CHARTS and is_charted(model, j):
            far &= work.doubt[j] > DOUBTFUL
        if far and work.projected and witness == BY_GAUSSIAN:  # the first sensor's fault leaks into the residuals
            work.alone[j], sd = offsets.deviation(work, model, j)
            far = abs(work.alone[j]) > NOTABLE * sd
        if far and not work.member[j] and incidents.may_page(state, j, kind, work.alone[j] * work.unit[j]):
            join(work, machine, model, j, slot)
            if work.exact:  # it has already learned that these sensors move together
                alone = abs(work.alone[j]) / work.alone_sd[j]
                work.strength[j] = max(work.strength[j], min(alone, work.strength[lead] / 2))
        elif witness == BY_CHARTS and model.peers.size and not work.member[j]:  # the fault has skewed its forecast
            charts.restart(work, model.charts, j, 0.0)
    plain = witness == BY_GAUSSIAN and not work.projected and abs(work.alone[lead]) > NOTABLE * work.alone_sd[lead]
    if plain and incidents.members(work, state, slot) > 1:  # sensors that are at fault cannot say what to expect
        work.miss[lead] = work.alone[lead]
    if incidents.move(work, state, slot, FIRE if pages else EXCUSE) != SILENT:
        cite_notable(work, lead, slot)
        cite_context(work, model, lead, witness)
    incidents.tally(work, state)
    measure(work, machine, model, slot)
    if not pages:
        take_level(work, machine, model, slot, False)


@compiled
def _is_habit(work: Work, machine: Machine, model: Model, j: int) -> bool:
    """Whether the sensor has only taken a coarse step, is too young to have shown its range, or is on its way home."""
    coarse = machine.runs.liveliness[j] < stuck.COARSE and model.scaling.changes[j] >= SETTLED
    coarse &= machine.runs.liveliness[j] * machine.runs.records > 1.5
    next_level = coarse and baseline.is_next_level(work, model.views, j)
    strayed = not (work.member[j] or history.is_on_trend(model.history, j, model.views.anchor[j]))
    rough = model.views.rough != 0 or model.drivers.size != 0
    exploring = youth.is_exploring(work, model.scaling, model.views, j, rough)
    return next_level or exploring or (strayed and baseline.is_recovering(work, model.views, j))


@compiled
def _account_for(work: Work, machine: Machine, model: Model, j: int, miss: float, witness: int) -> bool:
    """Let the sensor's open incident absorb a claim against it. Returns False if the claim is a further fault."""
    state, slot = machine.incidents, work.member[j] - 1
    incident = state.slots[slot]
    kind = _kind_of(work, model, j, witness)
    gradual = kind == DRIFT
    if incident.state == FIRING and witness == BY_CHARTS:
        model.charts.fired[j] = 0
        return j == incident.lead and incident.kind == ANOMALY and miss * incident.sign > 0  # that is an escalation
    if incident.state in (FIRING, SETTLING):
        if incident.kind == DRIFT and incident.quiet > ABSORBED and not (gradual or incident.worse):
            return False
        move(work, machine, model, slot, RELAPSE)
        incident.quiet *= witness != BY_GAUSSIAN
        return True
    total, size = miss_of(work, machine, model, slot, j)
    returning = miss * total < 0 or abs(size) < NOTABLE
    goes_on = gradual or incident.quiet <= ABSORBED or not work.series or work.projected != 0
    if is_charted(model, j):
        goes_on |= charts.is_alike(work, model.charts, j, model.relations.relations[slot].bias)
    if witness == BY_CHARTS:
        home = model.relations.relations[slot].bias
        total, returning = model.charts.level[j] - home, charts.is_returning(work, model.charts, j, home)
        # Close to the old level, the quickest mean is too noisy to tell, so the slower one decides.
        returning |= abs(total) < 1 and miss * (model.charts.bias[j] - home) < 0
    kind = kind if incident.state == EXCUSED and not gradual else incident.kind  # a muted drift excuses no jump
    allowed = incidents.may_page(state, j, kind, (miss if witness == BY_CHARTS else total) * work.unit[j])
    if not returning and not incident.worse and allowed and incident.state == ADOPTED and not goes_on:
        return False
    if not returning and allowed and incident.state == EXCUSED:
        if j != incident.lead:
            return False
        incident.kind, incident.witness, incident.sign = kind, stage_of(witness), 1 if miss > 0 else -1
        move(work, machine, model, slot, WORSEN)
    elif not incident.worse:
        take_level(work, machine, model, slot, False)
    incident.quiet = witness != BY_GAUSSIAN
    incidents.tally(work, state)
    return True


@compiled
def _claim(work: Work, machine: Machine, model: Model, j: int, miss: float, witness: int, rows: int) -> None:
    """Act on enough evidence against a sensor."""
    state = machine.incidents
    state.suspects[j].evidence = 0.0
    frozen = work.series != 0 and work.long_run != 0 and work.present == 1 and stuck.is_frozen(work, machine.runs, j)
    # A residual's tail is heavier than the views allow for, so the charts of the same residual must agree.
    unconfirmed = (
        witness == BY_GAUSSIAN and is_charted(model, j) and model.charts.joint != 0 and work.doubt[j] < DOUBTFUL
    )
    if frozen or (unconfirmed and not work.member[j]):
        state.evidence *= state.loud != 0
    elif witness == BY_GAUSSIAN and has_baseline(work) and _is_habit(work, machine, model, j):
        model.views.long_run.smooth[j] = work.point[j]
        baseline.move(work, model.views, j, work.point[j])
        state.evidence *= state.loud != 0  # this sensor's part of the evidence was no fault
    elif not (work.member[j] and _account_for(work, machine, model, j, miss, witness)):
        _open(work, machine, model, j, miss, witness, rows)


@compiled
def claim_joint(work: Work, machine: Machine, model: Model, rows: int) -> None:
    """The evidence is enough, so the sensor that is furthest from its mean given the others is to blame."""
    blame(work, machine, model, BY_GAUSSIAN)
    lead, inputs = next_strongest(work, -1), False
    for j in range(work.width):
        inputs |= work.strength[j] < 0 and not model.drivers.size
    if lead < 0 or (inputs and work.strength[lead] < NOTABLE):
        machine.incidents.evidence = 0.0
    elif work.projected and work.open and work.strength[lead] < NOTABLE:
        return  # the views of a mode can still hold a fault that has since been adopted in another
    elif work.projected:
        lead = offsets.find_lead(work, model, lead)
        _claim(work, machine, model, lead, offsets.miss_of(work, model, lead), BY_GAUSSIAN, rows)
    elif not has_baseline(work) or work.miss[lead] ** 2 * work.absent.diagonal[lead] >= 1 or work.first_change:
        # The MEWMA stays high after a fault has ended, so page only on a record that is itself off.
        _claim(work, machine, model, lead, work.miss[lead], BY_GAUSSIAN, rows)


@compiled
def _spreading(work: Work, state: incidents.Incidents, sudden: bool, first: bool, witness: int) -> int:
    """The incident that a sensor which is now out of line is part of, or −1."""
    for slot in range(SLOTS):
        incident = state.slots[slot]
        if incident.state == FIRING or (incident.state == ADOPTED and incident.quiet == 0):
            upset = incident.quiet == 0 and incidents.members(work, state, slot) >= UPSET
            creeps = not sudden and (first or witness != BY_GAUSSIAN)
            slow = creeps and stage_of(witness) == BY_HISTORY and incident.age < ABSORBED
            if incident.age < TOGETHER or slow or (incident.age < YOUNG and (upset or creeps)) or (upset and creeps):
                return slot
    return -1


@compiled
def weigh_sensors(work: Work, machine: Machine, model: Model, rows: int) -> None:
    """Add to each sensor's own evidence. One that has enough is claimed, unless it joins a spreading incident."""
    state, state.suspecting = machine.incidents, False
    for j in range(work.width):
        sensor, suspicion = state.suspects[j], work.suspicions[j]
        gain = suspicion.gain if work.suspicious else FADING
        by_history = stage_of(suspicion.witness) == BY_HISTORY or suspicion.witness == BY_SPIKE
        if work.member[j] and (by_history or state.slots[work.member[j] - 1].quiet == 0):
            gain = -1e9  # its incident accounts for that
        first = sensor.evidence == 0
        sensor.since = work.now if first else sensor.since
        sensor.evidence = min(STORED * work.needed, max(0.0, sensor.evidence + gain))
        state.suspecting |= sensor.evidence > 0
        if gain <= 0:
            continue
        witness, miss = suspicion.witness, suspicion.miss
        if witness == BY_CHARTS:
            blame(work, machine, model, BY_CHARTS)
            if work.miss[j] * miss <= 0 or abs(work.miss[j]) < work.alone_sd[j] / 4:  # wait for a record that shows it
                sensor.evidence = max(0.0, sensor.evidence - gain)
                continue
            miss = work.miss[j]
        elif witness == BY_GAUSSIAN and work.projected:
            miss = offsets.deviation(work, model, j)[0] if not offsets.is_predicted(work, model, j) else miss
        size = abs(miss) / (model.views.sd[j] if has_baseline(work) else work.alone_sd[j] or 1.0)
        if witness != BY_GAUSSIAN:  # these measure from far in the past, so only the views can tell a jump
            size = abs(work.delta[j]) / model.views.sd[j] if has_baseline(work) and witness != BY_CHARTS else 0.0
        sensor.sudden = size >= SUDDEN if first else sensor.sudden
        slot = -1 if work.member[j] else _spreading(work, state, sensor.sudden != 0, first, witness)
        if slot >= 0 and incidents.may_page(state, j, ANOMALY, miss * work.unit[j]):
            join(work, machine, model, j, slot)
            incidents.tally(work, state)
        elif incidents.has_lasted(work, sensor.evidence, sensor.since):
            blame_gaussian(work, model, LEVEL)
            _claim(work, machine, model, j, miss, witness, rows)
