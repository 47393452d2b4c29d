"""An operator's commands, as methods."""

from typing import Any, Literal

from detector.api.labels import read_key, read_time
from detector.api.session import Session
from detector.errors import UsageError
from detector.model.actions import Command
from detector.model.engine import marks
from detector.model.engine.names import is_glob
from detector.model.engine.steering import called_off
from detector.model.results import Event
from detector.model.rows import NO_TIME
from detector.text import listed


class Steering:
    """The part of `Detector` that does what the commands of the same names do. Each returns the events that it gives.

    A `key` may be a glob, and is by default the key of records that have none.
    """

    _session: Session

    def incidents(self) -> list[Event]:
        """The latest event of each open incident, oldest incident first."""
        return self._session.engine.incidents()

    def mark(self, incident: str, verdict: Literal["false", "real"], *, note: str | None = None) -> list[Event]:
        """Say whether the incident with this id is false or real. It may have ended."""
        if verdict not in ("false", "real"):
            raise UsageError(f"a verdict is 'false' or 'real', not {verdict!r}")
        engine = self._session.engine
        if incident not in engine.markable():
            raise marks.refusal(incident, bool(engine.settings.limits))
        return self._send("mark", "*", None, note, incident=incident, verdict=verdict)

    def accept(self, key: str | int = "", sensor: str | None = None, *, note: str | None = None) -> list[Event]:
        """Take a key's present behaviour as its new normal."""
        return self._send("accept", key, sensor, note)

    def reset(self, key: str | int = "", sensor: str | None = None, *, note: str | None = None) -> list[Event]:
        """Forget what was learned of a key, and warm up again."""
        return self._send("reset", key, sensor, note)

    def hold(
        self,
        key: str | int = "",
        sensor: str | None = None,
        *,
        start: Any = None,
        until: Any = None,
        note: str | None = None,
    ) -> list[Event]:
        """Stop judging and learning a key, which need not have reported yet. The two times are event times."""
        zone = self._session.engine.settings.timezone
        first, last = (None if (at := read_time(time, zone)) == NO_TIME else at for time in (start, until))
        if first is not None and last is not None and last <= first:
            raise UsageError("a hold must end after its start")
        return self._send("hold", key, sensor, note, start=first, until=last)

    def resume(self, key: str | int = "", sensor: str | None = None, *, note: str | None = None) -> list[Event]:
        """End a hold, or call off one that has yet to begin."""
        return self._send("resume", key, sensor, note)

    def _send(self, verb: Any, key: str | int, sensor: str | None, note: str | None, **more: Any) -> list[Event]:
        engine, pattern = self._session.engine, read_key(key)
        command = Command(verb=verb, key=pattern, sensor=sensor, note=note and str(note), **more)
        keys, waiting = engine.keys(pattern), called_off(command, engine.table, engine.table)
        if keys or waiting:
            held = {hold.sensor for holds in waiting.values() for hold in holds}
            if sensor not in (None, *held) and not any(sensor in engine.sensors(each) for each in keys):
                raise UsageError(f"{pattern!r} has no sensor {sensor!r}")
        elif verb != "hold" or is_glob(pattern):
            raise UsageError(f"no key matches {pattern!r}; the keys are {listed(engine.keys()) or 'none yet'}")
        if command.until is not None:
            from detector.state.steering import check_span  # which imports every decoder

            check_span(engine.status(pattern), command)
        return engine.apply(command)
