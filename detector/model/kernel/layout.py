"""All that the kernel remembers of a key, field by field.

These records are the saved form too. Changing one needs a new version in `state/format.py`, and a migration.
A *sensor* is a field of the user's records. A *dimension* is an axis of the Gaussian: a sensor, or with a
projection a mixture of them all. A sensor's *value* is (reading − centre) / scale.
"""

from detector.model.kernel.memory import Count, Flag, Record, Single, Small, Table, Vector

INCIDENTS = 6
"""The anomalies and drifts that one model can have open at once."""
FREE, FIRING, ADOPTED, RESOLVED, SUPERSEDED = range(5)


class Sensor(Record):
    name: int  # a hash; the text stays in Python
    trial_mean: float  # moments of its own, while it joins the model or takes a new normal
    trial_scatter: float
    held_until: int
    since: float  # when its own evidence began to add up
    evidence: Single  # of a fault of its own, while another is loud
    least_rise: Single  # the smallest departures that may page, from the operator's rules
    least_fall: Single
    absent: Count  # records since the last reading
    longest_absence: Count
    trial: Small  # readings in the trial so far
    changes: Flag  # how often it has left its centre, counted until its scale is settled
    active: Flag  # it is in the model
    plain: Flag  # nothing below applies, so a reading needs no further look
    held: Flag
    accepting: Flag
    missing: Flag  # a `missing` incident is open
    stuck: Flag  # and a `stuck` one
    steady: Flag  # neither it nor any other sensor trended in the warm-up
    beyond: Flag  # looks in a row at which it had drifted
    owners: Flag  # a bit for each open anomaly that the sensor is part of


class Incident(Record):
    """An open anomaly, with the relation that its first sensor obeyed before. Learning does not touch it."""

    intercept: float
    spread: float  # of the sensor about that relation, when healthy
    away: Single  # the fault's usual squared miss, in spreads
    back: Single  # the evidence of a return
    lead: Count
    age: Count  # in records
    quiet: Count  # records since it last caused an alarm
    status: Flag
    kind: Flag


class Residual(Record):
    """A sensor's moments beside the projection."""

    mean: float
    scatter: float
    noise: float  # the variance that the projection does not explain


class Habit(Record):
    """The recent mean and variance of a statistic whose law is not known."""

    count: float
    mean: float
    variance: float


class View(Record):
    """The law of a view's distance in `sensors`: distance² · to_f is scale · F(dof, tail)."""

    dof: float
    to_f: float
    tail: float
    scale: float
    root_mean: float  # the moments of the cube root of F, from which scale and tail are fitted
    root_variance: float


class Model(Record):
    """One key in one operating mode. Its tables follow it in the same block of memory."""

    mode: int  # a hash
    signature: int  # a hash of the sensors' names, in order
    following: int  # the address of the key's next model, or 0
    width: Count  # sensors
    dims: Count
    projected: Flag
    plain: Flag  # all its sensors are
    founding: Count  # records to keep aside before anything is learned, or 0 once that is done
    learned: int  # toward the warm-up
    warmup: int
    weight: float  # records in the moments
    fresh: Count  # records that may be learned before the next factoring
    rank: Count
    log_gamma: float
    prior: float  # the weight of the shrinkage
    restrained: Flag  # records in a row that were too far off to learn whole
    evidence: float
    since: float  # when the evidence began to add up, in seconds
    spreading: Count  # calm records still needed before a further fault counts as another one
    open: Flag  # a bit for each open anomaly
    based: float  # records in the baseline of `sensors`, whose fields these are
    law_weight: float
    last_distance: float
    last_shift: float
    loud: Flag  # a bit for each incident whose evidence has not run out
    unadopted: Flag  # and for those of them that are not adopted
    any_stuck: Flag
    wide_weight: float  # records in the moments beside a projection, whose fields these are
    wide_due: float  # the weight at which the slopes are next fitted
    wide_dof: float
    waiting_count: Flag

    centre: Vector
    scale: Vector
    mean: Vector  # in `sensors`, the baseline
    precision: Vector
    slack: Vector
    inverse: Vector
    scatter: Vector  # in `sensors`, a covariance for each view; so too the factor above
    shift: Vector
    smooth: Vector  # a running mean of the value
    anchor: Vector  # the baseline when all was last calm
    usual: Vector  # the long-run mean and variance of the value, which never learn an open incident
    variance: Vector
    jitter: Vector  # the long-run variance about `smooth`
    fourth: Vector  # each view's fourth moments
    last: Vector  # the latest value
    sd: Vector  # of the level, loads included
    gain: Table[Single]  # of the baseline
    slow: Table[Single]  # a running mean of the level
    lag: Table[Single]  # a slower one
    wander: Table[Single]  # its mean square
    step: Table[Single]  # the smallest change seen, or 0 while the sensor is constant
    run: Table[Single]  # equal readings so far
    longest_run: Table[Single]
    liveliness: Table[Single]  # the share of readings that were changes
    views: Table[View]
    reference: Vector  # `usual` and its sd, as they were about half the history ago
    reference_sd: Table[Single]
    sensors: Table[Sensor]
    habits: Table[Habit]
    by_name: Table[Count]  # sensors' places, sorted by name
    incidents: Table[Incident]
    relations: Vector  # for each incident, its first sensor's slope on each dimension
    homes: Vector  # for each incident, the baselines before it
    residuals: Table[Residual]
    mixing: Table[Small]  # the projection, a row for each sensor
    slopes: Table[Single]
    cross: Vector  # the scatter between each sensor and the projected vector
    waiting: Vector  # the sensors' deviations in the latest records, which `cross` does not have yet
    waiting_mixed: Vector  # the same records' projected deviations
    wide_mean: Vector
    wide_scatter: Vector
    early: Vector  # the founding records. It comes last, and is cut off afterwards


class Key(Record):
    """What a key has apart from its models. Times are nanoseconds, and lengths of time are seconds."""

    model: int  # the address of the first, or 0
    current: int  # the mode last used
    rows: int
    offset: int  # of the latest record
    time: int
    held_until: int
    heard: float  # the stream's clock at the latest record
    period: float
    longest_gap: float
    patience: float  # the silence that raises `no_data`
    score: float
    gaps: Small  # measured so far, up to the number needed
    open: Count  # incidents other than `no_data`
    alive: Flag
    held: Flag
    silent: Flag  # a `no_data` incident is open
    overdue: Flag  # for Python to act on
    changed: Flag  # since the last snapshot
    state: Flag  # of the latest record
