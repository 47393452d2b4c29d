"""The moments that a model shows, the geometry that they give, and the merge of two."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detector import Detector, UsageError
from tests import reference
from tests.support.gaussian import correlated

RECORDS = correlated(600, 11)
FRAME = pd.DataFrame(RECORDS).add_prefix("s")


def taught(rows, profile="textbook", keys=None, **settings):
    model = Detector(profile, warmup=100, **settings)
    model.update_many(rows, keys)
    return model


@pytest.mark.parametrize("count", [2, 5, 19, 20, 21, 99, 100, 600])
@pytest.mark.parametrize("profile", ["textbook", "independent"])
def test_the_moments_are_numpys_from_the_first_records_on(profile, count):
    model, (mean, covariance) = taught(RECORDS[:count], profile), reference.moments(RECORDS[:count])
    assert_allclose(model.mean, mean, rtol=1e-10)
    assert_allclose(model.covariance, covariance, rtol=1e-9)


@pytest.mark.parametrize("project", [None, 6])
@pytest.mark.parametrize("profile", ["textbook", "independent", "sensors"])
def test_the_moments_are_in_the_sensors_units(profile, project):
    model, spread = taught(RECORDS, profile, project=project), RECORDS.std(0)
    assert_allclose(model.mean / spread, RECORDS.mean(0) / spread, atol=0.15)
    assert_allclose(model.covariance / spread / spread[:, None], np.corrcoef(RECORDS.T), atol=0.3)


def test_what_is_not_known_yet_is_nan_or_an_error():
    model = Detector("textbook")
    with pytest.raises(UsageError, match="no record without a key"):
        _ = model.mean
    model.update({"a": 1, "b": None})
    assert_array_equal(model.mean, [1, np.nan])
    assert np.isnan(model.covariance).all()
    with pytest.raises(UsageError, match="too few records"):
        model.whiten([1, 2])


def test_a_keys_model_is_a_copy():
    model = taught(RECORDS[:300], keys="a")
    learned = model["a"]
    model.update_many(RECORDS[300:], keys="a")
    assert_allclose(learned.covariance, reference.moments(RECORDS[:300])[1])


def test_pairwise_distances_match_the_reference():
    model, covariance = taught(FRAME), reference.moments(RECORDS)[1]
    expected = [reference.distance(x, RECORDS[9], covariance) for x in RECORDS[:5]]
    assert_allclose(model.distance(RECORDS[:5], RECORDS[9]), expected, rtol=1e-9)
    assert_allclose(model.distance(FRAME.iloc[:5, ::-1], FRAME.iloc[9].to_dict()), expected, rtol=1e-9)
    with pytest.raises(UsageError, match="lack the sensor 's10'"):
        model.distance(FRAME.iloc[:, :-1], RECORDS[0])
    with pytest.raises(UsageError, match="has 11 sensors"):
        model.whiten(RECORDS[:, :3])


@pytest.mark.parametrize("project", [None, 6])
def test_whitened_records_have_the_identity_covariance_and_the_length_of_their_verdict(project):
    model = taught(RECORDS, project=project)
    white = model.whiten(RECORDS)
    assert_allclose(white.mean(0), 0, atol=1e-9)
    assert_allclose(np.cov(white.T), np.eye(project or 11), atol=1e-9)
    assert np.linalg.norm(model.whiten(RECORDS[0])) == pytest.approx(model.score(RECORDS[0]).distance, rel=1e-8)


@pytest.mark.parametrize("profile", ["sensors", "textbook"])
def test_an_angle_is_measured_the_short_way_round(profile):
    rows = np.random.default_rng(0).normal([5, 0], [1, 10], (600, 2))
    compass = np.column_stack([rows[:, 0], rows[:, 1] % 360])
    angle, plain = taught(compass, profile, rules={"1": {"wraps": 360}}), taught(rows, profile)
    assert angle.distance([5, 359], [6, 1]) == pytest.approx(plain.distance([5, -1], [6, 1]))
    assert_allclose(angle.whiten(compass), plain.whiten(rows), atol=1e-6)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_is_measured_with_the_time_column_that_it_was_learned_with(library):
    times = np.arange(600).astype("datetime64[m]").astype("datetime64[us]")
    frame, model = library.DataFrame({"at": times, "a": RECORDS[:, 0], "b": RECORDS[:, 1]}), Detector("textbook")
    model.update_many(frame, time="at")
    assert_array_equal(model.whiten(frame), model.whiten(RECORDS[:, :2]))
    assert_array_equal(model.distance(frame, model.mean), model.distance(RECORDS[:, :2], model.mean))


def test_exact_relations_are_left_out_and_breaking_one_is_as_far_as_can_be():
    a, b = RECORDS[:, :2].T
    records = np.column_stack([a, b, a + b, np.full(600, 0.1)])
    model, expected = taught(records), reference.distance(records[0, :2], records[1, :2], np.cov(a, b))
    assert model.distance(records[0], records[1]) == pytest.approx(expected)
    assert model.distance(records[0], records[0] + 0.01 * np.eye(4)).tolist() == [1e6] * 4
    assert np.isfinite(model.whiten(records)).all()


@pytest.mark.parametrize("cut", [0, 1, 7, 300, 595])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_merge_is_the_model_of_all_the_records(cut, offset):
    frame = FRAME + offset
    first, second, whole = taught(frame[:cut]), taught(frame.iloc[cut:, ::-1]), taught(frame)
    merged, later = first.merge(second), pd.DataFrame(correlated(700, 11)[600:] + offset).add_prefix("s")
    assert_allclose(merged.update_many(later).distance, whole.update_many(later).distance, rtol=1e-10)
    assert_allclose(second.mean[::-1], frame[cut:].mean(), rtol=1e-10)


def test_a_merge_of_short_histories_goes_on_warming_up():
    merged = taught(RECORDS[:4]).merge(taught(RECORDS[4:9]))
    assert_allclose(
        merged.update_many(RECORDS[9:]).distance, Detector("textbook", warmup=100).update_many(RECORDS).distance[9:]
    )


def test_a_merge_goes_key_by_key_and_can_be_saved(tmp_path):
    keys = np.repeat(["a", "both", "b"], 200)
    taught(RECORDS[:300], keys=keys[:300]).merge(taught(RECORDS[300:], keys=keys[300:])).save(tmp_path / "model")
    merged = Detector.load(tmp_path / "model")
    assert merged.keys() == ["a", "b", "both"]
    for key in "a", "b", "both":
        assert_allclose(merged[key].covariance, reference.moments(RECORDS[keys == key])[1], rtol=1e-10)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: taught(FRAME, "independent"), "only textbook"),
        (lambda: taught(FRAME, project=4), "projected models cannot be merged"),
        (lambda: taught(FRAME.drop(columns="s3")), "only one of the two has the sensor 's3'"),
    ],
)
def test_a_merge_that_would_not_be_exact_is_refused(other, message):
    with pytest.raises(UsageError, match=message):
        taught(FRAME).merge(other())
