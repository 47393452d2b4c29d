"""A Gaussian seen through the sensors that are present, from the factor of the whole.

With precision matrix P, the absent sensors A are expected at δ_A = −P_AA⁻¹ (P δ)_A. Filled in so, the whole record
has the distance that the present sensors have under their marginal distribution. This costs O(|A|² d), and no
new factor.
"""

from detector.model.maths.triangle import (
    add_scaled,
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
from detector.model.runtime.records import Count, Record, Table, Triangle, Vector, cache
from detector.model.runtime.simd import lanes


class Absent(Record):
    """The dimensions that have no value, and the scratch space for leaving them out."""

    count: int
    index: Table[Count] = cache("width")
    diagonal: Vector = cache("dims")
    columns: Vector = cache("dims", "dims")
    small: Vector = cache(Triangle("dims"))
    small_inverse: Vector = cache(Triangle("dims"))
    small_precision: Vector = cache("dims")
    small_slack: Vector = cache("dims")
    loading: Vector = cache("dims")
    spare: Vector = cache("dims")
    other: Vector = cache("dims")
    parts: Vector = cache("dims")


@compiled
def prepare(absent: Absent, inverse: Vector, weights: Vector, dims: int) -> None:
    """Factor P_AA, where P = Mᵀ diag(weights) M. The other functions here need it."""
    stride, weighted = padded(dims), absent.spare
    for a in range(absent.count):
        column, j = absent.columns + a * stride, absent.index[a]
        clear(column, dims)
        for r in range(j, dims):
            column[r] = inverse[row_start(r) + j]
        for i in lanes(dims):
            weighted[i] = weights[i] * column[i]
        row = absent.small + row_start(a)
        clear(row, a + 1)
        for b in range(a + 1):
            row[b] = dot(weighted, absent.columns + b * stride, dims)
        absent.loading[a] = 0.0
    small = absent.small
    factor(small, absent.count, absent.loading, absent.small_inverse, absent.small_precision, absent.small_slack)


@compiled
def fill(absent: Absent, weights: Vector, dims: int, delta: Vector, parts: Vector) -> None:
    """Move the absent entries of δ to where they are expected, and keep parts = M δ."""
    stride, count, weighted, pulls = padded(dims), absent.count, absent.spare, absent.other
    for i in lanes(dims):
        weighted[i] = weights[i] * parts[i]
    clear(pulls, count)
    for a in range(count):
        pulls[a] = -dot(weighted, absent.columns + a * stride, dims)
    multiply(absent.small_inverse, pulls, count, absent.spare)
    multiply_back(absent.small_inverse, absent.small_precision, absent.spare, count, pulls)
    for a in range(count):
        delta[absent.index[a]] += pulls[a]
        add_scaled(parts, pulls[a], absent.columns + a * stride, dims)


@compiled
def add_uncertainty(absent: Absent, scatter: Vector, scale: float) -> None:
    """scatter_AA += scale · P_AA⁻¹: the variance that filling in leaves out. Without it a dead sensor's would fade."""
    for a in range(absent.count):
        row = absent.small_inverse + row_start(a)
        for b in range(a + 1):
            weight = scale * absent.small_precision[a] * row[b]
            for c in range(b + 1):
                high, low = max(absent.index[b], absent.index[c]), min(absent.index[b], absent.index[c])
                scatter[row_start(high) + low] += weight * row[c]


@compiled
def diagonal(absent: Absent, inverse: Vector, weights: Vector, dims: int) -> None:
    """Fill in `absent.diagonal`: for each present sensor, 1 / its variance given the other present ones."""
    weighted_squares(inverse, weights, dims, absent.diagonal)
    for a in range(absent.count):
        clear(absent.spare, dims)
        for b in range(a + 1):
            add_scaled(absent.spare, absent.small_inverse[row_start(a) + b], absent.columns + b * padded(dims), dims)
        multiply_back(inverse, weights, absent.spare, dims, absent.other)
        for j in range(dims):
            absent.diagonal[j] -= absent.small_precision[a] * absent.other[j] ** 2


@compiled
def regress(absent: Absent, inverse: Vector, weights: Vector, dims: int, lead: int, slopes: Vector) -> float:
    """Fill in one sensor's slopes on the other present ones, and return the variance that they leave."""
    unit, parts = absent.diagonal, absent.parts
    clear(unit, dims)
    unit[lead] = 1.0
    multiply(inverse, unit, dims, parts)
    if absent.count:
        fill(absent, weights, dims, unit, parts)
    multiply_back(inverse, weights, parts, dims, slopes)
    own = slopes[lead]
    rescale(slopes, -1 / own if own > 0 else 0.0, dims)
    slopes[lead] = 0.0
    return 1 / own if own > 0 else 1e-200
