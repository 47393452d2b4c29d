"""What an operator's command does to a key."""

from collections.abc import Container

import numpy as np
from msgspec.structs import replace

from detector.model.actions import Command
from detector.model.engine import marks
from detector.model.engine.blocks import BLANKS, Block, columns_of, drop
from detector.model.engine.keys import TIMES, Keys, Subject, span_of
from detector.model.engine.ledger import SILENCE, Ledger, Moment
from detector.model.engine.names import is_glob, matching
from detector.model.results import Event
from detector.model.rows import NO_TIME
from detector.model.stages.incidents import EXCUSED, FIRING, FREE
from detector.model.stages.scaling import REFINING
from detector.model.stages.stuck import ACCEPTED
from detector.model.stages.work import ANOMALY, DRIFT, MISSING, STUCK, WARMING

REASONS = {"accept": "accepted", "reset": "reset", "mark": "false"}
"""The commands that end incidents."""
MOST_WAITING = 10_000
"""Keys that have holds and have yet to report. A further one takes the oldest one's place."""


def obey(command: Command, keys: Keys, ledger: Ledger, slot: int) -> list[Event]:
    """Carry out the command for one key. Its events are placed at the key's latest record."""
    record, machine = keys.records[slot], keys.machines[slot]
    at, events = Moment(int(record["offset"]), int(record["time"])), []
    if command.verb == "mark":
        for ended in keys.ended.get(slot, ()):
            if ended.id == command.incident:
                record["changed"] = True
                (marks.tolerate if command.verdict == "false" else marks.withdraw)(keys, slot, ended)
        for subject, entry in list(keys.incidents.get(slot, {}).items()):
            if entry.event.id == command.incident:
                record["changed"], events = True, _mark(command, keys, ledger, slot, subject, at)
        return events
    record["changed"] = True
    if command.verb in ("hold", "resume"):
        _set_hold(command, keys, slot)
        return []
    if command.sensor is None:
        for subject in list(keys.incidents.get(slot, ())):
            events += ledger.resolve(slot, subject, REASONS[command.verb], at)
        if record["late"] and command.verb == "accept":
            for field in TIMES:
                record[field] = NO_TIME
    if machine is None or command.sensor not in (None, *machine.names):
        return events
    if command.verb == "reset" and command.sensor is None:
        _reset_key(keys, slot)
        return events
    models = keys.models[slot]
    for j in range(len(machine.names)) if command.sensor is None else [machine.names.index(command.sensor)]:
        at_fault, is_stuck = bool(machine["incidents.member"][j]), machine.shape.series and machine["runs.stuck"][j]
        is_missing = bool(machine["readings.sensors.missing"][j])
        for subject in leave_incidents(machine, models, j, restore=command.sensor is not None):
            events += ledger.resolve(slot, subject, REASONS[command.verb], at)
        if at_fault:
            _restore_projected(models)
        if command.verb == "reset" or is_missing:
            drives = any(j in columns_of(model, "drivers") for model in models)  # no trial will show it to be lively
            forget_sensor(machine, j, kept=("readings.sensors.held", *["runs."] * drives))
            for model in models:
                drop(model, j, returns=not is_missing)
        elif is_stuck:  # it is left out until it moves again
            machine["runs.stuck"][j] = ACCEPTED
            machine["runs.open"] = _groups(machine)
        elif at_fault:
            _accept(machine, models, j)
    return events


def called_off(command: Command, keys: Keys, known: Container[str]) -> dict[str, list[Command]]:
    """The waiting holds of each key that the command resumes."""
    resumed = matching(command.key, keys.waiting, known) if command.verb == "resume" else []
    return {key: keys.waiting[key] for key in resumed}


def wait_for_key(command: Command, keys: Keys) -> None:
    """Keep a hold for a key that has yet to report, or take one back."""
    for key, holds in called_off(command, keys, keys).items():
        keys.keep_waiting(key, [hold for hold in holds if command.sensor not in (None, hold.sensor)])
    is_known = command.key in keys and (command.sensor is None or keys.machines[keys[command.key]] is not None)
    if command.verb == "hold" and not is_known and not is_glob(command.key):
        others = [hold for hold in keys.waiting.pop(command.key, ()) if hold.sensor != command.sensor]
        keys.waiting[command.key] = [*others, command]
        if len(keys.waiting) > MOST_WAITING:
            del keys.waiting[next(iter(keys.waiting))]


def set_waiting_holds(keys: Keys, slot: int) -> None:
    """Hold those of a key's new sensors that were held before it had them."""
    key, machine, left = keys.names[slot], keys.machines[slot], []
    for hold in keys.waiting.get(key, ()):
        if machine is not None and hold.sensor in machine.names:
            _set_hold(hold, keys, slot)
        else:
            left.append(hold)
    keys.keep_waiting(key, left)


def _set_hold(command: Command, keys: Keys, slot: int) -> None:
    """Resuming a whole key resumes its sensors too."""
    held, span, machine = command.verb == "hold", span_of(command), keys.machines[slot]
    if command.sensor is None and not held:
        keys.notes.pop(slot, None)
    elif command.sensor is None or (machine is not None and command.sensor in machine.names):
        keys.set_note(slot, command.sensor, command.note if held else None)
    if command.sensor is None:
        record = keys.records[slot]
        if record["held"] and not held:
            keys.restart_silence(slot)
        record["held"], (record["held_from"], record["held_until"]) = held, span
    if machine is not None and (command.sensor in machine.names or (command.sensor is None and not held)):
        which = slice(None) if command.sensor is None else machine.names.index(command.sensor)
        for field, value in zip(("held", "held_from", "held_until"), (held, *span), strict=True):
            machine[f"readings.sensors.{field}"][which] = value
        machine["readings.plain"] = False


def _reset_key(keys: Keys, slot: int) -> None:
    """The sensors' holds outlast their models."""
    key, record = keys.names[slot], keys.records[slot]
    keys.keep_waiting(key, keys.waiting.get(key, []) + keys.sensor_holds(slot))
    keys.set_blocks(slot, None, ())
    keys.ended.pop(slot, None)
    record["state"], record["late"] = WARMING, 0
    record["first"] = record["before"] = record["after"] = NO_TIME


def _mark(command: Command, keys: Keys, ledger: Ledger, slot: int, subject: Subject, at: Moment) -> list[Event]:
    machine, models = keys.machines[slot], keys.models[slot]
    if command.verdict == "real":
        entry = keys.incidents[slot][subject]
        entry.event = replace(entry.event, note=command.note or entry.event.note)  # for its later events
        if machine is not None and subject.kind in (ANOMALY, DRIFT):
            machine["incidents.slots.real"][subject.which] = True
            for model in models if machine.shape.series else ():
                model["duties.real"] = model["duties.away"] > 0
        return []
    events = ledger.resolve(slot, subject, REASONS["mark"], at)
    marks.tolerate(keys, slot, keys.ended[slot][-1])
    if machine is None or subject == SILENCE:
        return events
    if subject.kind in (MISSING, STUCK):
        groups = machine["runs.stuck" if subject.kind == STUCK else "readings.sensors.missing"]
        groups[groups == subject.which + 1] = 0
        if subject.kind == STUCK:
            machine["runs.open"] -= 1
    else:
        machine["incidents.slots.state"][subject.which], machine["incidents.slots.real"][subject.which] = EXCUSED, False
        tally(machine)
    return events


def leave_incidents(machine: Block, models: tuple[Block, ...], j: int, restore: bool) -> list[Subject]:
    """Take a sensor out of its incidents, and return those that end with that.

    With `restore`, their other sensors are judged as before, and page again if they are still at fault.
    """
    ended, member = [], machine["incidents.member"]
    for slot in np.flatnonzero((machine["incidents.slots.state"] != FREE) & (machine["incidents.slots.lead"] == j)):
        ended.append(Subject(int(machine["incidents.slots.kind"][slot]), int(slot)))
        machine["incidents.slots.state"][slot], machine["incidents.evidence"] = FREE, 0.0
        for other in np.flatnonzero(member == slot + 1).tolist() if restore else ():
            member[other] = 0
            for model in models if other != j else ():
                _restore_level(model, other)
    member[j] = 0
    for kind, path in (MISSING, "readings.sensors.missing"), (STUCK, "runs.stuck"):
        if path in machine and (group := int(machine[path][j])):
            machine[path][j] = 0
            if group not in machine[path]:
                ended.append(Subject(kind, group - 1))
    if machine.shape.series:
        machine["runs.open"] = _groups(machine)
    tally(machine)
    return ended


def _groups(machine: Block) -> int:
    return int(np.count_nonzero(np.unique(machine["runs.stuck"])))


def _restore_level(model: Block, j: int) -> None:
    if model.shape.series and not model.shape.projected:
        model["views.mean"][j] = model["views.anchor"][j]
    if model.shape.charted:
        model["charts.bias"][j] = 0.0


def _restore_projected(models: tuple[Block, ...]) -> None:
    """Every dimension's baseline has followed a sensor's fault, and would blame the others once that has gone."""
    for model in models:
        if model.shape.series and model.shape.projected:
            model["views.mean"] = model["views.long_run.smooth"] = model["views.anchor"]
            model["views.shift"] = model["views.slow"] = 0.0


def _accept(machine: Block, models: tuple[Block, ...], j: int) -> None:
    machine["incidents.suspects.evidence"][j] = 0.0
    for model in models:
        if model["scaling.active"][j]:
            model["scaling.trials.accepting"][j], model["scaling.trials.count"][j] = True, 0
            model["scaling.trials.refining"][j], model["scaling.plain"] = REFINING, False
        if model.shape.charted:  # or the old miss would be blamed on the others while this sensor is not judged
            model["charts.means"][:, j], model["charts.level"][j] = 0.0, 0.0
        if model.shape.series:
            model["duties.real"] = model["duties.away"] > 0  # the step is the new level, and no duty


def tally(machine: Block) -> None:
    """As the kernel's, after a command has changed the slots or the members."""
    states, member = machine["incidents.slots.state"], machine["incidents.member"]
    for slot in np.flatnonzero(states != FREE).tolist():
        lead = machine["incidents.slots.lead"][slot]
        member[lead] = member[lead] or slot + 1
    machine["incidents.open"] = np.count_nonzero(states != FREE)
    machine["incidents.loud"] = np.count_nonzero((states != FREE) & (machine["incidents.slots.quiet"] == 0))
    machine["incidents.firing"] = (member != 0) & (states[member - 1] == FIRING)


def forget_missing(machine: Block, models: tuple[Block, ...], group: int) -> None:
    for j in np.flatnonzero(machine["readings.sensors.missing"] == group).tolist():
        machine["readings.sensors.missing"][j] = 0
        for model in models:
            drop(model, j)


def forget_sensor(machine: Block, j: int, kept: tuple[str, ...] = ()) -> None:
    """Blank all that the key knows of one sensor, but for the fields whose paths start as one of `kept`."""
    for path, field in machine.plan.saved.items():
        by_sensor = field.shape and not path.startswith("incidents.slots.")
        if by_sensor and not path.startswith(kept):
            machine[path][..., j] = BLANKS.get(path, 0)
