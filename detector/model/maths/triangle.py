"""Symmetric and lower-triangular matrices, stored by rows, in blocks of eight that are padded to whole lanes.

A scatter matrix S is factored as M S Mᵀ = D, with M unit lower-triangular and D diagonal. Row r of M turns a
deviation into the part of dimension r that the earlier dimensions do not explain, and D holds that part's scatter.
So the squared distance is Σ (M δ)ᵣ² / Dᵣ, and Dᵣ = 0 marks an exact relation.
"""

from math import inf

from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Table, Vector
from detector.model.runtime.simd import LANES, lanes, spread, total, totals

RELATION = 1e-11
"""A dimension with less than this share of its variance unexplained is an exact relation; the rest is rounding."""
BREACH = 1e-9
"""A record breaks a relation when its squared miss is this share of the variance: ten times the rounding allowed."""
WAITING = LANES
"""Records that are added to a large table together, since fetching it costs more than the sums."""
SHORT_ROW = 5 * LANES
"""Rows up to this length are updated eight at a time. Longer ones come from the cache sooner one after another."""
UNUSED = -1.0
"""In place of a diagonal loading, leaves the dimension out."""


@inlined
def padded(size: int) -> int:
    return (size + LANES - 1) & -LANES


@inlined
def row_start(row: int) -> int:
    block = row >> 3
    return LANES * (block + 1) * (4 * block + (row & 7))


@inlined
def triangle_size(rows: int) -> int:
    return row_start(padded(rows))


@inlined
def dot(a: Vector, b: Vector, size: int) -> float:
    sums = spread(0.0)
    for i in lanes(size):
        sums += a[i] * b[i]
    return total(sums)


@inlined
def add_scaled(target: Vector, scale: float, source: Vector | Table[int], size: int) -> None:
    for i in lanes(size):
        target[i] += scale * source[i]


@inlined
def rescale(target: Vector, scale: float, size: int) -> None:
    for i in lanes(size):
        target[i] *= scale


@inlined
def clear(target: Vector, size: int) -> None:
    for i in lanes(size):
        target[i] = 0.0


@inlined
def _add_rows(block: Vector, keep: float, scale: float, delta: Vector, first: int) -> None:
    length = first + LANES
    for i in lanes(length):
        scaled = scale * delta[i]
        for r in range(LANES):
            row = block + r * length
            row[i] = keep * row[i] + delta[first + r] * scaled


@inlined
def add_outer(scatter: Vector, keep: float, scale: float, delta: Vector, size: int) -> None:
    """scatter = keep · scatter + scale · δ δᵀ"""
    first = 0
    while first + LANES <= min(size, SHORT_ROW):
        _add_rows(scatter, keep, scale, delta, first)
        scatter, first = scatter + LANES * (first + LANES), first + LANES
    for r in range(first, size):
        own = delta[r]
        for i in lanes(r + 1):
            scatter[i] = keep * scatter[i] + own * (scale * delta[i])
        scatter = scatter + padded(r + 1)


@inlined
def add_waiting(target: Vector, keep: float, amounts: Vector, step: int, rows: Vector, stride: int, size: int) -> None:
    """target = keep · target + Σ amountᵣ · rowᵣ over WAITING records, whose amounts are `step` apart."""
    a, b, c, d = amounts[0], amounts[step], amounts[2 * step], amounts[3 * step]
    e, f, g, h = amounts[4 * step], amounts[5 * step], amounts[6 * step], amounts[7 * step]
    for i in lanes(size):
        sums = keep * target[i] + a * rows[i] + b * (rows + stride)[i]
        sums = sums + c * (rows + 2 * stride)[i] + d * (rows + 3 * stride)[i] + e * (rows + 4 * stride)[i]
        target[i] = sums + f * (rows + 5 * stride)[i] + g * (rows + 6 * stride)[i] + h * (rows + 7 * stride)[i]


@compiled
def isolate(scatter: Vector, j: int, size: int, own: float) -> None:
    """Give dimension j the scatter `own`, and no covariance with any other."""
    clear(scatter + row_start(j), j + 1)
    for r in range(j & -LANES, size):
        scatter[row_start(r) + j] = own if r == j else 0.0


@inlined
def _multiply_four(rows: Vector, delta: Vector, n: int) -> tuple[float, float, float, float]:
    """Eight rows' sums would not fit the registers of a processor with half as many lanes."""
    a = b = c = d = spread(0.0)
    for i in lanes(n):
        x = delta[i]
        a, b = a + rows[i] * x, b + (rows + n)[i] * x
        c, d = c + (rows + 2 * n)[i] * x, d + (rows + 3 * n)[i] * x
    return a, b, c, d


@inlined
def _multiply_block(rows: Vector, delta: Vector, n: int) -> float:
    """The products of δ with eight rows of length n, one in each lane."""
    (a, b, c, d), (e, f, g, h) = _multiply_four(rows, delta, n), _multiply_four(rows + 4 * n, delta, n)
    return totals((a, b, c, d, e, f, g, h))


@compiled
def factor(scatter: Vector, size: int, loading: Vector, inverse: Vector, precision: Vector, slack: Vector) -> int:
    """Factor scatter + diag(loading) into `inverse` (M) and `precision` (1/D), and return its rank.

    An exact relation has precision 0, and `slack` is the square of the largest miss that does not break it.
    """
    rank = 0
    for r in range(size):
        row, column = inverse + row_start(r), scatter + row_start(r)
        clear(row, r + 1)
        precision[r], slack[r] = 0.0, inf
        if loading[r] == UNUSED:
            continue
        left, earlier, whole = column[r] + loading[r], inverse, r & -LANES
        for first in range(0, whole, LANES):  # eight earlier rows at once, with the row's last lane as scratch space
            length, amounts = first + LANES, row + whole
            for i in lanes(LANES):
                parts = _multiply_block(earlier, column, length)
                amounts[i] = -parts * (precision + first)[i]
                left += total(amounts[i] * parts)
            add_waiting(row, 1.0, amounts, 1, earlier, length, length)
            earlier = earlier + LANES * length
        clear(row + whole, 1)
        for c in range(whole, r):
            if precision[c] > 0:
                shared = dot(earlier, column, c + 1)
                add_scaled(row, -shared * precision[c], earlier, c + 1)
                left -= shared * precision[c] * shared
            earlier = earlier + padded(c + 1)
        row[r] = 1.0
        magnitude = 0.0
        for c in range(r + 1):
            magnitude += row[c] * scatter[row_start(c) + c] * row[c]
        if left > RELATION * magnitude and 1 / left < inf:
            precision[r] = 1 / left
            rank += 1
        else:
            slack[r] = BREACH * magnitude
    return rank


@compiled
def multiply(inverse: Vector, delta: Vector, size: int, parts: Vector) -> None:
    """parts = M δ. The last rows come first, since an update of a wide M has left those in the nearest cache."""
    n = padded(size)
    while n > 0:
        for i in lanes(LANES):
            (parts + (n - LANES))[i] = _multiply_block(inverse + row_start(n - LANES), delta, n)
        n -= LANES


@compiled
def multiply_back(inverse: Vector, weights: Vector, parts: Vector, size: int, pull: Vector) -> None:
    """pull = Mᵀ diag(weights) parts. With the precisions as weights and parts = M δ, that is S⁻¹ δ."""
    clear(pull, size)
    for r in range(size):
        add_scaled(pull, weights[r] * parts[r], inverse, r + 1)
        inverse = inverse + padded(r + 1)


@inlined
def update_factor(
    inverse: Vector, precision: Vector, parts: Vector, scale: float, size: int, carry: Vector, gains: Vector
) -> None:
    """Make M and 1/D those of scatter + scale · δ δᵀ, given parts = M δ, in O(size²).

    This is Gill, Golub, Murray and Saunders's rank-one update (method C1), applied to the inverse of their factor.
    """
    level = 1 / scale
    for r in range(padded(size)):
        gains[r] = level
        level += parts[r] * precision[r] * parts[r]
    for i in lanes(size):
        before, pull = gains[i], parts[i] * precision[i]
        shrink = 1 / (before + pull * parts[i])
        precision[i], gains[i], carry[i] = precision[i] * before * shrink, pull * shrink, 0.0
    first = 0
    while first < size:
        length = first + LANES
        for i in lanes(length):
            carried = carry[i]
            for r in range(LANES):
                row = inverse + r * length
                row[i] = changed = row[i] - parts[first + r] * carried
                carried += gains[first + r] * changed
            carry[i] = carried
        inverse, first = inverse + LANES * length, length


@compiled
def weighted_squares(inverse: Vector, weights: Vector, size: int, diagonal: Vector) -> None:
    """The diagonal of Mᵀ diag(weights) M."""
    clear(diagonal, size)
    for r in range(size):
        for i in lanes(r + 1):
            diagonal[i] += weights[r] * inverse[i] * inverse[i]
        inverse = inverse + padded(r + 1)


@inlined
def entry(scatter: Vector, a: int, b: int) -> float:
    """An entry of a symmetric matrix."""
    return scatter[row_start(max(a, b)) + min(a, b)]


@inlined
def copy(target: Vector, source: Vector, size: int) -> None:
    for i in lanes(size):
        target[i] = source[i]
