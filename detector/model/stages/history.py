"""Each sensor against its own long past, which no baseline can carry it out of unnoticed.

This sees a ramp too slow for the views, a collapse that a baseline follows, and a lone metric's spike. The reference
trails the long-run moments so slowly that a ramp cannot widen its own yardstick.
"""

from math import inf, sqrt

from detector.model.maths import long_run
from detector.model.maths.long_run import CLIP, MEMORY, LongRun
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Flag, Record, Single, Table, Vector, learned, live, stage
from detector.model.runtime.simd import clipped, every, lanes, root, where
from detector.model.stages.work import BY_HISTORY, BY_RANGE, BY_SPIKE, NOTABLE, Work, suspect

DRIFT, DRIFT_RECORDS = 4.5, 32
"""A sensor has drifted once it has been that many of the reference's standard deviations off for so many records."""
OUT, OUT_RECORDS = 3.8, 12
"""The same from its long-run mean, at which one whose baseline moves is out of its range. Further out, it is sooner."""
YOUNG = 1200.0
"""Both limits are wider while the history is not much longer than this."""
INSIDE = 2.0
"""Long-run standard deviations from the long-run mean within which a sensor is in its range."""
STEADY, STEADY_HISTORY = 0.2, 10_000.0
"""If every sensor's jitter was this share of its variance in the warm-up, they count as steady for that long."""
WHITE = 0.85
"""The same share from which a sensor had no trend of its own, in a machine that is not steady."""
TRENDING = 4.0
"""A sensor whose mean moved by this many standard errors in the warm-up is neither steady nor white."""
MARGIN, JUMP = 0.05, 5.5
"""A spike passes all earlier readings by this share of their range, in a jump of this many jitters."""
EVERY = 16
"""Records between the reference's moves."""


class History(Record):
    weight: float
    lowest: float  # of a lone sensor
    highest: float
    moments: LongRun = stage(size="width")
    reference: Vector = learned("width")  # the long-run mean and sd, as they were about half the history ago
    reference_sd: Table[Single] = learned("width")
    yardstick: Table[Single] = learned("width")
    bound: Table[Single] = learned("width")  # the limit of a drift, in the units of the point
    range: Table[Single] = learned("width")  # and that of its range
    outlier: Table[Single] = live("width")  # the last record was cut
    early: Table[Single] = learned("width")  # the average of the mean over the warm-up, which a trend leaves behind
    steady: Table[Flag] = learned("width")
    white: Table[Flag] = learned("width")  # it was noise about one level in the warm-up, whatever the others did
    driven: Table[Flag] = learned("width")  # its point is a residual, whose range is the charts' to watch


@compiled
def begin(history: History, j: int, variance: float) -> None:
    long_run.begin(history.moments, j, variance)
    history.reference[j], history.reference_sd[j], history.bound[j] = 0.0, sqrt(variance), inf
    history.range[j] = inf


@compiled
def take_level(history: History, j: int, level: float, variance: float) -> None:
    """The sensor's level is normal from now on, and so is this much more variance."""
    moments = history.moments
    history.reference[j] = moments.mean[j] = moments.smooth[j] = level
    moments.variance[j], moments.jitter[j] = moments.variance[j] + variance, moments.jitter[j] + variance
    history.reference_sd[j] = sqrt(history.reference_sd[j] ** 2 + variance)
    history.bound[j] = sqrt(history.bound[j] ** 2 + DRIFT**2 * variance)


@compiled
def stretch(history: History, j: int, records: int) -> None:
    """A drift that has lasted this many records was adopted, so they count in the sensor's range after all."""
    moments = history.moments
    added = records / (history.weight + records) * (moments.smooth[j] - moments.mean[j]) ** 2
    moments.variance[j], history.reference_sd[j] = (
        moments.variance[j] + added,
        sqrt(history.reference_sd[j] ** 2 + added),
    )


@compiled
def wrap(history: History, j: int, turn: float) -> None:
    """An angle is never more than half a turn from anywhere, so a limit beyond that cannot be passed."""
    if 0 < turn < 2 * history.bound[j]:
        history.bound[j] = inf
    if 0 < turn < 2 * history.range[j]:
        history.range[j] = inf


@compiled
def is_on_trend(history: History, j: int, level: float) -> bool:
    """Whether a straight line through the reference and the long-run mean leads about to this level."""
    mean = history.moments.mean[j]
    trend = 2 * (mean - history.reference[j])
    return (level - mean - trend) ** 2 < history.moments.variance[j] < trend**2


@compiled
def release(history: History, j: int) -> None:
    """The sensor's incident is over. If it came along and stayed, that is no drift to report."""
    moments = history.moments
    if (moments.smooth[j] - moments.mean[j]) ** 2 > NOTABLE**2 * moments.variance[j]:
        take_level(history, j, moments.smooth[j], 0.0)


@compiled
def is_inside(history: History, j: int, home: float) -> bool:
    """Whether the sensor is within its long-run range, or no further out than it was before its incident."""
    moments = history.moments
    reach = max(INSIDE * history.yardstick[j], abs(home - moments.mean[j]) + sqrt(moments.jitter[j]))
    return abs(moments.smooth[j] - moments.mean[j]) <= reach or is_on_trend(history, j, moments.smooth[j])


@compiled
def _look_closer(work: Work, history: History) -> float:
    top = 0.0
    for j in range(work.width):
        miss, out = (
            work.point[j] - history.reference[j],
            abs(work.point[j] - history.moments.mean[j]) / history.range[j],
        )
        if work.firing[j] or not work.member[j]:
            if out > 1:
                suspect(work, j, out * out / OUT_RECORDS, miss, BY_RANGE)
                top = max(top, out)
            elif abs(miss) > history.bound[j]:
                suspect(work, j, 1 / DRIFT_RECORDS, miss, BY_HISTORY)
    return top


@inlined
def score(work: Work, history: History) -> float:
    """How far out of its range the furthest sensor is, where 1 is the limit. 0 if none is."""
    inside = True
    for i in lanes(work.width):
        x = work.point[i]
        far = (abs(x - history.reference[i]) > history.bound[i]) | (abs(x - history.moments.mean[i]) > history.range[i])
        inside &= every(where(far, 1.0, 0.0) == 0)
    top = 0.0 if inside else _look_closer(work, history)
    if work.width == 1:
        x, margin = work.point[0], MARGIN * (history.highest - history.lowest)
        jump, bar = x - history.moments.smooth[0], JUMP * sqrt(max(history.moments.jitter[0], history.driven[0]))
        if margin > 0 and (x > history.highest + margin or x < history.lowest - margin) and abs(jump) > bar:
            suspect(work, 0, 1.0, jump, BY_SPIKE)
            top = max(top, 1 + margin / (history.highest - history.lowest))
    return top


@inlined
def learn(work: Work, history: History, sd: Vector, learning: bool) -> None:
    """`sd` is each sensor's from record to record."""
    moments, taken = history.moments, work.sorted
    for i in lanes(work.width):
        x, variance = work.point[i], moments.variance[i]
        reach = CLIP * where(variance > sd[i] * sd[i], root(variance), sd[i])
        # A lone outlier is cut. The running mean goes straight to a second one, and straight back from there.
        far = abs(x - moments.smooth[i]) > reach
        moments.smooth[i] = where(far & (history.outlier[i] > 0), x, moments.smooth[i])
        history.outlier[i] = where(far | (abs(x - moments.mean[i]) > reach), 1.0, 0.0)
        taken[i] = moments.smooth[i] + clipped(x - moments.smooth[i], reach)
    if work.width == 1 and work.point[0] == work.point[0] and (work.adapt or work.warming):
        history.lowest, history.highest = min(history.lowest, work.point[0]), max(history.highest, work.point[0])
    if learning:
        history.weight = min(history.weight + 1, MEMORY)
        long_run.learn(moments, taken, sd, work.member, 1 / history.weight, work.width)
    long_run.follow(moments, taken, work.width)


@compiled
def leniency(records: int) -> float:
    """How many times wider the limits are after so few records."""
    return 1 + (YOUNG / records) ** 2


@compiled
def refresh(
    work: Work, history: History, records: int, sd: Vector, step: Table[Single], varying: Table[Single]
) -> None:
    """Move the reference, and set the limits. `varying` is each sensor's share of readings that were changes."""
    # Chi-squared's threshold asks more of one sensor among many, by about this much.
    moments, settled, out = history.moments, True, sqrt(OUT**2 + 6 * (sqrt(work.width) - 1))
    for j in range(work.width):
        # While one sensor still trends, the machine is settling, and the others may yet move far when healthy.
        settled &= moments.jitter[j] >= STEADY * moments.variance[j]
    for j in range(work.width):
        if work.warming:
            history.early[j] += (moments.mean[j] - history.early[j]) * min(1.0, EVERY / records)
            trends = (moments.mean[j] - history.early[j]) ** 2 * records > TRENDING**2 * moments.variance[j]
            history.steady[j] = settled and varying[j] >= 0.5 and not trends
            history.white[j] = moments.jitter[j] >= WHITE * moments.variance[j] and varying[j] >= 0.5 and not trends
        steady = history.steady[j]
        rate = 1.0 if work.warming else work.adapt * EVERY / max(history.weight, STEADY_HISTORY * steady, EVERY)
        history.reference[j] += rate * (moments.mean[j] - history.reference[j])
        # A projection dilutes a ramp in the views, so here a steady sensor's yardstick grows only with its jitter.
        most = max(moments.jitter[j], history.reference_sd[j] ** 2) if work.projected and steady else inf
        variance = moments.variance[j] if work.warming else min(moments.variance[j], most)
        history.reference_sd[j] += rate * (sqrt(variance) - history.reference_sd[j])
        # A young model soon learns a ramp into `sd`, so that is no yardstick for a sensor known to be steady.
        history.yardstick[j] = yardstick = max(history.reference_sd[j], 0.0 if steady else sd[j], step[j])
        youth, wanders = 1.0 if steady else leniency(records), moments.variance[j] > 2 * moments.jitter[j]
        own_sd = max(sqrt(moments.variance[j]), sd[j], step[j])
        history.range[j] = out * youth * own_sd if wanders and not history.driven[j] else inf
        # A sensor that has always trended keeps within √3 of its present standard deviations from its mean.
        trend = abs(moments.mean[j] - history.reference[j]) + INSIDE * sqrt(moments.variance[j])
        history.bound[j] = (
            max(DRIFT * youth * yardstick, trend * wanders * (not (steady or history.white[j])))
            if yardstick > 0
            else inf
        )
