"""One row through a `textbook` or `independent` model, or any projected one: score it, page, then learn it."""

from math import exp

from detector.model.jit import compiled, inlined
from detector.model.kernel import exact, incidents, projection, slots
from detector.model.kernel.blame import cite_row, next_strongest
from detector.model.kernel.laws import any_of, log_of
from detector.model.kernel.layout import Model
from detector.model.kernel.series import learning, stuck, views
from detector.model.kernel.verdict import give, settle_score, wants_blame
from detector.model.kernel.work import SENSORS, TEXTBOOK, Batch, Work


@inlined
def _locate(work: Work, model: Model) -> None:
    if model.projected:
        projection.project(work, model)
    else:
        work.point = work.value


@compiled
def _assess(work: Work, model: Model, aside: bool) -> None:
    """`aside` is a look that is not the verdict, and so must not move the views of `sensors`."""
    _locate(work, model)
    if work.profile != SENSORS:
        exact.assess(work, model)
    elif aside:
        work.log_p = 0.0
    else:
        views.look(work, model)
    if model.projected:
        residuals = projection.test_residuals(work, model)
        if work.profile != TEXTBOOK:
            work.log_p = any_of(min(log_of(work.log_p, work.p_value), residuals), 2.0)
            work.p_value = exp(work.log_p)
    settle_score(work)


@compiled
def _weigh(work: Work, model: Model) -> None:
    slot = incidents.weigh(work, model)
    if slot >= 0:
        incident, slopes = model.incidents[slot], slots.slopes_of(model, slot)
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
        _assess(work, model, turn < hidden)
        alarm = work.p_value < work.alpha
        if (alarm or wants_blame(batch, alarm)) and not model.projected:
            exact.blame(work, model)
        if not turn and (alarm or model.evidence or model.spreading):
            _weigh(work, model)
    give(work, batch, alarm)
    if wants_blame(batch, alarm):
        cite_row(work, model, batch.row)
    if model.open:
        incidents.follow(work, model, next_strongest(work, model, -1) if alarm else -1)


@compiled
def _teach(work: Work, model: Model) -> None:
    """Learn a row without scoring it."""
    _locate(work, model)
    exact.deviate(work, model)
    exact.add(work, model)
    model.fresh = 0
    if model.projected:
        projection.learn(work, model, 1.0)


@compiled
def step(work: Work, model: Model, batch: Batch, records: int) -> None:
    """`records` counts this one. The founding rows come this way too, as part of the warm-up."""
    warming, learnable = records <= model.warmup, work.profile != TEXTBOOK or not work.absent
    if work.profile == SENSORS:
        stuck.watch(work, model, records)
    elif warming and (work.profile == TEXTBOOK or model.founding):
        if learnable:
            _teach(work, model)
        return
    doubted = model.evidence > 0
    if warming:
        _assess(work, model, False)
    else:
        _score(work, model, batch)
    share = 1.0
    faulty = (doubted and work.p_value < work.alpha) or (model.open != 0 and incidents.is_young(work, model))
    if learnable and (work.profile == TEXTBOOK or not faulty):
        if work.profile == SENSORS:
            share = work.share
            learning.learn(work, model)
        else:
            share = exact.restraint(work, model)
            exact.learn(work, model, share)
        if model.projected:
            projection.learn(work, model, share)
    if work.profile == SENSORS:
        learning.move(work, model)
