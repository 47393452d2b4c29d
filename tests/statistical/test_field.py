"""Real machines that follow their load, the weather and the clock, with their inputs named."""

import pytest

from tests.support.floors import floors_met


@pytest.mark.parametrize("plant", ["wind", "pv", "collector", "turbine", "steel", "engines"])
def test_every_floor_of_the_plant_is_met(shared, plant):
    assert floors_met(shared / "field.py", plant) >= 3
