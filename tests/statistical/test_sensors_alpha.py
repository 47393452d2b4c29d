"""On Gaussian records the default profile alarms as often as `alpha` says, and goes on doing so."""

import numpy as np
import pytest

from detector import Detector
from tests.support.gaussian import correlated


def white(count, width):
    return np.random.default_rng(width).standard_normal((count, width))


@pytest.mark.parametrize("alpha", [0.01, 0.001])
@pytest.mark.parametrize("records", [white, correlated])
@pytest.mark.parametrize(("width", "count"), [(1, 500_000), (2, 500_000), (8, 500_000), (30, 200_000), (100, 200_000)])
def test_the_share_of_alarms_is_alpha_early_and_late(width, count, records, alpha):
    verdicts = Detector(alpha=alpha).update_many(records(count, width))
    for part in slice(1000, 101_000), slice(-100_000, None):
        assert alpha / 2 < verdicts.alarm[part].mean() < 2 * alpha
    assert sum(event.status == "firing" for event in verdicts.events) <= 1


@pytest.mark.parametrize(("width", "warmup"), [(1, 30), (8, 30), (30, 50), (100, 300)])
def test_a_short_warm_up_is_quiet_and_sees_a_fault(width, warmup):
    alarms = 0
    for seed in range(10):
        records = np.random.default_rng(seed).standard_normal((warmup + 200, width))
        records[warmup + 100 :, 0] += 10
        verdicts = Detector(warmup=warmup).update_many(records)
        alarms += verdicts.alarm[: warmup + 100].sum()
        assert [(event.offset >= warmup + 100, event.sensors[0].name) for event in verdicts.events] == [(True, "0")]
    assert alarms <= 5
