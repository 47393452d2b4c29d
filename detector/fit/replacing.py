"""Puts newly fitted keys in the place of their earlier models, and leaves every other key as it was."""

from collections.abc import Mapping

from detector.model.actions import Command
from detector.model.engine import Engine
from detector.model.results import Event
from detector.state import limits, models


def replace_keys(earlier: Mapping[str, bytes], fitted: Engine) -> tuple[Engine, list[Event]]:
    """An engine with the keys of both, and the events that end the incidents of the replaced ones.

    An earlier fleet's model stays, unless the fit has made another.
    """
    keys, old = set(fitted.keys()), Engine(models.saved_settings(earlier))
    models.restore(old, earlier)
    kept = set(old.keys()) - keys
    troubled = {event.key for event in old.incidents() if event.key is not None} & keys
    patterns = sorted(troubled) if kept else ["*"]
    events = old.pending + [event for key in patterns for event in old.apply(Command(verb="reset", key=key))]
    if not kept:
        if old.fleet.blocks and not fitted.fleet.blocks:
            models.seed(fitted, earlier, lambda key: False)  # the fleet's model alone
        fitted.table.waiting = old.table.waiting
        return fitted, events
    old.pending, replaced = [], {prefix + key for key in keys for prefix in (models.KEY, limits.WATCH)}
    engine = Engine(fitted.settings)
    models.restore(engine, {name: entry for name, entry in entries_of(old).items() if name not in replaced})
    models.seed(engine, entries_of(fitted), keys.__contains__)
    return engine, events


def entries_of(engine: Engine) -> dict[str, bytes]:
    return {name: entry for name, entry in models.snapshot(engine).items() if entry is not None}
