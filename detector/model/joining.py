"""How sensors come into a model: its first ones, and late ones on trial."""

from math import nan, sqrt

from detector.model import accepting, offsets, row
from detector.model.layout import Machine, Model
from detector.model.maths.long_run import PRIOR
from detector.model.runtime.jit import compiled
from detector.model.stages import context, gaussian, history, projection, scaling, stuck
from detector.model.stages.views import learning
from detector.model.stages.work import JOINED, LEFT, NOTABLE, SILENT, Work, note


@compiled
def learn_first_rows(work: Work, machine: Machine, model: Model) -> None:
    """Scale the rows that were kept aside, and then learn them."""
    unscaled, scales, varying = work.exact != 0 and not work.projected, model.scaling, 0
    only_complete = scaling.measure(work, scales, unscaled)
    if work.series:
        model.views.weight = model.views.based = model.history.weight = PRIOR
        for j in range(work.width):
            varying += scales.changes[j] != 0
            history.begin(model.history, j, float(min(scales.changes[j], 1)))
        for r in range(work.dims):
            learning.begin(
                work, model.views, r, float(max(varying, 1) if work.projected else min(scales.changes[r], 1))
            )
    for i in range(scales.first_rows):
        if scaling.recall(work, scales, i) or not only_complete:
            row.score(work, machine, model)
            row.learn(work, machine, model, 0)
    scales.first_rows = 0
    if unscaled:
        model.records = int(model.gaussian.weight)


@compiled
def _as_predicted(work: Work, model: Model, j: int) -> tuple[float, float]:
    """The mean and sd that a replaced probe's predecessor would have had in its trial. Those of a wanderer vary."""
    trial, noise = model.scaling.trials[j], model.projection.residuals[j].noise
    count = trial.count - (trial.count >> 2)
    return trial.own_mean, sqrt(trial.own_scatter / count + noise / (1 - offsets.leverage(work, model, j)))


@compiled
def _join(work: Work, machine: Machine, model: Model, j: int) -> None:
    """A late sensor starts out uncorrelated with the rest. A late input has the context chosen from a new sample."""
    scales = model.scaling
    mean, variance = 0.0, float(min(scales.changes[j], 1))
    if work.projected:
        replaces = work.series != 0 and projection.level(work, model.projection, j)[1] > 0
        guessed = scales.trials[j].own_mean == scales.trials[j].own_mean
        predicted = replaces and guessed and offsets.is_predicted(work, model, j)
        mean, sd = projection.begin(work, model.projection, j)
        level, spread = _as_predicted(work, model, j) if predicted else (mean, sd)
        scales.scale[j] /= spread
        scales.centre[j] -= level * scales.scale[j] * variance
        variance *= sd * sd
    elif work.series:
        learning.begin(work, model.views, j, variance)
    else:
        gaussian.begin(work, model.gaussian, j, variance)
        scales.changes[j] = scaling.UNSCALED if work.exact else scales.changes[j]
    scales.trials[j].count *= work.series != 0 and work.adapt != 0 and 2 * scales.trials[j].count < model.history.weight
    if work.series:
        stuck.begin(machine.runs, j, variance > 0)
        history.begin(model.history, j, variance)
        history.take_level(model.history, j, mean, 0.0)
        model.history.lowest, model.history.highest = mean - NOTABLE * sqrt(variance), mean + NOTABLE * sqrt(variance)
        if machine.incidents.suspects[j].is_input and not work.warming:
            model.views.rough, model.review_from, model.sample.count, model.sample.stride = True, 0, 0, 1
    note(work, JOINED, SILENT, j)


@compiled
def allow_for_rounding(work: Work, machine: Machine, model: Model) -> None:
    """A source that begins to round a sensor adds up to half a step of noise, which is no fault.

    The model of another mode hears of it when the key switches to that mode.
    """
    moments = model.history.moments
    for j in range(work.width):
        miss, sd = work.point[j] - moments.mean[j], sqrt(moments.variance[j])
        step = stuck.take_rounding(machine.runs, j, work.width, miss * work.unit[j], sd * work.unit[j])
        if work.switched:
            step = max(step, stuck.present_rounding(machine.runs, j))
        if step > 0 and model.scaling.active[j] != 0:
            accepting.widen(work, model, j, (step / 2 / work.unit[j]) ** 2)
            if work.member[j]:
                model.relations.relations[work.member[j] - 1].serial = 0


@compiled
def _forget_standstill(work: Work, model: Model) -> None:
    """If half the sensors start at once, the history began with the machine off. They join again as late sensors."""
    scales, started = model.scaling, 0
    for j in range(work.width):
        started += scaling.has_started(work, scales, j)
    for j in range(work.width if started >= max(2, work.width / 2) else 0):
        if scaling.has_started(work, scales, j):
            scales.active[j] = scales.changes[j] = model.views.fresh = 0
            work.value[j] = nan


@compiled
def tend(work: Work, machine: Machine, model: Model, scored: bool) -> None:
    """Advance the trials of late and accepted sensors, and drop those that stall or spoil the warm-up."""
    scales = model.scaling
    guesses = work.projected != 0 and scored and not machine.incidents.open  # another fault spoils a guess
    for j in range(work.width):
        if work.reading[j] != work.reading[j]:
            stalls = work.exact and work.warming and not work.projected and scales.active[j]
            if stalls and machine.readings.sensors[j].absent >= min(scaling.TRIAL, model.warmup):
                scales.active[j] = scales.changes[j] = 0  # or no row would be complete, and the warm-up never end
                note(work, LEFT, SILENT, j)
        elif not scales.active[j]:
            if context.has_column(model.drivers, j):  # a trial would change the scale in which they are fitted
                scales.active[j], model.views.fresh = True, 0
            elif scaling.try_out(scales, j, work.reading[j], work.guess[j] if guesses else nan, model.warmup):
                _join(work, machine, model, j)
        elif work.series and machine.runs.stuck[j]:  # a frozen reading tells nothing of an accepted sensor's level
            if scales.trials[j].accepting:
                scales.trials[j].accepting = scales.trials[j].refining = scales.trials[j].count = 0
        elif scales.trials[j].accepting or (scales.trials[j].refining and scored):
            accepting.measure(work, machine, model, j, scored)
    if work.warming and work.series and not work.projected:
        _forget_standstill(work, model)
