"""Puts newly fitted keys in the place of their earlier models, and leaves every other key as it was."""

from detector.model.actions import Command
from detector.model.engine import Engine
from detector.model.engine.names import only
from detector.model.results import Event
from detector.state import limits, models


def replace_keys(old: Engine, fitted: Engine) -> tuple[Engine, list[Event]]:
    """An engine with the keys of both, and the events that end the incidents of the replaced ones.

    An earlier fleet's model stays, unless the fit has made another. `old` is of no further use.
    """
    keys = set(fitted.keys())
    kept = set(old.keys()) - keys
    troubled = {event.key for event in old.incidents() if event.key is not None} & keys
    patterns = map(only, sorted(troubled)) if kept else ["*"]
    events = old.pending + [event for key in patterns for event in old.apply(Command(verb="reset", key=key))]
    old.pending, replaced = [], {prefix + key for key in keys for prefix in (models.KEY, limits.WATCH)}
    old.table.waiting = {key: holds for key, holds in old.table.waiting.items() if key not in keys}
    left = {name: entry for name, entry in models.entries_of(old).items() if name not in replaced}
    if kept:
        models.restore(engine := Engine(fitted.settings), left)
        models.add(engine, models.entries_of(fitted))
        return engine, events
    # With no earlier model left, the fit may have another profile, which `seed` would refuse.
    take_over = models.seed if old.fleet.blocks and not fitted.fleet.blocks else models.seed_holds
    take_over(fitted, left, lambda key: True)
    return fitted, events
