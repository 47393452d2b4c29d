"""From a scored row to the moves of its key's incidents. The states and moves are in `stages/incidents.py`."""

from detector.model.layout import Machine, Model
from detector.model.paging.following import HOLD, follow_all
from detector.model.paging.misses import blame, blame_gaussian, forecast_of, has_baseline, is_charted
from detector.model.paging.opening import claim_joint, weigh_sensors
from detector.model.runtime.jit import compiled, inlined
from detector.model.stages import incidents
from detector.model.stages.incidents import FIRING, SLOTS
from detector.model.stages.views.record import LEVEL
from detector.model.stages.work import Work

__all__ = ["blame", "blame_gaussian", "forecast_of", "is_charted", "learn"]


@compiled
def _attend(work: Work, machine: Machine, model: Model, rows: int) -> bool:
    """`learn`, for a row with some evidence or an open incident."""
    state = machine.incidents
    doubted = state.evidence > 0
    if work.projected and work.series and work.fading and max(work.seen[LEVEL].score, work.worst) < work.threshold:
        work.gain = min(work.gain, 0.0)  # the fault is over, and only the MEWMA is still high
    incidents.add_evidence(work, state, work.gain)
    holds = state.open != 0 and follow_all(work, machine, model, rows)
    if not state.loud and work.gain > 0 and incidents.has_lasted(work, state.evidence, state.since):
        claim_joint(work, machine, model, rows)
    if work.suspicious or state.suspecting:
        weigh_sensors(work, machine, model, rows)
    for slot in range(SLOTS):  # nor is the row that pages learned
        holds |= state.slots[slot].state == FIRING and state.slots[slot].quiet == 0
    if has_baseline(work):
        return not holds and (state.loud != 0 or state.evidence <= HOLD * min(work.needed, 1.0))
    return not holds and (state.loud != 0 or not (doubted and work.gain > 0))


@inlined
def learn(work: Work, machine: Machine, model: Model, rows: int) -> bool:
    """Add the row's evidence, and make the moves that follow. Returns whether the row may be learned."""
    state = machine.incidents
    if work.calm and work.gain <= 0 and not (work.open or work.suspicious or state.suspecting):
        return True
    return _attend(work, machine, model, rows)
