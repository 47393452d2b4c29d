"""How often and by how little each sensor changes, which tells a stuck sensor from a coarse or constant one."""

from math import inf, nan

from detector.model.jit import compiled, inlined
from detector.model.kernel.lanes import every, lanes, where
from detector.model.kernel.layout import FIRING, RESOLVED, Model
from detector.model.kernel.series import tuning
from detector.model.kernel.work import STUCK, Work, cite, note


@compiled
def begin(model: Model, j: int) -> None:
    """A late sensor is taken to be as lively as it must be to count as varying, if it varied in its trial."""
    model.last[j] = model.run[j] = 0.0
    model.longest_run[j] = tuning.STUCK_LEAST
    model.liveliness[j] = tuning.COARSE_BELOW if model.sensors[j].changes else 0.0


@compiled
def _is_overdue(work: Work, model: Model, j: int) -> bool:
    lively = model.liveliness[j] >= max(tuning.LIVELY, tuning.LIVELY_CHANGES / max(model.learned, 1))
    long = model.run[j] >= max(tuning.STUCK_LEAST, tuning.STUCK_TIMES * model.longest_run[j])
    return lively and long and work.value[j] == model.last[j] and model.learned >= model.warmup


@compiled
def _stopped_with(model: Model, j: int) -> int:
    """A stuck sensor that stopped on the same record as this one, or −1."""
    for k in range(model.width):
        if model.sensors[k].stuck and model.run[k] == model.run[j]:
            return k
    return -1


@compiled
def _review(work: Work, model: Model) -> None:
    """Before the runs are brought up to date. Sensors that stop together, as in a frozen feed, are one incident."""
    for j in range(model.width if model.any_stuck else 0):
        if not model.sensors[j].stuck and abs(work.value[j] - model.last[j]) > 0 and _stopped_with(model, j) >= 0:
            model.run[j] = 0.0  # this run was not a healthy one
    for j in range(model.width):
        if model.sensors[j].stuck and abs(work.value[j] - model.last[j]) > 0:
            model.sensors[j].stuck, model.run[j] = False, 0.0
            if not model.projected and not model.loud:  # the evidence so far was this fault's
                model.evidence = model.shift[j] = 0.0
            note(work, STUCK, RESOLVED, j)
            cite(work, j, work.reading[j], work.reading[j], 1.0)
    model.any_stuck = False
    for j in range(model.width):
        if _is_overdue(work, model, j) and _stopped_with(model, j) < 0:
            model.sensors[j].stuck = True
            note(work, STUCK, FIRING, j)
            together = 0
            for k in range(j, model.width):
                together += model.run[k] == model.run[j]
            for k in range(j, model.width):
                if model.run[k] == model.run[j]:
                    cite(work, k, work.reading[k], inf, 1 / together)
        model.any_stuck |= model.sensors[j].stuck


@compiled
def hide(work: Work, model: Model) -> None:
    """Leave out a sensor that has frozen at an ordinary value, or the broken relation would be blamed on others."""
    for j in range(model.width):
        sensor, frozen = model.sensors[j], model.run[j] > max(2 * model.longest_run[j], tuning.FROZEN)
        ordinary = (work.value[j] - model.usual[j]) ** 2 < tuning.OWN**2 * model.variance[j]
        if frozen and ordinary and model.liveliness[j] > tuning.COARSE_BELOW and not sensor.owners and work.present > 1:
            work.value[j], work.gaps[work.absent] = nan, j
            work.absent, work.present = work.absent + 1, work.present - 1


@compiled
def unhide(work: Work, model: Model, absent: int) -> None:
    """`absent` is the number of sensors that were so before."""
    for a in range(absent, work.absent):
        work.value[work.gaps[a]] = model.last[work.gaps[a]]
    work.absent, work.present = absent, work.present + work.absent - absent


@inlined
def watch(work: Work, model: Model, records: int) -> bool:
    """Keep each sensor's runs of equal readings and, unprojected, its smallest change. True if a run is long."""
    short, settled, rate = True, True, 1 / min(records, tuning.MEMORY)
    for i in lanes(model.width):
        short &= every(
            (model.run[i] < tuning.FROZEN)
            | (model.run[i] < 2 * model.longest_run[i])
            | (model.liveliness[i] < tuning.LIVELY)
        )
    if model.any_stuck or not short:
        _review(work, model)
    for i in lanes(model.width):
        value, run, lively = work.value[i], model.run[i], model.liveliness[i]
        change = abs(value - model.last[i])
        changed, same = change > 0, change == 0
        model.last[i] = where(changed, value, model.last[i])
        model.longest_run[i] = where(changed & (run > model.longest_run[i]), run, model.longest_run[i])
        model.run[i] = where(changed, 0.0, where(same, run + 1, run))
        model.liveliness[i] = lively + rate * where(changed, 1 - lively, where(same, -lively, 0.0))
        if not model.projected:
            step = model.step[i]
            settled &= every(where(changed, step, 1.0) > 0)
            model.step[i] = where(changed & ((step == 0) | (change < step)), change, step)
    work.first_change = not settled
    if not settled:
        model.fresh = 0
    return not short
