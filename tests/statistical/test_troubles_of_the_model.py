"""The shared cases of incidents and signals, each run as a user would."""

import pytest

from tests.support.floors import troubles_held


@pytest.mark.parametrize(("group", "cases"), [("incidents", 12), ("signals", 7)])
def test_every_case_holds(shared, group, cases):
    assert troubles_held(shared, group) >= cases
