"""The shared cases of losses, through the installed command."""

from tests.support.floors import troubles_held


def test_every_case_of_losses_holds(shared):
    assert troubles_held(shared, "losses") >= 11
