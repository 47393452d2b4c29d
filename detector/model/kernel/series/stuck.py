"""How often and by how little each sensor changes, which tells a stuck sensor from a coarse or constant one."""

from math import inf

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
def _review(work: Work, model: Model) -> None:
    """Before the runs are brought up to date."""
    model.any_stuck = False
    for j in range(model.width):
        sensor, value = model.sensors[j], work.value[j]
        if sensor.stuck and abs(value - model.last[j]) > 0:
            sensor.stuck, model.run[j] = False, 0.0  # this run was not a healthy one
            note(work, STUCK, RESOLVED, j)
            cite(work, j, work.reading[j], work.reading[j], 1.0)
        elif not sensor.stuck and value == model.last[j] and model.learned >= model.warmup:
            lively = model.liveliness[j] >= max(tuning.LIVELY, tuning.LIVELY_CHANGES / model.learned)
            if lively and model.run[j] >= max(tuning.STUCK_LEAST, tuning.STUCK_TIMES * model.longest_run[j]):
                sensor.stuck = True
                note(work, STUCK, FIRING, j)
                cite(work, j, work.reading[j], inf, 1.0)
        model.any_stuck |= sensor.stuck


@inlined
def watch(work: Work, model: Model, records: int) -> None:
    """Keep each sensor's runs of equal readings and, unprojected, its smallest change."""
    short, settled, rate = True, True, 1 / min(records, tuning.MEMORY)
    for i in lanes(model.width):
        short &= every((model.run[i] < tuning.STUCK_LEAST) | (model.liveliness[i] < tuning.LIVELY))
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
