"""Each dimension's mean and variance over its whole history, and how much of that variance is from record to record."""

from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Record, Table, Vector, learned, live
from detector.model.runtime.simd import clipped, lanes, root, where

SMOOTHING = 0.2
"""The gain of the quick running means, which span about nine records."""
MEMORY = 20_000.0
"""The most records that a mean or variance rests on. Older ones fade."""
CLIP = 12.0
"""The most standard deviations that one record can teach."""
PRIOR = 2.0
"""The records that the initial scales are worth."""


class LongRun(Record):
    mean: Vector = learned("size")
    variance: Vector = learned("size")
    jitter: Vector = learned("size")  # the variance about `smooth`
    smooth: Vector = live("size")  # a quick running mean


@compiled
def begin(moments: LongRun, j: int, variance: float) -> None:
    moments.mean[j] = moments.smooth[j] = 0.0
    moments.variance[j] = moments.jitter[j] = variance


@inlined
def learn(moments: LongRun, values: Vector, least_sd: Vector, skipped: Table[int], rate: float, size: int) -> None:
    """Welford's update, for the dimensions that have a value and are not `skipped`."""
    for i in lanes(size):
        value, sd, variance = values[i], least_sd[i], moments.variance[i]
        used = (skipped[i] == 0) & (value == value)
        own_rate, bound = where(used, rate, 0.0), CLIP * where(variance > sd * sd, root(variance), sd)
        miss = where(used, clipped(value - moments.mean[i], bound), 0.0)
        jump = where(used, clipped(value - moments.smooth[i], bound), 0.0)
        moments.mean[i] += own_rate * miss
        moments.variance[i] = (1 - own_rate) * (variance + own_rate * miss * miss)
        moments.jitter[i] += own_rate * (jump * jump - moments.jitter[i])


@inlined
def follow(moments: LongRun, values: Vector, size: int) -> None:
    for i in lanes(size):
        miss = values[i] - moments.smooth[i]
        moments.smooth[i] += SMOOTHING * where(miss == miss, miss, 0.0)
