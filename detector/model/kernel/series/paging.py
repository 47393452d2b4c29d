"""When the `sensors` profile opens an incident, and for which sensor.

An incident is *loud* from its firing until the evidence next runs out. While one is, the joint score says nothing
new, so further faults are looked for sensor by sensor.
"""

from math import sqrt

from detector.model.jit import compiled
from detector.model.kernel import marginal, slots
from detector.model.kernel.blame import cite_notable, next_strongest
from detector.model.kernel.layout import ADOPTED, FIRING, INCIDENTS, Model
from detector.model.kernel.series import tuning
from detector.model.kernel.series.tables import LEVEL
from detector.model.kernel.series.views import blame
from detector.model.kernel.triangle import clear, padded
from detector.model.kernel.work import ANOMALY, DRIFT, Work, cite, in_units


@compiled
def _roaming(model: Model, j: int) -> float:
    """The variance of a healthy sensor about a baseline of long ago, beyond that about its present one."""
    return tuning.ROAM * model.variance[j] * model.gain[j] / tuning.FOLLOW


@compiled
def _is_gradual(model: Model, j: int) -> bool:
    """Whether half of the departure was there about a hundred records ago."""
    return model.slow[j] * model.shift[j] > 0.5 * model.shift[j] ** 2


@compiled
def _has_crept(work: Work, model: Model, j: int) -> bool:
    """Whether a departure is a ramp's. That is easier to tell of a steady sensor."""
    shift = model.shift[j]
    if model.sensors[j].steady:
        mild = work.seen[LEVEL].score < tuning.SEVERE_FROM
        return mild and abs(shift) > model.sd[j] and model.slow[j] * shift > tuning.CREPT * shift * shift
    return model.gain[j] == 0 and abs(shift) > model.sd[j] / 2 and _is_gradual(model, j)


@compiled
def move_baseline(work: Work, model: Model, j: int, to: float) -> None:
    work.delta[j] += model.mean[j] - to
    model.mean[j], model.slow[j], model.shift[j] = to, 0.0, 0.0


@compiled
def rebase(work: Work, model: Model) -> None:
    """Take the present level as normal, but for the sensors of loud incidents that are not adopted."""
    for j in range(model.dims):
        if not model.sensors[j].owners & model.unadopted and work.value[j] == work.value[j]:
            if abs(work.value[j] - model.smooth[j]) > tuning.OWN * model.sd[j]:  # the running mean has not caught up
                model.smooth[j] = work.value[j]
            move_baseline(work, model, j, model.smooth[j])
    model.based = tuning.REBASED


@compiled
def fire(work: Work, model: Model, kind: int, lead: int) -> int:
    """Open an incident that ends when `lead` is back where it was. The caller cites the sensors."""
    slot = slots.claim(work, model, kind, lead)
    incident, home = model.incidents[slot], model.homes + slot * padded(model.dims)
    for j in range(model.dims):
        sensor = model.sensors[j]
        home[j] = model.mean[j] if sensor.owners & ~(1 << slot) else model.anchor[j]
        sensor.evidence = 0.0
        if not sensor.owners and abs(work.value[j] - model.mean[j]) > tuning.OWN * model.sd[j]:
            sensor.owners |= 1 << slot
    clear(slots.slopes_of(model, slot), model.dims)
    incident.intercept, incident.spread = home[lead], sqrt(model.sd[lead] ** 2 + _roaming(model, lead))
    return slot


@compiled
def _is_returning(work: Work, model: Model, j: int) -> bool:
    """Whether the sensor is on its way back from a level that was taken as normal. If so, the baseline goes with it."""
    x, sd = work.value[j], model.sd[j]
    for slot in range(INCIDENTS):
        home = model.homes[slot * padded(model.dims) + j]
        away = abs(model.mean[j] - home)
        moved = model.sensors[j].owners >> slot & 1 or model.incidents[slot].status == ADOPTED
        if moved and away > sd and max(abs(x - home), abs(model.smooth[j] - home)) < away:
            rebase(work, model)
            if abs(x - home) < tuning.OWN * sd:
                move_baseline(work, model, j, home)
            return True
    if model.gain[j] == 0 and tuning.OWN * abs(x - model.usual[j]) < abs(model.mean[j] - model.usual[j]) > sd:
        move_baseline(work, model, j, model.usual[j])  # what was taken for its next level did not last
        return True
    return False


@compiled
def _is_no_news(work: Work, model: Model, j: int, miss: float, tied: bool) -> bool:
    """Whether a sensor's departure is no new fault. If so, it is dealt with.

    A sensor is `tied` if the others predict it well, as a pump's flow does its switch. Its next level can be wrong.
    """
    sensor, change = model.sensors[j], miss * model.scale[j]
    coarse = model.liveliness[j] < tuning.COARSE_BELOW and not tied
    next_level = max(abs(work.value[j] - model.mean[j]), abs(model.shift[j])) < tuning.STEP * model.step[j]
    if (coarse and next_level) or abs(change) < min(sensor.least_rise, sensor.least_fall):
        model.smooth[j] = work.value[j]
        move_baseline(work, model, j, work.value[j])
    elif not _is_returning(work, model, j):
        for slot in range(INCIDENTS):
            incident = model.incidents[slot]
            recent = incident.status == FIRING and incident.quiet <= tuning.ABSORBED
            if sensor.owners >> slot & 1 and (recent or _is_gradual(model, j)):
                incident.quiet = 0  # the same fault again, or a drift going on
                return True
        return False
    model.evidence = sensor.evidence = 0.0  # the other sensors must make the case by themselves
    return True


@compiled
def may_page(model: Model, j: int, miss: float) -> bool:
    """Not for a sensor known to be stuck, nor in a direction that the operator has ruled out."""
    sensor = model.sensors[j]
    return not sensor.stuck and (sensor.least_rise if miss > 0 else sensor.least_fall) < 1e38


@compiled
def upset(model: Model) -> int:
    """A loud incident of several sensors, which is likely to spread to more. −1 if there is none."""
    for slot in range(INCIDENTS):
        sensors = 0
        for j in range(model.dims if model.loud >> slot & 1 else 0):
            sensors += model.sensors[j].owners >> slot & 1
        if sensors >= tuning.UPSET:
            return slot
    return -1


@compiled
def look_at_each(work: Work, model: Model) -> None:
    """Look for a second fault, by each sensor's own distance from its baseline."""
    young, spreading = -1, upset(model)
    for slot in range(INCIDENTS):
        if model.loud >> slot & 1 and model.incidents[slot].age < tuning.SETTLE:
            young = slot
    for j in range(model.dims):
        sensor, miss = model.sensors[j], work.value[j] - model.mean[j]
        if sensor.owners & model.loud or miss != miss or not may_page(model, j, miss):
            continue
        sudden = sensor.evidence > 0 or abs(miss) > tuning.SECOND * model.sd[j]
        if young >= 0 and (model.incidents[young].age < tuning.TOGETHER or spreading >= 0 or not sudden):
            sensor.owners |= (abs(miss) > tuning.PLAIN * model.sd[j]) << young
            continue
        if sensor.evidence == 0:
            if spreading >= 0 and tuning.PLAIN < abs(miss) / model.sd[j] < tuning.SECOND:  # it crept there
                sensor.owners |= 1 << spreading
                continue
            sensor.since = work.now
        needed = max(2.0, tuning.SECOND_RECORDS * work.needed)
        sensor.evidence = min(
            needed, max(0.0, sensor.evidence + min((miss / model.sd[j] / tuning.SECOND) ** 2 - 1, 1.0))
        )
        lasts = sensor.evidence > needed - 1e-3 and abs(work.now - sensor.since) >= work.min_duration
        if lasts and not _is_no_news(work, model, j, miss, False):
            young = fire(work, model, ANOMALY, j)
            cite(work, j, work.reading[j], in_units(model, j, model.mean[j]), 1.0)


@compiled
def _keep_relation(work: Work, model: Model, slot: int, lead: int) -> None:
    """Only the sensor's relation to the others shows this fault, so only that can show its return."""
    incident, slopes, home = (
        model.incidents[slot],
        slots.slopes_of(model, slot),
        model.homes + slot * padded(model.dims),
    )
    variance = marginal.regress(work, model.inverse, model.precision, model.dims, lead, slopes) + _roaming(model, lead)
    for j in range(model.dims):
        variance += slopes[j] ** 2 * _roaming(model, j)
        incident.intercept -= slopes[j] * home[j]
    incident.spread = sqrt(variance)


@compiled
def page(work: Work, model: Model) -> bool:
    """Page for the sensor that is furthest from its mean given the others. False if that one may not page."""
    blame(work, model)
    lead = next_strongest(work, model, -1)
    if not may_page(model, lead, work.miss[lead] if work.deciding == LEVEL else work.delta[lead] + model.shift[lead]):
        return False
    if work.miss[lead] ** 2 * work.diagonal[lead] < 1:  # wait for a record that shows the fault, to cite it
        return True
    if not _is_no_news(work, model, lead, work.miss[lead], work.diagonal[lead] * model.sd[lead] ** 2 > tuning.TIED):
        slot = fire(work, model, DRIFT if _has_crept(work, model, lead) else ANOMALY, lead)
        cite_notable(work, model, lead)
        if abs(work.delta[lead]) < tuning.PLAIN * model.sd[lead]:
            _keep_relation(work, model, slot, lead)
    return True
