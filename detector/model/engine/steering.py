"""What an operator's command does to a key."""

from detector.model.actions import Command
from detector.model.engine.blocks import Block
from detector.model.kernel.layout import FREE
from detector.model.stages.work import ANOMALY, DRIFT, MISSING, STUCK, WARMING
from detector.model.engine.keys import Keys, Subject
from detector.model.engine.ledger import SILENCE, Ledger, Moment
from detector.model.results import Event
from detector.model.rows import NO_TIME

REASONS = {"accept": "accepted", "reset": "reset"}
"""The commands that end incidents."""


def obey(command: Command, keys: Keys, ledger: Ledger, slot: int) -> list[Event]:
    """Carry out the command for one key. Its events are placed at the key's latest record."""
    record = keys.records[slot]
    record["changed"] = True
    for each in keys.models[slot]:
        each.model["plain"] = False
    if command.verb not in REASONS:
        _set_hold(command, keys, slot)
        return []
    at, events = Moment(int(record["offset"]), int(record["time"])), []
    for subject in list(keys.incidents.get(slot, ())):
        block = None if subject == SILENCE else keys.model(slot, subject.mode)
        if command.sensor is None or (block and block.names[_lead(block, subject)] == command.sensor):
            events += ledger.resolve(slot, subject, REASONS[command.verb], at)
            if block:
                _take_as_normal(block, subject)
    if command.verb == "reset" and command.sensor is None:
        keys.set_models(slot, ())
        record["state"] = WARMING
    elif command.verb == "reset":
        for block in keys.models[slot]:
            if command.sensor in block.names:
                block.drop(block.names.index(command.sensor))
    return events


def _set_hold(command: Command, keys: Keys, slot: int) -> None:
    """Resuming a whole key resumes its sensors too."""
    held, until = command.verb == "hold", NO_TIME if command.until is None else command.until
    if command.sensor is None:
        keys.records[slot]["held"], keys.records[slot]["held_until"] = held, until
    for block in keys.models[slot]:
        for name, sensor in zip(block.names, block["sensors"], strict=True):
            if name == command.sensor or (command.sensor is None and not held):
                sensor["held"], sensor["held_until"], sensor["plain"] = held, until, False


def _lead(block: Block, subject: Subject) -> int:
    return int(block["incidents"]["lead"][subject.which]) if subject.kind in (ANOMALY, DRIFT) else subject.which


def _take_as_normal(block: Block, subject: Subject) -> None:
    if subject.kind == MISSING:
        block.drop(subject.which)
    elif subject.kind == STUCK:
        block["sensors"]["stuck"][subject.which] = False
        block["liveliness"][subject.which] = 0
    else:
        sensors, bit = block["sensors"], 1 << subject.which
        owned = (sensors["owners"] & bit != 0) & (sensors["active"] != 0)
        sensors["accepting"][owned], sensors["plain"][owned], sensors["trial"][owned] = True, False, 0
        sensors["owners"] &= ~bit
        block["incidents"]["status"][subject.which] = FREE
        block.model["open"] &= ~bit
        block.model["evidence"] = 0
