"""Times with no zone that pass through the change of the clocks, in Python."""

import copy

import numpy as np
import pandas as pd
import pytest

from detector import Detector, UsageError

CHANGES = [
    ("Europe/Berlin", "2024-10-27 01:00Z"),
    ("America/New_York", "2024-11-03 06:00Z"),
    ("Australia/Lord_Howe", "2024-04-06 15:00Z"),
]


def frames(zone, change, minutes):
    """The same records with their zone and without. The clocks go back at row 150."""
    moments = pd.Timestamp(change) + pd.to_timedelta(minutes * np.arange(-150, 150), "min")
    zoned = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), moments.tz_convert(zone), ["a", "b"])
    return zoned, zoned.tz_localize(None)


@pytest.mark.parametrize("minutes", [1, 10, 30])
@pytest.mark.parametrize(("zone", "change"), CHANGES)
def test_the_hour_that_repeats_is_read_in_order_by_batch_by_record_and_across_a_save(zone, change, minutes):
    zoned, local = frames(zone, change, minutes)
    whole, single = (Detector(timezone=zone, warmup=50) for _ in range(2))
    expected = Detector(timezone=zone, warmup=50).update_many(zoned)
    verdicts = whole.update_many(local)
    assert (verdicts.rejects, verdicts.events) == ({}, [])
    np.testing.assert_array_equal(verdicts.score, expected.score)
    for row, (_, record) in enumerate(local.iterrows()):
        single = copy.deepcopy(single) if row in (149, 150, 151) else single
        single.score(record)
        verdict = single.update(record)
        assert (verdict.events, verdict.score) == ([], None if row < 50 else expected.score[row])


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_a_fit_reads_it_in_order_and_each_key_has_its_own_pass(step):
    zoned, local = frames(*CHANGES[0], 1)
    keys = ["x"] * 300 + ["y"] * 300
    models = [
        Detector(timezone="Europe/Berlin", warmup=50).fit(pd.concat([frame[::step]] * 2), keys)
        for frame in (zoned, local)
    ]
    assert models[1].fitted == models[0].fitted
    np.testing.assert_array_equal(models[1]["y"].mean, models[0]["y"].mean)


def test_a_time_with_its_zone_is_never_moved_to_the_second_pass():
    zoned = frames(*CHANGES[0], 1)[0]
    with pytest.warns(UserWarning, match="refused"):
        verdicts = Detector(timezone="Europe/Berlin").update_many(zoned.iloc[[*range(150), 95]])
    assert list(verdicts.rejects) == [150]


def test_rows_of_the_wrong_width_do_not_move_the_next_into_the_second_pass():
    local = frames(*CHANGES[0], 1)[1]
    model, undisturbed = (Detector(timezone="Europe/Berlin", warmup=50) for _ in range(2))
    for each in model, undisturbed:
        each.update_many(local[:60])
    with pytest.raises(UsageError, match="2 sensors, not 3"):
        model.update_many(np.ones((240, 3)), time=local.index[60:])
    with pytest.raises(UsageError, match="2 sensors, not 3"):
        model.update(np.ones(3), time=local.index[149])
    assert model.update_many(local[60:]).events == undisturbed.update_many(local[60:]).events == []
