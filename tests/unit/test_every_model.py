"""Laws that hold in every profile, with and without a projection."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from detector import Detector, UsageError
from tests.support.gaussian import assert_identical, correlated, joined

PROFILES = ("textbook", "independent", "sensors")
pytestmark = pytest.mark.filterwarnings("ignore:the sensor .* joined")

WIDTH, WARMUP = 12, 200
SMALLEST_BREAK = {"textbook": 0.01, "independent": 0.01, "sensors": 1.5}
"""Of c = a + b, in standard deviations of a. `sensors` trusts no relation entirely, since real ones wander."""


@pytest.fixture(params=[(profile, project) for profile in PROFILES for project in (None, 5)], ids=str)
def new(request):
    profile, project = request.param
    return lambda **settings: Detector(profile, **{"warmup": WARMUP, "project": project} | settings)


@pytest.fixture(params=PROFILES)
def profile(request):
    return request.param


def eventful(seed=0):
    """Holes, a spike, a lasting fault, a sensor that drops out, and one that comes late."""
    records = correlated(1200, WIDTH, seed)
    spread = records.std(0)
    records[400, 1] += 50 * spread[1]
    records[500:560, 2] += 40 * spread[2]
    records[700:760, 3] = records[:300, -1] = np.nan
    records[np.random.default_rng(seed).random(records.shape) < 0.005] = np.nan
    return records


def test_batches_of_any_size_give_identical_output(new):
    records = np.vstack([eventful(), correlated(9500, WIDTH)])
    keys, time = np.arange(len(records)) // 1500 % 2, 1.7e9 + np.arange(len(records))

    def in_batches(size, end=None):
        model, end = new(), end or len(records)
        spans = [slice(start, min(start + size, end)) for start in range(0, end, size)]
        return [model.update_many(records[span], keys[span], time[span]) for span in spans]

    assert {"anomaly", "missing", "no_data"} <= {event.kind for event in joined(in_batches(10_000))[1]}
    assert_identical(in_batches(7), in_batches(10_000))
    assert_identical(in_batches(1, 800), in_batches(10_000, 800))


def test_one_at_a_time_is_the_same_as_many_and_blames_the_same(new):
    records, model = eventful(), new()
    each, many = [model.update(record) for record in records], new().update_many(records)
    assert_identical(each, [many])
    assert [verdict.sensors if verdict.alarm else () for verdict in each] == many.sensors.tolist()


def test_saving_and_loading_at_any_record_changes_nothing(new, tmp_path):
    records, model, verdicts = eventful(), new(), []
    for i, record in enumerate(records):
        if i in (0, 10, 150, 520):
            model.save(tmp_path / "model")
            model = Detector.load(tmp_path / "model")
        if i < 25 or i % 7 == 0 or i % 100 < 3:  # with the ends of the founding and the warm-up, and each fault's start
            model = pickle.loads(pickle.dumps(model))
        verdicts.append(model.update(record))
    assert_identical(verdicts, [new().update_many(records)])


def test_scoring_changes_nothing_and_foretells_the_update(new):
    records, model, untouched = eventful(), new(), new()
    foretold, verdicts = [], []
    for record in records:
        model.score(dict(zip("abc0", record[:4] * 9, strict=True)) | {"1": 1e9})
        model.score(record, key="another")
        foretold.append(model.score(record))
        verdicts.append(model.update(record))
    assert_identical(verdicts, [untouched.update_many(records)])
    assert_array_equal(joined(foretold)[0], joined(verdicts)[0])
    assert pickle.dumps(model) == pickle.dumps(untouched)


def test_a_copy_is_apart_from_its_original(new):
    records, model = eventful(), new()
    model.update_many(records[:450])
    twin = copy.deepcopy(model)
    assert_identical([model.update_many(records[450:])], [twin.update_many(records[450:])])


def test_rescaling_and_shifting_sensors_changes_no_verdict(new):
    records, units = eventful(), np.logspace(-9, 9, WIDTH)
    plain, changed = new().update_many(records), new().update_many((records + 300 * np.arange(WIDTH)) * units)
    assert_allclose(joined([changed])[0], joined([plain])[0], rtol=1e-4, atol=1e-4)
    steps = [[(e.offset, e.kind, e.status, e.sensors[0].name) for e in run.events] for run in (plain, changed)]
    assert steps[0] == steps[1]


def test_the_order_of_named_sensors_changes_no_verdict(new):
    rng, model = np.random.default_rng(0), new()
    shuffled = [model.update({str(j): record[j] for j in rng.permutation(WIDTH)}) for record in eventful()]
    assert_allclose(joined(shuffled)[0], joined([new().update_many(eventful())])[0], rtol=1e-4, atol=1e-4)


def test_interleaved_keys_are_independent(new):
    keys, mixed = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], 1200)), np.empty((3600, WIDTH))
    for key in range(3):
        mixed[keys == key] = eventful(key)
    together = new().update_many(mixed, keys=keys)
    for key in range(3):
        alone = new().update_many(eventful(key), keys=key)
        assert_array_equal(joined([together])[0][:, keys == key], joined([alone])[0])
        assert [event.id for event in together.events if event.key == str(key)] == [event.id for event in alone.events]


def awkward():
    records = correlated(800, WIDTH)
    yield "equal first records", np.vstack([np.tile(records[0], (60, 1)), records])
    yield "all equal", np.ones((400, WIDTH))
    yield "a constant sensor", np.column_stack([records, np.full(800, 0.1)])
    yield "a quantised sensor", np.column_stack([records, np.round(0.3 * records[:, 0] / records[:, 0].std())])
    yield "a rare flag", np.column_stack([records, np.arange(800) % 350 == 349])
    yield "a sum", np.column_stack([records, records[:, 0] + records[:, 1]])
    yield "copies of one sensor", np.tile(records[:, :1], WIDTH)
    yield "tiny and huge units", records * np.logspace(-140, 140, WIDTH)


@pytest.mark.parametrize("records", [pytest.param(records, id=name) for name, records in awkward()])
def test_awkward_sensors_give_numbers(new, records):
    model = new()
    verdicts = model.update_many(records)
    assert np.isfinite(joined([verdicts])[0][:, WARMUP:]).all()
    assert verdicts.alarm[-200:].mean() < 0.05
    assert np.isfinite(model.mean).all() and np.isfinite(model.covariance).all()


def test_fewer_records_than_sensors_give_no_verdict_and_no_nan_in_the_model(new):
    model = new()
    for record in correlated(30, 50):
        verdict = model.update(record)
        assert (verdict.score, verdict.distance, verdict.p_value, verdict.alarm) == (None, None, None, False)
    assert np.isfinite(model.mean).all() and np.isfinite(model.covariance).all()


def test_a_warm_up_too_short_for_the_width_is_lengthened_and_the_user_told(profile):
    with pytest.warns(UserWarning, match="a warm-up of 5 is too short for 30 dimensions") as told:
        score = Detector(profile, warmup=5).update_many(correlated(200, 30)).score
    warmup = int(str(told[0].message).split()[-1])
    assert warmup > 30 and np.isnan(score[:warmup]).all() and np.isfinite(score[warmup:]).all()


def test_a_record_that_is_odd_only_jointly_alarms(profile):
    a, noise = np.random.default_rng(0).normal(size=(2, 600))
    model = Detector(profile)
    model.update_many(np.column_stack([a, a + 0.1 * noise]))
    assert model.score([1, -1]).alarm and not model.score([1, 1]).alarm


def test_breaking_an_exact_sum_alarms(profile):
    a, b = np.random.default_rng(0).normal(size=(2, 600))
    model = Detector(profile)
    model.update_many(np.column_stack([a, b, a + b]))
    assert model.score([0.5, 0.5, 1 + SMALLEST_BREAK[profile]]).alarm and not model.score([0.5, 0.5, 1]).alarm


@pytest.mark.parametrize("at", [0, 5, 150, 300])
@pytest.mark.parametrize("wild", [-9999, 1e30, 1e149, 1e308])
@pytest.mark.parametrize("project", [None, 5])
@pytest.mark.parametrize("profile", ["independent", "sensors"])
def test_one_wild_value_alarms_or_is_refused_and_leaves_the_model_able_to_see(profile, project, wild, at):
    records, model = correlated(700, WIDTH), Detector(profile, warmup=WARMUP, project=project)
    fault = records[0] + 10 * records[:, 4].std() * np.eye(WIDTH)[4]
    records[at, 4] = wild
    model.update_many(records[:at])
    if wild > 1e150:
        with pytest.raises(UsageError, match="beyond"):
            model.update(records[at])
    else:
        assert model.update(records[at]).alarm == (at >= WARMUP)
    assert model.update_many(records[at + 1 :]).alarm[-300:].mean() < 0.02
    verdict = model.score(fault)
    assert verdict.alarm and verdict.sensors[0].name == "4"


@pytest.mark.parametrize("profile", ["independent", "sensors"])
def test_a_wild_value_that_breaks_an_exact_sum_leaves_the_model_able_to_see(profile):
    a, b = np.random.default_rng(0).normal(size=(2, 800))
    records, model = np.column_stack([a, b, a + b]), Detector(profile)
    records[500, 2] = -9999
    assert model.update_many(records).alarm[500]
    assert model.score([0, 0, max(1, SMALLEST_BREAK[profile])]).alarm
