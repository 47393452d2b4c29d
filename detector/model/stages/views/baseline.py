"""What the incidents ask of the views' baseline, and ask about it. A dimension here is an unprojected sensor."""

from math import sqrt

from detector.model.maths import marginal
from detector.model.maths.triangle import clear
from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Vector
from detector.model.stages.views.record import FOLLOW, Views
from detector.model.stages.work import NOTABLE, Work

PLAIN = 4.0
"""Standard deviations at which a fault shows in the sensor alone, and not only in its relation to the others."""
ROAMING = 2.0
"""A wanderer's squared distance from a baseline of long ago, in long-run variances."""
REBASED = 10.0
"""The records that a baseline taken from the running mean is worth, so that learning soon improves on it."""
RECOVERING = 1.5
"""From this many long-run standard deviations away, a wanderer's move toward its long-run mean is no fault."""


@compiled
def move(work: Work, views: Views, j: int, to: float) -> None:
    work.delta[j] += views.mean[j] - to
    views.mean[j], views.slow[j], views.shift[j] = to, 0.0, 0.0


@compiled
def take_level(work: Work, views: Views, j: int) -> None:
    """Expect the dimension's present level from now on."""
    x, smooth = work.vector[j], views.long_run.smooth
    if abs(x - smooth[j]) > NOTABLE * views.sd[j]:  # the running mean has not caught up
        smooth[j] = x
    if x == x:
        move(work, views, j, smooth[j])
        views.based = REBASED


@compiled
def has_moved(views: Views, j: int) -> bool:
    return abs(views.long_run.smooth[j] - views.mean[j]) > views.sd[j]


@compiled
def release(work: Work, views: Views, j: int) -> None:
    """The sensor's incident is over. If it is nearer its old baseline than the one that was taken, that returns.

    So it does within the noise of a sensor that never wanders, since a baseline that was taken rests on few records.
    """
    smooth, long_run = views.long_run.smooth[j], views.long_run
    if abs(smooth - views.anchor[j]) < max(abs(smooth - views.mean[j]), views.sd[j] * (views.gain[j] == 0)):
        move(work, views, j, views.anchor[j])
    elif (views.mean[j] - long_run.mean[j]) ** 2 > NOTABLE**2 * long_run.variance[j]:
        long_run.mean[j] = views.mean[j]


@compiled
def roaming(views: Views, j: int) -> float:
    """The variance of a healthy sensor about a baseline of long ago, beyond that about its present one."""
    return ROAMING * views.long_run.variance[j] * views.gain[j] / FOLLOW


@compiled
def is_gradual(views: Views, j: int, share: float) -> bool:
    """Whether this share of the departure was there about a hundred records ago."""
    return views.slow[j] * views.shift[j] > share * views.shift[j] ** 2


@compiled
def is_next_level(work: Work, views: Views, j: int) -> bool:
    """Whether a coarse sensor has only moved by one step. If the others predict it well, that can be wrong."""
    tied = work.absent.diagonal[j] * views.sd[j] ** 2 > 2
    return not tied and max(abs(work.vector[j] - views.mean[j]), abs(views.shift[j])) < 1.5 * views.step[j]


@compiled
def is_recovering(work: Work, views: Views, j: int) -> bool:
    """Whether the sensor is going from a baseline that had strayed toward its long-run mean."""
    usual = views.long_run.mean[j]
    now, before = abs(work.vector[j] - usual), abs(views.mean[j] - usual)
    if views.gain[j] == 0:
        return NOTABLE * now < before > views.sd[j]
    return now < max(before, abs(views.anchor[j] - usual)) > RECOVERING * sqrt(views.long_run.variance[j])


@compiled
def relate(work: Work, views: Views, lead: int, homes: Vector, slopes: Vector) -> tuple[float, float]:
    """The relation that a sensor must obey to be back: fill in its slopes, and return intercept and spread.

    The slopes are 0 unless only its relation to the others shows the fault.
    """
    clear(slopes, work.dims)
    intercept, variance = homes[lead], views.sd[lead] ** 2
    if abs(work.delta[lead]) < PLAIN * views.sd[lead] and views.step[lead] > 0:
        variance = marginal.regress(work.absent, views.inverse, views.precision, work.dims, lead, slopes)
    for j in range(work.dims):
        # A sensor has no part in the wandering of one that wanders much more, nor in another incident's fault.
        if views.gain[j] > 2 * views.gain[lead] or (work.member[j] and work.member[j] != work.member[lead]):
            variance, slopes[j] = variance + (slopes[j] * views.sd[j]) ** 2, 0.0
        variance += slopes[j] ** 2 * roaming(views, j)
        intercept -= slopes[j] * homes[j]
    return intercept, sqrt(variance + roaming(views, lead))
