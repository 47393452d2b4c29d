"""The river estimator, under river's own checks and in its pipelines."""

import functools
import pickle
import random
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose
from river import anomaly, checks, preprocessing

from detector import Detector, UsageError
from detector.river import Mahalanobis
from tests.support.gaussian import correlated

pytestmark = pytest.mark.filterwarnings("ignore:the sensor")

RECORDS = correlated(700, 8)
LABELS = np.isin(np.arange(700), [450, 520, 590, 660])
RECORDS[LABELS, 2] += 8 * RECORDS[:, 2].std()
STREAM = [{f"s{j}": x for j, x in enumerate(row)} for row in RECORDS.tolist()]
MODELS = [
    Mahalanobis(),
    Mahalanobis("textbook", warmup=30),
    Mahalanobis("independent", warmup=30, lower_tail=True),
    Mahalanobis("independent", warmup=100, project=4),
]
IDS = ["default", "textbook", "lower tail", "projected"]


def rivers_checks():
    """All of them, on these records in place of the data set that river would download."""
    with mock.patch.object(checks, "_yield_datasets", return_value=[list(zip(STREAM, LABELS.tolist(), strict=True))]):
        return list(checks.yield_checks(Mahalanobis()))


def scores(model, stream=STREAM):
    found = []
    for x in stream:
        found.append(model.score_one(x))
        model.learn_one(x)
    return np.array(found)


@pytest.mark.parametrize("model", MODELS, ids=IDS)
@pytest.mark.parametrize("check", rivers_checks(), ids=lambda check: check.__name__)
def test_rivers_own_check(check, model):
    random.seed(0)
    check(model.clone())


def test_the_checks_include_those_that_need_data():
    with_data = {check.__name__ for check in rivers_checks() if isinstance(check, functools.partial)}
    assert {"check_emerging_features", "check_disappearing_features", "check_roc_auc"} <= with_data


@pytest.mark.parametrize("profile", ["sensors", "textbook", "independent"])
def test_the_score_is_the_detectors_but_never_below_0(profile):
    expected = np.fmax(Detector(profile, warmup=100).update_many(STREAM).score, 0)
    assert scores(Mahalanobis(profile, warmup=100)).tolist() == expected.tolist()


@pytest.mark.parametrize("model", MODELS, ids=IDS)
def test_a_record_that_is_scored_and_not_learned_leaves_no_trace(model):
    curious, plain, rng = model.clone(), model.clone(), random.Random(0)
    faulty = [x | {"s1": 1e3, "s2": None} for x in STREAM[:60]]
    for x in STREAM + faulty + STREAM[:200]:
        for other in rng.choices([x, x, STREAM[3], faulty[0], {"new": 1.0}, {"s0": None}], k=rng.randrange(3)):
            curious.score_one(reused := dict(other))
            reused.update(x)
        curious.learn_one(x)
        plain.learn_one(x)
    curious.score_one(STREAM[0])
    assert curious._session.entries() == plain._session.entries()


def test_in_a_pipeline():
    pipeline = preprocessing.StandardScaler() | Mahalanobis("independent")
    assert set(np.argsort(scores(pipeline))[-4:]) == set(np.flatnonzero(LABELS))


@pytest.mark.parametrize(
    "wrap", [lambda model: anomaly.ThresholdFilter(model, 5), lambda model: anomaly.QuantileFilter(model, 0.99)]
)
def test_under_a_filter(wrap):
    model, flagged = wrap(Mahalanobis("independent", warmup=100)), []
    for x in STREAM:
        flagged.append(model.classify(model.score_one(x)))
        model.learn_one(x)
    assert np.array(flagged)[LABELS].all() and np.mean(flagged[300:]) < 0.05


def test_a_pickle_goes_on_and_a_clone_starts_again():
    model = Mahalanobis(warmup=100)
    first = scores(model, STREAM[:300])
    assert_allclose(scores(model.clone(), STREAM[:300]), first, rtol=0)
    assert_allclose(scores(pickle.loads(pickle.dumps(model)), STREAM[300:]), scores(model, STREAM[300:]), rtol=0)


def test_features_may_have_any_name():
    numbered = [dict(enumerate(x.values())) for x in STREAM]
    assert scores(Mahalanobis(), numbered).tolist() == scores(Mahalanobis()).tolist()


def test_an_empty_or_wild_record_does_not_end_the_stream_but_a_mistake_does():
    model = Mahalanobis()
    assert scores(model, [*STREAM, {}, {"s0": None}, {"s0": 1e308}])[-3:].tolist() == [0, 0, 1e6]
    with pytest.raises(UsageError, match="'s0' is 'high'"):
        model.learn_one({"s0": "high"})
    with pytest.raises(UsageError, match='project="auto"'):
        Mahalanobis().learn_one(dict.fromkeys(range(3000), 1.0))
