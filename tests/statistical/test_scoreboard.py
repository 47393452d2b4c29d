"""The default profile on labelled public data and on noise."""

from tests.support.floors import floors_met


def test_every_floor_of_the_scoreboard_is_met(shared):
    assert floors_met(shared / "scoreboard.py") >= 40
