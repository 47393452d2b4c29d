"""A Gaussian seen through the sensors that are present, from the factor of the whole.

With precision matrix P, the absent sensors A are expected at δ_A = −P_AA⁻¹ (P δ)_A. Filled in so, the whole record
has the distance that the present sensors have under their marginal law. This costs O(|A|² d), and no new factor.
"""

from detector.model.jit import compiled
from detector.model.kernel.lanes import lanes
from detector.model.kernel.memory import Vector
from detector.model.kernel.triangle import (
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
from detector.model.kernel.work import Work


@compiled
def prepare(work: Work, inverse: Vector, weights: Vector, dims: int) -> None:
    """Factor P_AA, where P = Mᵀ diag(weights) M. The other functions here need it."""
    stride, weighted = padded(dims), work.spare
    for a in range(work.absent):
        column, j = work.columns + a * stride, work.gaps[a]
        clear(column, dims)
        for r in range(j, dims):
            column[r] = inverse[row_start(r) + j]
        for i in lanes(dims):
            weighted[i] = weights[i] * column[i]
        row = work.small + row_start(a)
        clear(row, a + 1)
        for b in range(a + 1):
            row[b] = dot(weighted, work.columns + b * stride, dims)
        work.loads[a] = 0.0
    factor(work.small, work.absent, work.loads, work.small_inverse, work.small_precision, work.small_slack)


@compiled
def fill(work: Work, weights: Vector, dims: int, delta: Vector, parts: Vector) -> None:
    """Move the absent entries of δ to where they are expected, and keep parts = M δ."""
    stride, count, weighted, pulls = padded(dims), work.absent, work.spare, work.other
    for i in lanes(dims):
        weighted[i] = weights[i] * parts[i]
    clear(pulls, count)
    for a in range(count):
        pulls[a] = -dot(weighted, work.columns + a * stride, dims)
    multiply(work.small_inverse, pulls, count, work.spare)
    multiply_back(work.small_inverse, work.small_precision, work.spare, count, pulls)
    for a in range(count):
        delta[work.gaps[a]] += pulls[a]
        add_scaled(parts, pulls[a], work.columns + a * stride, dims)


@compiled
def add_doubt(work: Work, scatter: Vector, scale: float) -> None:
    """scatter_AA += scale · P_AA⁻¹: the variance that filling in leaves out. Without it a dead sensor's would fade."""
    for a in range(work.absent):
        row = work.small_inverse + row_start(a)
        for b in range(a + 1):
            weight = scale * work.small_precision[a] * row[b]
            for c in range(b + 1):
                high, low = max(work.gaps[b], work.gaps[c]), min(work.gaps[b], work.gaps[c])
                scatter[row_start(high) + low] += weight * row[c]


@compiled
def diagonal(work: Work, inverse: Vector, weights: Vector, dims: int) -> None:
    """Fill in `work.diagonal`: for each present sensor, 1 / its variance given the other present ones."""
    weighted_squares(inverse, weights, dims, work.diagonal)
    for a in range(work.absent):
        clear(work.spare, dims)
        for b in range(a + 1):
            add_scaled(work.spare, work.small_inverse[row_start(a) + b], work.columns + b * padded(dims), dims)
        multiply_back(inverse, weights, work.spare, dims, work.other)
        for j in range(dims):
            work.diagonal[j] -= work.small_precision[a] * work.other[j] ** 2


@compiled
def regress(work: Work, inverse: Vector, weights: Vector, dims: int, lead: int, slopes: Vector) -> float:
    """Fill in one sensor's slopes on the other present ones, and return the variance that they leave."""
    unit, parts = work.diagonal, work.mixed
    clear(unit, dims)
    unit[lead] = 1.0
    multiply(inverse, unit, dims, parts)
    if work.absent:
        fill(work, weights, dims, unit, parts)
    multiply_back(inverse, weights, parts, dims, slopes)
    own = slopes[lead]
    rescale(slopes, -1 / own if own > 0 else 0.0, dims)
    slopes[lead] = 0.0
    return 1 / own if own > 0 else 1e-200
