"""Checks that the fields which the settings name exist, so that a slip of the pen does not pass for a quiet plant."""

import difflib
import logging
from collections.abc import Collection

from detector.condition import Condition
from detector.decode.names import Patterns, as_spelled, fields_in
from detector.decode.record import LISTED, shown, some
from detector.decode.roles import Roles
from detector.errors import UsageError
from detector.model.settings import ModelSettings

log = logging.getLogger(__name__)

PROBATION = 100
"""If none of a stream's first so many records has the key, the time or any chosen sensor, the setting is wrong."""
PATIENCE = 10_000
"""Any other field may be rare, and is reported after this many records without it."""
HARMLESS = ("--ignore", "--on-change", "rules")
"""One config may serve several kinds of machine, so an absent field of these is only reported."""
OF_SENSORS = ("--inputs", "rules", "limits")
"""These name sensors, so a field that has another role will not do."""
MOST_NAMES = 1000
"""Kept to suggest a spelling from."""


class Expected:
    """Nothing here is saved, so after a restart a field that is absent is only reported."""

    def __init__(self, roles: Roles, model: ModelSettings) -> None:
        """Of the model's settings, those that name sensors are checked too."""
        inputs = self._inputs = roles.inputs
        self._roles = roles
        self._tested: set[str] = set()
        self._limits = [Condition(limit.when) for limit in model.limits]
        self._limited: set[str] = set()
        named = {
            "--key": fields_in(inputs.key),
            "--time": fields_in(inputs.time),
            "--pivot": inputs.pivot,
            "--sensors": inputs.sensors,
            "--counters": inputs.counters,
            "--mode": [inputs.mode],
            "--label": [inputs.label],
            "--off-when": roles.off.absent(()) if roles.off else (),
            "--on-change": inputs.on_change,
            "--ignore": inputs.ignore,
            "--inputs": model.inputs,
            "rules": model.rules,
            "limits": self._unlimited(),
        }
        self._unseen = {(flag, name): Patterns([name]) for flag, names in named.items() for name in names if name}
        self._names: dict[str, None] = {}
        self._records = 0
        self._warned = False
        self.resumed = False

    def see(self, fields: Collection[str], tags: Collection[str], sensors: Collection[str], records: int) -> None:
        """Note the names in so many more records: of their fields, of narrow records' sensors, and of all sensors."""
        self._records += records
        if not self._unseen:
            return
        names = dict.fromkeys([*fields, *tags])
        if len(self._names) < MOST_NAMES:
            self._names.update(names)
        wholes = {"--key": self._inputs.key, "--time": self._inputs.time}
        tested = self._roles.off.names if self._roles.off else ()
        spelled = as_spelled([*filter(None, wholes.values()), *tested, *(name for _, name in self._unseen)], fields)
        self._tested.update(name for name in tested if spelled[name] in names)
        untested = self._roles.off.absent(self._tested) if self._roles.off else ()
        self._limited.update(name for limit in self._limits for name in limit.names if name in sensors)
        for (flag, name), pattern in list(self._unseen.items()):
            if flag == "--off-when":
                is_seen = name not in untested
            elif flag == "limits":
                is_seen = name not in self._unlimited()
            elif flag in ("rules", "--inputs"):
                is_seen = any(map(pattern.__contains__, sensors))
            elif flag in ("--counters", "--on-change"):  # these apply to rows, which narrow records have become
                is_seen = any(map(pattern.among(names).__contains__, names))
            else:
                is_seen = spelled[name] in names or spelled.get(wholes.get(flag) or "") in names
                is_seen = is_seen or any(map(pattern.__contains__, names))
            if is_seen:
                del self._unseen[flag, name]

    def check(self, certain: bool, ended: bool) -> None:
        """Raise or warn about absent fields. `certain`: every field of the whole input has been seen."""
        if not self._unseen or not self._records:
            return
        due = not self.resumed and (ended or self._records >= self._probation())
        for flag, name in self._unseen:
            if flag not in HARMLESS and (certain or (due and self._is_vital(flag))):
                raise UsageError(self._absent(flag, name))
        if not self._warned and (certain or ended or self._records >= PATIENCE):
            self._warned = True
            for flag, name in list(self._unseen)[:LISTED]:
                log.warning("%s", self._absent(flag, name))

    def _unlimited(self) -> list[str]:
        """The names that the limits need, and that have not been seen as sensors."""
        return [name for limit in self._limits for name in limit.absent(self._limited, texts=False)]

    def _probation(self) -> int:
        vital = {flag for flag, _ in self._unseen if self._is_vital(flag)}
        return PATIENCE if self._inputs.narrow and vital == {"--sensors"} else PROBATION

    def _is_vital(self, flag: str) -> bool:
        if flag == "--sensors":
            return all((flag, name) in self._unseen for name in self._inputs.sensors)
        return flag in ("--key", "--time", "--pivot")

    def _absent(self, flag: str, name: str) -> str:
        names = [each for each in list(self._names)[:MOST_NAMES] if flag not in OF_SENSORS or each != name]
        lowered = {known.lower(): known for known in names}
        nearest = difflib.get_close_matches(name.lower(), lowered, 1)
        hint = f"did you mean {shown(lowered[nearest[0]])}?" if nearest else f"the fields are {some(names)}"
        if flag == "rules":
            return f"rules: no sensor matches {shown(name)}, so its rule does nothing; {hint}"
        if flag == "limits":
            return f"limits: a limit compares the numbers of sensors, and {shown(name)} is no sensor; {hint}"
        if flag == "--inputs":
            return f"--inputs: no sensor matches {shown(name)}; {hint}"
        return f"{flag}: no record has a field {shown(name)}; {hint}"
