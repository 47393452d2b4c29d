"""The method at its slowest and most obvious, to hold the product against. It imports nothing from the package."""

import numpy as np
from scipy import stats


def distance(x, y, covariance):
    difference = np.subtract(x, y)
    return np.sqrt(difference @ np.linalg.solve(covariance, difference))


def moments(history):
    return history.mean(0), np.atleast_2d(np.cov(history, rowvar=False))


def distance_from(history, record):
    """Over the sensors that the record has."""
    present = ~np.isnan(record)
    return distance(record[present], *moments(history[:, present]))


def distances(records, warmup):
    """Of each record after the warm-up, from all the earlier ones."""
    return np.array([distance_from(records[:i], records[i]) for i in range(warmup, len(records))])


def chi2_p(distance, dims):
    return stats.chi2.sf(distance**2, dims)


def f_law(distance, dims, count):
    """The upper and lower tail of a new Gaussian record's distance from `count` earlier ones."""
    f = count * (count - dims) / ((count**2 - 1) * dims) * distance**2
    return stats.f.sf(f, dims, count - dims), stats.f.cdf(f, dims, count - dims)


def blame(history, record):
    """(column, expected, share) for each present sensor, worst first, from its regression on the other present ones."""
    present, found = np.flatnonzero(~np.isnan(record)), []
    for j in present:
        others = present[present != j]
        inputs = np.column_stack([np.ones(len(history)), history[:, others]])
        slopes = np.linalg.lstsq(inputs, history[:, j])[0]
        expected = slopes @ [1, *record[others]]
        found.append((j, expected, (record[j] - expected) ** 2 / np.var(history[:, j] - inputs @ slopes)))
    total = sum(squared for _, _, squared in found)
    return sorted(((j, expected, squared / total) for j, expected, squared in found), key=lambda item: -item[2])


def johnson_lindenstrauss(points, epsilon):
    """Dimensions that keep every squared distance among the points within 1 ± ε (Dasgupta and Gupta, 2003)."""
    return int(np.ceil(4 * np.log(points) / (epsilon**2 / 2 - epsilon**3 / 3)))
