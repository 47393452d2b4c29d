"""What the views remember."""

from detector.model.maths.long_run import LongRun
from detector.model.maths.triangle import padded, triangle_size
from detector.model.runtime.jit import inlined
from detector.model.runtime.records import Count, Flag, Record, Single, Table, Triangle, Vector, learned, live, stage

LEVEL, SHIFT = range(2)
HEAVY = 30.0
"""Data is heavy-tailed if the level's fitted tail has fewer degrees of freedom than this."""
FOLLOW = 0.2
"""The gain of the baseline of a sensor that only wanders."""


class Null(Record):
    """The null distribution of a view: distance² · to_f is scale · F(dof, tail)."""

    dof: float
    to_f: float
    tail: float
    scale: float
    root_mean: float  # the moments of the cube root of F, from which scale and tail are fitted
    root_variance: float


class Views(Record):
    weight: float  # records in the covariances
    based: float  # in the baseline
    null_weight: float  # and in the null distributions
    fresh: Count  # records that may be learned before the next factoring
    rough: Flag  # some dimension is no steady Gaussian, so a context may explain it
    last_distance: float = live()
    last_shift: float = live()
    dirt_rows: Count  # left out of the warm-up
    dirt_runs: Count
    in_dirt: Flag = live()
    nulls: Table[Null] = learned(2)
    mean: Vector = learned("dims")  # the baseline
    anchor: Vector = live("dims")  # the baseline when all was last calm
    shift: Vector = live("dims")
    last: Vector = live("dims")  # the latest point
    sd: Vector = learned("dims")  # of the level, with its diagonal loading
    precision: Vector = learned(2, "dims")
    inverse: Vector = learned(2, Triangle("dims"))
    covariance: Vector = learned(2, Triangle("dims"))
    fourth: Vector = learned(2, "dims")  # each view's fourth moments
    long_run: LongRun = stage(size="dims")
    gain: Table[Single] = learned("dims")  # of the baseline
    slow: Table[Single] = live("dims")  # a running mean of the level
    lag: Table[Single] = live("dims")  # a slower one
    wander: Table[Single] = learned("dims")  # its mean square
    step: Table[Single] = learned("dims")  # the smallest change seen, or 0 while the dimension is constant
    least: Table[Flag] = learned("dims")  # the least variance of the level: 1 where a context has set its scale


@inlined
def covariance_of(views: Views, view: int, dims: int) -> Vector:
    return views.covariance + view * triangle_size(dims)


@inlined
def inverse_of(views: Views, view: int, dims: int) -> Vector:
    return views.inverse + view * triangle_size(dims)


@inlined
def precision_of(views: Views, view: int, dims: int) -> Vector:
    return views.precision + view * padded(dims)


@inlined
def is_heavy(views: Views) -> bool:
    return views.nulls[LEVEL].tail < HEAVY
