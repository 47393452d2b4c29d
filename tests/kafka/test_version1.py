"""A group of release 0.1.0, stopped cleanly or not, goes on with no new warm-up, no second page and no lost hold."""

import json
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.fixtures import plant
from tests.support import version1
from tests.support.job import Job


def as_the_release_left_it(broker, cli, variant):
    """The saved messages name the input topic, so the job has the names that it had then."""
    group, files = f"version1-{variant}", version1.files(variant)
    job, saved = Job(broker, cli, topic=broker.topic(2, f"{group}-input")), json.loads(files["group.json"])
    job.group = group
    job.settings = {name: broker.url(f"{group}-{name}") for name in ("scores", "events")} | plant.settings(variant)
    job.settings |= {"source": broker.url(job.topic), "group": group}
    job.send(plant.messages(variant, plant.FIRST, 0))
    broker.topic(2, f"{group}.state", {"cleanup.policy": "compact"})
    broker.topic(1, f"{group}.commands", {"retention.ms": "-1"})
    for name in ("state", "commands"):
        broker.send(f"{group}.{name}", [(key, files[file], number) for number, _, key, file in saved[name]])
    assert [got.offset for got in broker.read(f"{group}.commands")] == [at for _, at, _, _ in saved["commands"]]
    with closing(Consumer(broker.options | {"group.id": group})) as consumer:
        consumer.commit(offsets=[TopicPartition(job.topic, *each) for each in saved["offsets"]], asynchronous=False)
    assert job.is_caught_up()
    return job


@pytest.mark.parametrize("variant", version1.EVERY_VARIANT)
def test_a_group_goes_on(broker, cli, variant):
    job = as_the_release_left_it(broker, cli, variant)
    for first, end in ((0, 10), (10, plant.END)):  # the second run opens what the first has saved
        job.send(plant.messages(variant, first, end))
        job.run()
    version1.assert_goes_on(variant, "group", job.lines("scores"), job.lines("events"))
