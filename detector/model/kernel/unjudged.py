"""Sensors that a row's verdict leaves out: late ones on trial, accepted ones, and ones that stall a warm-up."""

from detector.model.jit import compiled
from detector.model.kernel import founding, projection
from detector.model.kernel.layout import FREE, Model
from detector.model.kernel.readings import UNSCALED, value_of
from detector.model.kernel.series import learning, stuck
from detector.model.kernel.triangle import isolate, row_start
from detector.model.kernel.work import JOINED, LEFT, SENSORS, TEXTBOOK, Work, is_plain_textbook, note

ACCEPTING = 20
"""Records over which an accepted sensor's new normal is measured."""
NOISIER = 4.0
"""An accepted sensor's variance is raised only if it has grown by more than this factor."""


@compiled
def _join(work: Work, model: Model, j: int) -> None:
    """A late sensor starts out uncorrelated with the rest."""
    variance = 1.0 if model.sensors[j].changes else 0.0
    if work.profile == SENSORS:
        stuck.begin(model, j)
    if model.projected:
        projection.join(model, j)
    elif work.profile == SENSORS:
        learning.begin(model, j, variance)
    else:
        isolate(model.scatter, j, model.dims, model.weight * variance)
        model.mean[j], model.fresh = 0.0, 0
        if work.profile == TEXTBOOK:
            model.sensors[j].changes = UNSCALED
    note(work, JOINED, FREE, j)


@compiled
def _accept(work: Work, model: Model, j: int) -> None:
    """Measure how far an accepted sensor now is from its expected value, and at the end move its centre by that."""
    sensor = model.sensors[j]
    if not work.present:
        work.guess[j] = model.residuals[j].mean if model.projected else model.mean[j]
    sensor.trial += 1
    founding.add_to_trial(sensor, value_of(model, j, work.reading[j]) - work.guess[j], sensor.trial)
    if sensor.trial < ACCEPTING:
        return
    model.centre[j] += sensor.trial_mean * model.scale[j]
    sensor.accepting, sensor.trial, variance = False, 0, sensor.trial_scatter / (ACCEPTING - 1)
    if model.projected:
        residual = model.residuals[j]
        if variance > NOISIER * residual.noise:
            residual.scatter, residual.noise = residual.scatter + model.wide_weight * variance, variance
    elif work.profile == SENSORS:
        learning.take_as_normal(model, j, variance if variance > NOISIER * model.sd[j] ** 2 else 0.0)
    elif variance * model.weight > NOISIER * model.scatter[row_start(j) + j]:
        model.scatter[row_start(j) + j] += model.weight * variance
        model.fresh = 0


@compiled
def tend(work: Work, model: Model) -> None:
    for j in range(model.width):
        sensor, reading = model.sensors[j], work.reading[j]
        if sensor.held or work.value[j] == work.value[j]:
            continue
        if reading != reading:
            stalls = is_plain_textbook(work, model) and model.learned < model.warmup
            if stalls and sensor.active and sensor.absent >= min(founding.TRIAL, model.warmup):
                sensor.active, sensor.changes = False, 0  # or no row would be complete, and the warm-up never end
                note(work, LEFT, FREE, j)
        elif sensor.accepting:
            _accept(work, model, j)
        elif founding.try_out(model, j, reading):
            _join(work, model, j)
