"""Duties: steps that several sensors take together, again and again, such as a pump's backwash or a weekend's rest.

A duty is an offset from the machine's ordinary level. Once it has recurred, it is taken off the points while it lasts,
so that it raises nothing and a fault inside it is seen as any other.
"""

from math import sqrt

from detector.model.maths.long_run import MEMORY
from detector.model.maths.triangle import clear, copy, padded
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Count, Flag, Record, Single, Table, Vector, learned, live
from detector.model.runtime.simd import lanes, spread, total, where
from detector.model.stages.work import NOTABLE, Work

KEPT = 4
"""The duties that a model knows, those that were seen only once included."""
AWAY = 6.0
"""A row is away from the ordinary level if two sensors are this many standard deviations off."""
SHORTEST = 10
"""The least records in a duty, and the most on the way into and out of one that had no ramps."""
SHARE = 0.05
"""A step that takes less than this share of the time is a fault, however often it comes."""
ALIKE = 0.2
"""Two steps are the same if they differ by less than this share of their size, beyond the noise."""
ON_THE_WAY = 2.0
"""Standard deviations from both ends at which a row is on the way into or out of a duty."""
FOLLOW = 0.05
"""The gain of the ordinary level."""


class Duty(Record):
    length: Count  # the records that it last took
    ramps: Count  # those of them on the way in and out
    rows: Count  # the records that its offset rests on
    ended: int  # the model's count of records
    recurs: Flag


class Duties(Record):
    any_recurs: Flag
    current: Flag = live()  # the last row's duty plus one
    passing: Count = live()  # records on the way into or out of it, less the ordinary ones since
    away: Count = live()  # records in the step under way
    settled: Count = live()  # those of them at its offset
    votes: Count = live()  # by how many those outnumber the rest, in the majority vote
    real: Flag = live()  # an operator has called that step a fault
    duties: Table[Duty] = learned(KEPT)
    offsets: Table[Single] = learned(KEPT, "width")
    level: Vector = live("width")  # the machine's ordinary level
    before: Table[Single] = live("width")  # that level, when the evidence of a fault last began
    step: Table[Single] = live("width")  # the offset at which the step under way has spent most of its time


@inlined
def _precision(variance: float) -> float:
    """The floor gives a sensor that was constant a scale."""
    return 1 / (variance + 1e-6)


@compiled
def _compare(work: Work, duties: Duties, k: int, variances: Vector) -> tuple[float, float, float]:
    """The duty's size, and how far the row is along it and beside it, all in standard deviations."""
    offset, size, along, whole = duties.offsets + k * padded(work.width), 0.0, 0.0, 0.0
    for j in range(work.width):
        x, weight = work.point[j] - duties.level[j], _precision(variances[j])
        if x == x:
            size, along, whole = size + weight * offset[j] ** 2, along + weight * offset[j] * x, whole + weight * x * x
    along /= sqrt(size + 1e-300)
    return sqrt(size), along, sqrt(max(whole - along * along, 0.0))


@compiled
def score(work: Work, duties: Duties, variances: Vector) -> None:
    """Take the row's duty off its points. `variances` are the sensors' in the long run."""
    share, nearest = 0.0, 1e300
    for k in range(KEPT):
        known = duties.current == k + 1
        if duties.duties[k].recurs and (known or duties.away < SHORTEST):
            size, along, beside = _compare(work, duties, k, variances)
            noise, miss = sqrt(work.present) + NOTABLE, sqrt((size - along) ** 2 + beside**2)
            # A fault in one sensor also shortens the step, but takes the row off the line to the ordinary level.
            passing = ON_THE_WAY < along < size - ON_THE_WAY and beside < noise + ALIKE * min(along, size - along)
            passing &= duties.passing < SHORTEST + 2 * duties.duties[k].ramps
            inside = along > size / 2 and (known or miss < noise + ALIKE * size)
            if (passing or inside) and miss < nearest:
                work.duty, share, nearest = -k - 1 if passing else k + 1, along / size if passing else 1.0, miss
    if work.duty:
        offset = duties.offsets + (abs(work.duty) - 1) * padded(work.width)
        for i in lanes(work.width):
            work.residual[i] = work.point[i] - share * offset[i]
        work.point = work.residual


@compiled
def _remember(work: Work, duties: Duties, variances: Vector, records: int) -> None:
    """A step has ended. It is a duty if one like it ended not long before."""
    slot, match = 0, False
    for k in range(KEPT):
        offset, size, apart = duties.offsets + k * padded(work.width), 0.0, 0.0
        for j in range(work.width):
            size += _precision(variances[j]) * offset[j] ** 2
            apart += _precision(variances[j]) * (offset[j] - duties.step[j]) ** 2
        if size > 0 and sqrt(apart) < ALIKE * sqrt(size):
            slot, match = k, True
        elif not match and duties.duties[k].ended < duties.duties[slot].ended:
            slot = k
    duty = duties.duties[slot]
    duty.recurs = match and duties.away >= SHARE * (records - duty.ended)
    duty.length, duty.rows, duty.ended = duties.away, duties.settled, records
    duty.ramps = min(duties.away - duties.settled, duties.away >> 1)
    for j in range(work.width if duty.ramps >= SHORTEST else 0):  # a slow start has dragged the level along
        duties.step[j] += duties.level[j] - duties.before[j]
    copy(duties.offsets + slot * padded(work.width), duties.step, work.width)
    duties.any_recurs |= duty.recurs


@compiled
def _learn_duty(work: Work, duties: Duties, variances: Vector, records: int) -> None:
    duty, offset = duties.duties[work.duty - 1], duties.offsets + (work.duty - 1) * padded(work.width)
    far = 0
    for j in range(work.width):
        far += offset[j] ** 2 * _precision(variances[j]) > AWAY**2
    duty.recurs = far >= 2  # a young model can take the sensors' ordinary swings for steps
    duty.ended, duty.rows = records, min(duty.rows + 1, 1000)
    for j in range(work.width if work.calm and work.adapt and not work.open else 0):
        miss = work.point[j] - duties.level[j]
        offset[j] += miss / duty.rows if miss == miss else 0.0


@compiled
def _learn_step(work: Work, duties: Duties, variances: Vector) -> None:
    """A mean would count the ramps, so the offset is found by Boyer and Moore's majority vote."""
    size = apart = 0.0
    for j in range(work.width):
        miss, weight = work.point[j] - duties.level[j] - duties.step[j], _precision(variances[j])
        if miss == miss:
            size, apart = size + weight * duties.step[j] ** 2, apart + weight * miss * miss
    agrees = duties.votes == 0 or sqrt(apart) < sqrt(work.present) + NOTABLE + ALIKE * sqrt(size) / 2
    duties.settled = duties.settled * (duties.votes != 0) + agrees
    duties.away, duties.votes = duties.away + 1, duties.votes + (1 if agrees else -1)
    for j in range(work.width if agrees else 0):
        x = work.point[j] - duties.level[j]
        duties.step[j] += (x - duties.step[j]) / duties.settled if x == x else 0.0


@compiled
def _learn_closer(work: Work, duties: Duties, variances: Vector, records: int, away: bool) -> None:
    duties.passing = duties.passing + 1 if work.duty < 0 else max(duties.passing - (work.score < 1), 0)
    duties.current = abs(work.duty) if work.duty > 0 or duties.current else 0
    if work.duty > 0:
        _learn_duty(work, duties, variances, records)
    if away and not work.duty and duties.away < MEMORY:
        _learn_step(work, duties, variances)
    elif duties.away:
        if SHORTEST <= duties.away < MEMORY and not (duties.real or work.duty) and (work.adapt or work.warming):
            _remember(work, duties, variances, records)
        for j in range(work.width if duties.away >= MEMORY else 0):
            duties.level[j] += duties.step[j]
        duties.away, duties.votes, duties.real = 0, 0, False
        clear(duties.step, work.width)
    for k in range(KEPT if work.adapt else 0):
        duty = duties.duties[k]
        duty.recurs &= duty.length >= SHARE * (records - duty.ended) / 2


@inlined
def learn(work: Work, duties: Duties, variances: Vector, records: int) -> None:
    if work.calm and (work.gain > 0 or work.warming):
        copy(duties.before, duties.level, work.width)
    far = spread(0.0)
    for i in lanes(work.width):
        x = work.point[i] - duties.level[i]
        far += where(x * x > AWAY**2 * (variances[i] + 1e-6), 1.0, 0.0)
    away = total(far) >= 2
    if away or duties.away or duties.any_recurs:
        _learn_closer(work, duties, variances, records, away)
    for i in lanes(0 if away or work.duty else work.width):
        x = work.point[i] - duties.level[i]
        duties.level[i] += FOLLOW * where(x == x, x, 0.0)
