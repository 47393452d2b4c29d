"""From a row's log p to its place in the batch's verdicts."""

from math import sqrt

from detector.model.jit import inlined
from detector.model.kernel import ahead
from detector.model.kernel.laws import score_of
from detector.model.kernel.work import ALARMS, CAP, EVERY_ROW, SCORED, Batch, Work


@inlined
def settle_score(work: Work) -> None:
    ahead.fetch(work)
    work.score = CAP if work.log_p < -CAP * CAP else min(score_of(work.log_p, work.p_value), CAP)


@inlined
def give(work: Work, batch: Batch, alarm: bool) -> None:
    row = batch.row
    batch.state[row], batch.score[row], batch.p_value[row], batch.alarm[row] = SCORED, work.score, work.p_value, alarm
    batch.distance[row] = sqrt(work.squared) if work.squared < CAP * CAP and not work.broken else CAP


@inlined
def wants_blame(batch: Batch, alarm: bool) -> bool:
    return batch.blame == EVERY_ROW or (alarm and batch.blame == ALARMS)
