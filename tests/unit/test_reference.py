"""The compiled default profile against the plain version in `tests/reference.py`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from detector.model.settings import SensorRule
from tests import reference
from tests.support.driven import TURBINE, timed, turbine
from tests.support.engine import engine, rows


@pytest.mark.parametrize(("width", "shared"), [(1, 0), (2, 0.9), (6, 0.6), (9, 0.999), (20, 0.3)])
def test_both_views_give_the_reference_distance_and_p_value(width, shared):
    rng = np.random.default_rng(width)
    table = np.sqrt(shared) * rng.normal(size=(900, 1)) + np.sqrt(1 - shared) * rng.normal(size=(900, width))
    table = 100 + table * 10.0 ** rng.integers(-2, 3, width)
    verdicts = engine(warmup=300).process(rows(table, names=[f"s{j}" for j in range(width)]))
    distance, p_value = reference.default_profile(table)
    assert_allclose(verdicts.distance[300:], distance[300:], rtol=1e-5)
    assert_allclose(verdicts.p_value[300:], p_value[300:], rtol=1e-4)


def weekly(count):
    hour = np.arange(count)[:, None]
    noise = np.random.default_rng(0).normal(size=(count, 1))
    return 50 + 30 * (hour % 24 == 3) + 20 * (hour % 168 < 120) + noise


@pytest.mark.parametrize(
    ("stage", "table", "names", "step", "inputs"),
    [
        ("drivers", turbine(1700), TURBINE, 600, ("wind", "heading")),
        ("peers", turbine(1700), TURBINE, 600, ()),
        ("drivers", weekly(1700), ("rows",), 3600, ()),
    ],
    ids=["inputs", "peers", "week"],
)
def test_a_context_gives_the_reference_features_expected_values_and_bands(stage, table, names, step, inputs):
    detector = engine(inputs=inputs, rules={"heading": SensorRule(wraps=360)})
    detector.process(timed(table[:1600], names, step))
    for at in range(1600, 1700):
        fields, row = detector.table.models[0][0].values(stage), table[at : at + 1] * (1 + (at % 10 == 0))
        context = {path.removeprefix(f"{stage}."): field for path, field in fields.items()}
        detector.process(timed(row, names, step, at), learn=False)
        work, explained = detector.workspace.tables, np.flatnonzero(context["explained"])
        features, expected, band = reference.forecast(context, work["value"][: len(names)], at * step / 3600 % 168)
        assert len(explained)
        assert_allclose(work[f"{stage}.features"][: len(features)], features, atol=1e-9)
        assert_allclose(work[f"{stage}.expected"][explained], expected[explained], atol=1e-9)
        assert_allclose(work[f"{stage}.band"][explained], band[explained], rtol=1e-4)
        detector.process(timed(table[at : at + 1], names, step, at))
