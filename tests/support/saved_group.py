"""A Kafka group's state and commands topics and its offsets as files, and the same group on another broker."""

import json
from contextlib import closing

from confluent_kafka import Consumer, TopicPartition

from tests.support.job import Job

INDEX = "group.json"
PARTITIONS = 2


def named_job(broker, cli, group, settings):
    """The saved messages name the input topic, and ids derive from the group, so both keep their names."""
    job = Job(broker, cli, topic=broker.topic(PARTITIONS, f"{group}-input"))
    job.group = group
    job.settings = {name: broker.url(f"{group}-{name}") for name in ("scores", "events")} | settings
    job.settings |= {"source": broker.url(job.topic), "group": group}
    return job


def files_of(job):
    """The contents by name. The topics are as compaction leaves them."""
    with closing(Consumer(job.broker.options | {"group.id": job.group})) as consumer:
        committed = consumer.committed([TopicPartition(job.topic, number) for number in range(PARTITIONS)], 60)
    files, index = {}, {"offsets": [[at.partition, at.offset, at.metadata] for at in committed]}
    for name in ("state", "commands"):
        messages, index[name] = job.broker.read(f"{job.group}.{name}"), []
        for got in {(got.partition, got.key if name == "state" else got.offset): got for got in messages}.values():
            if got.value is not None:
                files[file := f"group/{name}-{got.partition}-{got.offset}"] = got.value
                index[name].append([got.partition, got.offset, got.key.decode(), file])
    return files | {INDEX: json.dumps(index).encode()}


def put_back(job, files, messages):
    """`messages` are the input that the group had read."""
    broker, group, saved = job.broker, job.group, json.loads(files[INDEX])
    job.send(messages)
    broker.topic(PARTITIONS, f"{group}.state", {"cleanup.policy": "compact"})
    broker.topic(1, f"{group}.commands", {"retention.ms": "-1"})
    for name in ("state", "commands"):
        broker.send(f"{group}.{name}", [(key, files[file], number) for number, _, key, file in saved[name]])
    assert [got.offset for got in broker.read(f"{group}.commands")] == [at for _, at, _, _ in saved["commands"]]
    with closing(Consumer(broker.options | {"group.id": group})) as consumer:
        consumer.commit(offsets=[TopicPartition(job.topic, *each) for each in saved["offsets"]], asynchronous=False)
    assert job.is_caught_up()
