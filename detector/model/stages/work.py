"""What one call of the kernel is given, uses and leaves behind. The stages pass a row to one another through it.

A *sensor* is a field of the user's records. Its *value* is (reading − centre) / scale, and its *point* is what is left
of that once its context and any duty are taken off. A *dimension* is an axis of the Gaussian: a sensor's point or,
with a projection, a mixture of them all.
"""

from math import nan

from detector.model.maths.marginal import Absent
from detector.model.rows import NO_TIME
from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Count, Flag, Record, Single, Small, Table, Triangle, Vector, cache, stage

SCORED, WARMING, HELD, OFF, REJECTED = range(5)
"""`results.RowState`."""

ANOMALY, DRIFT, STUCK, MISSING, NO_DATA, JOINED, LEFT, CLOCK, SHRUNK = range(9)
"""What a note is about: the kinds of incident, in the order of `results.KINDS`, then four notices."""

SILENT, FIRING, ESCALATED, ADOPTED, RESOLVED, SUPERSEDED = range(6)
"""What a note says of an incident."""

NEW_SENSORS, SCALED, NOTES, OVERDUE, CITATIONS_FULL, REVIEW, GAP, DUE = (1 << bit for bit in range(8))
"""Why the kernel returned before the end of the batch. Python does what is needed and calls it again."""

NO_VALUES, TOO_LARGE, TOO_MANY_KEYS, LATE = range(1, 5)
"""Why it rejected a row."""

NOBODY, ALARMS, EVERY_ROW = range(3)
"""The rows for which sensors are cited."""

BY_GAUSSIAN, BY_CHARTS, BY_HISTORY, BY_RANGE, BY_SPIKE = range(5)
"""The stage that finds a sensor at fault. The last two are the history's other tests."""

MOST_BLAMED = 5
"""Sensors named for one alarm or incident."""
BLAMED_ROOM = 1024
"""Citations that the kernel gathers before Python must take them."""
CAP = 1e6
"""The highest score and distance, and what breaking an exact relation gets."""
DEFAULT_THRESHOLD = 3.1
"""About the score of the default `alpha`."""
NOTABLE = 3.0
"""Standard deviations from its expected value at which a sensor is no longer ordinary."""
DOUBTFUL = 0.75
"""The share of a chart's bar from which its sensor is in doubt."""
FADING = -0.125
"""What a row adds to the evidence against a sensor that no stage suspects."""
CONTEXT = -1.0
"""In place of a citation's share: the sensor is named because it explains what was expected."""


class Column(Record):
    """A name in a batch's layout, with the operator's rule for its readings."""

    name: int
    low: float
    high: float
    sentinels: Vector
    sentinel_count: int


class Layout(Record):
    columns: Table[Column]
    width: int
    signature: int
    plain: int  # no column has a range or sentinels


class Citation(Record):
    """A sensor to blame, in its own units."""

    row: int
    sensor: int  # its place in the key's sensors
    observed: float
    expected: float
    share: float


class Note(Record):
    """A step in an incident, for Python to put in words."""

    kind: int
    status: int
    which: int  # the incident's slot for an anomaly or a drift, else its first sensor
    first: int  # of its citations
    count: int


class Seen(Record):
    """The row in hand, in one of the two views."""

    squared: float
    chi2: float  # the same, on the scale of chi-squared
    dof: float
    score: float


class Suspicion(Record):
    """What a stage has against one sensor in this row."""

    gain: float  # the share of a page's evidence
    miss: float  # in the units of its point
    witness: int  # the stage


class Forecast(Record):
    """What a context says of the row in hand."""

    features: Vector = cache("features")
    expected: Vector = cache("width")
    free: Vector = cache("width")  # the regression's value, before it is kept within the sensor's reach
    usual_miss: Vector = cache("width")  # that of the band's regression
    band: Vector = cache("width")
    plain_band: Vector = cache("width")  # before it is widened for unusual conditions
    whole: Flag  # every column has a value that can be trusted
    leverage: float  # as a multiple of the usual


class Batch(Record):
    """The columns of `Rows` and of `Verdicts`."""

    row: int
    count: int
    peek: int  # score the rows, and change nothing
    blame: int
    expecting: int
    slot_step: int  # 0 where the column holds one value for all rows, else 1
    time_step: int
    zone_step: int
    mode_step: int
    off_step: int
    layouts: Table[Layout]
    layout: Table[int]
    start: Table[int]
    values: Vector
    offset: Table[int]
    slot: Table[int]
    time: Table[int]
    zone: Table[int]  # the seconds by which local time is ahead
    mode: Table[int]
    off: Table[Flag]
    state: Table[Flag]
    refusal: Table[Flag]
    score: Vector
    distance: Vector
    p_value: Vector
    alarm: Table[Flag]
    expected: Vector


class Work(Record):
    # The profile's parts, as in `profiles.Parts`.
    series: Flag
    exact: Flag
    ordered: Flag

    # The other settings.
    alpha: float
    threshold: float  # the score of alpha
    stricter: float  # how far that is above the default's, so that a lower alpha also pages less
    lower_tail: Flag
    adapt: Flag
    needed: float  # multiplies the evidence that pages
    min_duration: float

    # For Python.
    blamed: Table[Citation] = cache(BLAMED_ROOM)
    blamed_count: int
    notes: Table[Note] = cache("notes")
    note_count: int
    cited: Table[Citation] = cache("notes", MOST_BLAMED)
    cited_count: int

    # The next row's model, as far as it is still to be prefetched.
    ahead: int
    ahead_end: int

    # The row in hand. These tables point at scratch space or into the model.
    width: int
    dims: int
    projected: Flag
    time: int
    reached: int  # a time that its key has surely come to; set only for a row that is not plain
    now: float  # its time in seconds, or with no times the key's count of rows
    hour: float  # of the local week, from Monday; NaN with no time
    sine: float  # of that hour, as an angle that turns once a day
    cosine: float
    warming: Flag
    switched: Flag  # the key's last row was in another mode
    unseen: float  # records that this model has missed since its last: in a gap, off, held or in another mode
    present: int  # sensors with a value
    absent: Absent = stage()  # sensors in the model without one
    given: Vector  # by column, as it came
    reading: Vector  # by sensor; NaN where there is none
    scale: Vector
    point: Vector
    unit: Vector  # of each point, in the sensor's own units
    vector: Vector  # by dimension
    member: Table[Small]  # by sensor: its incident's slot plus one, or 0
    firing: Table[Small]  # by sensor: whether that incident is firing
    calm: Flag  # the key has no evidence of a fault
    open: Flag  # it has an incident
    loud: Flag  # an incident accounts for the evidence

    # Its verdict.
    log_p: float  # NaN where p_value says it all
    p_value: float
    score: float
    squared: float  # the distance², in the view that decided
    witness: int  # the stage that gave the score
    suspicious: Flag  # `suspicions` has been filled in
    suspicions: Table[Suspicion] = cache("width")
    strength: Vector = cache("width")  # how far each sensor is from its expected value, in standard deviations
    miss: Vector = cache("width")  # the same, in the units of its point
    alone: Vector = cache("width")  # its miss without regard to the other sensors
    alone_sd: Vector = cache("width")
    guess: Vector = cache("width")  # an absent sensor's expected point

    # What a stage's `score` leaves for its `learn`.
    dof: int
    broken: Flag  # an exact relation
    worst: float  # the score of the largest residual beside the projection
    broad: float  # the log of their mean square
    seen: Table[Seen] = cache(2)
    deciding: int  # the view with the higher score
    top: float  # its score, before the other is allowed for
    share: float  # of the row's departure that the running means take
    fading: Flag  # the MEWMA is dying down
    echo: Flag  # and is only what is left of a fault that has ended
    first_change: Flag  # of a sensor that was constant
    duty: int  # the one that the row is in, plus one; negative on the way to it
    long_run: Flag  # some sensor has repeated its reading for unusually long
    gain: float  # what the row adds to the evidence
    chart: int  # the one behind the suspicion
    baseline: Vector = cache("dims")
    shift: Vector = cache("dims")
    delta: Vector = cache("dims")
    mixed: Vector = cache("dims")
    wide_delta: Vector = cache("dims")
    drivers: Forecast = stage()
    peers: Forecast = stage()
    standard: Vector = cache("width")  # the standardised residuals that the charts are given
    doubt: Vector = cache("width")  # how far off each is there, where 1 pages
    means: Vector = cache(8, "charted")
    charts: Vector = cache(8, "charted")
    statistics: Vector = cache(8, "charted")

    # Scratch space.
    cleaned: Vector = cache("width")
    placed: Vector = cache("width")
    column: Table[Count] = cache("width")  # each sensor's place in the row, or −1
    value: Vector = cache("width")
    scales: Vector = cache("width")
    residual: Vector = cache("width")
    units: Vector = cache("width")
    frozen: Table[Flag] = cache("width")  # filled in only with a `long_run`
    paged: Table[Flag] = cache("width")  # likewise: the sensor is in an incident, and not an excused one
    kept: Vector = cache("width")
    sorted: Vector = cache("width")
    nobody: Table[Small] = cache("width")  # all 0, as is the next
    zeros: Table[Single] = cache("width")
    parts: Vector = cache("dims")
    pull: Vector = cache("dims")
    weights: Vector = cache("dims")
    loading: Vector = cache("dims")
    spare: Vector = cache("dims")
    other: Vector = cache("dims")
    widening: Vector = cache(3, "width")
    solving: Vector = cache(4, "features")
    solver: Vector = cache(Triangle("features"))


@inlined
def is_held(held: int, start: int, until: int, time: int) -> bool:
    return held != 0 and time >= start and (until == NO_TIME or time < until)


@compiled
def note(work: Work, kind: int, status: int, which: int) -> None:
    added = work.notes[work.note_count]
    added.kind, added.status, added.which, added.first, added.count = kind, status, which, work.cited_count, 0
    work.note_count += 1


@compiled
def cite(work: Work, sensor: int, observed: float, expected: float, share: float) -> None:
    """Name one sensor in the latest note."""
    added = work.cited[work.cited_count]
    added.sensor, added.observed, added.expected, added.share = sensor, observed, expected, share
    work.cited_count += 1
    work.notes[work.note_count - 1].count += 1


@compiled
def expected_reading(work: Work, j: int, miss: float) -> float:
    """What is left of 0 after rounding is 0."""
    expected = work.reading[j] - miss * work.unit[j]
    return 0.0 if abs(expected) < 1e-6 * abs(work.unit[j]) + 1e-12 * abs(work.reading[j]) else expected


@compiled
def suspect(work: Work, j: int, gain: float, miss: float, witness: int) -> None:
    """Hold this row against a sensor, unless another stage has more against it."""
    for k in range(0 if work.suspicious else work.width):
        work.suspicions[k].gain = FADING
    work.suspicious, suspicion = True, work.suspicions[j]
    if gain > suspicion.gain:
        suspicion.gain, suspicion.miss, suspicion.witness = gain, miss, witness


@compiled
def hide(work: Work, j: int) -> None:
    """Make a sensor absent, until `reveal`."""
    absent = work.absent
    work.kept[j], work.point[j], absent.index[absent.count] = work.point[j], nan, j
    absent.count, work.present = absent.count + 1, work.present - 1


@compiled
def reveal(work: Work, count: int) -> None:
    """Bring back the sensors that were hidden since `count` were absent."""
    absent = work.absent
    for a in range(count, absent.count):
        work.point[absent.index[a]] = work.kept[absent.index[a]]
    absent.count, work.present = count, work.present + absent.count - count
