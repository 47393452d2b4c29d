"""From the learned moments to what scoring needs: factors with diagonal loading, baseline gains, null distributions."""

from math import exp, log, sqrt

from detector.model.maths.long_run import SMOOTHING
from detector.model.maths.triangle import UNUSED, factor, padded, row_start, weighted_squares
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Flag, Table
from detector.model.stages.views.record import (
    FOLLOW,
    HEAVY,
    LEVEL,
    SHIFT,
    Null,
    Views,
    covariance_of,
    inverse_of,
    precision_of,
)
from detector.model.stages.work import Work

WHITE = SMOOTHING / (2 - SMOOTHING)
"""The share of white noise's variance that is left in the shift."""
STEADY = 2.0
"""A sensor wanders once its variance is this many times its jitter."""

# The diagonal loading.
RIDGE = 0.06  # a relation that may drift is not trusted beyond a quarter of a standard deviation
COLOURED = 1.3  # it may once its shift is this many times white noise's
LEAST_DOUBT = 0.01  # the share of that loading which even a white relation gets
SHRINK = 0.25  # times (d / (n + d))², for few records a sensor
SPAN = (0.015, 0.005)  # by view: a move under a tenth of the sensor's long-run standard deviation is no news
WIDEST_SWING = 1000.0  # that counts as at most this many variances of the level, so that a jump shows beside a trend
BURST = (0.075, 0.2)  # by view: a sensor given to bursts may burst again
MOST_KURTOSIS = 100.0  # one burst in a long calm is not a habit
COARSE = 0.001  # times the squared step: gives a sensor that has hardly changed a scale

# The null distribution.
FEW = 30  # records before the distances are used, and before the fit is
LEAST_TAIL = 7.5  # degrees of freedom; a heavier tail would let no fault score high
LEAST_SCALE = 0.98  # in light-tailed data: with 100 sensors, a scale 1% too high loses a fifth of the alarms
EVEN = 0.8  # how far the loading is taken to shrink all dimensions alike
SAMPLING = 1.5  # the spread of a Gaussian's distances may look this much wider, over the root of their number

SOONEST, LATEST = 5, 200
"""The factors are renewed when a twentieth of the weight is new, within these bounds, which grow with the width."""


@inlined
def _is_used(work: Work, views: Views, active: Table[Flag], j: int) -> bool:
    return (work.projected != 0 or active[j] != 0) and views.step[j] > 0


@compiled
def _kurtosis(views: Views, j: int) -> float:
    return views.fourth[j] / views.covariance[row_start(j) + j] ** 2


@compiled
def _looks_gaussian(work: Work, views: Views, active: Table[Flag]) -> bool:
    """By the sensors' kurtosis. The fitted tail cannot tell, since loading a tight relation makes it look heavy."""
    used, off = 0, 0.0
    for j in range(work.dims):
        if _is_used(work, views, active, j):
            used, off = used + 1, off + abs(_kurtosis(views, j) - 3)
    return off < used / 2


@compiled
def _find_doubts(work: Work, views: Views, active: Table[Flag]) -> float:
    """How far each sensor's relation to the others may drift, from 0 to 1, in `work.spare`. Spoils the factors.

    Loading blurs a relation. If what the relation leaves is white noise, there is no sign that it drifts, and the
    loading shrinks to that noise. The test is how much of it is left in the shift. Returns how evenly the loading
    will fall on the dimensions, from 0 to 1: a small one only touches the few that a tight relation leaves empty.
    """
    dims, doubts, diagonal = work.dims, work.spare, work.absent.diagonal
    free = 1 - dims / (views.weight * SMOOTHING)  # fitting takes the rest of the shift's variance
    if free <= 0.5:
        for j in range(dims):
            doubts[j] = 1.0
        return 1.0
    for view in range(2):
        for j in range(dims):
            least = 1e-6 * (1.0 if view == LEVEL else WHITE) * (views.covariance[row_start(j) + j] + views.step[j] ** 2)
            work.loading[j] = least if _is_used(work, views, active, j) else UNUSED
        inverse, precision = inverse_of(views, view, dims), precision_of(views, view, dims)
        factor(covariance_of(views, view, dims), dims, work.loading, inverse, precision, work.other)
        weighted_squares(inverse, precision, dims, doubts if view == LEVEL else diagonal)
    gaussian, evenness = _looks_gaussian(work, views, active), 0.0
    least_doubt = max(LEAST_DOUBT, 0.0 if gaussian else (HEAVY / views.nulls[LEVEL].tail) ** 4)
    for j in range(dims):
        if doubts[j] > 0 and diagonal[j] > 0:
            colour = doubts[j] / (diagonal[j] * WHITE * free) - COLOURED
            unexplained = 1 / (doubts[j] * views.covariance[row_start(j) + j] + 1e-300)
            doubts[j] = min(max(max(colour, unexplained), least_doubt), 1.0)
        else:
            doubts[j] = 1.0
        evenness += doubts[j] / dims
    return evenness if gaussian else 1.0


@compiled
def _loading(work: Work, views: Views, view: int, j: int, records: float) -> float:
    """What is added to a dimension's variance, for all that the learned covariance may have wrong."""
    dims, at = work.dims, row_start(j) + j
    variance, level_variance = covariance_of(views, view, dims)[at], views.covariance[at]
    fourth = views.fourth[view * padded(dims) + j]
    burst = min(fourth / (variance + 1e-300), MOST_KURTOSIS * variance)  # squared; 3 variances if Gaussian
    swing = min(max(0.0, views.long_run.variance[j] - level_variance), WIDEST_SWING * level_variance)
    drifting = RIDGE * variance + views.wander[j] + SPAN[view] * swing
    return (
        work.spare[j] * drifting
        + SHRINK * (dims / (records + dims)) ** 2 * variance
        + BURST[view] * max(0.0, burst - 4 * variance)
        + COARSE * views.step[j] ** 2
        + max(0.0, views.least[j] * (1.0 if view == LEVEL else WHITE) - variance)
    )


@compiled
def _fit_null(views: Views, null: Null, mean: float, dof: float, records: float) -> None:
    """The cube root of F(a, b) has a relative variance near 2/9a + 2/9b (Paulson), which gives b."""
    free = max(records - mean, records / 4)
    null.dof, null.to_f, null.tail, null.scale = dof, free / (records * mean), max(free, LEAST_TAIL), 1.0
    if views.null_weight > FEW:
        a = 2 / (9 * dof)
        gaussian = a * (1 + 0.7 * a) * (1 + SAMPLING / sqrt(views.null_weight * records / views.weight))
        excess = max(log(1 + null.root_variance / null.root_mean**2) - gaussian, 1e-9)
        null.tail = max(min(free, 2 / (9 * excess)), LEAST_TAIL)
        least = 1.0 if null.tail < HEAVY else LEAST_SCALE
        null.scale = max(least, null.root_mean**3 * exp(3 * a - 4 / (3 * null.tail)))


@compiled
def _fit_baseline(work: Work, views: Views, j: int) -> None:
    used, variance, at = work.loading[j] != UNUSED, views.long_run.variance[j], row_start(j) + j
    views.sd[j] = sqrt(views.covariance[at] + work.loading[j]) if used else 1.0
    views.gain[j] = FOLLOW * max(0.0, 1 - STEADY * views.long_run.jitter[j] / variance) if variance > 0 else 0.0
    if used and views.weight > 2 * FEW:
        coloured = covariance_of(views, SHIFT, work.dims)[at] > 4 * WHITE * views.covariance[at]
        odd = abs(log(_kurtosis(views, j) / 3)) > 0.4 + 8 / sqrt(views.weight)
        views.rough |= views.gain[j] > 0 or coloured or odd


@compiled
def refresh(work: Work, views: Views, active: Table[Flag]) -> None:
    dims, diagonal = work.dims, work.absent.diagonal
    even = EVEN * _find_doubts(work, views, active)
    for view in range(2):
        records = views.weight * (1.0 if view == LEVEL else SMOOTHING)  # as good as independent
        for j in range(dims):
            work.loading[j] = _loading(work, views, view, j, records) if _is_used(work, views, active, j) else UNUSED
            if view == LEVEL:
                _fit_baseline(work, views, j)
        inverse, precision = inverse_of(views, view, dims), precision_of(views, view, dims)
        rank = factor(covariance_of(views, view, dims), dims, work.loading, inverse, precision, work.other)
        weighted_squares(inverse, precision, dims, diagonal)
        mean = float(rank)
        for j in range(dims):
            mean -= work.loading[j] * diagonal[j]  # the trace of P Σ, which is a healthy distance²
        dof = mean + even * (rank - mean) * mean / max(rank, 1)  # the loading shrinks dimensions, or removes them
        # The least mean keeps a lone sensor's loading from being divided out again.
        _fit_null(views, views.nulls[view], max(mean, 0.9), max(dof, 1.0), records)
        # Beside a trend the loading outweighs the variance and keeps growing, which makes the distances look heavy.
        if mean < 0.5 and _looks_gaussian(work, views, active):
            views.nulls[view].tail = max(views.nulls[view].tail, HEAVY)
    sparing = min(max(1.0, (dims / 64) ** 2), 4.0)  # wide factors are dear
    soonest, latest = max(SOONEST, dims >> 3), max(LATEST, 4 * dims)
    views.fresh = min(max(soonest, int(sparing * views.weight / 20)), int(sparing * latest))
