"""Incidents under projection, where a sensor has no baseline of its own and its fault leaks into every residual.

The fault of a sensor whose incident is adopted or excused is taken off its point, as an *offset*. The model then goes
on learning the healthy machine in every mode, and has nothing to unlearn when the sensor is back.
"""

from math import sqrt

from detector.model.layout import Machine, Model
from detector.model.maths.triangle import add_scaled, copy, padded
from detector.model.runtime.jit import compiled
from detector.model.stages.projection import MIXING_UNIT
from detector.model.stages.views import baseline
from detector.model.stages.work import NOTABLE, Work

PLAIN = 6.0
"""Standard deviations from its own mean at which a sensor is plainly off."""
FOLLOW = 0.02
"""The least gain with which an offset follows its sensor."""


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
    residual = model.projection.residuals[j]
    return work.point[j] - residual.mean, sqrt(residual.scatter / model.projection.weight) or 1.0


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
    """A fault can leak into a residual that has less noise than its own, so a sensor that is plainly off comes first.

    `textbook` has no offsets, so its incidents' sensors are left out for as long as another one is plainly off.
    """
    best, furthest = lead, PLAIN
    for j in range(work.width):
        miss, sd = deviation(work, model, j)
        if abs(miss) > furthest * sd and work.strength[j] >= 0 and not (work.exact and work.member[j]):
            best, furthest = j, abs(miss) / sd
    miss, sd = deviation(work, model, lead)
    return best if abs(miss) < furthest * sd / 2 or (work.exact and work.member[lead]) else lead


@compiled
def _add(work: Work, machine: Machine, model: Model, j: int, miss: float) -> None:
    """Add to an offset, and let the views know."""
    machine.incidents.suspects[j].offset += miss * work.unit[j]
    if work.series:
        mixing = model.projection.mixing + j * padded(work.dims)
        add_scaled(model.views.long_run.smooth, -miss / MIXING_UNIT, mixing, work.dims)


@compiled
def take(work: Work, machine: Machine, model: Model, slot: int, whole: bool) -> None:
    """Expect the present level of the incident's sensors. With `whole`, also what is left of its fault in the views."""
    for j in range(work.width if not work.exact else 0):
        miss, sd = deviation(work, model, j)
        if work.member[j] == slot + 1 and miss == miss:
            machine.incidents.suspects[j].followed = 0
            _add(work, machine, model, j, miss if abs(miss) > NOTABLE * sd else 0.0)
    for r in range(work.dims if work.series else 0):
        views = model.views
        if not whole:
            views.long_run.smooth[r] = views.mean[r]
        level = views.long_run.smooth[r] if baseline.has_moved(views, r) else views.mean[r]
        baseline.move(work, views, r, level)
    work.share = 0.0  # this row was scored with the old offsets


@compiled
def follow(work: Work, machine: Machine, model: Model, slot: int) -> None:
    """Each offset is the mean of its sensor's misses since it was taken."""
    for j in range(work.width if not work.exact else 0):
        if work.member[j] == slot + 1 and work.point[j] == work.point[j]:
            sensor, reach = machine.incidents.suspects[j], NOTABLE * deviation(work, model, j)[1]
            sensor.followed = min(sensor.followed + 1, int(1 / FOLLOW))
            sensor.offset += min(max(miss_of(work, model, j), -reach), reach) * work.unit[j] / sensor.followed
