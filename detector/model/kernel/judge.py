"""One row through one model: score it, follow the incidents, then learn it."""

from math import exp, sqrt

from detector.model.jit import compiled, inlined
from detector.model.kernel import exact, founding, incidents, projection
from detector.model.kernel.blame import cite_row, next_strongest
from detector.model.kernel.laws import any_of, score_of
from detector.model.kernel.layout import FREE, Model
from detector.model.kernel.readings import UNSCALED, value_of
from detector.model.kernel.triangle import isolate, padded, row_start
from detector.model.kernel.work import (
    ALARMS,
    CAP,
    EVERY_ROW,
    JOINED,
    LEFT,
    SCORED,
    TEXTBOOK,
    Batch,
    Work,
    is_plain_textbook,
    note,
)

ACCEPTING = 20
"""Records over which an accepted sensor's new normal is measured. Meanwhile it is not judged."""
NOISIER = 4.0
"""An accepted sensor's variance is raised only if it has grown by more than this factor."""


@inlined
def _locate(work: Work, model: Model) -> None:
    if model.projected:
        projection.project(work, model)
    else:
        work.point = work.value


@compiled
def _assess(work: Work, model: Model) -> None:
    _locate(work, model)
    exact.assess(work, model)
    if model.projected:
        residuals = projection.test_residuals(work, model)
        if work.profile != TEXTBOOK:
            work.log_p = any_of(min(work.log_p, residuals), 2.0)
    work.p_value = exp(work.log_p)
    work.score = min(score_of(work.log_p, work.p_value), CAP) if work.log_p > -CAP * CAP else CAP


@compiled
def _blame(work: Work, model: Model) -> None:
    if not model.projected:
        exact.blame(work, model)


@compiled
def _weigh(work: Work, model: Model) -> None:
    slot = incidents.weigh(work, model)
    if slot >= 0:
        incident, slopes = model.incidents[slot], model.relations + slot * padded(model.dims)
        if model.projected:
            incident.intercept, incident.spread = projection.relate(model, incident.lead, slopes)
        else:
            incident.intercept, incident.spread = exact.relate(work, model, incident.lead, slopes)


@inlined
def _score(work: Work, model: Model, batch: Batch) -> None:
    """With an incident firing, the first turn looks at the other sensors alone. The last turn is the verdict."""
    hidden = model.open != 0 and incidents.hide_firing(work, model)
    alarm = False
    for turn in range(1 + hidden):
        if turn:
            incidents.unhide(work, model)
        _assess(work, model)
        alarm = work.log_p < work.log_alpha
        if alarm or batch.blame == EVERY_ROW:
            _blame(work, model)
        if not turn and (alarm or model.evidence or model.spreading):
            _weigh(work, model)
    row = batch.row
    batch.state[row], batch.score[row], batch.p_value[row], batch.alarm[row] = SCORED, work.score, work.p_value, alarm
    batch.distance[row] = sqrt(work.squared) if work.squared < CAP * CAP and not work.broken else CAP
    if batch.blame == EVERY_ROW or (alarm and batch.blame == ALARMS):
        cite_row(work, model, row)
    if model.open:
        incidents.follow(work, model, next_strongest(work, model, -1) if alarm else -1)


@compiled
def teach(work: Work, model: Model) -> None:
    """Learn a row without scoring it."""
    _locate(work, model)
    exact.deviate(work, model)
    exact.add(work, model)
    model.fresh = 0
    if model.projected:
        projection.learn(work, model, 1.0)


@compiled
def _join(work: Work, model: Model, j: int) -> None:
    """A late sensor starts out uncorrelated with the rest."""
    if model.projected:
        projection.join(model, j)
    else:
        isolate(model.scatter, j, model.dims, model.weight if model.sensors[j].changes else 0.0)
        model.mean[j], model.fresh = 0.0, 0
        if work.profile == TEXTBOOK:
            model.sensors[j].changes = UNSCALED
    note(work, JOINED, FREE, j)


@compiled
def _accept(work: Work, model: Model, j: int) -> None:
    """Measure how far an accepted sensor now is from its expected value, and at the end move its centre by that."""
    sensor = model.sensors[j]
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
    elif variance * model.weight > NOISIER * model.scatter[row_start(j) + j]:
        model.scatter[row_start(j) + j] += model.weight * variance
        model.fresh = 0


@compiled
def _tend_unjudged(work: Work, model: Model) -> None:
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
            if not work.present:
                work.guess[j] = model.residuals[j].mean if model.projected else model.mean[j]
            _accept(work, model, j)
        elif founding.try_out(model, j, reading):
            _join(work, model, j)


@inlined
def judge(work: Work, model: Model, batch: Batch) -> None:
    warming, learnable = model.learned < model.warmup, work.profile != TEXTBOOK or not work.absent
    if work.present and warming and work.profile == TEXTBOOK:
        if learnable:
            teach(work, model)
    elif work.present:
        if warming:
            _assess(work, model)
        else:
            _score(work, model, batch)
        faulty = model.open != 0 and work.profile != TEXTBOOK and incidents.is_young(model)
        if learnable and not faulty:
            share = exact.restraint(work, model)
            exact.learn(work, model, share)
            if model.projected:
                projection.learn(work, model, share)
    model.learned += learnable and work.present > 0
    if work.present < model.width:
        _tend_unjudged(work, model)
