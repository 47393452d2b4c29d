"""A null distribution fitted as the records come, for a statistic that has no exact one."""

from math import exp, log1p, sqrt

from detector.model.maths.distributions import LOG_HALF, f_tails
from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Record

REACH = 3.0
"""Standard deviations to which an outlier is cut before it is learned."""
KNOWN = 10
"""Records before the variance can be used."""


class Empirical(Record):
    """The recent mean and variance of the statistic."""

    count: float
    mean: float
    variance: float


@compiled
def learn_empirical(null: Empirical, x: float, memory: float) -> None:
    """Learn x, remembering about `memory` records."""
    delta = x - null.mean
    if null.count >= KNOWN and null.variance > 0:
        reach = REACH * sqrt(null.variance)
        delta = min(max(delta, -reach), reach)
    null.count = min(null.count + 1, memory)
    null.mean += delta / null.count
    null.variance = (1 - 1 / null.count) * (null.variance + delta * delta / null.count)


@compiled
def empirical_tails(null: Empirical, x: float, least_variance: float) -> tuple[float, float]:
    """The log chances of more than x and of less, by Student's distribution."""
    t = (x - null.mean) / sqrt(max(null.variance, least_variance))
    far = f_tails(t * t, 1.0, max(null.count - 1, 1.0))[0] + LOG_HALF
    near = log1p(-exp(far))
    return (far, near) if t > 0 else (near, far)
