"""A trail as the paths of a small SVG chart."""

from collections.abc import Sequence
from typing import NamedTuple

from detector.monitor.trails import Trail
from detector.monitor.wording import readings

SIZE = 100
"""The chart is drawn in a square of this side, which the page stretches."""


class Chart(NamedTuple):
    sensor: str
    observed: str
    expected: str
    low: str
    high: str


def draw(trail: Trail | None) -> Chart | None:
    """None if the sensor has given no reading."""
    if trail is None or all(point.observed is None for point in trail.points):
        return None
    points = trail.points
    values = [value for point in points for value in point[1:] if value is not None]
    low, high = min(values), max(values)
    times = [point.seconds for point in points]
    if times != sorted(times) or times[0] == times[-1]:
        times = list(range(len(points)))
    xs = [_scaled(each, times[0], times[-1]) for each in times]
    observed, expected = (_path(xs, [point[column] for point in points], low, high) for column in (1, 2))
    return Chart(trail.sensor, observed, expected, *readings(low, high))


def _scaled(value: float, low: float, high: float) -> float:
    """Halved first, so that the widest range of floats does not overflow."""
    width = high / 2 - low / 2
    return SIZE * ((value / 2 - low / 2) / width if width else 0.5)


def _path(xs: Sequence[float], values: Sequence[float | None], low: float, high: float) -> str:
    """A missing value breaks the line. Each piece starts with a step of no length, so that a lone point shows."""
    steps, is_joined = [], False
    for x, value in zip(xs, values, strict=True):
        if value is not None:
            place = f"{x:.1f} {SIZE - _scaled(value, low, high):.1f}"
            steps.append(f"L{place}" if is_joined else f"M{place}h0")
        is_joined = value is not None
    return "".join(steps)
