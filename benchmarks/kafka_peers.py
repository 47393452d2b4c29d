"""What the Kafka stage is measured against. Each runs until it is ended, exactly once, with our commit interval."""

import time

COMMIT_SECONDS = 0.1
BATCH_BYTES = 256 * 1024
BATCH_RECORDS = 10_000


def copy_with_kafka_python(brokers: str, topic: str, group: str, sink: str) -> None:
    """A bare transactional copy, with no decoding and no model."""
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    reading = {"auto_offset_reset": "earliest", "enable_auto_commit": False, "isolation_level": "read_committed"}
    common = {"bootstrap_servers": brokers, "metrics_enabled": False, "retry_backoff_ms": 10}
    consumer = KafkaConsumer(topic, group_id=group, **common, **reading)
    producer = KafkaProducer(transactional_id=group, batch_size=BATCH_BYTES, linger_ms=1000, **common)
    producer.init_transactions()
    while True:
        offsets, due = {}, time.monotonic() + COMMIT_SECONDS
        producer.begin_transaction()
        while not offsets or time.monotonic() < due:
            for place, records in consumer.poll(1000, 2000).items():
                for record in records:
                    producer.send(sink, record.value, record.key, partition=place.partition)
                offsets[place] = OffsetAndMetadata(records[-1].offset + 1, "", -1)
        producer.flush()
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.commit_transaction()


def copy_with_confluent(brokers: str, topic: str, group: str, sink: str) -> None:
    """The same."""
    from confluent_kafka import Consumer, Producer

    common = {"bootstrap.servers": brokers, "socket.nagle.disable": True, "retry.backoff.ms": 10}
    reading = {"auto.offset.reset": "earliest", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    writing = {"batch.size": BATCH_BYTES, "linger.ms": 50, "delivery.report.only.error": True}
    consumer = Consumer(common | reading | {"group.id": group})
    producer = Producer(common | writing | {"transactional.id": group, "queue.buffering.max.messages": 0})
    consumer.subscribe([topic])
    producer.init_transactions()
    while True:
        copied, due = 0, time.monotonic() + COMMIT_SECONDS
        producer.begin_transaction()
        while not copied or time.monotonic() < due:
            messages = consumer.consume(BATCH_RECORDS, COMMIT_SECONDS)
            for message in messages:
                producer.produce(sink, message.value(), message.key())
            copied += len(messages)
        producer.flush()
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        producer.commit_transaction()


def quix_with_river(brokers: str, topic: str, group: str, sink: str) -> None:
    """HalfSpaceTrees for each key. The models stay in memory, so this pays nothing to keep them through a crash."""
    from collections import defaultdict

    from quixstreams import Application
    from river.anomaly import HalfSpaceTrees

    models: dict[bytes, HalfSpaceTrees] = defaultdict(lambda: HalfSpaceTrees(limits=limits, seed=0))
    limits: dict[str, tuple[float, float]] = defaultdict(lambda: (35, 65))

    def judge(record: dict, key: bytes, timestamp: int, headers: object) -> dict:
        moment = record.pop("time")
        score = models[key].score_one(record)
        models[key].learn_one(record)
        return {"time": moment, "score": score, "alarm": score > 0.9}

    app = Application(
        brokers,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1.0,  # ten times ours, which is in its favour
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        loglevel="WARNING",
    )
    app.dataframe(app.topic(topic)).apply(judge, metadata=True).to_topic(app.topic(sink))
    app.run()
