"""The Mahalanobis distance under a covariance that the caller has."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from detector.api.values import numbers
from detector.errors import UsageError
from detector.model.rows import Floats

ASYMMETRY = 1e-8
"""The difference between a correlation and its mirror image that is put down to rounding."""


def mahalanobis(x: ArrayLike, y: ArrayLike, covariance: ArrayLike) -> Any:
    """√((x − y)ᵀ Σ⁻¹ (x − y)): how far apart two points are, in standard deviations along the line between them.

    Either point may be a stack of points, and the two broadcast. Two single points give a float.

    >>> round(mahalanobis([1, 1], [0, 0], covariance=[[5, 4], [4, 5]]), 4)
    0.4714
    >>> mahalanobis([[2, 0], [0, 2]], [0, 0], covariance=[[4, 0], [0, 1]])
    array([1., 2.])
    """
    whitening = _whitening(numbers(covariance, "covariance"))
    points = {"x": numbers(x, "x"), "y": numbers(y, "y")}
    for name, point in points.items():
        if point.shape[-1:] != whitening.shape[:1]:
            raise UsageError(f"{name} has shape {point.shape}, but the covariance has {len(whitening)} dimensions")
    return length(difference(*points.values()) @ whitening)


def difference(x: Floats, y: Floats) -> Floats:
    try:
        return x - y
    except ValueError:
        raise UsageError(f"stacks of shapes {x.shape} and {y.shape} cannot be paired") from None


def length(vectors: Floats) -> Any:
    """A float for one vector, an array for a stack."""
    lengths = np.linalg.norm(vectors, axis=-1)
    return lengths if vectors.ndim > 1 else float(lengths)


def _whitening(covariance: Floats) -> Floats:
    """W with W Wᵀ = Σ⁻¹. It is found from the correlations, so that units decades apart do not look singular."""
    if covariance.ndim != 2 or covariance.shape[0] != covariance.shape[1] or not covariance.size:
        raise UsageError(f"the covariance must be a square matrix, not of shape {covariance.shape}")
    if not np.isfinite(covariance).all():
        raise UsageError("the covariance has a value that is missing or infinite")
    variances = np.diag(covariance)
    if variances.min() <= 0:
        fault = "singular" if variances.min() == 0 else "not positive definite"
        raise UsageError(f"the covariance is {fault}: dimension {variances.argmin()} has variance {variances.min():g}")
    spread = np.sqrt(variances)
    correlation = covariance / spread / spread[:, None]
    if np.abs(correlation - correlation.T).max() > ASYMMETRY:
        raise UsageError("the covariance is not symmetric")
    sizes, axes = np.linalg.eigh(correlation)
    rounding = 4 * len(sizes) * np.finfo(float).eps * sizes[-1]
    if sizes[0] < -rounding:
        raise UsageError("the covariance is not positive definite: some direction has a negative variance")
    if sizes[0] <= rounding:
        raise UsageError("the covariance is singular: one dimension follows from the others")
    return axes / np.sqrt(sizes) / spread[:, None]
