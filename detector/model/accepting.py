"""The new normal of a sensor whose behaviour an operator has accepted."""

from math import sqrt

from detector.model import offsets, paging
from detector.model.layout import Machine, Model
from detector.model.maths import line
from detector.model.maths.triangle import add_outer, add_scaled, clear, padded, row_start
from detector.model.runtime.jit import compiled
from detector.model.stages import charts, context, gaussian, history, projection, scaling
from detector.model.stages.views import learning
from detector.model.stages.work import NOTABLE, SHRUNK, SILENT, Work, note

NOISIER = 4.0
"""An accepted sensor's variance is raised only if it has grown by more than this factor."""
SMALLER = 3.0
"""An accepted sensor is reset if its readings and their standard deviation are both this many times smaller."""


@compiled
def widen(work: Work, model: Model, j: int, variance: float) -> None:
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
def _place_on_line(work: Work, machine: Machine, model: Model, j: int) -> float:
    """A charted sensor's expected value. An angle stays at 0, so that it gets no slope and a turn stays a turn."""
    return 0.0 if machine.readings.sensors[j].turn else paging.forecast_of(work, model).expected[j]


@compiled
def _take_line(model: Model, j: int) -> tuple[float, float]:
    """Move and stretch a charted sensor by its line, and return the line's offset and slope."""
    scales, (offset, slope) = model.scaling, line.solve(model.charts.lines[j])
    scales.centre[j] += offset * scales.scale[j]
    scales.scale[j] *= 1 + slope
    return offset, slope


@compiled
def _variance(work: Work, model: Model, j: int) -> float:
    """The variance of a few healthy points in a row, which is small in a sensor that wanders."""
    if work.series:
        return model.history.moments.jitter[j]
    if work.projected:
        return projection.level(work, model.projection, j)[1]
    return model.gaussian.scatter[row_start(j) + j] / model.gaussian.weight


@compiled
def _has_shrunk(trial: scaling.Trial, zero: float, variance: float) -> bool:
    """As after a change from W to kW, for which the old band is far too wide. `zero` is the value of a reading of 0."""
    level, wanted = trial.own_mean - zero, max(trial.scatter, (trial.count - 1) * variance)
    return SMALLER * abs(level) < abs(level - trial.mean) and 0 < SMALLER**2 * trial.own_scatter < wanted


@compiled
def _accept(work: Work, machine: Machine, model: Model, j: int, scored: bool) -> None:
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
    value, centre = scaling.value_of(scales, j, work.reading[j], scales.scale[j]), scales.centre[j]
    usual = band * (model.views.sd[j] if paging.has_baseline(work) else 1.0)
    variance = scaling.accept(scales, j, value, value - expected, usual) / band**2
    # The check starts halfway, since a machine that comes to rest restarts the trial. A fleet's new key is not checked.
    if scales.trials[j].refining and 2 * scales.trials[j].count >= scaling.ACCEPTING:
        scalable = not (machine.readings.sensors[j].turn or context.has_column(model.drivers, j))
        if scalable and _has_shrunk(scales.trials[j], -centre / scales.scale[j], band**2 * _variance(work, model, j)):
            note(work, SHRUNK, SILENT, j)
    if scales.trials[j].refining and paging.is_charted(model, j):
        sums, forecast = model.charts.lines[j], paging.forecast_of(work, model)
        if scales.trials[j].count == 1:
            line.begin(sums)
        if scored:
            line.add(sums, _place_on_line(work, machine, model, j), value - forecast.expected[j], forecast.band[j])
        if variance == variance and sums.weight:
            scales.centre[j] = centre  # the line takes the place of the mean miss
            _take_line(model, j)
    if variance != variance:
        return
    widen(work, model, j, variance)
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
def _refine(work: Work, machine: Machine, model: Model, j: int) -> None:
    """Go on with an accepted sensor's line, while it is judged again."""
    trial, z = model.scaling.trials[j], work.standard[j]
    trial.refining = 0 if work.member[j] or not model.charts.size else trial.refining - 1
    if trial.refining and z == z and model.charts.lines[j].weight:
        sums, band = model.charts.lines[j], paging.forecast_of(work, model).band[j]
        place = _place_on_line(work, machine, model, j)
        most = NOTABLE * line.error(sums, place, band)
        line.add(sums, place, min(max(z * band, -most), most), band)
        offset, slope = _take_line(model, j)
        charts.follow_line(work, model.charts, j, place, band, offset, slope)


@compiled
def measure(work: Work, machine: Machine, model: Model, j: int, scored: bool) -> None:
    """Learn from an accepted sensor's reading. A fleet's new key is not refined: it gets only levels of its own."""
    scales = model.scaling
    centre, scale, refining = scales.centre[j], scales.scale[j], scales.trials[j].refining and model.charts.size
    if scales.trials[j].accepting:
        if refining and not machine.runs.run[j]:  # it may saturate elsewhere now. One that stands still may be frozen
            machine.runs.lowest[j] = machine.runs.highest[j] = work.reading[j]
        _accept(work, machine, model, j, scored)
    else:
        _refine(work, machine, model, j)
    if refining:
        offset, stretch = (scales.centre[j] - centre) / scale, scales.scale[j] / scale
        value, repeated = scaling.value_of(scales, j, work.reading[j], scales.scale[j]), machine.runs.run[j] > 0
        context.keep_floor(model.drivers, j, offset, stretch, value, repeated)
        context.keep_floor(model.peers, j, offset, stretch, value, repeated)
