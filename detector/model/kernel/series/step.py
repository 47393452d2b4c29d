"""One row through an unprojected `sensors` model."""

from detector.model.jit import compiled, inlined
from detector.model.kernel.blame import cite_row
from detector.model.kernel.layout import Model
from detector.model.kernel.series import drift, evidence, learning, paging, stuck, tuning, views
from detector.model.kernel.series.following import follow, holds_learning
from detector.model.kernel.series.tables import LEVEL
from detector.model.kernel.verdict import give, settle_score, wants_blame
from detector.model.kernel.work import Batch, Work


@inlined
def _score(work: Work, model: Model, batch: Batch) -> bool:
    """Give the verdict and see to the incidents. Say whether the row may be learned."""
    settle_score(work)
    evidence.add(work, model)
    leave = tuning.LEAVE[int(model.views[LEVEL].tail < tuning.HEAVY)]
    lingers = model.evidence >= tuning.PAGE * work.needed and work.top > leave
    alarm = work.p_value < work.alpha or lingers
    give(work, batch, alarm)
    if wants_blame(batch, alarm):
        views.blame(work, model)
        cite_row(work, model, batch.row)
    model.loud = 0
    if model.open:
        follow(work, model)
    if model.loud or (evidence.is_enough(work, model) and not paging.page(work, model)):
        paging.look_at_each(work, model)
    if model.open and holds_learning(work, model):
        return False
    return model.loud != 0 or model.evidence <= tuning.HOLD * tuning.PAGE * min(work.needed, 1.0)


@compiled
def step(work: Work, model: Model, batch: Batch, records: int) -> None:
    """`records` counts this one. The founding rows come this way too, as part of the warm-up."""
    work.point = work.value
    absent = work.absent
    if stuck.watch(work, model, records) and records > model.warmup:
        stuck.hide(work, model)
    views.look(work, model)
    if records <= model.warmup or _score(work, model, batch):
        learning.learn(work, model)
    learning.move(work, model)
    if records % tuning.DRIFT_EVERY == 0:
        drift.watch(work, model)
    if work.absent > absent:
        stuck.unhide(work, model, absent)
