"""How sensors come into a model: its first ones, late ones on trial, and those whose new level was accepted."""

from math import nan, sqrt

from detector.model import offsets, paging, row
from detector.model.layout import Machine, Model
from detector.model.maths.long_run import PRIOR
from detector.model.maths.triangle import add_outer, add_scaled, clear, padded
from detector.model.runtime.jit import compiled
from detector.model.stages import charts, context, gaussian, history, projection, scaling, stuck
from detector.model.stages.views import learning
from detector.model.stages.work import JOINED, LEFT, NOTABLE, SILENT, Work, note

NOISIER = 4.0
"""An accepted sensor's variance is raised only if it has grown by more than this factor."""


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
def _join(work: Work, machine: Machine, model: Model, j: int) -> None:
    """A late sensor starts out uncorrelated with the rest. A late input has the context chosen from a new sample."""
    scales = model.scaling
    mean, variance = 0.0, float(min(scales.changes[j], 1))
    if work.projected:
        mean, sd = projection.begin(work, model.projection, j)
        scales.scale[j] /= sd
        scales.centre[j] -= mean * scales.scale[j] * variance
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
        if machine.incidents.suspects[j].is_input and not work.warming:
            model.views.rough, model.review_from, model.sample.count, model.sample.stride = True, 0, 0, 1
    note(work, JOINED, SILENT, j)


@compiled
def _widen(work: Work, model: Model, j: int, variance: float) -> None:
    """Take an accepted sensor's noise as normal, if it has grown."""
    direction = work.spare
    if work.projected:
        usual = (
            not offsets.is_predicted(work, model, j) and variance <= NOISIER * offsets.deviation(work, model, j)[1] ** 2
        )
        if usual or not projection.widen(model.projection, j, variance, NOISIER):
            return
        direction = projection.mixing_of(work, model.projection, j, variance)
        tables = model.projection  # the noise is in the projected vector too, and so in what that predicts
        add_outer(tables.scatter, 1.0, tables.weight, direction, work.dims)
        add_scaled(tables.cross + j * padded(work.dims), tables.weight * sqrt(variance), direction, work.dims)
        tables.due = 0.0
        if not work.series:
            add_outer(model.gaussian.scatter, 1.0, model.gaussian.weight, direction, work.dims)
            model.gaussian.fresh = 0
    elif not work.series:
        gaussian.widen(model.gaussian, j, variance, NOISIER)
    elif variance > NOISIER * model.views.sd[j] ** 2:
        clear(direction, work.dims)
        direction[j] = sqrt(variance)
    else:
        return
    if work.series:
        learning.widen(work, model.views, direction)
        history.take_level(model.history, j, model.history.moments.mean[j], variance)


@compiled
def _accept(work: Work, model: Model, j: int, scored: bool) -> None:
    """Measure how far an accepted sensor now is from its expected value, and at the end move its centre by that."""
    scales, expected, band = model.scaling, work.guess[j], 1.0
    quiet = paging.has_baseline(work) and not work.loud and work.score < work.threshold
    guessed = scored and (quiet or not (work.open or paging.has_baseline(work)))  # another fault spoils a guess
    if work.projected:
        if not (guessed and offsets.is_predicted(work, model, j)):
            expected = projection.level(work, model.projection, j)[0]
    elif not guessed:
        expected = model.views.mean[j] if work.series else model.gaussian.mean[j]
    if model.drivers.size and model.drivers.explained[j]:
        band = work.drivers.band[j]
        expected = work.drivers.expected[j] + band * expected
    elif model.peers.size and model.peers.explained[j] and scored:
        expected = work.peers.expected[j]
    miss = scaling.value_of(scales, j, work.reading[j], scales.scale[j]) - expected
    usual = band * (model.views.sd[j] if paging.has_baseline(work) else 1.0)
    variance = scaling.accept(scales, j, miss, usual) / band**2
    if variance != variance:
        return
    _widen(work, model, j, variance)
    if work.series and not work.projected:
        views = model.views
        if model.peers.size and model.peers.explained[j] and band == 1:
            views.mean[j] = scaling.value_of(scales, j, work.reading[j], scales.scale[j])
        views.anchor[j] = views.long_run.smooth[j] = views.mean[j]
        views.slow[j] = views.shift[j] = 0.0
        if (views.mean[j] - views.long_run.mean[j]) ** 2 > views.long_run.variance[j]:
            views.long_run.mean[j] = views.mean[j]
            history.take_level(model.history, j, views.mean[j], 0.0)
    if model.charts.size:
        charts.accept(work, model.charts, j)


@compiled
def _refine(work: Work, model: Model, j: int) -> None:
    """Keep an accepted sensor's centre at the mean of its misses, in which those with a wide band count less."""
    scales, trial, z = model.scaling, model.scaling.trials[j], work.standard[j]
    trial.refining = 0 if work.member[j] or not model.charts.size else trial.refining - 1
    if trial.refining and z == z:
        band = paging.forecast_of(work, model).band[j]
        usual = context.mean_miss(model.peers if model.peers.size else model.drivers, j)
        count = scaling.REFINING - trial.refining
        step = min(1.0, (1.25 * usual / band) ** 2) * min(max(z, -NOTABLE), NOTABLE) / (scaling.ACCEPTING + count)
        scales.centre[j] += step * band * scales.scale[j]
        for mean in range(charts.MEANS):  # the misses that they hold were measured from the old centre
            model.charts.means[mean * padded(work.width) + j] -= step * (1 - (1 - model.charts.gains[mean]) ** count)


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
            _widen(work, model, j, (step / 2 / work.unit[j]) ** 2)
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
    for j in range(work.width):
        if work.reading[j] != work.reading[j]:
            stalls = work.exact and work.warming and not work.projected and scales.active[j]
            if stalls and machine.readings.sensors[j].absent >= min(scaling.TRIAL, model.warmup):
                scales.active[j] = scales.changes[j] = 0  # or no row would be complete, and the warm-up never end
                note(work, LEFT, SILENT, j)
        elif not scales.active[j]:
            if context.has_column(model.drivers, j):  # a trial would change the scale in which they are fitted
                scales.active[j], model.views.fresh = True, 0
            elif scaling.try_out(scales, j, work.reading[j], model.warmup):
                _join(work, machine, model, j)
        elif work.series and machine.runs.stuck[j]:  # a frozen reading tells nothing of an accepted sensor's level
            if scales.trials[j].accepting:
                scales.trials[j].accepting = scales.trials[j].refining = scales.trials[j].count = 0
        elif scales.trials[j].accepting:
            _accept(work, model, j, scored)
        elif scales.trials[j].refining and scored:
            _refine(work, model, j)
    if work.warming and work.series and not work.projected:
        _forget_standstill(work, model)
