"""The one Gaussian of `textbook` and `independent`: Welford's moments, and a factor that is current after every record.

mean += δ / n        scatter += (1 − 1/n) δ δᵀ        distance² = (n − 1) δᵀ scatter⁻¹ δ
"""

from math import exp, inf, lgamma, log, sqrt

from detector.model.maths import marginal
from detector.model.maths.distributions import LOG_HALF, chi2_chance, f_tails
from detector.model.maths.empirical import Empirical, empirical_tails, learn_empirical
from detector.model.maths.triangle import (
    UNUSED,
    add_outer,
    add_scaled,
    clear,
    dot,
    factor,
    isolate,
    multiply,
    multiply_back,
    rescale,
    row_start,
    update_factor,
)
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Count, Flag, Record, Table, Triangle, Vector, learned, live
from detector.model.runtime.simd import every, lanes, spread, total, where
from detector.model.stages import prefetch
from detector.model.stages.work import CAP, Work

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


class Gaussian(Record):
    weight: float  # records in the moments
    fresh: Count  # records that may be learned before the next factoring
    rank: Count
    log_gamma: float
    prior: float  # the weight of the shrinkage
    shrunken: Empirical  # the null distribution of the log distance² under shrinkage
    restrained: Flag = live()  # records in a row that were too far off to learn whole
    mean: Vector = learned("dims")
    precision: Vector = learned("dims")
    slack: Vector = learned("dims")
    inverse: Vector = learned(Triangle("dims"))
    scatter: Vector = learned(Triangle("dims"))


@compiled
def begin(work: Work, gaussian: Gaussian, j: int, variance: float) -> None:
    """Start a dimension at 0, uncorrelated with the rest."""
    isolate(gaussian.scatter, j, work.dims, gaussian.weight * variance)
    gaussian.mean[j], gaussian.fresh = 0.0, 0


@compiled
def widen(gaussian: Gaussian, j: int, variance: float, least_growth: float) -> None:
    """Add a dimension's accepted noise, if it has grown by that factor."""
    if variance * gaussian.weight > least_growth * gaussian.scatter[row_start(j) + j]:
        gaussian.scatter[row_start(j) + j] += gaussian.weight * variance
        gaussian.fresh = 0


@compiled
def refresh(work: Work, gaussian: Gaussian, active: Table[Flag]) -> None:
    dims, n, constant = work.dims, gaussian.weight, 0
    gaussian.prior = SHRINKAGE * dims if not work.exact and n < 2 * dims else 0.0
    for r in range(dims):
        own = gaussian.scatter[row_start(r) + r]
        work.loading[r] = gaussian.prior * own / max(n, 1.0)
        if not (work.projected or active[r]):
            work.loading[r] = UNUSED
        elif own == 0 and not work.exact:
            # A constant sensor counts as having changed once, so that its first change is rare but possible.
            work.loading[r] = 1.0
            constant += 1
    gaussian.rank = (
        factor(gaussian.scatter, dims, work.loading, gaussian.inverse, gaussian.precision, gaussian.slack) - constant
    )
    gaussian.log_gamma = lgamma(max(gaussian.rank, 1) / 2)
    gaussian.fresh = int(min(n / 4 + 1, 2 * dims - n if gaussian.prior else RENEWAL * dims))


@inlined
def deviate(work: Work, gaussian: Gaussian) -> None:
    """δ = point − mean, and 0 where there is no value."""
    for i in lanes(work.dims):
        difference = work.vector[i] - gaussian.mean[i]
        work.delta[i] = where(difference == difference, difference, 0.0)


@compiled
def _set_weights(work: Work, gaussian: Gaussian) -> None:
    """The precisions, with a very large one standing in for each exact relation."""
    clear(work.weights, work.dims)
    for r in range(work.dims):
        work.weights[r] = 1 / gaussian.slack[r] if 1e-300 < gaussian.slack[r] < inf else gaussian.precision[r]


@compiled
def _leave_out_absent(work: Work, gaussian: Gaussian) -> None:
    _set_weights(work, gaussian)
    marginal.prepare(work.absent, gaussian.inverse, work.weights, work.dims)
    marginal.fill(work.absent, work.weights, work.dims, work.delta, work.parts)
    for a in range(work.absent.count):
        j = work.absent.index[a]
        own = gaussian.scatter[row_start(j) + j]
        work.guess[j] = gaussian.mean[j] + work.delta[j]
        work.dof -= own > 0 and work.absent.small_precision[a] > DETERMINED * own
    work.dof = min(max(work.dof, 0), work.present)


@compiled
def _log_f_chance(work: Work, gaussian: Gaussian) -> float:
    n, dof = gaussian.weight, work.dof
    dof = max(dof, 1)
    if gaussian.prior:
        upper, lower = empirical_tails(gaussian.shrunken, log(max(work.squared, 1e-9) / dof), 2 / dof)
    else:
        upper, lower = f_tails(n * (n - dof) / ((n * n - 1) * dof) * work.squared, float(dof), n - dof)
    return min(min(upper, lower) - LOG_HALF, 0.0) if work.lower_tail else upper


@compiled
def score(work: Work, gaussian: Gaussian) -> None:
    """Find the point's distance and log p."""
    dims, n, parts = work.dims, gaussian.weight, work.parts
    deviate(work, gaussian)
    multiply(gaussian.inverse, work.delta, dims, parts)
    prefetch.fetch(work)
    work.dof = gaussian.rank
    if work.absent.count and not work.projected:
        _leave_out_absent(work, gaussian)
    squares, broken = spread(0.0), False
    for i in lanes(dims):
        squares += parts[i] * gaussian.precision[i] * parts[i]
        broken |= not every(parts[i] * parts[i] * n <= gaussian.slack[i])
    work.squared, work.broken = total(squares) * (n - 1 + gaussian.prior), broken
    if broken or not work.squared < CAP * CAP:
        work.log_p, work.p_value = -inf, 0.0
    elif work.exact:
        log_gamma = gaussian.log_gamma if work.dof == gaussian.rank else lgamma(max(work.dof, 1) / 2)
        work.log_p, work.p_value = chi2_chance(work.squared, work.dof, log_gamma)
    else:
        work.log_p = _log_f_chance(work, gaussian)
        work.p_value = exp(work.log_p)


@inlined
def add(work: Work, gaussian: Gaussian) -> None:
    """Welford's update with δ."""
    gaussian.weight += 1
    add_scaled(gaussian.mean, 1 / gaussian.weight, work.delta, work.dims)
    add_outer(gaussian.scatter, 1.0, 1 - 1 / gaussian.weight, work.delta, work.dims)


@compiled
def _furthest(work: Work, gaussian: Gaussian) -> float:
    """The largest entry of δ, in standard deviations of its own dimension."""
    largest = 0.0
    for r in range(work.dims):
        largest = max(largest, abs(work.delta[r]) / sqrt(gaussian.scatter[row_start(r) + r] or 1.0))
    return largest * sqrt(gaussian.weight)


@inlined
def restraint(work: Work, gaussian: Gaussian, lasting: bool) -> float:
    """The share of the scored δ that may be learned. `lasting` is a warm-up or an open incident."""
    if work.exact:
        return 1.0
    few = gaussian.weight / max(
        gaussian.weight - work.dof, gaussian.weight / 2
    )  # distances run large while n is near d
    share = (
        BREACH_BOUND / _furthest(work, gaussian) if work.broken else few * (sqrt(work.dof) + BOUND) / sqrt(work.squared)
    )
    gaussian.restrained = min(gaussian.restrained + 1, LONG_RUN + 1) if share < 1 else 0
    if gaussian.restrained > LONG_RUN and lasting:
        return 1.0
    return min(1.0, share)


@inlined
def learn(work: Work, gaussian: Gaussian, share: float) -> None:
    """Learn this share of the scored δ."""
    if share < 1:
        rescale(work.delta, share, work.dims)
        rescale(work.parts, share, work.dims)
    if gaussian.prior:
        learn_empirical(gaussian.shrunken, log(max(work.squared, 1e-9) / max(work.dof, 1)), MEMORY)
    if work.absent.count and not work.projected:
        marginal.add_uncertainty(work.absent, gaussian.scatter, 1 / gaussian.weight)
    add(work, gaussian)
    prefetch.fetch(work)
    gaussian.fresh -= 1
    if work.broken or not work.squared * share * share < SAFE_UPDATE * gaussian.weight:
        gaussian.fresh = 0
    else:
        update_factor(
            gaussian.inverse, gaussian.precision, work.parts, 1 - 1 / gaussian.weight, work.dims, work.spare, work.other
        )


@compiled
def blame(work: Work, gaussian: Gaussian) -> None:
    """Each sensor against its mean given the others: it misses that by (Pδ)ⱼ / Pⱼⱼ, with variance 1 / Pⱼⱼ."""
    _set_weights(work, gaussian)
    multiply_back(gaussian.inverse, work.weights, work.parts, work.dims, work.pull)
    marginal.diagonal(work.absent, gaussian.inverse, work.weights, work.dims)
    for j in range(work.dims):
        work.alone[j], work.alone_sd[j] = work.delta[j], sqrt(gaussian.scatter[row_start(j) + j] / gaussian.weight)
        if work.absent.diagonal[j] > 0:
            work.miss[j] = work.pull[j] / work.absent.diagonal[j]
            work.strength[j] = abs(work.miss[j]) * sqrt(
                work.absent.diagonal[j] * (gaussian.weight - 1 + gaussian.prior)
            )
        else:  # a constant sensor
            work.miss[j] = work.delta[j]
            work.strength[j] = CAP * CAP if work.delta[j] else 0.0


@compiled
def relate(work: Work, gaussian: Gaussian, lead: int, slopes: Vector) -> tuple[float, float]:
    """The regression of one sensor on the other present ones: fill in its slopes, and return intercept and spread."""
    _set_weights(work, gaussian)
    variance = marginal.regress(work.absent, gaussian.inverse, work.weights, work.dims, lead, slopes)
    return gaussian.mean[lead] - dot(slopes, gaussian.mean, work.dims), sqrt(
        variance / (gaussian.weight - 1 + gaussian.prior)
    )


@compiled
def teach(work: Work, gaussian: Gaussian) -> None:
    """Learn a row that was not scored."""
    deviate(work, gaussian)
    add(work, gaussian)
    gaussian.fresh = 0
