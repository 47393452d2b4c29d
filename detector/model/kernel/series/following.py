"""Open incidents of the `sensors` profile: adopted, or resolved by a relation that learning never touches."""

from detector.model.jit import compiled
from detector.model.kernel import slots
from detector.model.kernel.layout import ADOPTED, FIRING, FREE, INCIDENTS, RESOLVED, Model
from detector.model.kernel.series import tuning
from detector.model.kernel.series.paging import move_baseline, rebase
from detector.model.kernel.triangle import padded
from detector.model.kernel.work import ANOMALY, Work


@compiled
def _resolve(work: Work, model: Model, slot: int) -> None:
    for j in range(model.dims):
        moved = (model.mean[j] - model.usual[j]) ** 2 > tuning.OWN**2 * model.variance[j]
        if moved and model.sensors[j].owners == 1 << slot and j != model.incidents[slot].lead:
            model.usual[j] = model.reference[j] = model.mean[j]  # it came along and stayed: not a drift to report
    slots.report(work, model, slot, RESOLVED)


@compiled
def _is_back(work: Work, model: Model, slot: int) -> bool:
    incident = model.incidents[slot]
    slopes, home = slots.slopes_of(model, slot), model.homes + slot * padded(model.dims)
    incident.intercept = home[incident.lead]
    for j in range(model.dims):  # a sensor has no part in the wandering of one that wanders much more
        incident.intercept -= slopes[j] * (model.mean[j] if model.gain[j] > 2 * model.gain[incident.lead] else home[j])
    needed = tuning.BACK if incident.status == FIRING and incident.kind == ANOMALY else tuning.SLOW_BACK
    return slots.is_back(work, model, slot, needed, model.unadopted >> slot & 1 != 0)


@compiled
def _return_baselines(work: Work, model: Model, slot: int) -> None:
    """The end of an adopted change is not a fault, even while another incident is loud."""
    home = model.homes + slot * padded(model.dims)
    for j in range(model.dims):
        departure = abs(model.smooth[j] - model.mean[j])
        if departure > max(model.sd[j], 2 * abs(model.smooth[j] - home[j])):
            move_baseline(work, model, j, home[j])


@compiled
def _patience(model: Model, slot: int) -> float:
    """The longer the old normal has held, the longer a large fault must last to replace it."""
    large = model.incidents[slot].kind == ANOMALY and model.incidents[slot].away > tuning.LARGE**2
    return max(float(tuning.ADOPT), tuning.ADOPT_SHARE * model.weight * large)


@compiled
def follow(work: Work, model: Model) -> None:
    """Resolve and adopt."""
    model.loud = model.unadopted = 0
    for slot in range(INCIDENTS):
        incident = model.incidents[slot]
        if incident.status != FREE:
            if work.value[incident.lead] == work.value[incident.lead]:  # it rests while its sensor is held or missing
                incident.age = min(incident.age + 1, 1 << 30)
                incident.quiet = min(incident.quiet + (incident.quiet > 0 or model.evidence == 0), 1 << 30)
            elif model.evidence == 0:
                incident.quiet = max(incident.quiet, 1)
            model.loud |= (incident.quiet == 0) << slot
            model.unadopted |= (incident.quiet == 0 and incident.status == FIRING) << slot
    for slot in range(INCIDENTS):
        incident, others = model.incidents[slot], ~(1 << slot)
        if incident.status == FREE:
            continue
        judged = work.value[incident.lead] == work.value[incident.lead]
        absorbed = incident.quiet > tuning.ABSORBED and incident.kind == ANOMALY
        if judged and _is_back(work, model, slot) and (incident.quiet > 0 or model.loud & others):
            _resolve(work, model, slot)
            model.loud, model.unadopted = model.loud & others, model.unadopted & others
        elif incident.status == FIRING and (incident.age >= _patience(model, slot) or absorbed):
            slots.report(work, model, slot, ADOPTED)
            model.unadopted &= others
            if incident.quiet == 0:
                rebase(work, model)
        if incident.status == ADOPTED and model.evidence > 0:
            _return_baselines(work, model, slot)


@compiled
def holds_learning(work: Work, model: Model) -> bool:
    """Whether an anomaly, or a drift that is loud, is open and not adopted."""
    holds = False
    for slot in range(INCIDENTS):
        incident = model.incidents[slot]
        judged = work.value[incident.lead] == work.value[incident.lead]
        holds |= incident.status == FIRING and judged and (incident.kind == ANOMALY or incident.quiet == 0)
    return holds
