"""What each sensor should be, given other sensors, their recent past and the clock, and how surely.

    f = (1, the columns, two EWMAs of them, the clock, hinges max(w·f − knot, 0))
    expected = slopes · f           by ridge regression from running moments
    band = 1.25 band_slopes · f     a second regression, of |miss|; 1.25 turns that into a standard deviation

A model has up to two contexts. The columns of its *drivers* are the inputs, if any. Those of its *peers* are the
sensors themselves, each of which is explained without the features that are made from it. `engine/founding.py`
chooses the features and makes the first fit.
"""

from math import cos, pi, sin, sqrt

from detector.model.maths.triangle import (
    UNUSED,
    WAITING,
    add_waiting,
    clear,
    dot,
    factor,
    multiply,
    multiply_back,
    padded,
    rescale,
    row_start,
    weighted_squares,
)
from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Count, Flag, Record, Single, Small, Table, Triangle, Vector, learned, live
from detector.model.runtime.simd import lanes, root, spread, total, where
from detector.model.stages.work import DOUBTFUL, Forecast, Work

LAGS = (0.3, 0.05)
"""The gains of the columns' EWMAs. Temperatures lag behind the load."""
RIDGE = 1e-4
"""As a share of the weight."""
MEMORY = 6000.0
"""The records that the moments rest on."""
HUBER = 3.0
"""A miss is cut to this many bands before it is learned."""
GUESSED = 0.25
"""The weight of a record in which a sensor's expected value stands in for its reading. At full weight, a wrong guess
in new conditions would soon look well founded. A record of nothing but guesses is not learned."""
LEAST_BAND = 0.25
"""No band is narrower than this share of the sensor's mean band."""
USUAL_LEVERAGE = 3.0
"""Past this many times the mean leverage, the conditions are new, and the band widens with its root."""
EXTRAPOLATING, REACHING = 0.7, 0.01
"""For each standard deviation that a column is outside its range, the band grows by that share of the sensor's own.
The range follows with this gain."""
WIDENING = 0.1
"""The gain with which a sensor's own range follows it, where it was expected to go."""
UNTOLD, AT_THE_END = 6.0, 0.2
"""The band is that many times as wide while a column tells nothing, as a peer may within this of its range's end."""
STALE = 20
"""The most records for which an input that is back tells nothing, since its EWMAs are out of date."""
FURTHEST = 8.0
"""A column is cut to this many standard deviations, so that a wild reading does not linger in its EWMAs."""
JUMP, LONGEST_GLITCH = 3.0, 500
"""An input's glitch begins with a step of that many standard deviations. After this many records it is believed."""
STEADY = 12
"""A peer with an adopted fault is used again, less its offset, once that has held for this many records."""
SOLVE_EVERY = 96
"""Learned records between solutions. A multiple of WAITING."""
WAVES, DAYS, HOURS = 4, 7, 24
"""The clock's features: two harmonics of the day, then a flag for each weekday, then one for each hour."""


class Source(Record):
    """One column."""

    sensor: Count
    frequency: float  # for an angle, the column is sin(frequency · value + phase)
    phase: float
    centre: float
    unit: float
    low: float  # the range in which it is well known
    high: float
    last: float = live()
    quick: float = live()
    slow: float = live()
    offset: float = live()  # of a peer with an incident: its fault, which is taken off its value
    recent: float = live()  # a quick mean of its miss
    steady: Count = live()  # the records since that last left the offset, which is their mean
    absent: Count = live()  # records without a value; an input's are counted off as it has values again


class Hinge(Record):
    """max(a·f[i] + b·f[j] + c·f[k] − knot, 0), or an EWMA of that"""

    i: Small
    j: Small
    k: Small
    a: float
    b: float
    c: float
    knot: float
    keep: float  # the share of its last value that lingers
    last: float = live()


class Context(Record):
    size: Count  # of the features, or 0 with no context
    columns: Count
    linear: Count  # the features before the hinges
    days: Count  # DAYS or 0
    hours: Count  # HOURS or 0
    timed: Flag
    leaves_own: Flag
    stride: Count  # one record in this many is learned
    skipped: Count = live()
    glitch: Count = live()  # the records for which an input's glitch has lasted
    weight: float
    due: Count  # learned records before the next solution
    turn: Count  # the sensor to solve for next
    sources: Table[Source] = learned("sources")
    hinges: Table[Hinge] = learned("features")
    made_of: Table[Small] = learned("features", 3)  # the sensors that each feature is made from, or −1
    explained: Table[Flag] = learned("width")
    main: Table[Small] = learned("width", 2)  # the sensors that most explain each, or −1
    kin: Table[Small] = learned("sources", "width")  # 1 where a column is one of those, or the sensor moves with it
    floor: Vector = learned("width")  # where the sensor rests, and where it saturates; else infinite
    ceiling: Vector = learned("width")
    lowest: Vector = learned("width")  # the range of its healthy values
    highest: Vector = learned("width")
    swing: Vector = learned("width")  # the sensor's standard deviation
    least_band: Vector = learned("width")  # for the steps of a coarse sensor
    band_trust: Vector = learned("width")  # the share of the band's regression that is used, beside its mean
    slopes: Vector = learned("width", "features")
    band_slopes: Vector = learned("width", "features")
    moment: Vector = learned("width", "features")  # Σ f · value
    band_moment: Vector = learned("width", "features")  # Σ f · |miss|
    gram: Vector = learned(Triangle("features"))  # Σ f fᵀ
    inverse: Vector = learned(Triangle("features"))  # the factor behind the leverage
    precision: Vector = learned("features")
    diagonal: Table[Single] = learned("features")
    waiting: Vector = learned(WAITING, "features")  # records that the sums lack, each times the root of its weight
    waiting_values: Vector = learned("width", WAITING)
    waiting_misses: Vector = learned("width", WAITING)


@compiled
def set_hour(work: Work, hour: float) -> None:
    work.hour, work.sine, work.cosine = hour, sin(2 * pi * hour / 24), cos(2 * pi * hour / 24)


@compiled
def _add_clock(work: Work, context: Context, clock: Vector) -> None:
    for f in range(WAVES + context.days + context.hours):
        clock[f] = 0.0
    if work.hour == work.hour:
        s, c, day = work.sine, work.cosine, int(work.hour / 24)
        clock[0], clock[1], clock[2], clock[3] = s, c, 2 * s * c, c * c - s * s
        if context.days:
            clock[WAVES + day] = 1.0
        if context.hours:
            clock[WAVES + context.days + int(work.hour) - 24 * day] = 1.0


@compiled
def mean_miss(context: Context, j: int) -> float:
    return context.band_moment[j * padded(context.size)] / context.weight


@compiled
def has_column(context: Context, j: int) -> bool:
    found = False
    for c in range(context.columns):
        found |= context.sources[c].sensor == j
    return found


@compiled
def _is_known(work: Work, context: Context, j: int) -> bool:
    """A peer that is frozen or at fault would have the others blamed, so its expected value stands in for it."""
    frozen = work.long_run != 0 and work.frozen[j] != 0
    faulty = work.firing[j] and (context.explained[j] or context.leaves_own)
    return work.value[j] == work.value[j] and not (frozen or faulty)


@compiled
def _within_reach(context: Context, j: int, expected: float, value: float) -> float:
    """A curve runs on where a machine levels off, so a sensor is not expected further out than it has been, or is."""
    expected = min(expected, value if value > context.highest[j] else context.highest[j])
    expected = max(expected, value if value < context.lowest[j] else context.lowest[j])
    return min(max(expected, context.floor[j]), context.ceiling[j])


@compiled
def _make_features(work: Work, context: Context, forecast: Forecast, guessed: bool) -> None:
    f, count = forecast.features, context.columns
    clear(f, context.size)
    f[0] = 1.0
    slow_gain = LAGS[1] / context.stride
    for c in range(count):
        source = context.sources[c]
        j, x = source.sensor, source.last
        known = _is_known(work, context, j)
        value = work.value[j] - (source.offset if work.member[j] else 0.0)
        if guessed and work.member[j] and context.explained[j] and forecast.whole:  # its fault may have changed
            near = abs(value - forecast.expected[j]) < HUBER * 1.25 * mean_miss(context, j)
            known &= near and source.steady >= STEADY
        if known or (guessed and context.explained[j]):
            x = value if known else forecast.expected[j]
            x = sin(source.frequency * x + source.phase) if source.frequency else x
            x = min(max((x - source.centre) / source.unit, -FURTHEST), FURTHEST)
        f[1 + c] = x
        f[1 + count + c] = source.quick + LAGS[0] * (x - source.quick)
        f[1 + 2 * count + c] = source.slow + slow_gain * (x - source.slow)
    if context.timed:
        _add_clock(work, context, f + (1 + 3 * count))
    hinges, size, slopes = context.hinges, context.size, context.slopes
    for h in range(context.linear, size):
        hinge = hinges[h]
        now = max(hinge.a * f[hinge.i] + hinge.b * f[hinge.j] + hinge.c * f[hinge.k] - hinge.knot, 0.0)
        f[h] = now + hinge.keep * (hinge.last - now)
    for j in range(work.width):
        if context.explained[j]:
            forecast.free[j] = free = dot(slopes + j * padded(size), f, size)
            forecast.expected[j] = _within_reach(context, j, free, work.value[j])


@compiled
def _reach(context: Context) -> int:
    """The features behind the leverage. For peers they are the columns alone, so that one can be left out.

    The clock alone brings no new conditions, so it has only the constant.
    """
    return 1 + context.columns if context.leaves_own or not context.columns else context.size


@compiled
def _tells(work: Work, context: Context, j: int) -> bool:
    """Whether a peer has a reading of its own, and is neither at rest nor saturated."""
    margin = 1e-5 * context.swing[j]
    return _is_known(work, context, j) and context.floor[j] + margin < work.value[j] < context.ceiling[j] - margin


@compiled
def keep_floor(context: Context, j: int, offset: float, stretch: float, value: float, repeated: bool) -> None:
    """The sensor's values are now less `offset`, over `stretch`. It rests at the same reading until it is seen lower.

    A value below its range may be wild, and so counts only once it is repeated.
    """
    if context.size and context.explained[j]:
        floor = (context.floor[j] - offset) / stretch
        context.floor[j] = min(floor, value) if repeated or value >= context.lowest[j] else floor


@compiled
def _allow_for_columns(work: Work, context: Context, forecast: Forecast) -> None:
    """Widen a band, if a column that explains its sensor is outside its range, or tells nothing."""
    stride, f, count = padded(work.width), forecast.features, context.columns
    beyond, untold, outside = work.widening, work.widening + stride, work.widening + 2 * stride
    for i in lanes(work.width):
        beyond[i], untold[i], outside[i] = -FURTHEST, 0.0, 0.0
    for c in range(count):
        source, x, quick = context.sources[c], f[1 + c], f[1 + count + c]
        far = max(max(x, quick) - source.high, source.low - min(x, quick))
        if context.leaves_own:
            silent = not _tells(work, context, source.sensor)
        elif _is_known(work, context, source.sensor):
            silent = source.absent > 0
        else:  # the input may be anywhere by now, and so may its sensors
            silent, far = True, max(far, 1 / EXTRAPOLATING)
        if not source.low <= x <= source.high:
            outside[source.sensor] = 1.0
        for i in lanes(work.width if silent or far > -AT_THE_END else 0):
            kin = (context.kin + c * stride)[i]
            beyond[i] = where((kin > 0) & (far > beyond[i]), far, beyond[i])
            untold[i] += kin * (1.0 if silent else 0.0)
    for i in lanes(work.width):
        # A peer at the end of its range may be levelling off, as power does in a calm, while this sensor goes on.
        levelling = (outside[i] > 0) & (beyond[i] > -AT_THE_END)
        added = EXTRAPOLATING * context.swing[i] * where(beyond[i] > 0, beyond[i], 0.0)
        band = root(forecast.band[i] * forecast.band[i] + added * added)
        forecast.band[i] = band * where(levelling | (untold[i] > 0), UNTOLD, 1.0)


@compiled
def score(work: Work, context: Context, forecast: Forecast) -> None:
    """Fill in the forecast's features, and each explained sensor's expected value and band."""
    size, reach, stale, forecast.whole = context.size, _reach(context), 0, True
    for c in range(context.columns):
        source = context.sources[c]
        known = _is_known(work, context, source.sensor)
        forecast.whole &= known
        if not (known or context.explained[source.sensor]):
            stale = max(stale, source.absent + 1)
    for turn in range(1 + (context.leaves_own != 0 and (work.open != 0 or not forecast.whole))):
        _make_features(work, context, forecast, turn > 0)
    parts, pull, squares = work.solving, work.solving + padded(size), spread(0.0)
    multiply(context.inverse, forecast.features, reach, parts)
    for i in lanes(reach):
        squares += parts[i] * context.precision[i] * parts[i]
    usual = reach / context.weight
    forecast.leverage = total(squares) / usual * (1 + stale) ** 2
    leverages = work.widening
    for i in lanes(work.width):
        leverages[i] = forecast.leverage
    if context.leaves_own:
        multiply_back(context.inverse, context.precision, parts, reach, pull)
        for c in range(context.columns):
            leverages[context.sources[c].sensor] -= pull[1 + c] ** 2 / (context.diagonal[1 + c] * usual)
    for j in range(work.width):
        band = 0.0
        if context.explained[j]:
            forecast.usual_miss[j] = miss = dot(context.band_slopes + j * padded(size), forecast.features, size)
            band = 1.25 * max(miss, LEAST_BAND * mean_miss(context, j) + context.least_band[j])
        forecast.plain_band[j] = band
    for i in lanes(work.width):
        unusual = leverages[i] * (1 / USUAL_LEVERAGE)
        forecast.band[i] = forecast.plain_band[i] * root(where(unusual > 1, unusual, 1.0))
    if context.columns:
        _allow_for_columns(work, context, forecast)


@compiled
def _time_glitch(work: Work, context: Context, forecast: Forecast) -> None:
    """A glitch begins when an input jumps out of its range and leaves a sensor behind. It lasts until the return."""
    outside = jumped = behind = False
    for c in range(0 if context.leaves_own else context.columns):
        source, x = context.sources[c], forecast.features[1 + c]
        if not source.low <= x <= source.high:
            outside, jumped = True, jumped or abs(x - source.last) > JUMP
    for j in range(work.width if jumped else 0):
        if context.explained[j] and not work.member[j]:
            behind |= abs(work.value[j] - forecast.free[j]) > context.swing[j] + HUBER * forecast.plain_band[j]
    context.glitch = min(context.glitch + 1, LONGEST_GLITCH + 1) if behind or (outside and context.glitch) else 0


@compiled
def is_glitch(context: Context) -> bool:
    """Such a record would bend the slopes far more than others do, so it is neither learned nor sampled."""
    return 0 < context.glitch <= LONGEST_GLITCH


@compiled
def advance(work: Work, context: Context, forecast: Forecast) -> None:
    """Keep the columns' EWMAs, and the offsets of peers at fault."""
    f, count = forecast.features, context.columns
    _time_glitch(work, context, forecast)
    for h in range(context.linear, 0 if context.leaves_own else context.size):
        context.hinges[h].last = f[h]
    for c in range(count):
        source = context.sources[c]
        source.last, source.quick, source.slow = f[1 + c], f[1 + count + c], f[1 + 2 * count + c]
        j = source.sensor
        stale = 0 if context.leaves_own else max(min(source.absent, STALE) - 1, 0)
        source.absent = stale if _is_known(work, context, j) else min(source.absent + 1, 1000)
        if not (work.member[j] and context.explained[j]):
            source.offset, source.recent, source.steady = 0.0, 0.0, 0
        elif work.value[j] == work.value[j] and (forecast.whole or work.firing[j]):
            miss = work.value[j] - forecast.expected[j]
            source.recent += 2 / STEADY * (miss - source.recent)
            moved = abs(source.recent - source.offset) > forecast.band[j]
            source.steady = 1 if moved else min(source.steady + 1, int(MEMORY))
            source.offset += (miss - source.offset) / source.steady


@compiled
def _load(context: Context, loading: Vector, left_out: int) -> None:
    for f in range(context.size):
        made_of = context.made_of + 3 * f
        own = left_out >= 0 and left_out in (made_of[0], made_of[1], made_of[2])
        loading[f] = UNUSED if own else RIDGE * context.weight if f else 1e-9


@compiled
def _solve(work: Work, context: Context) -> None:
    """Peers need a factor for each sensor, so they take turns."""
    size, stride, reach, peers = context.size, padded(context.size), _reach(context), context.leaves_own != 0
    loading, parts, inverse, weights = work.solving, work.solving + stride, context.inverse, context.precision
    _load(context, loading, -1)
    factor(context.gram, reach, loading, inverse, weights, parts)
    weighted_squares(inverse, weights, reach * peers, parts)
    for f in range(reach * peers):
        context.diagonal[f] = parts[f]
    context.turn = (context.turn + 1) % work.width
    if reach < size:
        inverse, weights = work.solver, work.solving + 2 * stride
        _load(context, loading, context.turn if peers else -1)
        factor(context.gram, size, loading, inverse, weights, parts)
    for j in range(work.width):
        if context.explained[j] and (j == context.turn or not peers):
            for band in range(2):
                multiply(inverse, (context.band_moment if band else context.moment) + j * stride, size, parts)
                slopes = (context.band_slopes if band else context.slopes) + j * stride
                multiply_back(inverse, weights, parts, size, slopes)
            rescale(context.band_slopes + j * stride, context.band_trust[j], size)
            context.band_slopes[j * stride] += (1 - context.band_trust[j]) * mean_miss(context, j)
    context.due = SOLVE_EVERY


@compiled
def _add_waiting(work: Work, context: Context) -> None:
    size, stride, rows, keep = context.size, padded(context.size), context.waiting, 1 - WAITING / MEMORY
    for r in range(size):
        add_waiting(context.gram + row_start(r), keep, rows + r, stride, rows, stride, r + 1)
    for j in range(work.width):
        if context.explained[j]:
            values, misses = context.waiting_values + j * WAITING, context.waiting_misses + j * WAITING
            add_waiting(context.moment + j * stride, keep, values, 1, rows, stride, size)
            add_waiting(context.band_moment + j * stride, keep, misses, 1, rows, stride, size)
    context.weight = context.gram[0]


@compiled
def _teaches(work: Work, context: Context, bias: Vector, j: int) -> bool:
    """A fault that builds up slowly must not be learned before it pages.

    Under a large bias, any error in the band would count as a miss, and so would feed on itself.
    """
    return _is_known(work, context, j) and work.doubt[j] < DOUBTFUL and abs(bias[j]) < HUBER


@compiled
def _without_fault(context: Context, j: int, value: float, fault: float) -> float:
    """The value less its adopted fault, as far as that leaves it in the sensor's range.

    Nothing further out is ever expected, so the rest would stay a miss, widen the band, and with that grow itself.
    """
    return min(max(value - fault, min(value, context.lowest[j])), max(value, context.highest[j]))


@compiled
def learn(work: Work, context: Context, forecast: Forecast, bias: Vector) -> None:
    """`bias` is each sensor's adopted level, in plain bands. The old normal stays known without it."""
    context.skipped = context.skipped + 1 if context.skipped + 1 < context.stride else 0
    explained, teaching, teaches = 0, 0.0, work.widening
    for j in range(0 if context.skipped else work.width):
        teaches[j] = context.explained[j] != 0 and _teaches(work, context, bias, j)
        explained, teaching = explained + context.explained[j], teaching + teaches[j]
    if not teaching or is_glitch(context):
        return
    size, f, context.due = context.size, forecast.features, context.due - 1
    share = min(1.0, HUBER**2 * USUAL_LEVERAGE / forecast.leverage) * (1.0 if teaching == explained else GUESSED)
    place, weight, bands = context.due % WAITING, sqrt(share), forecast.band
    for i in lanes(size):
        (context.waiting + place * padded(size))[i] = weight * f[i]
    for c in range(context.columns):
        source = context.sources[c]
        source.low += REACHING * min(f[1 + c] - source.low, 0.0)
        source.high += REACHING * max(f[1 + c] - source.high, 0.0)
        if source.absent and not context.leaves_own:  # a miss that a stale input explains must not bend the slopes
            bands = forecast.plain_band
    for j in range(work.width):
        if context.explained[j]:
            band, expected, at = bands[j], forecast.expected[j], j * WAITING + place
            healthy = _without_fault(context, j, work.value[j], bias[j] * forecast.plain_band[j])
            miss = min(max(healthy - expected, -HUBER * band), HUBER * band)
            known = teaches[j] != 0
            if known:
                context.lowest[j] += WIDENING * min(expected - context.lowest[j], 0.0)
                context.highest[j] += WIDENING * max(expected - context.highest[j], 0.0)
            if not context.floor[j] < expected < context.ceiling[j]:  # there the regression is free
                expected = forecast.free[j]
            context.waiting_values[at] = weight * (expected + (miss if known else 0.0))
            context.waiting_misses[at] = weight * (abs(miss) if known else forecast.usual_miss[j])
    if not place:
        _add_waiting(work, context)
    if not context.due:
        _solve(work, context)
