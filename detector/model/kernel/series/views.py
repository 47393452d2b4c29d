"""Two Gaussians over each sensor's departure from its baseline.

    level = value − baseline             sees spikes, added noise and large steps
    shift = a running mean of level      sees small lasting changes

The baseline is the mean, so each view is one matrix of second moments.
"""

from math import sqrt

from detector.model.jit import compiled, inlined
from detector.model.kernel import ahead, marginal
from detector.model.kernel.lanes import lanes, spread, total, where
from detector.model.kernel.laws import any_normal, f_score
from detector.model.kernel.layout import Model
from detector.model.kernel.memory import Vector
from detector.model.kernel.series import tuning
from detector.model.kernel.series.fitting import refresh
from detector.model.kernel.series.tables import LEVEL, SHIFT, inverse_of, precision_of
from detector.model.kernel.triangle import multiply, multiply_back
from detector.model.kernel.work import Work


@inlined
def departure_in(work: Work, model: Model, view: int) -> Vector:
    return work.delta if view == LEVEL else model.shift


@compiled
def _fill_absent(work: Work, model: Model, view: int) -> None:
    marginal.prepare(work, inverse_of(model, view), precision_of(model, view), model.dims)
    marginal.fill(work, precision_of(model, view), model.dims, departure_in(work, model, view), work.parts)


@compiled
def _measure(work: Work, model: Model, index: int) -> None:
    """The view's distance², and its F."""
    view, precision, parts, dof = model.views[index], precision_of(model, index), work.parts, model.views[index].dof
    multiply(inverse_of(model, index), departure_in(work, model, index), model.dims, parts)
    if work.absent and not model.projected:
        _fill_absent(work, model, index)
        dof = max(1.0, dof * work.present / (work.present + work.absent))
    squares = spread(0.0)
    for i in lanes(model.dims):
        squares += parts[i] * precision[i] * parts[i]
    ahead.fetch(work)
    seen = work.seen[index]
    seen.squared, seen.dof = total(squares), dof
    seen.chi2 = (seen.squared * view.to_f * view.dof + 1e-12) / view.scale


@compiled
def _come_home(work: Work, model: Model) -> None:
    """A fault drags a moving baseline along. Its end is not a second fault, so the baseline goes back with it."""
    for j in range(model.dims):
        x, baseline, anchor = work.point[j], model.mean[j], model.anchor[j]
        owners = 0 if model.projected else model.sensors[j].owners
        far = (
            tuning.SECOND if owners and not owners & model.loud else tuning.SNAP
        )  # once it has settled, noise is no return
        if model.evidence == 0 and not owners:
            model.anchor[j] = baseline
        elif model.gain[j] > 0 and abs(x - baseline) > far * model.sd[j]:
            model.mean[j] = min(max(x, min(anchor, baseline)), max(anchor, baseline))


@compiled
def look(work: Work, model: Model) -> None:
    """Score the point in both views. This moves the shift, so it is done once a record."""
    if model.fresh <= 0:
        refresh(work, model)
    dims, level, shift, now = model.dims, work.delta, model.shift, work.seen
    if model.evidence or model.open:
        _come_home(work, model)
    else:
        for i in lanes(dims):
            model.anchor[i] = model.mean[i]
    for i in lanes(dims):
        difference = work.point[i] - model.mean[i]
        level[i] = where(difference == difference, difference, 0.0)
    _measure(work, model, LEVEL)
    distance = sqrt(now[LEVEL].chi2)
    work.share = min(1.0, max(sqrt(now[LEVEL].dof) + tuning.PULL, model.last_distance) / distance)  # far twice is real
    for i in lanes(dims):
        shift[i] += tuning.SMOOTHING * (work.share * level[i] - shift[i])
    _measure(work, model, SHIFT)
    work.fading = now[SHIFT].chi2 < tuning.ECHO * model.last_shift
    model.last_distance, model.last_shift = distance, now[SHIFT].chi2
    if now[SHIFT].chi2 > tuning.OVER * (now[LEVEL].chi2 + 4):
        for i in lanes(dims):
            shift[i], model.smooth[i] = 0.0, model.mean[i] + level[i]
        now[SHIFT].chi2, now[SHIFT].squared = now[SHIFT].dof, 0.0
    for view in range(2):
        ahead.fetch(work)
        now[view].score = f_score(now[view].chi2 / now[view].dof, now[view].dof, model.views[view].tail)
    work.deciding = LEVEL if now[LEVEL].score > now[SHIFT].score or work.first_change else SHIFT
    work.squared, work.broken = now[work.deciding].squared, False
    work.top = max(now[work.deciding].score, tuning.FIRST_CHANGE) if work.first_change else now[work.deciding].score
    work.log_p, work.p_value = any_normal(work.top)
    for a in range(0 if model.projected else work.absent):
        work.guess[work.gaps[a]] = model.mean[work.gaps[a]] + level[work.gaps[a]]


@compiled
def blame(work: Work, model: Model) -> None:
    """Each sensor against its mean given the others: its strength in the view that decided, its miss in the level."""
    for view in (SHIFT, LEVEL):
        if view == LEVEL or view == work.deciding:
            inverse, precision = inverse_of(model, view), precision_of(model, view)
            multiply(inverse, departure_in(work, model, view), model.dims, work.parts)
            multiply_back(inverse, precision, work.parts, model.dims, work.pull)
            if work.absent:
                marginal.prepare(work, inverse, precision, model.dims)
            marginal.diagonal(work, inverse, precision, model.dims)
            for j in range(model.dims):
                work.alone[j], work.alone_sd[j] = work.delta[j], model.sd[j]
                used = work.diagonal[j] > 0
                work.miss[j] = work.pull[j] / work.diagonal[j] if used else 0.0
                if view == work.deciding:
                    work.strength[j] = abs(work.miss[j]) * sqrt(work.diagonal[j]) if used else 0.0
