"""The distance under a given covariance."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from detector import UsageError, mahalanobis
from tests import reference

rng = np.random.default_rng(0)
X, Y, Z = rng.normal(size=(3, 200, 5))
COVARIANCE = np.cov(rng.normal(size=(5, 5)) @ rng.normal(size=(5, 50)))


@pytest.mark.parametrize(
    ("point", "covariance", "expected"),
    [
        ([2, 0], [[4, 0], [0, 1]], 1),
        ([0, 2], [[4, 0], [0, 1]], 2),
        ([1, 1], [[5, 4], [4, 5]], 0.4714),
        ([1, -1], [[5, 4], [4, 5]], 1.4142),
    ],
)
def test_known_distances_from_the_origin(point, covariance, expected):
    distance = mahalanobis(point, [0, 0], covariance=covariance)
    assert type(distance) is float
    assert distance == pytest.approx(expected, abs=5e-5)


def test_the_identity_gives_euclid_and_a_diagonal_the_standardised_distance():
    spreads = np.array([1e-9, 0.1, 1, 30, 1e9])
    assert_allclose(mahalanobis(X, Y, np.eye(5)), np.linalg.norm(X - Y, axis=1))
    assert_allclose(mahalanobis(X, Y, np.diag(spreads**2)), np.linalg.norm((X - Y) / spreads, axis=1))


def test_stacks_broadcast_and_match_the_reference():
    expected = [[reference.distance(x, y, COVARIANCE) for y in Y[:3]] for x in X[:4]]
    assert_allclose(mahalanobis(X[:4, None], Y[:3], COVARIANCE), expected, rtol=1e-10)


def test_it_is_a_metric():
    apart = mahalanobis(X, Y, COVARIANCE)
    assert (apart > 0).all()
    assert (mahalanobis(X, X, COVARIANCE) == 0).all()
    assert_allclose(apart, mahalanobis(Y, X, COVARIANCE))
    assert (apart <= mahalanobis(X, Z, COVARIANCE) + mahalanobis(Z, Y, COVARIANCE)).all()


def test_an_invertible_change_of_units_changes_nothing():
    change = np.random.default_rng(1).normal(size=(5, 5)) * [1e-6, 1e-3, 1, 1e3, 1e6]
    shift = 7 * change[0]
    changed = mahalanobis(X @ change + shift, Y @ change + shift, change.T @ COVARIANCE @ change)
    assert_allclose(changed, mahalanobis(X, Y, COVARIANCE), rtol=1e-8)


@pytest.mark.parametrize(
    ("x", "y", "covariance", "message"),
    [
        ([1, 1], [0, 0], [[1, 2], [2, 4]], "singular"),
        ([1, 1], [0, 0], [[1, 0], [0, 0]], "singular: dimension 1"),
        ([1, 1, 1], [0, 0, 0], np.cov([X[:, 0], X[:, 1], X[:, 0] + X[:, 1]]), "singular"),
        ([1, 1], [0, 0], [[2, 1], [0, 2]], "not symmetric"),
        ([1, 1], [0, 0], [[1, 2], [2, 1]], "not positive definite"),
        ([1, 1], [0, 0], [[1, 0], [0, np.nan]], "missing or infinite"),
        ([1, 1], [0, 0], [1, 1], "square matrix"),
        ([1, 1, 1], [0, 0], np.eye(2), r"x has shape \(3,\), but the covariance has 2"),
        ([1, 1], 0, np.eye(2), r"y has shape \(\)"),
        (np.ones((3, 2)), np.ones((4, 2)), np.eye(2), "cannot be paired"),
        ([1, "1"], [0, 0], np.eye(2), r"x\[1\] is '1'"),
    ],
)
def test_a_wrong_argument_is_named(x, y, covariance, message):
    with pytest.raises(UsageError, match=message):
        mahalanobis(x, y, covariance)
