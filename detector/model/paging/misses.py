"""How far each sensor is from where it should be: by the stage that suspects it, and by its incident's relation.

An incident keeps a *relation*, the regression that its first sensor obeyed when it fired. Learning never changes that,
so a model that has absorbed a fault cannot call it recovered.
"""

from math import sqrt

from detector.model import offsets
from detector.model.layout import Machine, Model
from detector.model.maths.triangle import clear, padded, row_start
from detector.model.runtime.jit import compiled, inlined
from detector.model.stages import charts, gaussian, projection
from detector.model.stages.views import baseline, scoring
from detector.model.stages.views.record import LEVEL
from detector.model.stages.work import (
    BY_CHARTS,
    BY_GAUSSIAN,
    BY_HISTORY,
    BY_RANGE,
    BY_SPIKE,
    Forecast,
    Work,
    expected_reading,
)


@inlined
def has_baseline(work: Work) -> bool:
    """Whether each sensor has a baseline of its own that can be moved."""
    return work.series != 0 and not work.projected


@compiled
def stage_of(witness: int) -> int:
    """The stage that is to judge the return of what this witness found. For a spike, that is the baseline."""
    return BY_GAUSSIAN if witness == BY_SPIKE else BY_HISTORY if witness == BY_RANGE else witness


@compiled
def is_charted(model: Model, j: int) -> bool:
    return model.charts.size != 0 and model.charts.charted[j] != 0


@inlined
def forecast_of(work: Work, model: Model) -> Forecast:
    """The one whose residuals are charted."""
    return work.peers if model.peers.size else work.drivers


@compiled
def blame_gaussian(work: Work, model: Model, view: int) -> None:
    """Give each sensor its miss of its mean given the others. Under projection, scoring has already done so."""
    if has_baseline(work):
        scoring.blame(work, model.views, view)
    elif not work.projected:
        gaussian.blame(work, model.gaussian)


@compiled
def blame(work: Work, machine: Machine, model: Model, witness: int) -> None:
    """Give each sensor its strength and miss, as this stage sees them. An input has no strength."""
    blame_gaussian(work, model, work.deciding)
    if witness == BY_CHARTS:
        charts.blame(work, model.charts, forecast_of(work, model).band)
    for j in range(work.width):
        if witness == BY_HISTORY:
            miss = work.miss[j] = work.alone[j] = work.point[j] - model.history.reference[j]
            work.alone_sd[j] = model.history.yardstick[j] or 1.0
            work.strength[j] = abs(miss) / work.alone_sd[j]
        if machine.incidents.suspects[j].is_input:
            work.strength[j] = -1.0


@compiled
def note_home(work: Work, model: Model, j: int) -> None:
    """Store the sensor's healthy level, and how far it strays from that."""
    relations = model.relations
    if work.projected:
        relations.homes[j], variance = projection.level(work, model.projection, j)
    elif work.series:
        relations.homes[j], variance = model.views.anchor[j], model.views.sd[j] ** 2 + baseline.roaming(model.views, j)
    else:
        relations.homes[j] = model.gaussian.mean[j]
        variance = model.gaussian.scatter[row_start(j) + j] / model.gaussian.weight
    relations.spreads[j] = sqrt(variance if variance > 0 else 1 / model.records)  # as if it had changed once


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
def relate(work: Work, machine: Machine, model: Model, slot: int) -> None:
    """Store, for this mode, the relation that the incident's first sensor must obey again to count as back."""
    incident, relation = machine.incidents.slots[slot], model.relations.relations[slot]
    lead, slopes, homes = incident.lead, model.relations.slopes + slot * padded(work.dims), model.relations.homes
    for j in range(work.width):
        if not work.member[j] or (work.member[j] == slot + 1 and (incident.age or not has_baseline(work))):
            note_home(work, model, j)
    relation.serial, relation.bias = incident.serial, model.charts.bias[lead] if model.charts.size else 0.0
    relation.leverage = 0.0
    if incident.witness == BY_HISTORY and work.series:
        clear(slopes, work.dims)
        homes[lead] = model.history.reference[lead]
        relation.intercept, relation.spread = homes[lead], model.history.yardstick[lead] or 1.0
    elif not has_baseline(work) and _shows_alone(work, machine, model, lead):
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
def miss_of(work: Work, machine: Machine, model: Model, slot: int, j: int) -> tuple[float, float]:
    """How far an incident's sensor is from where it should be: in the units of its point, and in spreads."""
    incident, relation = machine.incidents.slots[slot], model.relations.relations[slot]
    if incident.witness == BY_CHARTS and is_charted(model, j):
        forecast, home = forecast_of(work, model), relation.bias * (j == incident.lead)
        z = work.standard[j] - home
        miss = work.value[j] - forecast.expected[j] - home * forecast.plain_band[j] if z == z else z
        return miss * work.scale[j] / work.unit[j], z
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
def measure(work: Work, machine: Machine, model: Model, slot: int) -> float:
    """Keep the latest readings of the incident's sensors. Returns the largest miss, in spreads."""
    largest = 0.0
    for j in range(work.width):
        if (work.member[j] == slot + 1 or j == machine.incidents.slots[slot].lead) and work.point[j] == work.point[j]:
            sensor, (miss, size) = machine.incidents.suspects[j], miss_of(work, machine, model, slot, j)
            if miss == miss:
                sensor.observed, sensor.expected = work.reading[j], expected_reading(work, j, miss)
                sensor.peak = miss * work.unit[j] if abs(miss * work.unit[j]) > abs(sensor.peak) else sensor.peak
                largest = max(largest, abs(size))
    return largest
