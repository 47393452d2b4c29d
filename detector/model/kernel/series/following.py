"""Open incidents of the `sensors` profile: adopted, or resolved by a relation that learning never touches."""

from detector.model.jit import compiled
from detector.model.kernel import slots
from detector.model.kernel.layout import ADOPTED, FIRING, FREE, INCIDENTS, RESOLVED, Model
from detector.model.kernel.series import tuning
from detector.model.kernel.series.paging import rebase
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
    needed = tuning.BACK if incident.status == FIRING and incident.kind == ANOMALY else tuning.SLOW_BACK
    return slots.is_back(work, model, slot, needed, model.unadopted >> slot & 1 != 0)


@compiled
def follow(work: Work, model: Model) -> None:
    """Resolve and adopt."""
    model.loud = model.unadopted = 0
    for slot in range(INCIDENTS):
        incident = model.incidents[slot]
        if incident.status != FREE:
            incident.age = min(incident.age + 1, 1 << 30)
            incident.quiet = min(incident.quiet + (incident.quiet > 0 or model.evidence == 0), 1 << 30)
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
        elif incident.status == FIRING and (
            incident.age >= max(tuning.ADOPT, tuning.ADOPT_SHARE * model.weight) or absorbed
        ):
            slots.report(work, model, slot, ADOPTED)
            model.unadopted &= others
            if incident.quiet == 0:
                rebase(work, model)


@compiled
def holds_learning(model: Model) -> bool:
    """Whether an anomaly, or a drift that is loud, is open and not adopted."""
    holds = False
    for slot in range(INCIDENTS):
        incident = model.incidents[slot]
        holds |= incident.status == FIRING and (incident.kind == ANOMALY or incident.quiet == 0)
    return holds
