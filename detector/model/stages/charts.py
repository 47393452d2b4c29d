"""EWMA control charts of what a context leaves unexplained, over spans from a few records to hundreds.

There is a chart for each of four spans, and one for each of the last three less the next slower, for residuals that
wander. Each chart's covariance is learned from residuals that were not fitted. Under the drivers a sensor is judged
given the other sensors' charts; the peers have already done that.
"""

from math import sqrt

from detector.model.maths.line import Line
from detector.model.maths.long_run import MEMORY
from detector.model.maths.triangle import (
    UNUSED,
    add_outer,
    clear,
    copy,
    dot,
    entry,
    factor,
    multiply,
    multiply_back,
    padded,
    rescale,
    row_start,
    triangle_size,
)
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Count, Flag, Record, Single, Table, Triangle, Vector, learned, live
from detector.model.runtime.simd import clipped, every, lanes, spread, where
from detector.model.stages.work import BY_CHARTS, DEFAULT_THRESHOLD, NOTABLE, Work, suspect

SPANS = (3.0, 12.0, 48.0, 288.0, 1728.0)
"""Of the EWMAs, in records. The slow ones stretch as the context's stride does."""
CLIPS = (12.0, 4.0, 6.0, 6.0, 6.0)
"""The bands to which each cuts a residual. The first is to see a dead stop at once, and the second no brief upset."""
MEANS, CHARTS = 5, 7
QUICK, MIDDLE, STEP = 1, 2, 4
"""The charts of 12 records, of 48, and of the one less the other."""
CALM = 2.0
"""Within this many standard deviations, a sensor may be back."""
QUICK_LOADING, SLOW_LOADING = 0.25, 0.08
"""The share of its variance that is added to each sensor. Sensors lag unequally, which breaks a relation briefly."""
NOISE_LOADING = 0.1
"""And this times the chart's gain: a fifth of the variance that white noise would give it."""
SEEN = 10.0
"""A chart is used once this many of its spans have been learned."""
YOUNG, MOST_YOUTH = 500.0, 0.6
"""While the charts rest on not many more records than that, the bars are higher by up to this share."""
SHOWING = 0.4
"""A row can show a fault if that would be at least this share of its usual size in bands."""
BRIEF = 100
"""An incident that ends by itself within this many records was a nuisance."""
RAISE, MOST_RAISED, RAISED_FOR = 0.12, 0.5, 10_000.0
"""Each nuisance raises its sensor's bars by that share, up to this one. The rise fades over so many records."""
RECORDS_A_UNIT = 6.0
"""The records that must show a fault, for each unit of the setting `evidence` after the first."""
REFRESH_EVERY = 200


class Charts(Record):
    size: Count  # the sensors when the charts were made, or 0 with no charts
    joint: Flag
    stride: Count
    weight: float  # records in the covariances
    due: Count
    gains: Vector = learned(MEANS)
    charted: Table[Flag] = learned("width")
    left_out: Table[Flag] = live("width")  # of the factors, while its incident fires
    fired: Vector = live("width")  # records for which it has been
    peak: Vector = live("width")  # the furthest that its quick mean was in that time, until the incident ends
    fault_load: Vector = live("width")  # the size of the expected reading, and the band, where its fault has shown
    fault_band: Vector = live("width")
    cleared: Vector = live("width")  # records since it was last off that could have shown its fault
    lines: Table[Line] = live("width")  # while an accepted sensor's new normal is measured
    by_offset: Vector = live(MEANS, "width")  # what a unit of its line's offset, and of its slope, adds to each mean
    by_slope: Vector = live(MEANS, "width")
    bias: Vector = live("width")  # the adopted level
    level: Vector = live("width")  # a running mean of the residual, not cut
    means: Vector = live(MEANS, "width")
    noise: Vector = learned("width")  # the residual's variance
    least: Vector = learned("width")  # the variance of a lasting miss that is no news
    bars: Vector = learned(CHARTS, "width")  # the standard deviations that page
    raised: Vector = learned("width")  # the share by which they are higher, since incidents keep ending by themselves
    sd: Vector = learned(CHARTS, "width")  # of each sensor given the others
    swing: Vector = learned(CHARTS, "width")  # and by itself
    effects: Table[Single] = learned(CHARTS, "width", "width")  # of each sensor's mean, on every sensor's miss
    covariance: Vector = learned(CHARTS, Triangle("width"))


@inlined
def _mean_of(chart: int) -> int:
    """The EWMA that a chart shows. The last three charts take the next slower one off it."""
    return chart if chart < MEANS - 1 else chart - MEANS + 2


@inlined
def loading_of(chart: int, variance: float, gains: Vector, noise: float, least: float) -> float:
    """A sensor's diagonal loading in a chart. `noise` is its residual's variance, and at least 1."""
    mean = _mean_of(chart)
    return (QUICK_LOADING if mean < MIDDLE else SLOW_LOADING) * variance + NOISE_LOADING * gains[mean] * noise + least


@inlined
def _given_others(work: Work, charts: Charts, chart: int, vector: Vector, misses: Vector) -> None:
    """Each sensor's miss of its mean given the others, in standard deviations."""
    width, stride = work.width, padded(work.width)
    effects = charts.effects + chart * width * stride
    for i in lanes(width):
        sums = spread(0.0) if charts.joint else vector[i] / (charts.sd + chart * stride)[i]
        for k in range(width if charts.joint else 0):
            sums += vector[k] * (effects + k * stride)[i]
        misses[i] = sums


@compiled
def _is_further(work: Work, charts: Charts, j: int) -> bool:
    """Whether a sensor whose incident has been firing for a while is now a band further off than it has been."""
    quick = work.means[QUICK * padded(work.width) + j] + charts.bias[j]
    return charts.fired[j] > SPANS[MIDDLE] and abs(quick) > charts.peak[j] + 1


@inlined
def _is_seen(charts: Charts, chart: int) -> bool:
    return charts.weight * charts.stride * charts.gains[_mean_of(chart)] >= 2 * SEEN


@compiled
def _suspect_furthest(work: Work, charts: Charts, strictness: float) -> float:
    """Hold the row against the sensor that is furthest past a bar. Returns how far that is, if this row shows it."""
    top, highest, lead, deciding, stride = 0.0, 1.0, -1, 0, padded(work.width)
    for chart in range(CHARTS):
        for j in range(work.width if _is_seen(charts, chart) else 0):
            at = chart * stride + j
            statistic = work.statistics[at]
            ratio = abs(statistic) / (charts.bars[at] * (strictness + charts.raised[j])) if work.doubt[j] > 1 else 0.0
            # A slow chart stays high after a fault has ended, which is no alarm.
            top = max(top, ratio * (statistic * work.statistics[j] > abs(statistic)))
            if work.firing[j]:
                ratio *= chart == STEP and charts.joint != 0 and _is_further(work, charts, j)
            if ratio > highest:
                lead, deciding, highest = j, chart, ratio
    if lead >= 0:
        work.chart = deciding
        gain = work.needed / (1 + RECORDS_A_UNIT * max(work.needed - 1, 0.0))
        suspect(work, lead, gain, work.statistics[deciding * stride + lead], BY_CHARTS)
    return top


@compiled
def score(work: Work, charts: Charts) -> float:
    """Chart `work.standard`. Returns how far off the furthest sensor is, where 1 pages, or 0 if none is that far."""
    width, stride = work.width, padded(work.width)
    for mean in range(MEANS):
        before, now = charts.means + mean * stride, work.means + mean * stride
        for i in lanes(width):
            z = clipped(work.standard[i] - charts.bias[i], CLIPS[mean])
            now[i] = before[i] + charts.gains[mean] * where(z == z, z - before[i], 0.0)
    for chart in range(CHARTS):
        vector, own = work.charts + chart * stride, work.means + _mean_of(chart) * stride
        for i in lanes(width):
            vector[i] = own[i] - (1.0 if chart >= MEANS - 1 else 0.0) * (own + stride)[i]
    for chart in range(CHARTS):
        _given_others(work, charts, chart, work.charts + chart * stride, work.statistics + chart * stride)
    strictness = (1 + work.stricter / DEFAULT_THRESHOLD) * sqrt(sqrt(work.needed))
    strictness *= 1 + min((YOUNG / charts.weight) ** 2, MOST_YOUTH)
    inside = True
    for i in lanes(width):
        furthest = spread(0.0)
        for chart in range(CHARTS):
            if _is_seen(charts, chart):
                ratio = abs((work.statistics + chart * stride)[i]) / (charts.bars + chart * stride)[i]
                furthest = where(ratio > furthest, ratio, furthest)
        work.doubt[i] = where(work.standard[i] == work.standard[i], furthest / (strictness + charts.raised[i]), 0.0)
        inside &= every(work.doubt[i] <= 1)
    return 0.0 if inside else _suspect_furthest(work, charts, strictness)


@compiled
def blame(work: Work, charts: Charts, band: Vector) -> None:
    """Each charted sensor's miss in this row given the others, and its strength in the chart where it is greatest."""
    stride = padded(work.width)
    vector, misses = work.charts + CHARTS * stride, work.statistics + CHARTS * stride
    for i in lanes(work.width):
        z = work.standard[i] - charts.bias[i]
        vector[i] = where(z == z, z, 0.0)
    _given_others(work, charts, 0, vector, misses)
    for j in range(work.width):
        work.strength[j] = 0.0
        if charts.charted[j]:
            unit = band[j] * work.scale[j] / work.unit[j]
            work.miss[j], work.alone[j] = misses[j] * charts.sd[j] * unit, vector[j] * unit
            work.alone_sd[j] = sqrt(charts.noise[j]) * unit
            for chart in range(CHARTS):
                work.strength[j] = max(work.strength[j], abs(work.statistics[chart * stride + j]))


@compiled
def is_calm(work: Work, charts: Charts, j: int, sign: float, home: float, gradual: bool) -> bool:
    """Whether the sensor is no longer off toward `sign`, from the level `home`."""
    at = (MIDDLE + gradual) * padded(work.width) + j
    return sign * (work.statistics[at] + (charts.bias[j] - home) / charts.sd[at]) < CALM


@compiled
def note_fault(charts: Charts, j: int, load: float, band: float, gain: float) -> None:
    """This row shows the sensor's fault. `load` is the size of the reading that was expected."""
    charts.fault_load[j] += gain * (load - charts.fault_load[j])
    charts.fault_band[j] += gain * (band - charts.fault_band[j])


@compiled
def could_show(charts: Charts, j: int, load: float, band: float) -> bool:
    """A loss does not show in a calm, nor a bias where the band is wide."""
    return min(load, charts.fault_load[j]) * charts.fault_band[j] >= SHOWING * charts.fault_load[j] * band


@compiled
def is_returning(work: Work, charts: Charts, j: int, home: float) -> bool:
    """Whether the sensor is nearer to the level `home` than its adopted level is."""
    mean = _mean_of(work.chart)
    now = charts.bias[j] + work.means[(mean if mean >= MIDDLE else 0) * padded(work.width) + j]
    return abs(now - home) < abs(charts.bias[j] - home)


@compiled
def is_alike(work: Work, charts: Charts, j: int, home: float) -> bool:
    """Whether this row's miss is the adopted fault still: on its side, and less than twice as far as it has been.

    A fault is seldom the same number of bands at every load.
    """
    adopted = charts.bias[j] - home
    miss = work.standard[j] - home if adopted > 0 else home - work.standard[j]
    return 0 < miss < 2 * max(abs(adopted), charts.peak[j] - abs(home))


@compiled
def is_gradual(work: Work) -> bool:
    return _mean_of(work.chart) > MIDDLE


@compiled
def restart(work: Work, charts: Charts, j: int, bias: float) -> None:
    """Expect this level of the sensor, and forget its recent departure."""
    stride = padded(work.width)
    slowest = charts.means[(MEANS - 1) * stride + j] if bias == charts.bias[j] == 0 else 0.0
    bound = CALM * charts.sd[(MIDDLE + 1) * stride + j]
    for mean in range(MEANS):
        charts.means[mean * stride + j] = min(max(slowest, -bound), bound)
    charts.bias[j] = bias


@compiled
def accept(work: Work, charts: Charts, j: int) -> None:
    """The sensor has a new level, which rests on a few records and so is a little off."""
    restart(work, charts, j, 0.0)
    charts.raised[j] = max(charts.raised[j], 2 * RAISE)
    for mean in range(MEANS):
        charts.by_offset[mean * padded(work.width) + j] = charts.by_slope[mean * padded(work.width) + j] = 0.0


@compiled
def follow_line(work: Work, charts: Charts, j: int, place: float, band: float, offset: float, slope: float) -> None:
    """An accepted sensor's line has moved at this row. Measure the misses that the means hold from the new one."""
    for mean in range(MEANS):
        at, gain = mean * padded(work.width) + j, charts.gains[mean]
        charts.by_offset[at] += gain * (1 / band - charts.by_offset[at])
        charts.by_slope[at] += gain * (place / band - charts.by_slope[at])
        charts.means[at] -= offset * charts.by_offset[at] + slope * charts.by_slope[at]


@compiled
def raise_bars(charts: Charts, j: int, age: int) -> None:
    """The sensor's incident has ended by itself, after this many records."""
    if age < BRIEF * charts.stride:
        charts.raised[j] = min(charts.raised[j] + RAISE, MOST_RAISED)


@compiled
def _regress(work: Work, charts: Charts, covariance: Vector, j: int, row: Vector, variance: float) -> float:
    """Fill in each sensor's effect on the miss of sensor j, and return what the others leave of its `variance`.

    With P the precision of the sensors that are not left out, one of them misses by (Pz)ⱼ / Pⱼⱼ. One that is left out
    misses by zⱼ − cᵀPz, where c is its covariance with those.
    """
    width, stride, inverse = work.width, padded(work.width), work.solver
    column, precision, parts = work.solving, work.solving + stride, work.solving + 2 * stride
    clear(column, width)
    for k in range(width):
        column[k] = -entry(covariance, j, k) if charts.left_out[j] else 1.0 * (k == j)
    multiply(inverse, column, width, parts)
    multiply_back(inverse, precision, parts, width, row)
    if charts.left_out[j]:
        variance, row[j] = variance - dot(row, column, width), 1.0
    elif row[j] > 0:
        variance = 1 / row[j]
        rescale(row, variance, width)
    return variance


@compiled
def _fit_chart(work: Work, charts: Charts, chart: int) -> None:
    width, stride = work.width, padded(work.width)
    loading, row = work.solving, work.solving + 3 * stride
    covariance, sd = charts.covariance + chart * triangle_size(width), charts.sd + chart * stride
    for j in range(width):
        sd[j] = loading_of(chart, entry(covariance, j, j), charts.gains, max(charts.noise[j], 1.0), charts.least[j])
        loading[j] = sd[j] if charts.charted[j] and not charts.left_out[j] else UNUSED
    if charts.joint:
        factor(covariance, width, loading, work.solver, work.solving + stride, work.solving + 2 * stride)
    for j in range(width):
        variance = entry(covariance, j, j) + sd[j]
        if charts.joint:
            variance = _regress(work, charts, covariance, j, row, variance)
        sd[j] = sqrt(variance)
        charts.swing[chart * stride + j] = sqrt(entry(covariance, j, j) + variance / 10)
        for k in range(width if charts.joint else 0):
            charts.effects[(chart * width + k) * stride + j] = row[k] / sd[j] if charts.charted[j] else 0.0


@compiled
def refresh(work: Work, charts: Charts) -> None:
    for j in range(work.width):
        charts.left_out[j] = work.firing[j]
    for chart in range(CHARTS):
        _fit_chart(work, charts, chart)
    charts.due = REFRESH_EVERY


@compiled
def advance(work: Work, charts: Charts) -> None:
    """Keep the means. The slowest is the sensor's normal, and so does not follow a fault."""
    stride = padded(work.width)
    copy(charts.means, work.means, (MEANS - 1) * stride)
    for i in lanes(work.width):
        slowest, z, firing = charts.means + (MEANS - 1) * stride, work.standard[i], work.firing[i]
        slowest[i] = where(firing == 0, (work.means + (MEANS - 1) * stride)[i], slowest[i])
        charts.level[i] += charts.gains[MIDDLE] * where(z == z, z - charts.level[i], 0.0)
        rise = abs((work.means + QUICK * stride)[i] + charts.bias[i]) - charts.peak[i]
        peak = charts.peak[i] + charts.gains[MIDDLE] * where(rise > 0, rise, 0.0) * firing
        charts.peak[i] = where(work.member[i] == 0, 0.0, peak)
        charts.fired[i] = (charts.fired[i] + 1) * firing


@compiled
def learn(work: Work, charts: Charts) -> None:
    width, stride, taught = work.width, padded(work.width), work.charts
    charts.weight = min(charts.weight + 1, MEMORY)
    doubt = 0.0
    for j in range(width):
        doubt = max(doubt, 0.0 if work.firing[j] else work.doubt[j])
    rate = 1 / max(1.0, 2 * doubt) ** 4 / charts.weight  # a fault below the bars must not raise the variance
    for i in lanes(width):
        z, healthy = clipped(work.standard[i] - charts.bias[i], CLIPS[QUICK]), work.firing[i] == 0
        charts.raised[i] *= 1 - 1 / RAISED_FOR
        charts.noise[i] += rate * where(healthy & (z == z), z * z - charts.noise[i], 0.0)
        for chart in range(CHARTS):
            own, swing = taught + chart * stride, charts.swing + chart * stride
            own[i] = clipped(own[i], where(healthy, NOTABLE, CALM) * swing[i])
    size = triangle_size(width)
    for chart in range(CHARTS if charts.joint else 0):
        add_outer(charts.covariance + chart * size, 1 - rate, rate, taught + chart * stride, width)
    for j in range(0 if charts.joint else width):
        variances = charts.covariance + (row_start(j) + j)
        for chart in range(CHARTS if work.standard[j] == work.standard[j] else 0):  # else its means stand still
            variances[chart * size] += rate * (taught[chart * stride + j] ** 2 - variances[chart * size])
    charts.due -= 1


@compiled
def is_stale(work: Work, charts: Charts) -> bool:
    stale = charts.due <= 0
    for j in range(work.width):
        stale |= charts.left_out[j] != work.firing[j]
    return stale
