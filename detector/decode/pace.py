"""Tells a leap in a series' times from its usual steps. A leap is a gap, or a clock that is wrong."""

LEAP = 3
"""Usual steps."""


def is_leap(step: int, pace: int) -> bool:
    """`pace` is 0 until a step has been seen."""
    return step > LEAP * pace > 0


def next_pace(step: int, pace: int) -> int:
    """About the longest of the recent steps. One leap can only raise it a little."""
    return max(pace - pace // 10, min(step, LEAP * pace)) if pace else step
