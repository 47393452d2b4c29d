"""An engine's limits as named entries of saved state: one for each key that has a watch, and one for a count."""

from collections.abc import Callable, Iterator, Mapping

from detector.model.engine import Engine
from detector.model.engine.limits import Watch
from detector.state.format import deserialise, serialise

COUNT, WATCH = "limits", "limits/"


def snapshot(engine: Engine, changed_only: bool = False) -> dict[str, bytes | None]:
    """All the entries, or those changed since the last snapshot or restore. None deletes an entry."""
    limits = engine.limits
    keys, limits.changed = limits.changed if changed_only else limits.watches.keys(), set()
    entries = {WATCH + key: serialise(limits.watches[key]) if key in limits.watches else None for key in sorted(keys)}
    return entries | ({COUNT: serialise(limits.untimed)} if limits.untimed and (keys or not changed_only) else {})


def restore(engine: Engine, entries: Mapping[str, bytes]) -> None:
    limits = engine.limits
    limits.watches.update(_watches(entries))
    limits.untimed = deserialise(entries[COUNT], int, "the saved limits") if COUNT in entries else 0
    limits.configure(engine.settings)


def seed(engine: Engine, entries: Mapping[str, bytes], belongs: Callable[[str], bool]) -> None:
    """Take over the sensors' holds of some keys. The breaches stay behind, with the records that began them."""
    for key, watch in _watches(entries):
        if watch.holds and belongs(key):
            engine.limits.watches[key] = Watch(holds=watch.holds)
            engine.limits.changed.add(key)


def _watches(entries: Mapping[str, bytes]) -> Iterator[tuple[str, Watch]]:
    for name in entries:
        if name.startswith(WATCH):
            key = name.removeprefix(WATCH)
            yield key, deserialise(entries[name], Watch, f"the saved limits of {key!r}")
