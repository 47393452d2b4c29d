"""The one Gaussian of `textbook` and `independent`: Welford's moments, and a factor that is current after every record.

mean += δ / n        scatter += (1 − 1/n) δ δᵀ        distance² = (n − 1) δᵀ scatter⁻¹ δ
"""

from math import exp, inf, lgamma, log, sqrt

from detector.model.jit import compiled, inlined
from detector.model.kernel import ahead, marginal
from detector.model.kernel.habit import DISTANCE, get_used, habit_tails
from detector.model.kernel.lanes import every, lanes, spread, total, where
from detector.model.kernel.laws import LOG_HALF, chi2_chance, f_tails
from detector.model.kernel.layout import Model
from detector.model.kernel.memory import Vector
from detector.model.kernel.triangle import (
    UNUSED,
    add_outer,
    add_scaled,
    clear,
    dot,
    factor,
    multiply,
    multiply_back,
    rescale,
    row_start,
    update_factor,
)
from detector.model.kernel.work import CAP, TEXTBOOK, Work

SHRINKAGE = 0.25
"""While n < 2d, `independent` adds this many records a dimension in which the sensors are uncorrelated."""
MEMORY = 50.0
"""Records over which the shrunken distances are compared. Their level moves as n grows."""
BOUND = 6.0
"""In `independent`, a record further than √d plus this teaches only as much as one at that distance."""
BREACH_BOUND = 3.0
"""One that breaks an exact relation has no distance, so it is cut to this many of any dimension's own spread."""
LONG_RUN = 10
"""So many in a row beyond a bound are no outliers: in the warm-up or a lasting incident, more are learned whole."""
RENEWAL = 32
"""Records a dimension between new factors, which stop rounding from adding up. Their cost stays O(d²) a record."""
SAFE_UPDATE = 1e4
"""A record that multiplies a variance by more than this would cost the factor its digits, so it is made anew."""
DETERMINED = 1e-6
"""An absent sensor with less than this share of its variance left open follows from an exact relation."""


@compiled
def refresh(work: Work, model: Model) -> None:
    dims, n, constant = model.dims, model.weight, 0
    model.prior = SHRINKAGE * dims if work.profile != TEXTBOOK and n < 2 * dims else 0.0
    for r in range(dims):
        own = model.scatter[row_start(r) + r]
        work.loads[r] = model.prior * own / max(n, 1.0)
        if not (model.projected or model.sensors[r].active):
            work.loads[r] = UNUSED
        elif (
            own == 0 and work.profile != TEXTBOOK
        ):  # as if it had changed once, so a first change is rare, not impossible
            work.loads[r] = 1.0
            constant += 1
    model.rank = factor(model.scatter, dims, work.loads, model.inverse, model.precision, model.slack) - constant
    model.log_gamma = lgamma(max(model.rank, 1) / 2)
    model.fresh = int(min(n / 4 + 1, 2 * dims - n if model.prior else RENEWAL * dims))


@inlined
def deviate(work: Work, model: Model) -> None:
    """δ = point − mean, and 0 where there is no value."""
    for i in lanes(model.dims):
        difference = work.point[i] - model.mean[i]
        work.delta[i] = where(difference == difference, difference, 0.0)


@compiled
def _set_weights(work: Work, model: Model) -> None:
    """The precisions, with a very large one standing in for each exact relation."""
    clear(work.weights, model.dims)
    for r in range(model.dims):
        work.weights[r] = 1 / model.slack[r] if 1e-300 < model.slack[r] < inf else model.precision[r]


@compiled
def _leave_out_absent(work: Work, model: Model) -> None:
    _set_weights(work, model)
    marginal.prepare(work, model.inverse, work.weights, model.dims)
    marginal.fill(work, work.weights, model.dims, work.delta, work.parts)
    for a in range(work.absent):
        j = work.gaps[a]
        own = model.scatter[row_start(j) + j]
        work.guess[j] = model.mean[j] + work.delta[j]
        work.dof -= own > 0 and work.small_precision[a] > DETERMINED * own
    work.dof = min(max(work.dof, 0), work.present)


@compiled
def _log_f_chance(work: Work, model: Model) -> float:
    n, dof = model.weight, work.dof
    dof = max(dof, 1)
    if model.prior:
        upper, lower = habit_tails(model.habits[DISTANCE], log(max(work.squared, 1e-9) / dof), 2 / dof)
    else:
        upper, lower = f_tails(n * (n - dof) / ((n * n - 1) * dof) * work.squared, float(dof), n - dof)
    return min(min(upper, lower) - LOG_HALF, 0.0) if work.lower_tail else upper


@compiled
def assess(work: Work, model: Model) -> None:
    """Find the point's distance and log p."""
    if model.fresh <= 0:
        refresh(work, model)
    dims, n, parts = model.dims, model.weight, work.parts
    deviate(work, model)
    multiply(model.inverse, work.delta, dims, parts)
    ahead.fetch(work)
    work.dof = model.rank
    if work.absent and not model.projected:
        _leave_out_absent(work, model)
    squares, broken = spread(0.0), False
    for i in lanes(dims):
        squares += parts[i] * model.precision[i] * parts[i]
        broken |= not every(parts[i] * parts[i] * n <= model.slack[i])
    work.squared, work.broken = total(squares) * (n - 1 + model.prior), broken
    if broken or not work.squared < CAP * CAP:
        work.log_p, work.p_value = -inf, 0.0
    elif work.profile == TEXTBOOK:
        log_gamma = model.log_gamma if work.dof == model.rank else lgamma(max(work.dof, 1) / 2)
        work.log_p, work.p_value = chi2_chance(work.squared, work.dof, log_gamma)
    else:
        work.log_p = _log_f_chance(work, model)
        work.p_value = exp(work.log_p)


@inlined
def add(work: Work, model: Model) -> None:
    """Welford's update with δ."""
    model.weight += 1
    add_scaled(model.mean, 1 / model.weight, work.delta, model.dims)
    add_outer(model.scatter, 1.0, 1 - 1 / model.weight, work.delta, model.dims)


@compiled
def _furthest(work: Work, model: Model) -> float:
    """The largest entry of δ, in standard deviations of its own dimension."""
    largest = 0.0
    for r in range(model.dims):
        largest = max(largest, abs(work.delta[r]) / sqrt(model.scatter[row_start(r) + r] or 1.0))
    return largest * sqrt(model.weight)


@inlined
def restraint(work: Work, model: Model) -> float:
    """The share of the assessed δ that may be learned."""
    if work.profile == TEXTBOOK:
        return 1.0
    few = model.weight / max(model.weight - work.dof, model.weight / 2)  # distances run large while n is near d
    share = (
        BREACH_BOUND / _furthest(work, model) if work.broken else few * (sqrt(work.dof) + BOUND) / sqrt(work.squared)
    )
    model.restrained = min(model.restrained + 1, LONG_RUN + 1) if share < 1 else 0
    if model.restrained > LONG_RUN and (model.learned < model.warmup or model.open):
        return 1.0
    return min(1.0, share)


@inlined
def learn(work: Work, model: Model, share: float) -> None:
    """Learn this share of the assessed δ."""
    if share < 1:
        rescale(work.delta, share, model.dims)
        rescale(work.parts, share, model.dims)
    if model.prior:
        get_used(model.habits[DISTANCE], log(max(work.squared, 1e-9) / max(work.dof, 1)), MEMORY)
    if work.absent and not model.projected:
        marginal.add_doubt(work, model.scatter, 1 / model.weight)
    add(work, model)
    ahead.fetch(work)
    model.fresh -= 1
    if work.broken or not work.squared * share * share < SAFE_UPDATE * model.weight:
        model.fresh = 0
    else:
        update_factor(
            model.inverse, model.precision, work.parts, 1 - 1 / model.weight, model.dims, work.spare, work.other
        )


@compiled
def blame(work: Work, model: Model) -> None:
    """Each sensor against its mean given the others: it misses that by (Pδ)ⱼ / Pⱼⱼ, with variance 1 / Pⱼⱼ."""
    _set_weights(work, model)
    multiply_back(model.inverse, work.weights, work.parts, model.dims, work.pull)
    marginal.diagonal(work, model.inverse, work.weights, model.dims)
    for j in range(model.dims):
        work.alone[j], work.alone_sd[j] = work.delta[j], sqrt(model.scatter[row_start(j) + j] / model.weight)
        if work.diagonal[j] > 0:
            work.miss[j] = work.pull[j] / work.diagonal[j]
            work.strength[j] = abs(work.miss[j]) * sqrt(work.diagonal[j] * (model.weight - 1 + model.prior))
        else:  # a constant sensor
            work.miss[j] = work.delta[j]
            work.strength[j] = CAP * CAP if work.delta[j] else 0.0


@compiled
def relate(work: Work, model: Model, lead: int, slopes: Vector) -> tuple[float, float]:
    """The regression of one sensor on the other present ones: fill in its slopes, and return intercept and spread."""
    variance = marginal.regress(work, model.inverse, work.weights, model.dims, lead, slopes)
    return model.mean[lead] - dot(slopes, model.mean, model.dims), sqrt(variance / (model.weight - 1 + model.prior))
