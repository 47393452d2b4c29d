"""Seeded Gaussian records, and a comparison of the verdicts on them."""

import numpy as np

FIELDS = ("score", "distance", "p_value", "alarm")


def correlated(count, width, seed=0):
    """Sensors that share three factors, each with its own noise, mean and unit."""
    rng = np.random.default_rng(seed)
    loadings, means, units = rng.normal(size=(3, width)), rng.normal(0, 5, width), 10 ** rng.uniform(-1, 1, width)
    return (rng.normal(size=(count, 3)) @ loadings + 0.5 * rng.normal(size=(count, width)) + means) * units


def joined(parts):
    """The numbers of several verdicts as one array, a row for each field, and all their events."""
    numbers = [np.hstack([np.array(getattr(part, field), float) for part in parts]) for field in FIELDS]
    return np.array(numbers), [event for part in parts for event in part.events]


def assert_identical(parts, others):
    """To the last bit."""
    (numbers, events), (other_numbers, other_events) = joined(parts), joined(others)
    np.testing.assert_array_equal(numbers, other_numbers)
    assert events == other_events


def holed(fault):
    """A tenth of the values are missing from the end of the warm-up on, and one sensor is `fault` too high a while."""
    rng = np.random.default_rng(0)
    records = rng.normal(size=(700, 3)) @ rng.normal(size=(3, 12)) + rng.normal(size=(700, 12))
    records[400:500, 2] += fault
    records[200:][rng.random((500, 12)) < 0.1] = np.nan
    return records
