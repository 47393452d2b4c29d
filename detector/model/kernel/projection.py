"""Wide records: the random projection, and a test of each sensor against what the projection predicts for it.

The projection p = Σ valueⱼ Rⱼ dilutes a fault in one sensor, but it carries the factors that the sensors share. So
each sensor is regressed on p, and its residual is tested. All of it is O(dk) a record.
"""

from math import copysign, exp, log, sqrt

from detector.model.jit import compiled, inlined
from detector.model.kernel.habit import BROAD, KNOWN, WORST, get_used
from detector.model.kernel.lanes import lanes
from detector.model.kernel.laws import any_of, f_tails, normal_tail, score_of
from detector.model.kernel.layout import Model
from detector.model.kernel.memory import Vector
from detector.model.kernel.triangle import (
    add_outer,
    add_scaled,
    clear,
    dot,
    factor,
    multiply,
    multiply_back,
    padded,
    rescale,
)
from detector.model.kernel.work import CAP, Work

MIXING_UNIT = 4096
"""The matrix is stored as whole multiples of 1 / this: a quarter of the memory, and the same on every machine."""
FILLING_ROUNDS = 3
"""Times that absent sensors are predicted from the projection, which they are part of."""
REFIT_GROWTH = 1.125
LONGEST_FIT = 1000
"""The slopes cost O(dk²), so they are fitted when the records have grown by that factor, or by this many."""
WAITING = 8
"""Records that are added to `cross` together. It is the largest table, and fetching it costs more than the sums."""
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


@inlined
def _mix_in(work: Work, model: Model, j: int, amount: float) -> None:
    add_scaled(work.mixed, amount * (1 / MIXING_UNIT), model.mixing + j * padded(model.dims), model.dims)


@inlined
def _predict(work: Work, model: Model, j: int) -> float:
    return model.residuals[j].mean + dot(model.slopes + j * padded(model.dims), work.wide_delta, model.dims)


@compiled
def _deviate(work: Work, model: Model) -> None:
    for i in lanes(model.dims):
        work.wide_delta[i] = work.mixed[i] - model.wide_mean[i]


@compiled
def project(work: Work, model: Model) -> None:
    """Make the projected vector the point, with a guess for each sensor that has no value."""
    clear(work.mixed, model.dims)
    work.point, complete = work.mixed, True
    for j in range(model.width):
        value = work.value[j]
        if value != value:
            value = work.guess[j] = model.residuals[j].mean
            complete = False
        _mix_in(work, model, j, value)
    _deviate(work, model)
    for _ in range(0 if complete else FILLING_ROUNDS):
        for j in range(model.width):
            if work.value[j] != work.value[j]:
                better = _predict(work, model, j)
                _mix_in(work, model, j, better - work.guess[j])
                work.guess[j] = better
        _deviate(work, model)


@compiled
def _add_waiting(model: Model) -> None:
    width, stride = model.width, padded(model.dims)
    for j in range(width):
        cross = model.cross + j * stride
        for i in lanes(model.dims):
            sums = cross[i]
            for record in range(WAITING):
                sums += model.waiting[record * width + j] * (model.waiting_mixed + record * stride)[i]
            cross[i] = sums
    clear(model.waiting_mixed, WAITING * stride)
    model.waiting_count = 0


@compiled
def _fit(work: Work, model: Model) -> None:
    _add_waiting(model)
    dims, stride, n = model.dims, padded(model.dims), model.wide_weight
    clear(work.loads, dims)
    rank = factor(model.wide_scatter, dims, work.loads, work.small_inverse, work.small_precision, work.small_slack)
    model.wide_due = min(n * REFIT_GROWTH, n + LONGEST_FIT)
    if n < rank + KNOWN:  # too few for slopes; blame goes by each sensor's own variance
        for j in range(model.width):
            model.residuals[j].noise = model.residuals[j].scatter / n
        return
    model.wide_dof = n - 1 - rank
    leverage = (1 + 1 / n) * (n - 2) / (n - rank - 2)  # a new record is further from the fit than those fitted
    for j in range(model.width):
        residual, cross = model.residuals[j], model.cross + j * stride
        multiply(work.small_inverse, cross, dims, work.spare)
        multiply_back(work.small_inverse, work.small_precision, work.spare, dims, work.other)
        for i in lanes(dims):
            (model.slopes + j * stride)[i] = work.other[i]
        left = max(residual.scatter - dot(cross, work.other, dims), LEAST_NOISE * residual.scatter)
        residual.noise = leverage * (left if left > 0 else 1.0) / model.wide_dof


@compiled
def test_residuals(work: Work, model: Model) -> float:
    """Fill in each sensor's miss and strength, and return the log p of the worst, or of them all together."""
    if model.wide_weight >= model.wide_due:
        _fit(work, model)
    worst = squares = 0.0
    for j in range(model.width):
        miss, noise = work.value[j] - _predict(work, model, j), model.residuals[j].noise
        work.miss[j] = work.alone[j] = miss
        work.alone_sd[j] = sqrt(noise)
        strength = abs(miss) / work.alone_sd[j] if noise > 0 and miss == miss else 0.0
        worst, work.strength[j] = max(worst, strength), strength
        squares += min(strength, REACH) ** 2
        residual = model.residuals[j]
        squared = (work.value[j] - residual.mean) ** 2 * model.wide_weight
        if squared > ORDINARY * residual.scatter > 0:
            work.strength[j] = sqrt(strength * strength + squared / residual.scatter - ORDINARY)
    if not model.wide_dof:
        work.worst = 0.0
        return 0.0
    log_p = any_of(f_tails(min(worst, CAP) ** 2, 1.0, model.wide_dof)[0], float(work.present))
    work.worst, habit = score_of(log_p, exp(log_p)), model.habits[WORST]
    work.broad = log(max(squares, 1e-9) / max(work.present, 1))
    if habit.count < KNOWN:
        return log_p
    # Real residuals have heavier tails than Student's law allows, so the score is measured against its own past.
    usual = model.habits[BROAD]
    together = (work.broad - usual.mean) / sqrt(max(usual.variance, 2 / max(work.present, 1))) / BROAD_MARGIN
    return normal_tail(max((work.worst - max(habit.mean, 0.0)) / sqrt(max(habit.variance, 1.0)), together))


@compiled
def learn(work: Work, model: Model, share: float) -> None:
    """Welford's update of the moments behind the slopes, with this share of the tested row's deviation."""
    dims, waiting = model.dims, model.waiting + model.waiting_count * model.width
    model.wide_weight += 1
    step = 1 / model.wide_weight
    rescale(work.wide_delta, share, dims)
    for j in range(model.width):
        residual, value = model.residuals[j], work.value[j]
        if value != value:
            value = work.guess[j]
            residual.scatter += residual.noise * (residual.scatter > 0)
        delta = share * (value - residual.mean)
        if model.wide_dof and share * abs(work.miss[j]) > REACH * work.alone_sd[j] > 0:
            delta += copysign(REACH * sqrt(residual.noise), work.miss[j]) - share * work.miss[j]
        residual.mean += step * delta
        residual.scatter += (1 - step) * delta * delta
        waiting[j] = delta
    add_scaled(model.waiting_mixed + model.waiting_count * padded(dims), 1 - step, work.wide_delta, dims)
    model.waiting_count += 1
    if model.waiting_count == WAITING:
        _add_waiting(model)
    add_scaled(model.wide_mean, step, work.wide_delta, dims)
    add_outer(model.wide_scatter, 1.0, 1 - step, work.wide_delta, dims)
    if model.wide_dof:
        get_used(model.habits[WORST], work.worst, MEMORY)
        get_used(model.habits[BROAD], work.broad, MEMORY)


@compiled
def join(model: Model, j: int) -> None:
    """Start testing a sensor whose trial gave it mean 0 and variance 1, without disturbing the projection."""
    sensor, residual = model.sensors[j], model.residuals[j]
    if residual.scatter > 0:  # a replaced probe takes its predecessor's place
        model.scale[j] /= sqrt(residual.scatter / model.wide_weight)
        model.centre[j] -= residual.mean * model.scale[j]
    else:
        residual.scatter, residual.noise = model.wide_weight, 1.0
        for r in range(model.dims):
            model.mixing[j * padded(model.dims) + r] = 0
    if not sensor.changes:
        model.centre[j] = sensor.trial_mean


@compiled
def relate(model: Model, lead: int, slopes: Vector) -> tuple[float, float]:
    """The regression of one sensor on the projection: fill in its slopes, and return intercept and spread."""
    stride, residual = padded(model.dims), model.residuals[lead]
    for i in lanes(model.dims):
        slopes[i] = (model.slopes + lead * stride)[i]
    return residual.mean - dot(slopes, model.wide_mean, model.dims), sqrt(residual.noise)
