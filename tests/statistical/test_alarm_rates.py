"""On Gaussian records, the share of alarms is `alpha`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from detector import Detector
from tests import reference
from tests.support.gaussian import correlated


@pytest.mark.parametrize("alpha", [0.05, 0.001])
@pytest.mark.parametrize(("profile", "project"), [("textbook", None), ("textbook", 6), ("independent", None)])
def test_with_many_more_records_than_sensors(profile, project, alpha):
    verdicts = Detector(profile, warmup=5000, alpha=alpha, project=project).update_many(correlated(205_000, 12))
    assert verdicts.alarm[5000:].mean() == pytest.approx(alpha, rel=0.2)
    assert stats.kstest(verdicts.p_value[5000:], "uniform").statistic < 0.005


@pytest.mark.parametrize("alpha", [0.01, 0.001])
def test_with_a_projection_and_its_residuals(alpha):
    verdicts = Detector("independent", warmup=1000, alpha=alpha, project=16).update_many(correlated(61_000, 100))
    assert alpha / 2 < verdicts.alarm[1000:].mean() < 1.5 * alpha


def straight_after(warmup, width, keys, judged, **settings):
    """The alarms among each of many keys' first verdicts."""
    model, rng, alarms = Detector(warmup=warmup, **settings), np.random.default_rng(width), []
    for key in range(keys):
        alarms.append(model.update_many(rng.standard_normal((warmup + judged, width)), keys=key).alarm[warmup:])
    return np.mean(alarms)


@pytest.mark.parametrize(
    ("warmup", "width", "keys", "judged", "alpha"),
    [(30, 8, 3000, 30, 0.001), (30, 8, 2000, 5, 0.01), (500, 52, 200, 400, 0.001), (400, 128, 100, 100, 0.01)],
)
def test_independent_straight_after_a_short_warm_up(warmup, width, keys, judged, alpha):
    rate = straight_after(warmup, width, keys, judged, profile="independent", alpha=alpha)
    assert alpha / 1.5 < rate < 1.5 * alpha


def test_independent_with_fewer_records_than_twice_the_sensors():
    assert straight_after(60, 100, 100, 100, profile="independent", alpha=0.01) < 0.015


def test_chi_squared_does_not_hold_there():
    assert straight_after(400, 128, 5, 50, profile="textbook") > 0.3


@pytest.mark.parametrize("lower_tail", [False, True])
def test_independent_follows_the_f_law(lower_tail):
    records = correlated(300, 8)
    verdicts = Detector("independent", warmup=30, lower_tail=lower_tail).update_many(records)
    upper, lower = reference.f_law(reference.distances(records, 30), 8, np.arange(30, 300))
    assert_allclose(verdicts.p_value[30:], 2 * np.minimum(upper, lower) if lower_tail else upper, rtol=1e-7)


@pytest.mark.parametrize("project", [None, 32])
def test_the_lower_tail_flags_a_record_too_close_to_the_mean(project):
    records, plain = correlated(20_000, 64), Detector("independent", alpha=0.01, project=project)
    both = Detector("independent", alpha=0.01, project=project, lower_tail=True)
    plain.update_many(records)
    assert both.update_many(records).alarm[1000:].mean() == pytest.approx(0.01, rel=0.4)
    dull = both.mean + 0.3 * (records[0] - both.mean)
    assert both.score(dull).alarm and not plain.score(dull).alarm
