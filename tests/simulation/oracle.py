"""What a world must have written: the output of streams that were never disturbed.

`python -m tests.simulation.oracle FIRST LAST` runs those seeds.
"""

import logging
import sys
from contextlib import contextmanager

import pytest

from detector.kafka import archive, commit, group_feed, manifest
from detector.kafka.partition import as_messages
from detector.model.actions import Command
from detector.records import Messages
from detector.sinks.encode import encoders
from detector.stream import Stream
from tests.simulation.world import GROUP, OUTPUTS, World, by_key


@contextmanager
def in_miniature():
    """Limits so small that a few records make snapshots of many chunks, over many transactions."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(manifest, "MESSAGE_BYTES", 1000)
        patch.setattr(commit, "STATE_BUDGET", 1500)
        patch.setattr(archive, "LEAST_INPUT", 1000)
        patch.setattr(archive, "INPUT_PER_SNAPSHOT", 0)
        patch.setattr(archive, "MOST_NOTES", 4)
        patch.setattr(archive, "MOST_OFFSETS", 12)
        patch.setattr(group_feed, "STATE_LOOK_SECONDS", 1)
        logging.disable(logging.WARNING)
        try:
            yield
        finally:
            logging.disable(logging.NOTSET)


def undisturbed(world, steps):
    """One stream a partition takes the steps, and is never saved or restored."""
    streams, lines = {}, {name: [] for name in OUTPUTS}
    for place, config, step in steps:
        if place not in streams:
            source = place.topic if len(world.topics) > 1 else None
            streams[place] = Stream(config.inputs, config.model, GROUP, source, place.partition)
        if streams[place].engine.settings != config.model:
            streams[place].engine.settings = config.model
        output = streams[place].step(step)
        for name, encode in encoders(config).items():
            lines[name] += encode(output).splitlines()
    return {name: by_key(found) for name, found in lines.items()}


def exactly_once(seed):
    return verified(World(seed).run())


def amid_doubts(seed):
    return verified(World(seed).with_many_doubts().run())


def verified(world):
    """Each record and command was taken once, in order, and the topics hold just what that history gives."""
    for place in world.cluster.inputs:
        steps = [step for at, _, step in world.history if at == place]
        offsets = [offset for step in steps if isinstance(step, Messages) for offset in step.offsets.tolist()]
        assert offsets == [entry.offset for entry in world.cluster.logs[place].entries], f"records of {place}"
        assert [step for step in steps if isinstance(step, Command)] == world.commands, f"commands of {place}"
    for name, expected in undisturbed(world, world.history).items():
        assert world.output(name) == expected, f"the {name} differ"
    return world


def at_least_once(seed):
    """Without transactions a message may be repeated, but none is missing and none is different."""
    world = World(seed, has_transactions=False, steered=False, freezes=False).run()
    config, steps = world.config(), []
    for place in world.cluster.inputs:
        batch = world.cluster.logs[place].fetch(place, 0, sys.maxsize)
        steps.append((place, config, as_messages(batch, place.topic if len(world.topics) > 1 else None)))
    for name, expected in undisturbed(world, steps).items():
        distinct = {
            key: list({str(line): line for line in lines}.values()) for key, lines in world.output(name).items()
        }
        assert distinct == expected, f"the {name} differ"
    return world


def run_seeds(promise, seeds):
    with in_miniature():
        for seed in seeds:
            try:
                yield promise(seed)
            except Exception as error:
                error.add_note(f"seed {seed} of {promise.__name__}")
                raise


if __name__ == "__main__":
    chosen = range(int(sys.argv[1]), int(sys.argv[2]) + 1)
    for each, seeds in ((exactly_once, chosen), (amid_doubts, chosen[::5]), (at_least_once, chosen[::5])):
        print(f"{each.__name__}: {sum(1 for _ in run_seeds(each, seeds)):,} seeds held", flush=True)
