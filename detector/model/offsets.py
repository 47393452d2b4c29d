"""Incidents under projection, where a sensor has no baseline of its own and its fault leaks into every residual.

The fault of a sensor whose incident is adopted or excused is taken off its point, as an *offset*. The model then goes
on learning the healthy machine in every mode, and has nothing to unlearn when the sensor is back.
"""

from math import sqrt

from detector.model.layout import Machine, Model
from detector.model.maths.triangle import add_scaled, copy, padded
from detector.model.runtime.jit import compiled
from detector.model.stages.projection import MIXING_UNIT, level
from detector.model.stages.views import baseline
from detector.model.stages.views.record import Views
from detector.model.stages.work import NOTABLE, Work

PLAIN = 6.0
"""Standard deviations from its own mean at which a sensor is plainly off."""
FOLLOW = 0.02
"""The least gain with which an offset follows its sensor."""
TAKEN = 3
"""The records that a new offset is worth."""
LEFT_OVER = 2.0
"""Standard deviations by which the views must still be off, beside the offsets, for their baseline to move."""


@compiled
def take_off(work: Work, machine: Machine) -> None:
    copy(work.residual, work.point, work.width)
    work.point = work.residual
    for j in range(work.width):
        if work.member[j]:
            work.point[j] -= machine.incidents.suspects[j].offset / work.unit[j]


@compiled
def deviation(work: Work, model: Model, j: int) -> tuple[float, float]:
    """The sensor's miss of its own mean, and its standard deviation."""
    mean, variance = level(work, model.projection, j)
    return work.point[j] - mean, sqrt(variance) or 1 / sqrt(model.projection.weight)  # as if it had changed once


@compiled
def leverage(work: Work, model: Model, j: int) -> float:
    """A sensor is part of the projection that predicts it, so this share of its fault is missing from its residual."""
    row, share = j * padded(work.dims), 0.0
    for r in range(work.dims):
        share += model.projection.slopes[row + r] * model.projection.mixing[row + r] / MIXING_UNIT
    return share


@compiled
def is_predicted(work: Work, model: Model, j: int) -> bool:
    """Whether the other sensors tell more of this one than its mean does."""
    return sqrt(model.projection.residuals[j].noise) < (1 - leverage(work, model, j)) * deviation(work, model, j)[1]


@compiled
def miss_of(work: Work, model: Model, j: int) -> float:
    """The best estimate of the sensor's whole fault."""
    if is_predicted(work, model, j) and not (work.exact and work.open):
        return work.alone[j] / (1 - leverage(work, model, j))
    return deviation(work, model, j)[0]


@compiled
def find_lead(work: Work, model: Model, lead: int) -> int:
    """The sensor to blame, where `lead` has the strongest residual.

    A fault can leak into a residual that has less noise than its own. So a sensor that is plainly off comes first, and
    then one that already has an incident and is nearly as strong.
    `textbook` has no offsets, so its incidents' sensors stay plainly off. Any other that is comes before them.
    """
    strongest = work.strength[lead]
    for j in range(work.width if work.open else 0):
        if work.member[j] and not work.member[lead] and work.strength[j] > strongest / 2:
            lead = j
    best, furthest = lead, 0.0
    for j in range(work.width):
        miss, sd = deviation(work, model, j)
        size = PLAIN if work.exact and work.member[j] else abs(miss) / sd
        if abs(miss) > (NOTABLE if work.member[j] else PLAIN) * sd and size > furthest and work.strength[j] >= 0:
            best, furthest = j, size
    miss, sd = deviation(work, model, lead)
    return best if abs(miss) < furthest * sd / 2 or (work.exact and work.open) else lead


@compiled
def _add(work: Work, machine: Machine, model: Model, j: int, miss: float) -> None:
    """Add to an offset, and let the views know."""
    machine.incidents.suspects[j].offset += miss * work.unit[j]
    if work.series:
        mixing = model.projection.mixing + j * padded(work.dims)
        add_scaled(model.views.long_run.smooth, -miss / MIXING_UNIT, mixing, work.dims)
        model.history.moments.smooth[j] -= miss


@compiled
def _take_rest(work: Work, views: Views, whole: bool) -> None:
    """The dimensions are correlated, so the baseline moves in all of them or in none."""
    smooth, furthest = views.long_run.smooth, 0.0
    for r in range(work.dims if whole else 0):
        furthest = max(furthest, abs(smooth[r] - views.mean[r]) / views.sd[r])
    for r in range(work.dims):
        smooth[r] = smooth[r] if furthest > LEFT_OVER else views.mean[r]
        baseline.move(work, views, r, smooth[r])
    if furthest > LEFT_OVER / 2:
        views.based = baseline.REBASED


@compiled
def take(work: Work, machine: Machine, model: Model, slot: int, whole: bool) -> None:
    """Expect the present level of the incident's sensors. With `whole`, also what is left of its fault in the views."""
    for j in range(work.width if not work.exact else 0):
        miss, sd = deviation(work, model, j)
        if work.member[j] == slot + 1 and miss == miss:
            noise = work.point[j] - model.history.moments.smooth[j] if work.series else 0.0
            miss -= noise if abs(noise) < NOTABLE * sd else 0.0  # or the running mean has not caught up
            machine.incidents.suspects[j].followed = TAKEN
            _add(work, machine, model, j, miss if abs(miss) > NOTABLE * sd else 0.0)
    if work.series:
        _take_rest(work, model.views, whole)
    work.share = 0.0  # this row was scored with the old offsets


@compiled
def follow(work: Work, machine: Machine, model: Model, slot: int) -> None:
    """Each offset is the mean of its sensor's misses since it was taken."""
    for j in range(work.width if not work.exact else 0):
        if work.member[j] == slot + 1 and work.point[j] == work.point[j]:
            sensor, reach = machine.incidents.suspects[j], NOTABLE * deviation(work, model, j)[1]
            sensor.followed = min(sensor.followed + 1, int(1 / FOLLOW))
            sensor.offset += min(max(miss_of(work, model, j), -reach), reach) * work.unit[j] / sensor.followed
