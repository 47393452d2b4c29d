"""The one path of a row, in every profile:

    reading → scaling → context → duty → projection → Gaussian or views → history and charts → evidence → incidents

`score` works in `work` alone, once the factors that are due have been renewed. `learn` then keeps what the row teaches.
A batch that only peeks renews them in a copy of the model.
"""

from math import exp, nan, sqrt

from detector.model import offsets, paging, youth
from detector.model.layout import Machine, Model
from detector.model.maths.distributions import any_of, log_of, normal_tail, score_of
from detector.model.maths.triangle import clear, copy
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Vector
from detector.model.stages import charts, context, duties, evidence, gaussian, history, projection, sample, stuck
from detector.model.stages.incidents import SETTLING, STORED, has_paged, is_any_away
from detector.model.stages.views import fitting, learning, scoring
from detector.model.stages.views.record import LEVEL, is_heavy
from detector.model.stages.work import BY_CHARTS, BY_GAUSSIAN, BY_HISTORY, CAP, NOTABLE, Work, hide, reveal, suspect

SECOND_FAULT, SECOND_RECORDS = 4.5, 4.0
"""While an incident is loud, another sensor pages once it has been that many standard deviations off for so long."""
SETTLING_FAULT = 6.0
"""The same in a young machine that is not steady, whose model goes stale while the incident holds learning back."""
MOST_HIDDEN = 32
"""Leaving sensors out costs their number squared. Past this many, the others are judged one by one."""


@inlined
def _is_only_taught(work: Work, model: Model) -> bool:
    return work.warming != 0 and not work.series and (work.exact != 0 or model.scaling.first_rows != 0)


@inlined
def _due(work: Work, model: Model) -> tuple[bool, bool, bool]:
    """Which factors are to be renewed: those of the Gaussian or the views, of the projection, and of the charts."""
    slopes = model.projection
    return (
        (model.views.fresh if work.series else model.gaussian.fresh) <= 0,
        work.projected != 0 and slopes.weight >= slopes.due and not (work.exact and slopes.due),
        model.charts.size != 0 and charts.is_stale(work, model.charts),
    )


@compiled
def is_due(work: Work, model: Model) -> bool:
    own, slopes, charted = _due(work, model)
    return (own or slopes or charted) and not _is_only_taught(work, model)


@compiled
def refresh(work: Work, model: Model) -> None:
    """Renew the factors that are due. Learning ends with this, so only a review or a command leaves any for `score`."""
    own, slopes, charted = _due(work, model)
    if own and work.series:
        fitting.refresh(work, model.views, model.scaling.active)
    elif own:
        gaussian.refresh(work, model.gaussian, model.scaling.active)
    if slopes:
        projection.refresh(work, model.projection)
    if charted:
        charts.refresh(work, model.charts)


@compiled
def _explain(work: Work, machine: Machine, model: Model) -> None:
    """Take the drivers' part off the points, and give the charts their residuals."""
    drivers, peers = model.drivers, model.peers
    if drivers.size:
        context.score(work, drivers, work.drivers)
        copy(work.residual, work.value, work.width)
        copy(work.units, work.scale, work.width)
        work.point, work.unit = work.residual, work.units
        for j in range(work.width):
            if drivers.explained[j]:
                work.point[j] = (work.value[j] - work.drivers.expected[j]) / work.drivers.band[j]
                work.unit[j] *= work.drivers.band[j]
        for c in range(drivers.columns):
            work.point[drivers.sources[c].sensor] *= 0.0
    if peers.size:
        context.score(work, peers, work.peers)
    forecast = paging.forecast_of(work, model)
    clear(work.standard, work.width)
    clear(work.doubt, work.width)
    for j in range(work.width if model.charts.size else 0):
        judged = model.charts.charted[j] and not (work.long_run and work.frozen[j])
        bias = model.charts.bias[j]  # an adopted fault does not shrink when the band widens
        miss = work.value[j] - forecast.expected[j] - bias * forecast.plain_band[j]
        work.standard[j] = bias + miss / forecast.band[j] if judged else nan


@compiled
def _hide_frozen(work: Work, machine: Machine, model: Model) -> None:
    """Leave out a sensor that has frozen at an ordinary value, or the broken relation would be blamed on others."""
    moments, runs = model.history.moments, machine.runs
    for j in range(work.width):
        ordinary = (work.point[j] - moments.mean[j]) ** 2 < NOTABLE**2 * moments.variance[j]
        frozen = work.frozen[j] and (ordinary or runs.stuck[j]) and work.point[j] == work.point[j]
        if frozen and not work.member[j] and work.present > 1:
            hide(work, j)


@inlined
def _project(work: Work, model: Model) -> None:
    work.vector = work.point
    if work.projected:
        projection.project(work, model.projection)


@compiled
def _assess(work: Work, model: Model) -> None:
    """The points' distance, p-value and score."""
    _project(work, model)
    if work.series:
        scoring.score(work, model.views)
    else:
        gaussian.score(work, model.gaussian)
    if work.projected:
        residuals = projection.score(work, model.projection)
        if not work.exact:
            work.log_p = any_of(min(log_of(work.log_p, work.p_value), residuals), 2.0)
            work.p_value = exp(work.log_p)
    work.score = CAP if work.log_p < -CAP * CAP else min(score_of(work.log_p, work.p_value), CAP)


@compiled
def _look_past_incidents(work: Work, machine: Machine, model: Model) -> None:
    """A loud incident accounts for the joint score, so a further fault is looked for without its sensors."""
    incidents, absent, loud = machine.incidents, work.absent.count, 0
    for turn in range(2):
        for j in range(work.width):
            if work.member[j] and incidents.slots[work.member[j] - 1].quiet == 0 and work.point[j] == work.point[j]:
                loud += not turn
                if turn and (loud <= MOST_HIDDEN or work.projected):
                    hide(work, j)
    if work.present:
        _assess(work, model)
        paging.blame_gaussian(work, model, LEVEL)
    for j in range(work.width if work.present else 0):
        one_by_one = loud > MOST_HIDDEN and not work.projected
        size = abs(work.alone[j]) / work.alone_sd[j] if one_by_one else work.strength[j]
        if size > NOTABLE and work.point[j] == work.point[j] and not incidents.suspects[j].is_input:
            settling = work.series != 0 and not (work.projected or model.history.steady[j])
            settling &= model.views.weight < 2 * history.YOUNG
            gain = min((size / (SETTLING_FAULT if settling else SECOND_FAULT)) ** 2 - 1, 1.0) / SECOND_RECORDS
            suspect(work, j, gain, work.alone[j] if one_by_one else work.miss[j], BY_GAUSSIAN)
    reveal(work, absent)


@compiled
def _suspect_plain_faults(work: Work, machine: Machine, model: Model) -> None:
    """The projected distance, which is all of `textbook`'s score, can miss a sensor that is far from its own mean."""
    for j in range(work.width):
        miss, sd = offsets.deviation(work, model, j)
        known = work.member[j] != 0 and machine.incidents.slots[work.member[j] - 1].state != SETTLING
        if abs(miss) > offsets.PLAIN * sd and not (known or machine.incidents.suspects[j].is_input):
            suspect(work, j, 1 / SECOND_RECORDS, miss, BY_GAUSSIAN)


@inlined
def _raise_score(work: Work, ratio: float, witness: int) -> None:
    """Let another stage decide, whose `ratio` is 1 at the threshold."""
    if ratio > 1 and ratio * work.threshold > work.score:
        work.score, work.witness = min(ratio * work.threshold, CAP), witness
        work.log_p = normal_tail(work.score)
        work.p_value = exp(work.log_p)


@compiled
def score(work: Work, machine: Machine, model: Model) -> bool:
    """From the row's values to its verdict, in `work`. Returns whether it is an alarm."""
    incidents = machine.incidents
    work.point, work.unit, work.witness, work.suspicious, work.duty = work.value, work.scale, BY_GAUSSIAN, False, 0
    work.calm, work.open, work.loud = incidents.evidence == 0, incidents.open != 0, incidents.loud != 0
    if _is_only_taught(work, model):
        _project(work, model)
        return False
    if is_due(work, model):
        refresh(work, model)
    if work.series:
        work.long_run = stuck.any_long(machine.runs, work.width)
        for j in range(work.width if work.long_run else 0):
            work.frozen[j], work.paged[j] = stuck.is_frozen(work, machine.runs, j), has_paged(incidents, j)
        if model.drivers.size or model.peers.size:
            _explain(work, machine, model)
        if model.duties.any_recurs:
            duties.score(work, model.duties, model.history.moments.variance)
    if work.open and work.projected:
        offsets.take_off(work, machine)
    if work.series and work.long_run and not work.warming:
        _hide_frozen(work, machine, model)
    if work.loud and not (work.warming or (work.projected and work.exact)):
        _look_past_incidents(work, machine, model)
    _assess(work, model)
    by_charts = charts.score(work, model.charts) if model.charts.size else 0.0
    if work.warming:
        return False
    lingers = False
    if work.series and not work.projected:
        heavy = is_heavy(model.views)
        work.gain = evidence.of_views(work, model.views.sd, heavy)
        stored = min(incidents.evidence + work.gain, STORED * work.needed)
        lingers = stored >= work.needed and work.top > evidence.LINGER[int(heavy)]
    else:
        work.gain = evidence.of_score(work)
    if work.projected and work.exact:
        _suspect_plain_faults(work, machine, model)
    if work.series:
        _raise_score(work, history.score(work, model.history), BY_HISTORY)
        _raise_score(work, by_charts, BY_CHARTS)
        lingers |= work.open != 0 and is_any_away(incidents)
    return work.p_value < work.alpha or lingers


@inlined
def _own_sd(work: Work, model: Model) -> Vector:
    return work.alone_sd if work.projected else model.views.sd


@compiled
def _learn_context(work: Work, model: Model, allowed: bool) -> None:
    """An incident holds back only its own sensors here, or the others' relations would go stale while it lasts."""
    allowed |= work.open != 0 and work.adapt != 0
    clear(work.sorted, work.width)
    bias = model.charts.bias if model.charts.size else work.sorted
    if model.drivers.size:
        context.advance(work, model.drivers, work.drivers)
        if allowed:
            context.learn(work, model.drivers, work.drivers, work.sorted if model.peers.size else bias)
    if model.peers.size:
        context.advance(work, model.peers, work.peers)
        if allowed:
            context.learn(work, model.peers, work.peers, bias)
    if allowed and model.charts.size and not (model.peers if model.peers.size else model.drivers).skipped:
        charts.learn(work, model.charts)


@inlined
def _learn_series(work: Work, machine: Machine, model: Model, allowed: bool, dirt: bool) -> None:
    views, sd = model.views, _own_sd(work, model)
    if model.drivers.size or model.peers.size:
        _learn_context(work, model, allowed and not dirt)
    allowed &= not (dirt or work.duty < 0 or (work.duty and work.long_run))
    if allowed:
        learning.learn(work, views)
        if work.projected:
            projection.learn(work, model.projection, work.share)
        if not model.scaling.plain and work.share >= 1 / learning.WILD:
            youth.learn(work, model.scaling, views, model.history, sd)
    if not dirt:
        learning.follow(work, views)
        history.learn(work, model.history, sd, allowed and work.share >= 1 / learning.WILD)
    duties.learn(work, model.duties, model.history.moments.variance, model.records)
    if model.records % history.EVERY == 0 or model.records == model.warmup:
        step = work.zeros if work.projected else views.step
        history.refresh(work, model.history, max(model.records, 1), sd, step, machine.runs.liveliness)
        if not model.scaling.plain:
            youth.widen_limits(work, model.scaling, model.history)
        for j in range(0 if machine.readings.plain else work.width):
            history.wrap(model.history, j, machine.readings.sensors[j].turn / work.unit[j])
    if model.sample.room and not context.is_glitch(model.drivers):
        sample.learn(work, model.sample, work.open != 0 and model.charts.size != 0)


@compiled
def _refit_late(work: Work, machine: Machine, model: Model) -> None:
    """`textbook` refits its slopes one row after they are due. Its distances with missing values are defined so."""
    model.projection.fills = True
    due = model.projection.weight >= model.projection.due
    if due:
        projection.refresh(work, model.projection)
    if due or machine.incidents.open:  # paging has written over the misses
        projection.score(work, model.projection)


@inlined
def _learn_gaussian(work: Work, machine: Machine, model: Model, allowed: bool) -> None:
    """`textbook` learns every complete row, faulty or not, and no other."""
    if work.projected and work.exact:
        if not work.warming:
            _refit_late(work, machine, model)
        if allowed:
            projection.learn_healthy(work, model.projection)
    if work.absent.count == 0 and (work.adapt or work.warming) if work.exact else allowed:
        share = 1.0
        if _is_only_taught(work, model):
            gaussian.teach(work, model.gaussian)
        else:
            share = gaussian.restraint(work, model.gaussian, work.warming != 0 or work.open != 0)
            gaussian.learn(work, model.gaussian, share)
        if work.projected:
            projection.learn(work, model.projection, share)


@compiled
def learn(work: Work, machine: Machine, model: Model, rows: int) -> None:
    """Page for the scored row, and learn it unless it is part of a fault. `rows` is the key's count."""
    dirt = False
    if work.series:
        dirt = work.warming != 0 and learning.leave_out_dirt(work, model.views, model.warmup)
        if not dirt:
            learning.advance(work, model.views)
        if model.charts.size:
            charts.advance(work, model.charts)
    allowed = work.warming != 0 or (paging.learn(work, machine, model, rows) and work.adapt != 0)
    if work.series:
        _learn_series(work, machine, model, allowed, dirt)
    else:
        _learn_gaussian(work, machine, model, allowed)
    if is_due(work, model):
        refresh(work, model)


@inlined
def distance(work: Work) -> float:
    return sqrt(work.squared) if work.squared < CAP * CAP and not work.broken else CAP
