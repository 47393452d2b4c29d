"""Wide records: the random projection, and a test of each sensor against what the projection predicts for it.

The projection p = Σ valueⱼ Rⱼ dilutes a fault in one sensor, but it carries the factors that the sensors share. So
each sensor is regressed on p, and its residual is tested. All of it is O(dk) a record.
"""

from math import copysign, exp, log, sqrt

from detector.model.maths.distributions import any_of, f_tails, normal_tail, score_of
from detector.model.maths.empirical import KNOWN, Empirical, learn_empirical
from detector.model.maths.triangle import (
    WAITING,
    add_outer,
    add_scaled,
    add_waiting,
    clear,
    copy,
    dot,
    factor,
    multiply,
    multiply_back,
    padded,
    rescale,
)
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Flag, Record, Single, Small, Table, Triangle, Vector, learned
from detector.model.runtime.simd import lanes
from detector.model.stages.work import CAP, Work

MIXING_UNIT = 4096
"""The matrix is stored as whole multiples of 1 / this: a quarter of the memory, and the same on every machine."""
FILLING_ROUNDS = 3
"""Times that absent sensors are predicted from the projection, which they are part of."""
REFIT_GROWTH = 1.125
LONGEST_FIT = 1000
"""The slopes cost O(dk²), so they are fitted when the records have grown by that factor, or by this many."""
LEAST_NOISE = 1e-9
"""The share of a sensor's variance that is always taken to be its own."""
REACH = 6.0
"""Standard deviations to which a residual is cut before it is learned."""
ORDINARY = 9.0
"""A sensor's own squared deviation beyond this adds to its blame: with k near d, all residuals are alike."""
BROAD_MARGIN = 2.0
"""The residuals' mean square has a long tail, so its score is divided by this. A broad fault can spare that."""
MEMORY = 1000.0
"""Records over which the residuals' tests are calibrated."""


class Residual(Record):
    """A sensor's moments beside the projection."""

    mean: float
    scatter: float
    noise: float  # the variance that the projection does not explain


class Healthy(Record):
    """A sensor's moments without its faults. `textbook` needs them for blame, as it learns the faults into the rest."""

    weight: Single
    mean: Single
    variance: Single


class Projection(Record):
    weight: float  # records in the moments
    due: float  # the weight at which the slopes are next fitted
    dof: float
    waiting_count: Flag
    fills: Flag  # the slopes may fill in absent sensors
    worst: Empirical  # the null distribution of the worst residual's score
    broad: Empirical  # and of the residuals' size
    residuals: Table[Residual] = learned("width")
    healthy: Table[Healthy] = learned("width")
    mixing: Table[Small] = learned("width", "dims")  # the projection
    slopes: Table[Single] = learned("width", "dims")
    cross: Vector = learned("width", "dims")  # the scatter between each sensor and the projected vector
    waiting: Vector = learned(WAITING, "width")  # the latest records' deviations, which `cross` does not have yet
    waiting_mixed: Vector = learned(WAITING, "dims")  # the same records' projected deviations
    mean: Vector = learned("dims")
    scatter: Vector = learned(Triangle("dims"))


@inlined
def _mix_in(work: Work, projection: Projection, j: int, amount: float) -> None:
    add_scaled(work.mixed, amount * (1 / MIXING_UNIT), projection.mixing + j * padded(work.dims), work.dims)


@inlined
def _predict(work: Work, projection: Projection, j: int) -> float:
    return projection.residuals[j].mean + dot(projection.slopes + j * padded(work.dims), work.wide_delta, work.dims)


@compiled
def _deviate(work: Work, projection: Projection) -> None:
    for i in lanes(work.dims):
        work.wide_delta[i] = work.mixed[i] - projection.mean[i]


@compiled
def project(work: Work, projection: Projection) -> None:
    """Make the projected vector the one that is judged, with a guess for each sensor that has no value."""
    clear(work.mixed, work.dims)
    work.vector, complete = work.mixed, True
    for j in range(work.width):
        value = work.point[j]
        if value != value:
            value = work.guess[j] = projection.residuals[j].mean
            complete = False
        _mix_in(work, projection, j, value)
    _deviate(work, projection)
    for _ in range(0 if complete or (work.exact and not projection.fills) else FILLING_ROUNDS):
        for j in range(work.width):
            if work.point[j] != work.point[j]:
                better = _predict(work, projection, j)
                _mix_in(work, projection, j, better - work.guess[j])
                work.guess[j] = better
        _deviate(work, projection)


@compiled
def _add_waiting(work: Work, projection: Projection) -> None:
    width, stride = work.width, padded(work.dims)
    for j in range(width):
        cross, amounts = projection.cross + j * stride, projection.waiting + j
        add_waiting(cross, 1.0, amounts, padded(width), projection.waiting_mixed, stride, work.dims)
    clear(projection.waiting_mixed, WAITING * stride)
    projection.waiting_count = 0


@compiled
def refresh(work: Work, projection: Projection) -> None:
    _add_waiting(work, projection)
    dims, stride, n = work.dims, padded(work.dims), projection.weight
    clear(work.loading, dims)
    rank = factor(
        projection.scatter,
        dims,
        work.loading,
        work.absent.small_inverse,
        work.absent.small_precision,
        work.absent.small_slack,
    )
    projection.due = min(n * REFIT_GROWTH, n + LONGEST_FIT)
    if n < rank + KNOWN:  # too few for slopes; blame goes by each sensor's own variance
        for j in range(work.width):
            projection.residuals[j].noise = projection.residuals[j].scatter / n
        return
    projection.dof = n - 1 - rank
    leverage = (1 + 1 / n) * (n - 2) / (n - rank - 2)  # a new record is further from the fit than those fitted
    for j in range(work.width):
        residual, cross = projection.residuals[j], projection.cross + j * stride
        multiply(work.absent.small_inverse, cross, dims, work.spare)
        multiply_back(work.absent.small_inverse, work.absent.small_precision, work.spare, dims, work.other)
        copy(projection.slopes + j * stride, work.other, dims)
        left = max(residual.scatter - dot(cross, work.other, dims), LEAST_NOISE * residual.scatter)
        residual.noise = leverage * (left if left > 0 else 1.0) / projection.dof


@compiled
def score(work: Work, projection: Projection) -> float:
    """Fill in each sensor's miss and strength, and return the log p of the worst, or of them all together."""
    worst = squares = 0.0
    for j in range(work.width):
        miss, noise = work.point[j] - _predict(work, projection, j), projection.residuals[j].noise
        work.miss[j] = work.alone[j] = miss
        work.alone_sd[j] = sqrt(noise)
        strength = abs(miss) / work.alone_sd[j] if noise > 0 and miss == miss else 0.0
        worst, work.strength[j] = max(worst, strength), strength
        squares += min(strength, REACH) ** 2
        mean, variance = level(work, projection, j)
        squared = (work.point[j] - mean) ** 2
        if squared > ORDINARY * variance > 0:
            work.strength[j] = sqrt(strength * strength + squared / variance - ORDINARY)
    if not projection.dof:
        work.worst = 0.0
        return 0.0
    log_p = any_of(f_tails(min(worst, CAP) ** 2, 1.0, projection.dof)[0], float(work.present))
    work.worst, null = score_of(log_p, exp(log_p)), projection.worst
    work.broad = log(max(squares, 1e-9) / max(work.present, 1))
    if null.count < KNOWN:
        return log_p
    # Real residuals have heavier tails than Student's t, so the score is measured against its own past.
    usual = projection.broad
    together = (work.broad - usual.mean) / sqrt(max(usual.variance, 2 / max(work.present, 1))) / BROAD_MARGIN
    return normal_tail(max((work.worst - max(null.mean, 0.0)) / sqrt(max(null.variance, 1.0)), together))


@compiled
def learn(work: Work, projection: Projection, share: float) -> None:
    """Welford's update of the moments behind the slopes, with this share of the scored row's deviation."""
    dims, waiting = work.dims, projection.waiting + projection.waiting_count * padded(work.width)
    projection.weight += 1
    step = 1 / projection.weight
    rescale(work.wide_delta, share, dims)
    for j in range(work.width):
        residual, value = projection.residuals[j], work.point[j]
        if value != value:
            value = work.guess[j]
            residual.scatter += residual.noise * (residual.scatter > 0)
        delta = share * (value - residual.mean)
        if projection.dof and share * abs(work.miss[j]) > REACH * work.alone_sd[j] > 0:
            delta += copysign(REACH * sqrt(residual.noise), work.miss[j]) - share * work.miss[j]
        residual.mean += step * delta
        residual.scatter += (1 - step) * delta * delta
        waiting[j] = delta
    add_scaled(projection.waiting_mixed + projection.waiting_count * padded(dims), 1 - step, work.wide_delta, dims)
    projection.waiting_count += 1
    if projection.waiting_count == WAITING:
        _add_waiting(work, projection)
    add_scaled(projection.mean, step, work.wide_delta, dims)
    add_outer(projection.scatter, 1.0, 1 - step, work.wide_delta, dims)
    if projection.dof:
        learn_empirical(projection.worst, work.worst, MEMORY)
        learn_empirical(projection.broad, work.broad, MEMORY)


@compiled
def learn_healthy(work: Work, projection: Projection) -> None:
    """Welford's update for the sensors that are in no incident, with outliers cut."""
    for j in range(work.width):
        healthy = projection.healthy[j]
        delta = work.point[j] - healthy.mean
        if delta == delta and (work.warming or not work.member[j]):
            if not work.warming and delta * delta > REACH**2 * healthy.variance > 0:
                delta = copysign(REACH * sqrt(healthy.variance), delta)
            healthy.weight += 1
            healthy.mean += delta / healthy.weight
            healthy.variance = (1 - 1 / healthy.weight) * (healthy.variance + delta * delta / healthy.weight)


@inlined
def level(work: Work, projection: Projection, j: int) -> tuple[float, float]:
    """A healthy sensor's mean and variance."""
    if work.exact:
        return projection.healthy[j].mean, projection.healthy[j].variance
    return projection.residuals[j].mean, projection.residuals[j].scatter / projection.weight


@compiled
def begin(work: Work, projection: Projection, j: int) -> tuple[float, float]:
    """Start testing a sensor without disturbing the projection. Returns the mean and sd that its values should have.

    A replaced probe takes its predecessor's place. A new sensor is predicted, but has no part in the projection.
    """
    residual, healthy, (mean, variance) = projection.residuals[j], projection.healthy[j], level(work, projection, j)
    if variance > 0:
        return mean, sqrt(variance)
    residual.scatter, residual.noise = projection.weight, 1.0
    healthy.weight, healthy.mean, healthy.variance = projection.weight, 0.0, 1.0
    for r in range(work.dims):
        projection.mixing[j * padded(work.dims) + r] = 0
    return 0.0, 1.0


@compiled
def widen(projection: Projection, j: int, variance: float, least_growth: float) -> bool:
    """Add a sensor's accepted noise, if it has grown by that factor. The caller widens the projected vector."""
    residual = projection.residuals[j]
    if variance <= least_growth * min(residual.noise, projection.healthy[j].variance or residual.noise):
        return False
    projection.healthy[j].variance += variance
    residual.scatter, residual.noise = residual.scatter + projection.weight * variance, variance
    return True


@compiled
def mixing_of(work: Work, projection: Projection, j: int, variance: float) -> Vector:
    """What noise of this variance in one sensor adds to the projected vector's scatter, as a vector to square."""
    clear(work.spare, work.dims)
    add_scaled(work.spare, sqrt(variance) / MIXING_UNIT, projection.mixing + j * padded(work.dims), work.dims)
    return work.spare


@compiled
def relate(work: Work, projection: Projection, lead: int, slopes: Vector) -> tuple[float, float]:
    """The regression of one sensor on the projection: fill in its slopes, and return intercept and spread."""
    residual = projection.residuals[lead]
    copy(slopes, projection.slopes + lead * padded(work.dims), work.dims)
    return residual.mean - dot(slopes, projection.mean, work.dims), sqrt(residual.noise)
