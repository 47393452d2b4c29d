"""`textbook` is the plain method, exactly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from detector import Detector, UsageError
from tests import reference
from tests.support.gaussian import correlated

CAP = 1e6


def taught(history, profile="textbook"):
    model = Detector(profile=profile, warmup=50)
    model.update_many(history)
    return model


@pytest.mark.parametrize("width", [1, 2, 7, 8, 9, 33])
def test_every_verdict_is_that_of_the_earlier_records(width):
    records = correlated(400, width)
    records[[100, 101, 300], 0] += 30 * records[:, 0].std()  # outliers are learned too
    verdicts = Detector(profile="textbook", warmup=50, alpha=0.01).update_many(records)
    distance = reference.distances(records, 50)
    assert np.isnan(verdicts.score[:50]).all() and not verdicts.alarm[:50].any()
    assert_allclose(verdicts.distance[50:], distance, rtol=1e-8)
    assert_allclose(verdicts.p_value[50:], reference.chi2_p(distance, width), rtol=1e-6, atol=1e-300)
    assert_array_equal(verdicts.alarm[50:], distance**2 > stats.chi2.isf(0.01, width))
    usual = (verdicts.p_value > 1e-300) & (verdicts.p_value < 1 - 1e-6)
    assert_allclose(verdicts.score[usual], stats.norm.isf(verdicts.p_value[usual]), atol=1e-7)


def test_a_condition_number_near_a_million_keeps_eight_digits():
    rng = np.random.default_rng(0)
    records = rng.normal(size=(1500, 6)) * np.logspace(0, -2.9, 6) @ stats.ortho_group.rvs(6, random_state=0)
    assert 1e5 < np.linalg.cond(np.corrcoef(records.T)) < 1e6
    distance = Detector(profile="textbook", warmup=100).update_many(records).distance
    assert_allclose(distance[100:], reference.distances(records, 100), rtol=1e-8)


def test_an_offset_of_a_billion_keeps_five_digits():
    records = correlated(1000, 8)
    distance = Detector(profile="textbook", warmup=50).update_many(records + 1e9).distance
    assert_allclose(distance[50:], reference.distances(records, 50), rtol=1e-5)


def test_ten_million_records_add_up_no_error():
    """One table, again and again: its mean stays the same, and its scatter multiplies."""
    table, model, turns = correlated(500_000, 4), Detector(profile="textbook"), 20
    for _ in range(turns):
        model.update_many(table)
    mean, covariance = reference.moments(table)
    covariance *= turns * (len(table) - 1) / (turns * len(table) - 1)
    expected = [reference.distance(record, mean, covariance) for record in table[:20]]
    assert_allclose([model.score(record).distance for record in table[:20]], expected, rtol=1e-8)
    assert_allclose(model.covariance, covariance, rtol=1e-8)


@pytest.mark.parametrize("absent", [[], [0], [5], [1, 2, 11], list(range(1, 12))])
@pytest.mark.parametrize("profile", ["textbook", "independent"])
def test_a_partial_row_is_judged_and_blamed_by_its_marginal_law(profile, absent):
    history, record = np.split(correlated(301, 12), [300])
    record = record[0] + 2 * history.std(0) * (np.arange(12) == 3)
    record[absent] = np.nan
    verdict, dims = taught(history, profile).score(record), 12 - len(absent)
    distance = reference.distance_from(history, record)
    p_value = reference.chi2_p(distance, dims) if profile == "textbook" else reference.f_law(distance, dims, 300)[0]
    assert (verdict.distance, verdict.p_value) == pytest.approx((distance, p_value), rel=1e-7, abs=0)
    expected = reference.blame(history, record)[:5]
    assert [(sensor.name, sensor.observed) for sensor in verdict.sensors] == [(str(j), record[j]) for j, *_ in expected]
    assert_allclose([(s.expected, s.share) for s in verdict.sensors], [found[1:] for found in expected], rtol=1e-7)


def test_a_partial_row_is_not_learned():
    records = correlated(300, 4)
    records[[3, 30, 100, 200], [0, 1, 2, 3]] = np.nan
    mean, covariance = reference.moments(records[~np.isnan(records).any(1)])
    model = taught(records)
    assert_allclose(model.mean, mean, rtol=1e-12)
    assert_allclose(model.covariance, covariance, rtol=1e-10)


def test_constant_and_collinear_sensors_lower_the_degrees_of_freedom():
    a, b = correlated(300, 2).T
    records = np.column_stack([a, np.full(300, 0.1), b, a + b])
    model = Detector(profile="textbook", warmup=50)
    verdicts, distance = model.update_many(records), reference.distances(np.column_stack([a, b]), 50)
    assert_allclose(verdicts.distance[50:], distance, rtol=1e-8)
    assert_allclose(verdicts.p_value[50:], reference.chi2_p(distance, 2), rtol=1e-7)
    for sensor in 1, 3:
        verdict = model.score(records[0] + 0.01 * np.eye(4)[sensor])
        assert (verdict.alarm, verdict.score, verdict.distance, verdict.p_value) == (True, CAP, CAP, 0)


def test_the_score_keeps_rising_after_p_underflows():
    history = correlated(100, 3)
    verdicts = [taught(history).score(history[0] + size * history.std(0) * [1, 0, 0]) for size in (1e2, 1e3, 1e4, 1e9)]
    assert {verdict.p_value for verdict in verdicts} == {0}
    assert verdicts[0].score < verdicts[1].score < verdicts[2].score < verdicts[3].score == CAP


def test_a_magnitude_over_1e150_is_refused_and_changes_nothing():
    model = taught(correlated(100, 2))
    before = model.covariance
    with pytest.raises(UsageError, match="beyond ±1e"):
        model.update([1e151, 0])
    assert_array_equal(model.covariance, before)
