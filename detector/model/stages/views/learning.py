"""What the views take from a record. Each is Welford's update, with a weight that stops at MEMORY."""

from math import sqrt

import numpy as np

from detector.model.maths import long_run, marginal
from detector.model.maths.long_run import CLIP, MEMORY, SMOOTHING
from detector.model.maths.triangle import add_outer, isolate, padded, row_start
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Vector
from detector.model.runtime.simd import clipped, lanes, where
from detector.model.stages import prefetch
from detector.model.stages.views.fitting import FEW, WHITE
from detector.model.stages.views.record import LEVEL, SHIFT, Views, covariance_of, inverse_of, precision_of
from detector.model.stages.views.scoring import PULL, departure_in
from detector.model.stages.work import Work

GROSS, WILD = 2.0, 100.0
"""Multiples of the healthy shell's radius plus PULL. A lone wild record is never learned."""
DIRT_RUNS = 3
"""So many runs of gross records are left out of a warm-up. More are a habit of the machine's."""
REACH = 6.0
"""A baseline follows at most this many standard deviations a record, so a large step stays visible."""
SLOW = 0.01
"""The gain of the running mean that tells a gradual departure from a sudden one."""


@compiled
def begin(work: Work, views: Views, j: int, variance: float) -> None:
    """Start a dimension at 0, uncorrelated with the rest. A variance of 0 means that it has been constant."""
    for view in range(2):
        isolate(covariance_of(views, view, work.dims), j, work.dims, variance * (1.0 if view == LEVEL else WHITE))
        views.fourth[view * padded(work.dims) + j] = 0.0
    long_run.begin(views.long_run, j, variance)
    views.mean[j] = views.anchor[j] = views.shift[j] = views.last[j] = 0.0
    views.slow[j] = views.lag[j] = views.wander[j] = 0.0
    views.step[j], views.fresh = sqrt(variance), 0


@compiled
def widen(work: Work, views: Views, direction: Vector) -> None:
    """Add accepted noise, whose standard deviation in each dimension is `direction`."""
    for view in range(2):
        add_outer(covariance_of(views, view, work.dims), 1.0, 1.0 if view == LEVEL else SMOOTHING, direction, work.dims)
    for j in range(work.dims):
        views.long_run.variance[j] += direction[j] ** 2
        views.long_run.jitter[j] += direction[j] ** 2
        views.fourth[j] = max(views.fourth[j], 3 * views.covariance[row_start(j) + j] ** 2 * (direction[j] != 0))
    views.fresh = 0


@compiled
def leave_out_dirt(work: Work, views: Views, warmup: int) -> bool:
    """Keep a stop or a sentinel out of the warm-up, of which they may take a quarter. True if this row is one."""
    size = sqrt(work.seen[LEVEL].chi2) / (sqrt(work.seen[LEVEL].dof) + PULL)
    gross = size > GROSS and views.weight > FEW
    views.dirt_runs += gross and not views.in_dirt
    views.in_dirt, views.rough = gross, views.rough or gross
    dirt = gross and (views.dirt_runs <= DIRT_RUNS or size > WILD) and views.dirt_rows < min(warmup / 4, 500)
    views.dirt_rows += dirt
    return dirt


@inlined
def advance(work: Work, views: Views) -> None:
    """Keep what scoring worked out: the baseline and the shift."""
    member = work.nobody if work.projected else work.member
    for i in lanes(work.dims):
        x, step = work.vector[i], views.step[i]
        change = abs(x - views.last[i])
        views.last[i] = where(x == x, x, views.last[i])
        views.step[i] = where((change > 0) & ((step == 0) | (change < step)), change, step)
        views.mean[i], views.shift[i] = work.baseline[i], work.shift[i]
        if work.calm:
            views.anchor[i] = where(member[i] == 0, work.baseline[i], views.anchor[i])
        if work.echo:
            views.long_run.smooth[i] = work.baseline[i] + work.delta[i]
    views.last_distance, views.last_shift = sqrt(work.seen[LEVEL].chi2), work.seen[SHIFT].chi2
    if work.first_change:
        views.fresh = 0


@inlined
def _learn_view(work: Work, views: Views, view: int, rate: float) -> None:
    dims, taught, fourth = work.dims, work.pull, views.fourth + view * padded(work.dims)
    departure = departure_in(work, view)
    for i in lanes(dims):
        taught[i] = r = clipped(departure[i], CLIP * views.sd[i])
        fourth[i] += rate * ((r * r) * (r * r) - fourth[i])
    prefetch.fetch(work)
    add_outer(covariance_of(views, view, dims), 1 - rate, rate, taught, dims)
    if work.absent.count and not work.projected:
        marginal.prepare(work.absent, inverse_of(views, view, dims), precision_of(views, view, dims), dims)
        marginal.add_uncertainty(work.absent, covariance_of(views, view, dims), rate)


@inlined
def _learn_nulls(work: Work, views: Views) -> None:
    """They rest on the later half of the records, since early distances came from a worse model."""
    views.null_weight = min(views.null_weight + 1, max(50.0, views.weight / 2))
    rate = 1 / views.null_weight
    for view in (LEVEL, SHIFT):
        null, seen = views.nulls[view], work.seen[view]
        miss = np.cbrt(min(seen.chi2 * null.scale / seen.dof, 30.0)) - null.root_mean
        null.root_mean += rate * miss
        null.root_variance = (1 - rate) * (null.root_variance + rate * miss * miss)


@inlined
def _take(work: Work, views: Views) -> Vector:
    """The point, less what makes it an outlier."""
    for i in lanes(work.dims):
        work.other[i] = views.mean[i] + work.share * work.delta[i] + 0.0 * work.vector[i]
    return work.other


@compiled
def learn(work: Work, views: Views) -> None:
    """Every record that is not held back has weight 1, stray alarms too, so nothing biases the variance."""
    if work.share < 1 / WILD:
        return
    views.weight, views.based = min(views.weight + 1, MEMORY), min(views.based + 1, MEMORY)
    rate, base_rate, level = 1 / views.weight, 1 / views.based, work.delta
    views.fresh -= 1
    for view in range(2):
        _learn_view(work, views, view, rate)
    member = work.nobody if work.projected else work.member
    long_run.learn(views.long_run, _take(work, views), views.sd, member, rate, work.dims)
    for i in lanes(work.dims):
        r = clipped(level[i], CLIP * views.sd[i])
        views.mean[i] += base_rate * r
        level[i] -= base_rate * r
        views.lag[i] = lag = views.lag[i] + min(1.0, 8 * rate) * (r - views.lag[i])  # over an eighth of the history
        views.wander[i] += min(1.0, 4 * rate) * (lag * lag - views.wander[i])
    if views.weight > max(FEW, 6 * work.dims):
        _learn_nulls(work, views)


@inlined
def follow(work: Work, views: Views) -> None:
    """What follows the points even while learning is held back."""
    long_run.follow(views.long_run, _take(work, views), work.dims)
    for i in lanes(work.dims):
        r = clipped(work.delta[i], REACH * views.sd[i])
        views.slow[i] += SLOW * (r - views.slow[i])
        views.mean[i] += views.gain[i] * r
