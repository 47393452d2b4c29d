"""Starting a partition from the models of a state folder, such as one trained on a history file."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial

from detector.config import Config
from detector.decode.decoder import Decoder
from detector.errors import DetectorError
from detector.kafka.partition import Partition, as_messages
from detector.kafka.port import Place
from detector.kafka.ranges import Scanner
from detector.kafka.topics import places_of
from detector.state.directory import StateDirectory
from detector.text import counted

log = logging.getLogger(__name__)

LOOK_BACK = 20_000
"""The latest records of each partition that are read to see which keys it carries."""


def load(folder: str) -> dict[str, bytes]:
    entries, _ = StateDirectory(folder).load()
    if not entries:
        raise DetectorError(f"{folder} holds no models to start from; with Kafka, --group is what keeps models")
    return entries


def seed(scanner: Scanner, config: Config, counts: Mapping[str, int], partitions: Mapping[Place, Partition]) -> None:
    """Give each stream the keys seen lately in its partition. One seen nowhere goes where Java's producer puts it."""
    from detector.kafka.adapters.python.producer import java_hash

    entries = load(config.state or "")
    seen = set(_recent_keys(scanner, config, counts))
    anywhere, first_topic = {key for _, key in seen}, next(iter(counts))

    def belongs(place: Place, key: str) -> bool:
        if key in anywhere:
            return (place, key) in seen
        return place == (first_topic, java_hash(key.encode(errors="replace")) % counts[first_topic])

    for place, partition in partitions.items():
        partition.seed(entries, partial(belongs, place))
    keys = sum(partition.engine.census().keys for partition in partitions.values())
    log.info("started %s from the models in %s", counted(keys, "key"), config.state)


def _recent_keys(scanner: Scanner, config: Config, counts: Mapping[str, int]) -> Iterator[tuple[Place, str]]:
    """Producers differ in how they place keys, and the model's key need not be the message's."""
    places = places_of(counts)
    decoders = {place: Decoder(config.inputs, config.model.max_sensors) for place in places}
    for batch in scanner.read({place: extent[-LOOK_BACK:] for place, extent in scanner.extents(places).items()}):
        if batch.offsets and (rows := decoders[batch.place].decode(as_messages(batch, None)).rows):
            yield from ((batch.place, key) for key in set(rows.keys or [""]))
