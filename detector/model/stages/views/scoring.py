"""A row's distance and p-value in both views, and each sensor's part in them."""

from math import sqrt

from detector.model.maths import marginal
from detector.model.maths.distributions import any_normal, f_score
from detector.model.maths.long_run import SMOOTHING
from detector.model.maths.triangle import copy, multiply, multiply_back
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Vector
from detector.model.runtime.simd import every, lanes, spread, total, where
from detector.model.stages import prefetch
from detector.model.stages.views.record import FOLLOW, LEVEL, SHIFT, Views, inverse_of, precision_of
from detector.model.stages.work import CAP, NOTABLE, Work

PULL = 8.0
"""A lone record moves the shift as if it were at most this far outside the healthy shell."""
ECHO = 100.0
"""A shift whose distance² is this many times the level's is what is left of a fault that has ended."""
FADED = 0.8
"""A shift whose distance² falls to this share of the last is dying down, and is no evidence."""
RETURN, SETTLED_RETURN = 2.0, 6.0
"""Standard deviations toward home at which a sensor takes its baseline back with it: in a fault, and after one."""
FIRST_CHANGE = 10.0
"""The score of a constant sensor's first change."""


@inlined
def departure_in(work: Work, view: int) -> Vector:
    return work.delta if view == LEVEL else work.shift


@compiled
def _measure(work: Work, views: Views, view: int) -> None:
    """The view's distance², and its F."""
    null, dims, parts = views.nulls[view], work.dims, work.parts
    inverse, precision, dof = inverse_of(views, view, dims), precision_of(views, view, dims), null.dof
    multiply(inverse, departure_in(work, view), dims, parts)
    if work.absent.count and not work.projected:
        marginal.prepare(work.absent, inverse, precision, dims)
        marginal.fill(work.absent, precision, dims, departure_in(work, view), parts)
        dof = max(1.0, dof * work.present / (work.present + work.absent.count))
    squares = spread(0.0)
    for i in lanes(dims):
        squares += parts[i] * precision[i] * parts[i]
    prefetch.fetch(work)
    seen = work.seen[view]
    seen.squared, seen.dof = total(squares), dof
    seen.chi2 = (seen.squared * null.to_f * null.dof + 1e-12) / null.scale


@compiled
def _come_home(work: Work, views: Views) -> None:
    """A fault takes the baseline along. Its end is not a second fault, so the baseline goes back with it."""
    for j in range(work.dims):
        x, baseline, anchor = work.vector[j], views.mean[j], views.anchor[j]
        member = not work.projected and work.member[j] != 0
        far = SETTLED_RETURN if member and not (work.loud and work.firing[j]) else RETURN
        if views.gain[j] > 0 and (member or not work.calm) and abs(x - baseline) > far * views.sd[j]:
            work.baseline[j] = min(max(x, min(anchor, baseline)), max(anchor, baseline))


@compiled
def _catch_up(work: Work, views: Views) -> None:
    """A wanderer has moved on unseen. Its baseline goes as far as it could have followed, within its usual range."""
    for j in range(work.dims):
        x, baseline, usual = work.vector[j], work.baseline[j], views.long_run.mean[j]
        if x == x and (work.projected or not work.member[j]):
            span = NOTABLE * sqrt(views.long_run.variance[j])
            target = min(max(x, min(baseline, usual - span)), max(baseline, usual + span))
            reach = work.unseen * views.gain[j] * NOTABLE * views.sd[j]
            work.baseline[j] += min(max((target - baseline) * views.gain[j] / FOLLOW, -reach), reach)


@compiled
def score(work: Work, views: Views) -> None:
    dims, level, shift, seen, settled = work.dims, work.delta, work.shift, work.seen, True
    copy(work.baseline, views.mean, dims)
    if work.open or not work.calm:
        _come_home(work, views)
    if work.unseen > 0:
        _catch_up(work, views)
    for i in lanes(dims):
        difference = work.vector[i] - work.baseline[i]
        level[i] = where(difference == difference, difference, 0.0)
        settled &= every(where(abs(work.vector[i] - views.last[i]) > 0, views.step[i], 1.0) > 0)
    work.first_change = not settled
    _measure(work, views, LEVEL)
    # A second far record in a row is no outlier, and is taken whole.
    work.share = min(1.0, max(sqrt(seen[LEVEL].dof) + PULL, views.last_distance) / sqrt(seen[LEVEL].chi2))
    for i in lanes(dims):
        shift[i] = views.shift[i] + SMOOTHING * (work.share * level[i] - views.shift[i])
    _measure(work, views, SHIFT)
    work.fading = seen[SHIFT].chi2 < FADED * views.last_shift
    work.echo = seen[SHIFT].chi2 > ECHO * (seen[LEVEL].chi2 + 4)
    if work.echo:
        for i in lanes(dims):
            shift[i] = 0.0
        seen[SHIFT].chi2, seen[SHIFT].squared = seen[SHIFT].dof, 0.0
    for view in range(2):
        prefetch.fetch(work)
        seen[view].score = f_score(seen[view].chi2 / seen[view].dof, seen[view].dof, views.nulls[view].tail)
    work.deciding = LEVEL if seen[LEVEL].score > seen[SHIFT].score or work.first_change else SHIFT
    work.squared, work.broken = seen[work.deciding].squared, False
    work.top = max(seen[work.deciding].score, FIRST_CHANGE) if work.first_change else seen[work.deciding].score
    work.log_p, work.p_value = any_normal(work.top)
    for a in range(0 if work.projected else work.absent.count):
        j = work.absent.index[a]
        work.guess[j] = work.baseline[j] + level[j]


@compiled
def blame(work: Work, views: Views, deciding: int) -> None:
    """Each sensor against its mean given the others: its strength in the deciding view, its miss in the level."""
    dims, diagonal = work.dims, work.absent.diagonal
    for view in (SHIFT, LEVEL):
        if view in (LEVEL, deciding):
            inverse, precision = inverse_of(views, view, dims), precision_of(views, view, dims)
            multiply(inverse, departure_in(work, view), dims, work.parts)
            multiply_back(inverse, precision, work.parts, dims, work.pull)
            if work.absent.count:
                marginal.prepare(work.absent, inverse, precision, dims)
            marginal.diagonal(work.absent, inverse, precision, dims)
            for j in range(dims):
                work.alone[j], work.alone_sd[j] = work.delta[j], views.sd[j]
                work.miss[j] = work.pull[j] / diagonal[j] if diagonal[j] > 0 else work.delta[j]
                if view == deciding:
                    changed = work.first_change != 0 and views.step[j] == 0 and work.delta[j] != 0
                    work.strength[j] = abs(work.miss[j]) * sqrt(diagonal[j]) if diagonal[j] > 0 else CAP * changed
