"""Real machines that follow their load, the weather and the clock, with their inputs named."""

import numpy as np
import pandas as pd
import pytest

from detector import Detector
from tests.support.floors import floors_met


@pytest.mark.parametrize("plant", ["wind", "pv", "collector", "turbine", "steel", "engines"])
def test_every_floor_of_the_plant_is_met(shared, plant):
    assert floors_met(shared / "field.py", plant) >= 3


def test_an_adopted_fault_does_not_grow_with_the_band_that_it_is_measured_in(shared):
    """A model that has seen only the summer takes the array's winter for a fault."""
    table = pd.read_csv(shared / "data/field/pv.csv.gz", parse_dates=["time"], index_col="time").iloc[2880:]
    model = Detector(inputs=["ambient", "clear_sky", "sun"], rules={"power": {"min_change": 500}}, no_data_after="9d")
    verdicts = model.update_many(table, expected=True)
    misses = verdicts.expected[:, list(table).index("power")] - table.power.to_numpy()
    assert any(event.status == "adopted" for event in verdicts.events)
    assert np.nanstd(misses) < table.power.std() / 2
