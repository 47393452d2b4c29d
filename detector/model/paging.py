"""From a scored row to the moves of its key's incidents: when to page, whom to blame, when it is worse or over.

The joint score adds to the key's evidence, and the other stages add to single sensors'. Either makes a *claim* against
a sensor. A claim is a new incident unless an open one, an operator's rule or the sensor's habits account for it.
"""

from math import sqrt

from detector.model import offsets
from detector.model.layout import Machine, Model
from detector.model.maths.triangle import clear, padded, row_start
from detector.model.runtime.jit import compiled, inlined
from detector.model.stages import charts, gaussian, history, incidents, projection, stuck
from detector.model.stages.blame import cite_notable, next_strongest
from detector.model.stages.evidence import SEVERE_FROM
from detector.model.stages.incidents import (
    ABSORBED,
    ADOPTED,
    CLOSE,
    CROWD,
    EXCUSE,
    EXCUSED,
    FIRE,
    FIRING,
    FREE,
    OUTLAST,
    RELAPSE,
    RETURN,
    SETTLING,
    SLOTS,
    STORED,
    WORSEN,
    YOUNG,
    Incident,
)
from detector.model.stages.scaling import SETTLED
from detector.model.stages.views import baseline, scoring
from detector.model.stages.views.record import LEVEL
from detector.model.stages.work import (
    ANOMALY,
    BY_CHARTS,
    BY_GAUSSIAN,
    BY_HISTORY,
    BY_RANGE,
    BY_SPIKE,
    CONTEXT,
    DRIFT,
    FADING,
    NOTABLE,
    SILENT,
    Work,
    cite,
    expected_reading,
)

HOLD = 0.25
"""The share of a page's evidence at which learning stops."""
TOGETHER = 8
"""Records in which even a sudden fault in another sensor is part of a new incident."""
SUDDEN = 6.0
"""Standard deviations at which a sensor's first departure is sudden."""
UPSET = 3
"""Sensors in a loud incident from which others that creep out of line are taken to be part of it."""
PATIENCE, PATIENCE_SHARE = 1000, 0.2
"""An incident is adopted after that many records or, if it is large, this share of those learned if that is more."""
SLOW_PATIENCE = 500
"""The same where the charts or the history judge the sensor, which were slow to page."""


@inlined
def _has_baseline(work: Work) -> bool:
    """Whether each sensor has a baseline of its own that can be moved."""
    return work.series != 0 and not work.projected


@compiled
def _stage_of(witness: int) -> int:
    """Whose expectation an incident keeps. A spike is back once it is at its baseline again."""
    return BY_GAUSSIAN if witness == BY_SPIKE else BY_HISTORY if witness == BY_RANGE else witness


@compiled
def _is_charted(model: Model, j: int) -> bool:
    return model.charts.size != 0 and model.charts.charted[j] != 0


@compiled
def blame_gaussian(work: Work, model: Model, view: int) -> None:
    """A projection has done this as it scored."""
    if _has_baseline(work):
        scoring.blame(work, model.views, view)
    elif not work.projected:
        gaussian.blame(work, model.gaussian)


@compiled
def blame(work: Work, machine: Machine, model: Model, witness: int) -> None:
    """Give each sensor its strength and miss, as this stage sees them. An input has no strength."""
    blame_gaussian(work, model, work.deciding)
    if witness == BY_CHARTS:
        charts.blame(work, model.charts, work.peers.band if model.peers.size else work.drivers.band)
    for j in range(work.width):
        if witness == BY_HISTORY:
            miss = work.miss[j] = work.alone[j] = work.point[j] - model.history.reference[j]
            work.alone_sd[j] = model.history.yardstick[j] or 1.0
            work.strength[j] = abs(miss) / work.alone_sd[j]
        if machine.incidents.suspects[j].is_input:
            work.strength[j] = -1.0


@compiled
def _note_home(work: Work, model: Model, j: int) -> None:
    relations = model.relations
    if work.projected:
        residual = model.projection.residuals[j]
        relations.homes[j], variance = residual.mean, residual.scatter / model.projection.weight
    elif work.series:
        relations.homes[j], variance = model.views.anchor[j], model.views.sd[j] ** 2 + baseline.roaming(model.views, j)
    else:
        relations.homes[j] = model.gaussian.mean[j]
        variance = model.gaussian.scatter[row_start(j) + j] / model.gaussian.weight
    relations.spreads[j] = sqrt(variance) if variance > 0 else 1.0


@compiled
def _join(work: Work, machine: Machine, model: Model, j: int, slot: int) -> None:
    sensor = machine.incidents.suspects[j]
    if not work.member[j]:
        _note_home(work, model, j)
        sensor.offset, sensor.followed = 0.0, 0
    work.member[j], sensor.evidence, sensor.peak, sensor.home = slot + 1, 0.0, 0.0, 0


@compiled
def _point_of(work: Work, machine: Machine, j: int) -> float:
    """The point of an incident's sensor, with the part of its fault that is expected."""
    return work.point[j] + machine.incidents.suspects[j].offset / work.unit[j]


@compiled
def _shows_alone(work: Work, machine: Machine, model: Model, j: int) -> bool:
    """Whether the sensor's return is better told without the others, whose own faults would blur it."""
    miss = _point_of(work, machine, j) - model.relations.homes[j]
    unpredicted = work.projected != 0 and not offsets.is_predicted(work, model, j)
    return unpredicted or abs(miss) >= baseline.PLAIN * model.relations.spreads[j]


@compiled
def _relate(work: Work, machine: Machine, model: Model, slot: int) -> None:
    """Keep what the incident's first sensor must obey to be back, in this mode."""
    incident, relation = machine.incidents.slots[slot], model.relations.relations[slot]
    lead, slopes, homes = incident.lead, model.relations.slopes + slot * padded(work.dims), model.relations.homes
    for j in range(work.width):
        if not work.member[j] or (work.member[j] == slot + 1 and (incident.age or not _has_baseline(work))):
            _note_home(work, model, j)
    relation.serial, relation.bias = incident.serial, model.charts.bias[lead] if model.charts.size else 0.0
    relation.leverage = 0.0
    if incident.witness == BY_HISTORY and work.series:
        clear(slopes, work.dims)
        homes[lead] = model.history.reference[lead]
        relation.intercept, relation.spread = homes[lead], model.history.yardstick[lead] or 1.0
    elif not _has_baseline(work) and _shows_alone(work, machine, model, lead):
        clear(slopes, work.dims)
        relation.intercept, relation.spread = homes[lead], model.relations.spreads[lead]
    elif work.projected:
        relation.intercept, spread = projection.relate(work, model.projection, lead, slopes)
        relation.leverage = offsets.leverage(work, model, lead)
        relation.spread = spread / (1 - relation.leverage)
    elif work.series:
        blame_gaussian(work, model, LEVEL)
        relation.intercept, relation.spread = baseline.relate(work, model.views, lead, homes, slopes)
    else:
        blame_gaussian(work, model, LEVEL)
        relation.intercept, relation.spread = gaussian.relate(work, model.gaussian, lead, slopes)


@compiled
def _miss(work: Work, machine: Machine, model: Model, slot: int, j: int) -> tuple[float, float]:
    """How far an incident's sensor is from where it should be: in the units of its point, and in spreads."""
    incident, relation = machine.incidents.slots[slot], model.relations.relations[slot]
    if incident.witness == BY_CHARTS and _is_charted(model, j):
        z = work.standard[j] - relation.bias * (j == incident.lead)
        return z * (work.peers.band if model.peers.size else work.drivers.band)[j] * work.scale[j] / work.unit[j], z
    if j != incident.lead:
        miss = _point_of(work, machine, j) - model.relations.homes[j]
        return miss, miss / model.relations.spreads[j]
    miss, slopes = work.point[j] - relation.intercept, model.relations.slopes + slot * padded(work.dims)
    for r in range(work.dims):
        if slopes[r]:
            known = work.vector[r] == work.vector[r]
            miss -= slopes[r] * (work.vector[r] if known else work.guess[r] if model.scaling.active[r] else 0.0)
    miss = miss / (1 - relation.leverage) + machine.incidents.suspects[j].offset / work.unit[j]
    return miss, miss / relation.spread


@compiled
def _cite_context(work: Work, model: Model, lead: int, witness: int) -> None:
    explaining = model.peers if witness == BY_CHARTS and model.peers.size else model.drivers
    for k in range(2 if explaining.size and explaining.explained[lead] else 0):
        j = explaining.main[2 * lead + k]
        if j >= 0:
            cite(work, j, work.reading[j], 0.0, CONTEXT)


@compiled
def _release(work: Work, machine: Machine, model: Model, j: int, bias: float) -> None:
    """Give a sensor whose incident is over its old level again."""
    machine.incidents.suspects[j].offset = 0.0
    if _has_baseline(work):
        baseline.release(work, model.views, j)
    if work.series:
        history.release(model.history, j)
    if model.charts.size:
        charts.restart(work, model.charts, j, bias)


@compiled
def _move(work: Work, machine: Machine, model: Model, slot: int, step: int) -> None:
    """Make any move but the first. The sensors of an incident that is crowded out pass to the next in its slot."""
    state, incident = machine.incidents, machine.incidents.slots[slot]
    lead = worst = incident.lead
    if incidents.move(work, state, slot, step) != SILENT:
        cite(work, lead, state.suspects[lead].observed, state.suspects[lead].expected, 1.0)
        for j in range(work.width if step == WORSEN else 0):
            size, largest = _miss(work, machine, model, slot, j)[1], _miss(work, machine, model, slot, worst)[1]
            worst = j if work.member[j] == slot + 1 and abs(size) > abs(largest) else worst
        if worst != lead:
            cite(work, worst, state.suspects[worst].observed, state.suspects[worst].expected, 0.0)
        _cite_context(work, model, lead, incident.witness)
    for j in range(work.width if step == RETURN else 0):
        if work.member[j] == slot + 1:
            _release(work, machine, model, j, model.relations.relations[slot].bias * (j == lead))
    for j in range(work.width if incident.state == FREE and step != CROWD else 0):
        work.member[j] *= work.member[j] != slot + 1
    incidents.tally(work, state)


@compiled
def _take_level(work: Work, machine: Machine, model: Model, slot: int, whole: bool) -> None:
    """Expect the present level of the incident's sensors. With `whole`, also of those that moved along with them."""
    for j in range(work.width):
        joins = whole and not work.member[j] and _has_baseline(work) and baseline.has_moved(model.views, j)
        if joins:
            _join(work, machine, model, j, slot)
        if _has_baseline(work) and (work.member[j] == slot + 1 or (whole and not work.firing[j])):
            baseline.take_level(work, model.views, j)
        if work.member[j] == slot + 1 and _is_charted(model, j):
            charts.restart(work, model.charts, j, model.charts.level[j])
    if work.projected:
        offsets.take(work, machine, model, slot, whole)


@compiled
def _kind_of(work: Work, model: Model, j: int, witness: int) -> int:
    """A departure that has crept up is a drift. That is easier to tell of a steady sensor."""
    if witness != BY_GAUSSIAN or not _has_baseline(work):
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
    state, kind = machine.incidents, _kind_of(work, model, lead, witness)
    witness = _stage_of(witness)
    pages = incidents.may_page(state, lead, kind, miss * work.unit[lead])
    slot = _find_slot(state, pages)
    if slot < 0:
        if pages:
            _join(work, machine, model, lead, incidents.pick(state, FIRING, -1))
        state.evidence *= pages or state.loud != 0
        return
    _move(work, machine, model, slot, CROWD)
    incident = state.slots[slot]
    incidents.begin(state, slot, lead, kind, 1 if miss > 0 else -1, rows)
    incident.witness = witness
    incident.quiet = witness in (BY_CHARTS, BY_HISTORY) and state.evidence == 0
    incident.away = 25.0 * (witness == BY_HISTORY)
    again = work.member[lead] != 0 and work.member[lead] != slot + 1
    _join(work, machine, model, lead, slot)
    _relate(work, machine, model, slot)
    if again and _has_baseline(work) and witness != BY_HISTORY:  # it is back at the level that was adopted
        model.relations.relations[slot].intercept += work.baseline[lead] - model.relations.homes[lead]
    blame(work, machine, model, incident.witness)
    work.miss[lead] = miss
    for j in range(work.width if pages else 0):
        far = abs(work.alone[j]) > NOTABLE * work.alone_sd[j] and work.point[j] == work.point[j]
        if far and work.projected and witness == BY_GAUSSIAN:  # the first sensor's fault is in every residual
            work.alone[j], sd = offsets.deviation(work, model, j)
            far = abs(work.alone[j]) > NOTABLE * sd
        if far and not work.member[j] and incidents.may_page(state, j, kind, work.alone[j] * work.unit[j]):
            _join(work, machine, model, j, slot)
        elif witness == BY_CHARTS and model.peers.size and not work.member[j]:  # its charts have the fault's echo
            charts.restart(work, model.charts, j, 0.0)
    if incidents.move(work, state, slot, FIRE if pages else EXCUSE) != SILENT:
        cite_notable(work, lead, slot)
        _cite_context(work, model, lead, witness)
    incidents.tally(work, state)
    _measure(work, machine, model, slot)
    if not pages:
        _take_level(work, machine, model, slot, False)


@compiled
def _is_habit(work: Work, machine: Machine, model: Model, j: int) -> bool:
    """Whether the sensor has only taken a coarse step, or is on its way back to its usual level."""
    coarse = machine.runs.liveliness[j] < stuck.COARSE and model.scaling.changes[j] >= SETTLED
    coarse &= machine.runs.liveliness[j] * machine.runs.records > 1.5
    next_level = coarse and baseline.is_next_level(work, model.views, j)
    return next_level or (not work.member[j] and baseline.is_recovering(work, model.views, j))


@compiled
def _account_for(work: Work, machine: Machine, model: Model, j: int, miss: float, witness: int) -> bool:
    """Lay a claim against a sensor to its open incident. False if it is a further fault."""
    state, slot = machine.incidents, work.member[j] - 1
    incident = state.slots[slot]
    gradual = _kind_of(work, model, j, witness) == DRIFT
    if incident.state in (FIRING, SETTLING):
        if incident.kind == DRIFT and incident.quiet > ABSORBED and not (gradual or incident.worse):
            return False
        _move(work, machine, model, slot, RELAPSE)
        incident.quiet *= witness != BY_GAUSSIAN
        return True
    total, size = _miss(work, machine, model, slot, j)
    if witness == BY_CHARTS:
        total = size = model.charts.level[j] - model.relations.relations[slot].bias
    returning = miss * total < 0 or (abs(size) < NOTABLE and witness != BY_CHARTS)
    allowed = incidents.may_page(state, j, incident.kind, (miss if witness == BY_CHARTS else total) * work.unit[j])
    goes_on = gradual or incident.quiet <= ABSORBED or not work.series or work.projected != 0
    if not returning and not incident.worse and allowed and incident.state == ADOPTED and not goes_on:
        return False
    if not returning and allowed and incident.state == EXCUSED and j == incident.lead:
        incident.witness, incident.sign = _stage_of(witness), 1 if miss > 0 else -1
        _move(work, machine, model, slot, WORSEN)
    elif not incident.worse:
        _take_level(work, machine, model, slot, False)
    incident.quiet = witness != BY_GAUSSIAN
    incidents.tally(work, state)
    return True


@compiled
def _claim(work: Work, machine: Machine, model: Model, j: int, miss: float, witness: int, rows: int) -> None:
    state = machine.incidents
    state.suspects[j].evidence = 0.0
    if work.series and stuck.is_frozen(work, machine.runs, j) and work.long_run and work.present == 1:
        state.evidence *= state.loud != 0
    elif witness == BY_GAUSSIAN and _has_baseline(work) and _is_habit(work, machine, model, j):
        model.views.long_run.smooth[j] = work.point[j]
        baseline.move(work, model.views, j, work.point[j])
        state.evidence *= state.loud != 0  # the other sensors must make the case by themselves
    elif not (work.member[j] and _account_for(work, machine, model, j, miss, witness)):
        _open(work, machine, model, j, miss, witness, rows)


@compiled
def _claim_joint(work: Work, machine: Machine, model: Model, rows: int) -> None:
    """The evidence is enough, so the sensor that is furthest from its mean given the others is to blame."""
    blame(work, machine, model, BY_GAUSSIAN)
    lead, inputs = next_strongest(work, -1), False
    for j in range(work.width):
        inputs |= work.strength[j] < 0 and not model.drivers.size
    if lead < 0 or (inputs and work.strength[lead] < NOTABLE):
        machine.incidents.evidence = 0.0
    elif work.projected:
        lead = offsets.find_lead(work, model, lead)
        _claim(work, machine, model, lead, offsets.miss_of(work, model, lead), BY_GAUSSIAN, rows)
    elif not _has_baseline(work) or work.miss[lead] ** 2 * work.absent.diagonal[lead] >= 1 or work.first_change:
        # The shift can outlast a fault, so the page waits for a record that shows it.
        _claim(work, machine, model, lead, work.miss[lead], BY_GAUSSIAN, rows)


@compiled
def _spreading(work: Work, state: incidents.Incidents, size: float, first: bool, witness: int) -> int:
    """The incident that a sensor which is now out of line is part of, or −1."""
    for slot in range(SLOTS):
        incident = state.slots[slot]
        if incident.state == FIRING or (incident.state == ADOPTED and incident.quiet == 0):
            upset = incident.quiet == 0 and incidents.members(work, state, slot) >= UPSET
            creeps = witness != BY_GAUSSIAN or (first and size < SUDDEN)
            slow = _stage_of(witness) == BY_HISTORY and incident.age < ABSORBED
            if incident.age < TOGETHER or slow or (incident.age < YOUNG and (upset or creeps)) or (upset and creeps):
                return slot
    return -1


@compiled
def _weigh_sensors(work: Work, machine: Machine, model: Model, rows: int) -> None:
    """Add to each sensor's own evidence."""
    state, state.suspecting = machine.incidents, False
    for j in range(work.width):
        sensor, suspicion = state.suspects[j], work.suspicions[j]
        gain = suspicion.gain if work.suspicious else FADING
        if work.member[j] and (work.firing[j] or state.slots[work.member[j] - 1].quiet == 0):
            gain = -1e9 if suspicion.witness != BY_GAUSSIAN or state.slots[work.member[j] - 1].quiet == 0 else gain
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
                continue
            miss = work.miss[j]
        elif witness == BY_GAUSSIAN and work.projected:
            miss = offsets.deviation(work, model, j)[0] if not offsets.is_predicted(work, model, j) else miss
        size = abs(miss) / (model.views.sd[j] if _has_baseline(work) else work.alone_sd[j] or 1.0)
        slot = -1 if work.member[j] else _spreading(work, state, size, first, witness)
        if slot >= 0 and incidents.may_page(state, j, ANOMALY, miss * work.unit[j]):
            _join(work, machine, model, j, slot)
            incidents.tally(work, state)
        elif incidents.has_lasted(work, sensor.evidence, sensor.since):
            blame_gaussian(work, model, LEVEL)
            _claim(work, machine, model, j, miss, witness, rows)


@compiled
def _measure(work: Work, machine: Machine, model: Model, slot: int) -> float:
    """Keep the latest readings of the incident's sensors. Returns the largest miss, in spreads."""
    largest = 0.0
    for j in range(work.width):
        if (work.member[j] == slot + 1 or j == machine.incidents.slots[slot].lead) and work.point[j] == work.point[j]:
            sensor, (miss, size) = machine.incidents.suspects[j], _miss(work, machine, model, slot, j)
            if miss == miss:
                sensor.observed, sensor.expected = work.reading[j], expected_reading(work, j, miss)
                sensor.peak = miss * work.unit[j] if abs(miss * work.unit[j]) > abs(sensor.peak) else sensor.peak
                largest = max(largest, abs(size))
    return largest


@compiled
def _let_go(work: Work, machine: Machine, model: Model, slot: int) -> None:
    """A sensor that is back leaves the incident, so that a fault of its own can page."""
    for j in range(work.width):
        if work.member[j] == slot + 1 and j != machine.incidents.slots[slot].lead and work.point[j] == work.point[j]:
            sensor, back = machine.incidents.suspects[j], abs(_miss(work, machine, model, slot, j)[1]) < NOTABLE
            if _is_charted(model, j):
                back = charts.is_calm(work, model.charts, j, 1.0, 0.0, False)
                back &= charts.is_calm(work, model.charts, j, -1.0, 0.0, False)
            sensor.home = sensor.home + 1 if back else 0
            if sensor.home >= 2 * incidents.BACK:
                _release(work, machine, model, j, 0.0)
                work.member[j] = work.firing[j] = 0


@compiled
def _is_overdue(work: Work, model: Model, incident: Incident, calm: bool) -> bool:
    """The longer the old normal has held, the longer a large fault must last to replace it."""
    large = incident.kind == ANOMALY and incident.away > NOTABLE**2 and _has_baseline(work)
    patience = max(PATIENCE, int(PATIENCE_SHARE * model.views.weight * large))
    if _is_charted(model, incident.lead) or incident.witness == BY_HISTORY:
        patience = SLOW_PATIENCE * max(model.charts.stride, 1)
    absorbed = (
        incident.quiet > ABSORBED
        and incident.witness == BY_GAUSSIAN
        and incident.kind == ANOMALY
        and calm
        and incident.back < 1
    )
    return (incident.age >= patience or absorbed) and work.adapt != 0 and not incident.real


@compiled
def _follow(work: Work, machine: Machine, model: Model, slot: int, rows: int) -> None:
    """Escalate, adopt or resolve an incident, by a relation that learning never touches."""
    state, incident, relation = machine.incidents, machine.incidents.slots[slot], model.relations.relations[slot]
    lead = incident.lead
    if relation.serial != incident.serial:
        _relate(work, machine, model, slot)
        if incident.age:  # in this mode the same fault may be many more spreads
            incident.size = max(incident.size, abs(state.suspects[lead].peak / work.unit[lead]) / relation.spread)
    incident.age, incident.unspoken = min(incident.age + 1, 1 << 30), min(incident.unspoken + 1, 1 << 30)
    largest = _measure(work, machine, model, slot)
    _let_go(work, machine, model, slot)
    miss, size = _miss(work, machine, model, slot, lead)
    calm = not _is_charted(model, lead) or charts.is_calm(
        work, model.charts, lead, incident.sign, relation.bias, incident.kind == DRIFT
    )
    inside = not _has_baseline(work) or _is_charted(model, lead) or model.views.gain[lead] == 0
    inside = inside or history.is_inside(model.history, lead, model.relations.homes[lead])
    by_charts = incident.witness == BY_CHARTS and _is_charted(model, lead)
    back = incidents.weigh_return(incident, 0.0 if by_charts else size, calm and inside)
    if incident.state == EXCUSED:
        pages = abs(size) > NOTABLE and incidents.may_page(state, lead, incident.kind, miss * work.unit[lead])
        incident.worse = incident.worse + 1 if pages else 0
        worse = incident.worse >= incidents.WORSE_RECORDS * work.needed
    else:
        worse = incidents.measure(incident, largest)
    if incident.state == SETTLING:
        incident.settled += 1
    elif worse:
        _move(work, machine, model, slot, WORSEN)
    elif back and (incident.quiet > 0 or state.loud > 1):
        incident.quiet = max(incident.quiet, 1)
        _move(work, machine, model, slot, RETURN)
    elif incident.state == FIRING and _is_overdue(work, model, incident, calm):
        _move(work, machine, model, slot, OUTLAST)
        _take_level(work, machine, model, slot, incident.quiet == 0)
    elif incident.state != FIRING and incident.quiet == 0 and incident.age % YOUNG == 0 and not incident.worse:
        _take_level(work, machine, model, slot, False)
    elif incident.state != FIRING and work.projected:
        offsets.follow(work, machine, model, slot)
    if incident.state == SETTLING and incident.settled >= incident.settle and state.evidence < HOLD + state.loud * 1e9:
        state.suspects[lead].resolved = rows
        _move(work, machine, model, slot, CLOSE)


@compiled
def _follow_all(work: Work, machine: Machine, model: Model, rows: int) -> bool:
    """Returns whether an incident holds learning back. One rests while its first sensor is held or missing."""
    state, holds = machine.incidents, False
    for slot in range(SLOTS):
        incident = state.slots[slot]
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


@compiled
def _attend(work: Work, machine: Machine, model: Model, rows: int) -> bool:
    state = machine.incidents
    doubted = state.evidence > 0
    if work.projected and work.series and work.fading and max(work.seen[LEVEL].score, work.worst) < work.threshold:
        work.gain = min(work.gain, 0.0)  # only the shift is left of a fault
    incidents.add_evidence(work, state, work.gain)
    holds = state.open != 0 and _follow_all(work, machine, model, rows)
    if not state.loud and work.gain > 0 and incidents.has_lasted(work, state.evidence, state.since):
        _claim_joint(work, machine, model, rows)
    if work.suspicious or state.suspecting:
        _weigh_sensors(work, machine, model, rows)
    for slot in range(SLOTS):  # the row that pages is part of the fault
        holds |= state.slots[slot].state == FIRING and state.slots[slot].quiet == 0
    if _has_baseline(work):
        return not holds and (state.loud != 0 or state.evidence <= HOLD * min(work.needed, 1.0))
    return not holds and (state.loud != 0 or not (doubted and work.gain > 0))


@inlined
def learn(work: Work, machine: Machine, model: Model, rows: int) -> bool:
    """Add the row's evidence, and make the moves that follow. Returns whether the row may be learned."""
    state = machine.incidents
    if work.calm and work.gain <= 0 and not (work.open or work.suspicious or state.suspecting):
        return True
    return _attend(work, machine, model, rows)
