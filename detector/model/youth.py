"""A sensor that joins an old model is learned as fast, and judged as leniently, as it would be in a model of its age.

The model takes 1 / weight of each record. This makes that up to 1 / age for the sensor's own moments, until it is half
as old as the model. Its age is the count of its trial, which goes on.
"""

from math import sqrt

from detector.model.maths.long_run import CLIP, LongRun
from detector.model.maths.triangle import row_start
from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Vector
from detector.model.stages.history import History, leniency
from detector.model.stages.scaling import TRIAL, Scaling
from detector.model.stages.views.record import Views, covariance_of
from detector.model.stages.views.scoring import departure_in
from detector.model.stages.work import NOTABLE, Work

FURTHEST = 15.0
"""A jump of this many long-run standard deviations pages, however young its sensor is."""


@compiled
def _cut(miss: float, sd: float) -> float:
    return min(max(miss, -CLIP * sd), CLIP * sd)


@compiled
def _hasten(moments: LongRun, j: int, x: float, least_sd: float, rate: float) -> None:
    sd = max(sqrt(moments.variance[j]), least_sd)
    miss, jump = _cut(x - moments.mean[j], sd), _cut(x - moments.smooth[j], sd)
    moments.mean[j] += rate * miss
    moments.variance[j] = (1 - rate) * (moments.variance[j] + rate * miss * miss)
    moments.jitter[j] += rate * (jump * jump - moments.jitter[j])


@compiled
def _hasten_views(work: Work, views: Views, j: int, rate: float) -> None:
    """The sensor's correlations are kept, so that each covariance stays positive definite."""
    _hasten(views.long_run, j, work.point[j], views.sd[j], rate)
    views.mean[j] += rate * _cut(work.delta[j], views.sd[j])
    for view in range(2):
        covariance, miss = covariance_of(views, view, work.dims), _cut(departure_in(work, view)[j], views.sd[j])
        variance = covariance[row_start(j) + j]
        growth = sqrt(1 + rate * (miss * miss / variance - 1)) if variance > 0 else 1.0
        for r in range(j + 1):
            covariance[row_start(j) + r] *= growth
        for r in range(j, work.dims):
            covariance[row_start(r) + j] *= growth


@compiled
def learn(work: Work, scaling: Scaling, views: Views, history: History, sd: Vector) -> None:
    """Call for a row that the views have learned. `sd` is each sensor's from record to record."""
    for j in range(work.width):
        trial, x = scaling.trials[j], work.point[j]
        if trial.count and x == x and not work.member[j]:
            age = trial.count + 1
            rate, trial.count = max(1 / age - 1 / history.weight, 0.0), age * (2 * age < history.weight)
            _hasten(history.moments, j, x, sd[j], rate)
            history.reference[j] += rate * (history.moments.mean[j] - history.reference[j])
            history.reference_sd[j] += rate * (sqrt(history.moments.variance[j]) - history.reference_sd[j])
            if not work.projected:
                _hasten_views(work, views, j, rate)
                views.fresh = min(views.fresh, age >> 3)


@compiled
def widen_limits(work: Work, scaling: Scaling, history: History) -> None:
    for j in range(work.width):
        trial = scaling.trials[j]
        if trial.count and work.adapt and not trial.accepting:
            history.range[j] *= leniency(trial.count)
            history.bound[j] *= leniency(trial.count)


@compiled
def is_exploring(work: Work, scaling: Scaling, views: Views, j: int, rough: bool) -> bool:
    """Whether a young sensor that wanders has gone no further than one whose range is so little known may.

    In a `rough` machine it is taken to wander, until it could have shown that.
    """
    age = scaling.trials[j].count
    reach = min(NOTABLE * (leniency(age) - 1), FURTHEST) if age and work.adapt else 0.0
    wanders = views.gain[j] > 0 or (rough and age < 4 * TRIAL)
    return wanders and not work.member[j] and abs(work.delta[j]) < reach * sqrt(views.long_run.variance[j])
