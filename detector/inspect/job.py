"""Samples the source, guesses the settings, and tries them on the sample."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import msgspec

from detector.config import Config
from detector.config.kafka import is_kafka
from detector.config.mqtt import is_mqtt
from detector.decode import notices
from detector.decode.decoder import Decoder
from detector.errors import DetectorError, UsageError
from detector.inspect import advice, guess, report
from detector.inspect.guess import Proposal
from detector.inspect.profile import Profile
from detector.records import Messages
from detector.sources.files import FileReader, expand

MOST_FILES = 20
"""The sample is shared among the first so many."""
MOST_BYTES = 2**25
"""Of records in a sample, however wide they are."""
PIPE_SECONDS = 10
"""How long to sample a pipe that trickles."""


def inspect_source(config: Config, count: int) -> str:
    """A config for the source, with the findings as comments."""
    if not config.source:
        raise UsageError("name a source: a file, a folder, -, kafka://HOST:PORT/TOPIC or mqtt://HOST:PORT/FILTER")
    if any(map(is_mqtt, config.source)):
        from detector.mqtt import visits

        config, sample = visits.sample(config, count)
    else:
        sample = list(_limited(_sample(config, count)))
    if not sample:
        raise DetectorError(f"{', '.join(config.source)} holds no records")
    proposal = Proposal(config.inputs)
    sample = guess.guess_format(proposal, sample)
    texts = guess.guess_roles(proposal, sample, config.model.max_sensors)
    guess.keep_conventions(proposal, sample)
    if len({messages.source for messages in sample}) > 1 and sample[0].framing:
        apart = Proposal(msgspec.structs.replace(proposal.inputs, key_by_file=True))
        advice.propose_key_by_file(proposal, _try(apart, sample, config), {each.framing.path for each in sample})
    profile = _try(proposal, sample, config)
    while advice.propose_lateness(proposal, profile) or advice.propose_grid(proposal, profile):
        profile = _try(proposal, sample, config)
    if not profile.sensors:
        why = profile.rejects[0].reason if profile.rejects else "no field holds a number"
        raise DetectorError(f"no record in the sample is usable: {why}")
    warnings = advice.advise(proposal, profile)
    return report.write(config, proposal, sample, profile, texts, warnings)


def _sample(config: Config, count: int) -> Iterator[Messages]:
    if any(map(is_kafka, config.source)):
        from detector.kafka.source import sample

        yield from sample(config, count)
        return
    paths = expand(config.source)
    for path in paths[:MOST_FILES]:
        reader = FileReader(path, config.inputs, path if len(paths) > 1 else None)
        yield from _first(reader, -(-count // min(len(paths), MOST_FILES)))


def _first(reader: FileReader, count: int) -> Iterator[Messages]:
    deadline = None
    for messages in reader:
        if taken := min(count, len(messages.offsets)):
            yield replace(messages, payloads=messages.payloads[:taken], offsets=messages.offsets[:taken])
            deadline = deadline or time.monotonic() + PIPE_SECONDS
        count -= taken
        if not count or (deadline and time.monotonic() > deadline):
            return


def _limited(batches: Iterator[Messages]) -> Iterator[Messages]:
    size = 0
    for messages in batches:
        yield messages
        if (size := size + sum(len(payload or b"") for payload in messages.payloads)) > MOST_BYTES:
            return


def _try(proposal: Proposal, sample: list[Messages], config: Config) -> Profile:
    decoder = Decoder(proposal.inputs, config.model.max_sensors, config.model.max_keys, by_column=False)
    with _only_warnings(notices.log):
        return Profile.of([*map(decoder.decode, sample), decoder.finish()])


@contextmanager
def _only_warnings(log: logging.Logger) -> Iterator[None]:
    """The report lists the fields in full."""
    level = log.level
    log.setLevel(max(logging.WARNING, log.getEffectiveLevel()))
    try:
        yield
    finally:
        log.setLevel(level)
