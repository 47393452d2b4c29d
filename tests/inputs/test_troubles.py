"""The shared cases of clocks and files, each run as a user would."""

import pytest

from tests.support.floors import troubles_held


@pytest.mark.parametrize(("group", "cases"), [("clocks", 8), ("files", 13)])
def test_every_case_holds(shared, group, cases):
    assert troubles_held(shared, group) >= cases
