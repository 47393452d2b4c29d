"""From a distance to a p-value, and from a p-value to a score.

Everything works on log p, so that a score keeps rising after p itself underflows. scipy's functions are the
reference in the tests; they have no log form for these tails, and importing them would double the start-up.
"""

from math import copysign, erfc, exp, expm1, lgamma, log, log1p, nan, pi, sqrt

from detector.model.runtime.jit import compiled, inlined

LOG_HALF = log(0.5)
LOG_ALMOST_ONE = -1e-16
"""p is at most this, so that a record exactly at the mean has a finite score, −8.2."""
PRECISION = 1e-15

# Wichura's rational approximations to the normal quantile (algorithm AS 241), highest power first.
# fmt: off
CENTRE = ((2509.0809287301227, 33430.57558358813, 67265.7709270087, 45921.95393154987, 13731.69376550946,
           1971.5909503065513, 133.14166789178438, 3.3871328727963665),
          (5226.495278852854, 28729.085735721943, 39307.89580009271, 21213.794301586597, 5394.196021424751,
           687.1870074920579, 42.31333070160091, 1.0))
NEAR_TAIL = ((7.745450142783414e-4, 0.022723844989269184, 0.2417807251774506, 1.2704582524523684,
              3.6478483247632045, 5.769497221460691, 4.630337846156546, 1.4234371107496835),
             (1.0507500716444169e-9, 5.475938084995345e-4, 0.015198666563616457, 0.14810397642748008,
              0.6897673349851, 1.6763848301838038, 2.053191626637759, 1.0))
FAR_TAIL = ((2.0103343992922881e-7, 2.7115555687434876e-5, 0.0012426609473880784, 0.026532189526576124,
             0.29656057182850487, 1.7848265399172913, 5.463784911164114, 6.657904643501103),
            (2.0442631033899397e-15, 1.421511758316446e-7, 1.8463183175100548e-5, 7.868691311456133e-4,
             0.014875361290850615, 0.1369298809227358, 0.599832206555888, 1.0))
# fmt: on


@inlined
def _rational(terms: tuple[tuple[float, ...], tuple[float, ...]], x: float) -> float:
    above = below = 0.0
    for i in range(8):
        above = above * x + terms[0][i]
        below = below * x + terms[1][i]
    return above / below


@compiled
def _log_mills(z: float) -> float:
    """log(Φ(−z) / φ(z)) for z above 30, by its asymptotic series."""
    w = 1 / (z * z)
    return log((1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w)))) / z)


@inlined
def log_of(log_p: float, p: float) -> float:
    return log_p if log_p == log_p else log(p)


@compiled
def score_of(log_p: float, p: float) -> float:
    """−Φ⁻¹(p), given p in both forms. `log_p` may be NaN, for "not worked out", if p has all its digits."""
    q = 0.5 - p
    if abs(q) <= 0.425:
        return q * _rational(CENTRE, 0.180625 - q * q)
    log_p = log_of(log_p, p)
    r = sqrt(-log_p if q > 0 else -log(-expm1(min(log_p, LOG_ALMOST_ONE))))
    if r <= 5:
        return copysign(_rational(NEAR_TAIL, r - 1.6), q)
    if r <= 26:
        return copysign(_rational(FAR_TAIL, r - 5), q)
    z = sqrt(2.0) * r
    for _ in range(4):
        z = sqrt(2 * (_log_mills(z) - log_p) - log(2 * pi))
    return z


@compiled
def normal_tail(z: float) -> float:
    """log Φ(−z)."""
    if z > 30:
        return _log_mills(z) - (z * z + log(2 * pi)) / 2
    return log(erfc(z / sqrt(2.0)) / 2)


@compiled
def any_of(log_p: float, tests: float) -> float:
    """The log of 1 − (1 − p)^tests: the chance that the best of several tests is this surprising (Šidák)."""
    return log_p + log(tests) if log_p < -30 else log(-expm1(tests * log1p(-exp(log_p))))


@inlined
def any_normal(z: float) -> tuple[float, float]:
    """log p and p that the larger of two scores reaches z."""
    if z > 30:
        log_p = normal_tail(z) - LOG_HALF
        return log_p, exp(log_p)
    one = erfc(z * sqrt(0.5)) / 2
    return nan, one * (2 - one)


@inlined
def chi2_chance(q: float, dof: int, log_gamma: float) -> tuple[float, float]:
    """log p and p of χ² > q. Away from 0 and 1, a finite sum gives p with no logarithm."""
    x, k, series = q / 2, dof / 2 - 1, 1.0 if dof > 1 else 0.0
    if dof and x < 500:
        while k > 0.75:
            series, k = 1 + series * (x / k), k - 1
        p = exp(-x) * series
        if dof & 1:
            p = erfc(sqrt(x)) + p * 2 * sqrt(x / pi)
        if p < 0.999:
            return nan, p
    log_p = chi2_tail(q, dof, log_gamma)
    return log_p, exp(log_p)


@compiled
def chi2_tail(q: float, dof: int, log_gamma: float) -> float:
    """log P(χ² > q). `log_gamma` is lgamma(dof / 2), which the caller keeps."""
    a, x = dof / 2, q / 2
    if x <= 0 or dof == 0:
        return 0.0
    log_density = (a - 1) * log(x) - x - log_gamma
    if x < a and (log_density < -6 or x < 0.01):  # p is near 1, so only the lower tail's series has the digits
        term = series = x / a
        while term > PRECISION * series:
            a += 1
            term *= x / a
            series += term
        return log1p(-exp(log_density) * series)
    term, series, shrink = 1.0, 0.0, 1 / x  # the upper tail is a finite sum, and an odd dof leaves a normal tail
    while a >= 1:
        series += term
        a -= 1
        term *= a * shrink
    if a > 0:
        z = sqrt(q)
        series += term * (z * exp(_log_mills(z)) if z > 30 else erfc(sqrt(x)) * exp(x) * sqrt(pi * x))
    return log_density + log(series)


@compiled
def _beta_fraction(a: float, b: float, x: float) -> float:
    """The continued fraction of the incomplete beta function, by Lentz's method."""
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value = d
    for m in range(1, 10_000):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        d, c = 1 / (1 + even * d), 1 + even / c
        value *= c * d
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        d, c = 1 / (1 + odd * d), 1 + odd / c
        value *= c * d
        if not abs(c * d - 1) > 1e-12:
            break
    return value / a


@compiled
def f_tails(f: float, above: float, below: float) -> tuple[float, float]:
    """log P(F > f) and log P(F < f), exactly, for F(above, below)."""
    a, b = above / 2, below / 2
    odds = max(a * f / b, 1e-300)
    front = a * log(odds) - (a + b) * log1p(odds) + lgamma(a + b) - lgamma(a) - lgamma(b)
    if odds < (a + 1) / (b + 1):
        lower = front + log(_beta_fraction(a, b, odds / (1 + odds)))
        return log1p(-exp(lower)), lower
    upper = front + log(_beta_fraction(b, a, 1 / (1 + odds)))
    return upper, log1p(-exp(upper))


@compiled
def f_score(f: float, above: float, below: float) -> float:
    """The score of f under F(above, below), in closed form: the signed root deviance with the r* correction.

    Its p-value is within about a tenth of the exact one, which is enough for a law that is itself fitted.
    """
    f = 1.001 if abs(f - 1) < 1e-3 else max(f, 1e-9)  # the formula is 0/0 at 1
    pooled = above * f + below
    root = copysign(sqrt((above + below) * log(pooled / (above + below)) - above * log(f)), f - 1)
    wald = (f - 1) / pooled * sqrt(above * below * (above + below) / 2)
    return root + log(wald / root) / root
