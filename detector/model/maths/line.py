"""The line `offset + slope · expected` through an accepted sensor's misses, by recursive least squares.

A machine that gives a fifth less misses by more at full load than at rest, so an offset alone would page again.
"""

from math import sqrt

from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Record

LIKELY_SLOPE, LEAST_SLOPE = 0.1, -0.9
"""The slope's prior standard deviation, which is narrow since neighbouring misses are alike, and its bound in one
step, which keeps the sensor's scale above 0."""


class Line(Record):
    """Sums that are weighted by 1 / band². They hold only the misses that no solution has yet taken up."""

    weight: float
    expected: float
    squares: float
    miss: float
    products: float


@compiled
def begin(line: Line) -> None:
    line.weight = line.expected = line.squares = line.miss = line.products = 0.0


@compiled
def add(line: Line, expected: float, miss: float, band: float) -> None:
    weight = 1 / band**2
    line.weight += weight
    line.expected += weight * expected
    line.squares += weight * expected**2
    line.miss += weight * miss
    line.products += weight * expected * miss


@compiled
def _slope_precision(line: Line) -> float:
    return max(line.squares - line.expected**2 / line.weight, 0.0) + 1 / LIKELY_SLOPE**2


@compiled
def error(line: Line, expected: float, band: float) -> float:
    """The standard deviation of a miss at this expected value, with the line's own error."""
    return sqrt(band**2 + 1 / line.weight + (expected - line.expected / line.weight) ** 2 / _slope_precision(line))


@compiled
def solve(line: Line) -> tuple[float, float]:
    """The offset and the slope that take up the misses."""
    slope = max((line.products - line.expected * line.miss / line.weight) / _slope_precision(line), LEAST_SLOPE)
    offset = (line.miss - slope * line.expected) / line.weight
    line.miss = line.products = 0.0
    return offset, slope
