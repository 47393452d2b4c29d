"""A group of release 0.1.0, stopped cleanly or not, goes on with no new warm-up, no second page and no lost hold."""

import pytest

from tests.fixtures import plant
from tests.support import saved_group, version1


@pytest.mark.parametrize("variant", version1.EVERY_VARIANT)
def test_a_group_goes_on(broker, cli, variant):
    job = saved_group.named_job(broker, cli, f"version1-{variant}", plant.settings(variant))
    saved_group.put_back(job, version1.files(variant), plant.messages(variant, plant.FIRST, 0))
    for first, end in ((0, 10), (10, plant.END)):  # the second run opens what the first has saved
        job.send(plant.messages(variant, first, end))
        job.run()
    version1.assert_goes_on(variant, "group", job.lines("scores"), job.lines("events"))
