"""A ramp too slow for the views, seen against a reference that trails the long-run moments."""

from math import sqrt

from detector.model.jit import compiled
from detector.model.kernel.blame import matters
from detector.model.kernel.layout import Model
from detector.model.kernel.series import tuning
from detector.model.kernel.series.paging import fire, upset
from detector.model.kernel.slots import FURTHEST
from detector.model.kernel.triangle import padded
from detector.model.kernel.work import DRIFT, Work, cite, in_units


@compiled
def _yardstick(model: Model, j: int) -> float:
    """A young model soon learns a ramp into `sd`, so that is no yardstick for a sensor known to be steady."""
    return max(model.reference_sd[j], max(0.0 if model.sensors[j].steady else model.sd[j], model.step[j]))


@compiled
def _find_steady(model: Model) -> None:
    """While one sensor still trends, the machine is settling, and the others may yet move far when healthy."""
    settled = True
    for j in range(model.dims):
        settled &= model.jitter[j] >= tuning.SETTLED * model.variance[j]
    for j in range(model.dims):
        model.sensors[j].steady = settled and model.liveliness[j] >= tuning.COARSE_BELOW


@compiled
def watch(work: Work, model: Model) -> None:
    """The reference moves so slowly that a ramp cannot widen its own yardstick."""
    warm = model.learned >= model.warmup
    if not warm:
        _find_steady(model)
    for j in range(model.dims):
        sensor = model.sensors[j]
        history = max(model.weight, tuning.STEADY_HISTORY) if sensor.steady else model.weight
        rate = min(1.0, tuning.TRAIL * tuning.DRIFT_EVERY / history) if warm else 1.0
        limit = tuning.DRIFT * (1.0 if sensor.steady else 1 + (tuning.YOUNG / model.learned) ** 2)
        model.reference[j] += rate * (model.usual[j] - model.reference[j])
        model.reference_sd[j] += rate * (sqrt(model.variance[j]) - model.reference_sd[j])
        sd, change = _yardstick(model, j), model.smooth[j] - model.reference[j]
        free = warm and not sensor.owners and not sensor.stuck and work.value[j] == work.value[j]
        far = free and abs(change) > limit * sd and matters(model, j, change)
        if far and not sensor.beyond:
            sensor.since = work.now
        lasts = abs(work.now - sensor.since) >= work.min_duration
        sensor.beyond = min(sensor.beyond + 1, tuning.DRIFT_LOOKS - (not lasts)) if far else 0
    slot = upset(model) if model.loud else -1
    for j in range(model.dims):
        if slot < 0 and model.sensors[j].beyond >= tuning.DRIFT_LOOKS:
            slot = fire(work, model, DRIFT, j)
            cite(work, j, work.reading[j], in_units(model, j, model.reference[j]), 1.0)
            incident = model.incidents[slot]
            incident.intercept = model.homes[slot * padded(model.dims) + j] = model.reference[j]
            incident.spread, incident.away, incident.quiet = _yardstick(model, j), FURTHEST, 1
    for j in range(model.dims if slot >= 0 else 0):  # sensors that drift together are one incident
        model.sensors[j].owners |= (model.sensors[j].beyond > 0) << slot
