"""One row through a `textbook` or `independent` model, or any projected one: score it, page, then learn it."""

from collections.abc import Callable
from math import exp

from detector.model.jit import compiled, inlined
from detector.model.kernel import exact, incidents, projection, slots
from detector.model.kernel.blame import cite_row, next_strongest
from detector.model.kernel.laws import any_of, log_of
from detector.model.kernel.layout import Model
from detector.model.kernel.series import learning, stuck, views
from detector.model.kernel.verdict import give, settle_score, wants_blame
from detector.model.kernel.work import SENSORS, TEXTBOOK, Batch, Work

Look = Callable[[Work, Model], None]
"""What gives the point its distance and p-value."""


@inlined
def _locate(work: Work, model: Model) -> None:
    if model.projected:
        projection.project(work, model)
    else:
        work.point = work.value


@compiled
def _assess(work: Work, model: Model, look: Look, aside: bool) -> None:
    """`aside` is a look that is not the verdict, and so must not move the views of `sensors`."""
    _locate(work, model)
    if aside and work.profile == SENSORS:
        work.log_p = 0.0
    else:
        look(work, model)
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
def _score(work: Work, model: Model, batch: Batch, look: Look) -> None:
    """With an incident firing, the first turn looks at the other sensors alone. The last turn is the verdict."""
    hidden = model.open != 0 and incidents.hide_firing(work, model)
    alarm = False
    for turn in range(1 + hidden):
        if turn:
            incidents.unhide(work, model)
        _assess(work, model, look, turn < hidden)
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


@inlined
def _judge(work: Work, model: Model, batch: Batch, look: Look, warming: bool) -> bool:
    """Assess the row, and after the warm-up give its verdict. Say whether it is part of a fault."""
    doubted = model.evidence > 0
    if warming:
        _assess(work, model, look, False)
    else:
        _score(work, model, batch, look)
    return (doubted and work.p_value < work.alpha) or (model.open != 0 and incidents.is_young(work, model))


@compiled
def step_exact(work: Work, model: Model, batch: Batch, records: int) -> None:
    """`records` counts this one. The founding rows come this way too, as part of the warm-up."""
    warming, textbook = records <= model.warmup, work.profile == TEXTBOOK
    if warming and (textbook or model.founding):
        if not (textbook and work.absent):
            _teach(work, model)
        return
    faulty = _judge(work, model, batch, exact.assess, warming)
    if not (work.absent != 0 if textbook else faulty):
        share = exact.restraint(work, model)
        exact.learn(work, model, share)
        if model.projected:
            projection.learn(work, model, share)


@compiled
def step_projected_series(work: Work, model: Model, batch: Batch, records: int) -> None:
    stuck.watch(work, model, records)
    if not _judge(work, model, batch, views.look, records <= model.warmup):
        learning.learn(work, model)
        projection.learn(work, model, work.share)
    learning.move(work, model)
