"""The kernel's own special functions, against scipy's."""

import math

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

from detector.model.maths import distributions

SHARES = np.array([1e-12, 1e-6, 1e-3, 0.1, 0.3, 0.5])
"""Of each tail, at which the laws are compared."""


@numba.njit
def score_of(log_p):
    return distributions.score_of(log_p, math.exp(log_p))


@numba.njit
def normal_tail(z):
    return distributions.normal_tail(z)


@numba.njit
def any_of(log_p, tests):
    return distributions.any_of(log_p, tests)


@numba.njit
def chi2_tail(q, dof):
    log_p, p = distributions.chi2_chance(q, dof, math.lgamma(dof / 2))
    return distributions.log_of(log_p, p)


@numba.njit
def f_tails(f, above, below):
    return distributions.f_tails(f, above, below)


def quantiles(law):
    return np.concatenate([law.ppf(SHARES), law.isf(SHARES), law.isf([1e-15])])


def test_the_score_is_the_normal_quantile_long_after_p_underflows():
    log_p = -np.logspace(-15, 11, 2000)
    assert_allclose([score_of(x) for x in log_p], -special.ndtri_exp(log_p), rtol=1e-9, atol=1e-12)
    assert -9 < score_of(0.0) < -8


def test_the_normal_tail():
    z = np.concatenate([np.linspace(-8, 40, 200), np.logspace(2, 6, 9)])
    assert_allclose([normal_tail(x) for x in z], special.log_ndtr(-z), rtol=1e-10, atol=1e-15)


@pytest.mark.parametrize("tests", [1.0, 2.0, 20_000.0])
def test_the_best_of_several_tests_has_the_law_of_a_least_uniform(tests):
    log_p = -np.logspace(-3, 2.5, 50)
    expected = np.log(stats.beta.cdf(np.exp(log_p), 1, tests))
    assert_allclose([any_of(x, tests) for x in log_p], expected, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("dof", [1, 2, 3, 8, 9, 52, 127, 128, 1999, 2000])
def test_chi_squared(dof):
    q = np.append(quantiles(stats.chi2(dof)), stats.chi2.isf([1e-100, 1e-300], dof))
    assert_allclose([chi2_tail(x, dof) for x in q], stats.chi2.logsf(q, dof), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize("dof", [1, 8, 127])
@pytest.mark.parametrize("q", [3e3, 1e5, 1e9])
def test_chi_squared_after_p_underflows(q, dof):
    beyond = integrate.quad(lambda t: (1 + t / q) ** (dof / 2 - 1) * math.exp(-t / 2), 0, math.inf)[0]
    assert chi2_tail(q, dof) == pytest.approx(stats.chi2.logpdf(q, dof) + math.log(beyond), rel=1e-10)


@pytest.mark.parametrize("above", [1.0, 2.0, 8.0, 52.5, 2000.0])
@pytest.mark.parametrize("below", [3.0, 22.0, 448.0, 1e5, 1e7])
def test_both_tails_of_f(above, below):
    """By way of the beta law, since scipy before 1.17 loses the far tails of F itself."""
    low, high = stats.beta(above / 2, below / 2), stats.beta(below / 2, above / 2)
    x, y = low.ppf(SHARES), high.ppf(np.append(SHARES, 1e-15))
    f = np.concatenate([x / (1 - x), (1 - y) / y]) * below / above
    lower, upper = low.cdf(x), high.cdf(y)
    expected = np.r_[np.c_[np.log1p(-lower), np.log(lower)], np.c_[np.log(upper), np.log1p(-upper)]]
    assert_allclose([f_tails(each, above, below) for each in f], expected, rtol=1e-6, atol=1e-9)
