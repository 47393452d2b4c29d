"""Records with many sensors, and their projection."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from detector import Detector, UsageError, mahalanobis
from detector.model.engine import moments
from tests import reference
from tests.support.gaussian import assert_identical, correlated, holed
from tests.support.version1 import ARCHIVES


def projection(records, **settings):
    """The matrix that the model applies to deviations, in the sensors' units, with the 1 / √k that no verdict needs."""
    model = Detector("textbook", **settings)
    model.update_many(records)
    return moments.read(model._session.block("")).projection / np.sqrt(settings["project"])


def test_in_1000_dimensions_records_lie_on_a_shell_and_pairs_at_one_distance():
    x, y = np.random.default_rng(0).normal(size=(2, 100, 1000))
    distances = mahalanobis([x, x], [np.zeros_like(y), y], np.eye(1000))
    assert distances.mean(1) == pytest.approx([31.6, 44.7], abs=0.3)
    assert (distances.std(1) < 1.2).all()


@pytest.mark.parametrize("epsilon", [0.3, 0.5])
def test_the_projection_keeps_distances_within_the_johnson_lindenstrauss_bound(epsilon):
    standard, units = np.random.default_rng(0).normal(size=(100, 1000)), np.logspace(-3, 3, 1000)
    matrix = projection(standard * units, project=reference.johnson_lindenstrauss(100, epsilon))
    ratios = pdist(standard * units @ matrix, "sqeuclidean") / pdist(standard, "sqeuclidean")
    assert 1 - epsilon < ratios.min() and ratios.max() < 1 + epsilon
    assert ratios.mean() == pytest.approx(1, abs=0.05)


def test_the_matrix_follows_from_the_seed_and_the_names_alone():
    signs = np.tile([[1.0], [-1.0]], (50, 3))
    rows = projection([dict(zip("abc", row, strict=True)) for row in signs], project=2, seed=7)
    others = projection([dict(zip("xcb", row, strict=True)) for row in signs], project=2, seed=7)
    assert rows[1:].tolist() == others[:0:-1].tolist()
    assert rows.tolist() != projection([dict(zip("abc", row, strict=True)) for row in signs], project=2).tolist()


def test_a_projected_textbook_model_is_the_plain_method_on_the_projected_records():
    records = correlated(400, 200)
    distance = Detector("textbook", warmup=200, project=16).update_many(records).distance
    expected = reference.distances(records @ projection(records, warmup=200, project=16), 200)
    np.testing.assert_allclose(distance[200:], expected, rtol=1e-7)


@pytest.mark.parametrize("count", [203, 208])
def test_a_projected_covariance_is_what_the_projection_explains_with_exact_variances(count):
    records, model = correlated(count, 30), Detector("textbook", warmup=200, project=4)
    model.update_many(records)
    covariance, matrix = reference.moments(records)[1], projection(records, warmup=200, project=4)
    expected = covariance @ matrix @ np.linalg.solve(matrix.T @ covariance @ matrix, matrix.T @ covariance)
    np.fill_diagonal(expected, np.diag(covariance))
    np.testing.assert_allclose(model.covariance, expected, rtol=1e-7)


def test_the_floors_for_faults_among_1000_sensors(shared):
    done = subprocess.run([sys.executable, shared / "wide.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("profile", ["independent", "sensors"])
def test_with_a_tenth_of_the_values_missing_a_fault_is_still_named(profile):
    records, rng = correlated(4000, 200), np.random.default_rng(1)
    spread, holes = records.std(0), rng.random(records.shape) < 0.1
    model, gappy = Detector(profile, warmup=1000, project=32), np.where(holes, np.nan, records)
    assert model.update_many(gappy).alarm[1000:].mean() < 0.005
    named = 0
    for j in range(100):
        gappy[j, j] = records[j, j] + 6 * spread[j]
        verdict = model.score(gappy[j])
        named += verdict.alarm and verdict.sensors[0].name == str(j)
    assert named >= 90


@pytest.mark.parametrize("profile", ["textbook", "independent", "sensors"])
def test_20000_sensors_fit_in_little_memory_and_survive_a_restart(profile, tmp_path):
    records, model = correlated(150, 20_000), Detector(profile, warmup=130, project="auto")
    records[140, ::9] = np.nan
    model.update_many(records[:135])
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 30e6  # a full covariance would take 3,200 MB
    verdicts = model.update_many(records[135:])
    assert np.isfinite(verdicts.score).all()
    assert_identical([Detector.load(tmp_path / "model").update_many(records[135:])], [verdicts])


def test_one_sensor_more_is_refused():
    with pytest.raises(UsageError, match="20,001 sensors, and max_sensors is 20,000"):
        Detector(project="auto").update(np.ones(20_001))


def test_too_wide_for_a_full_covariance_names_the_projection():
    model = Detector()
    for call in model.update, lambda record: model.update_many([record, record]):
        with pytest.raises(UsageError, match=r'--project auto.*project="auto"'):
            call(np.ones(20_000))
    assert model.keys() == []


@pytest.mark.parametrize(("width", "warmup", "dims"), [(128, None, 128), (129, None, 64), (60, 120, 60), (61, 120, 30)])
def test_auto_goes_by_the_width_and_the_warm_up(width, warmup, dims):
    records, model = correlated(200, width), Detector("independent", warmup=warmup, project="auto")
    model.update_many(records)
    assert model.whiten(records[0]).shape == (dims,)


@pytest.mark.parametrize("fault", [0, 40])
def test_a_projected_textbook_model_fills_in_missing_values_as_release_0_1_0_did(fault):
    """The file has that release's distances, from `holed(fault)` and these settings."""
    distance = Detector("textbook", warmup=200, project=4).update_many(holed(fault)).distance
    np.testing.assert_allclose(distance, np.load(ARCHIVES / "holed.npz")[str(fault)], rtol=1e-8)
