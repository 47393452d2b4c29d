"""What one call of the kernel is given, uses and leaves behind. None of it is saved, but for the stream's clock."""

from detector.model.jit import compiled
from detector.model.kernel.layout import Key, Model
from detector.model.kernel.memory import Count, Flag, Record, Table, Vector

TEXTBOOK, INDEPENDENT, SENSORS = range(3)

SCORED, WARMING, HELD, OFF, REJECTED = range(5)
"""`results.RowState`."""

ANOMALY, DRIFT, STUCK, MISSING, NO_DATA, JOINED, LEFT = range(7)
"""What a note is about: the kinds of incident, in the order of `results.KINDS`, then two notices."""

NEW_SENSORS, FOUNDED, NOTES, OVERDUE, CITATIONS_FULL = (1 << bit for bit in range(5))
"""Why the kernel returned before the end of the batch. Python does what is needed and calls it again."""

NO_VALUES, TOO_LARGE, TOO_MANY_KEYS = range(1, 4)
"""Why it rejected a row."""

NOBODY, ALARMS, EVERY_ROW = range(3)
"""The rows for which sensors are cited."""

MOST_BLAMED = 5
"""Sensors named for one alarm or incident."""
CAP = 1e6
"""The highest score and distance, and what breaking an exact relation gets."""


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
    sensor: int  # its place in the model
    observed: float
    expected: float
    share: float


class Note(Record):
    """A step in an incident, for Python to put in words."""

    kind: int
    status: int
    which: int  # the incident's slot for an anomaly, else the sensor
    first: int  # of its citations
    count: int


class Seen(Record):
    """The row in hand, in one view of `sensors`."""

    squared: float
    chi2: float  # the same, on the scale of chi-squared
    dof: float
    score: float


class Batch(Record):
    """The columns of `Rows` and of `Verdicts`."""

    row: int
    count: int
    peek: int  # leave the key and the stream alone; Python puts the model back
    blame: int
    slot_step: int  # 0 where the column holds one value for all rows, else 1
    time_step: int
    mode_step: int
    off_step: int
    layouts: Table[Layout]
    layout: Table[int]
    start: Table[int]
    values: Vector
    offset: Table[int]
    slot: Table[int]
    time: Table[int]
    mode: Table[int]
    off: Table[Flag]
    state: Table[Flag]
    refusal: Table[Flag]
    score: Vector
    distance: Vector
    p_value: Vector
    alarm: Table[Flag]


class Work(Record):
    # settings
    profile: Flag
    alpha: float
    threshold: float  # the score of alpha
    lower_tail: Flag
    needed: float  # multiplies the evidence that pages
    min_duration: float
    no_data_after: float  # NaN to learn it
    evict_after: float
    max_keys: int

    # the stream
    keys: Table[Key]
    slots: int
    alive: int
    rows: int
    clock: float
    watermark: float
    previous: float  # the last row's time
    clock_due: float  # no key is overdue before the clock or the watermark reaches these
    watermark_due: float

    # for Python
    blamed: Table[Citation]
    blamed_count: int
    notes: Table[Note]
    note_count: int
    cited: Table[Citation]
    cited_count: int

    # the next row's model, as far as it is still to be fetched
    ahead: int
    ahead_end: int

    # the row in hand
    model: Table[Model]
    time: int
    now: float  # its time in seconds, or with no times the key's count of rows
    present: int  # sensors with a value
    absent: int  # sensors in the model without one
    log_p: float  # NaN where p_value says it all
    p_value: float
    score: float
    squared: float  # the distance², in the view that decided
    dof: int
    broken: Flag  # an exact relation
    worst: float  # the score of the largest residual beside the projection
    broad: float  # the log of their mean square
    seen: Table[Seen]
    deciding: int  # the view with the higher score
    top: float  # its score, before the other is allowed for
    share: float  # of the row's level that the running means take
    fading: Flag  # the shift is dying down
    gaining: Flag  # the row added to the evidence
    first_change: Flag  # of a sensor that was constant
    reading: Vector  # by sensor; NaN where there is none
    point: Vector  # by dimension

    # scratch, by column or sensor
    cleaned: Vector
    placed: Vector
    value: Vector
    gaps: Table[Count]  # the absent sensors
    guess: Vector  # an absent sensor's expected value
    strength: Vector  # how far the sensor is from its expected value, in standard deviations
    miss: Vector  # the same, as a value
    alone: Vector  # its miss without regard to the other sensors
    alone_sd: Vector
    sorted: Vector

    # scratch, by dimension
    mixed: Vector
    wide_delta: Vector
    delta: Vector
    parts: Vector
    pull: Vector
    weights: Vector
    diagonal: Vector
    loads: Vector
    spare: Vector
    other: Vector
    small_precision: Vector
    small_slack: Vector

    # scratch, dimensions squared
    columns: Vector
    small: Vector
    small_inverse: Vector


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
def in_units(model: Model, j: int, value: float) -> float:
    return model.centre[j] + value * model.scale[j]


@compiled
def is_plain_textbook(work: Work, model: Model) -> bool:
    """Whether the model's moments must be exactly those of the complete rows."""
    return work.profile == TEXTBOOK and not model.projected
