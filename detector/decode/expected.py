"""Checks that the fields which the settings name exist, so that a slip of the pen does not pass for a quiet plant."""

import difflib
import logging
from collections.abc import Collection

from detector.decode.record import LISTED, shown, some
from detector.decode.roles import Patterns, Roles, fields_in
from detector.errors import UsageError

log = logging.getLogger(__name__)

PROBATION = 100
"""If none of a stream's first so many records has the key, the time or any chosen sensor, the setting is wrong."""
PATIENCE = 10_000
"""Any other field may be rare, and is reported after this many records without it."""
MOST_NAMES = 1000
"""Kept to suggest a spelling from."""


class Expected:
    """Nothing here is saved, so after a restart a field that is absent is only reported."""

    def __init__(self, roles: Roles) -> None:
        inputs = self._inputs = roles.inputs
        named = {
            "--key": fields_in(inputs.key),
            "--time": fields_in(inputs.time),
            "--pivot": inputs.pivot,
            "--sensors": inputs.sensors,
            "--counters": inputs.counters,
            "--mode": [inputs.mode],
            "--label": [inputs.label],
            "--off-when": [roles.off and roles.off.field],
            "--ignore": inputs.ignore,
        }
        self._unseen = {(flag, name): Patterns([name]) for flag, names in named.items() for name in names if name}
        self._names: dict[str, None] = {}
        self._records = 0
        self._warned = False
        self.resumed = False

    def see(self, names: Collection[str], records: int) -> None:
        """Note the field names of so many more records."""
        self._records += records
        if not self._unseen:
            return
        if len(self._names) < MOST_NAMES:
            self._names.update(dict.fromkeys(names))
        whole = {*fields_in(self._inputs.key if self._inputs.key in names else None)}
        whole |= {*fields_in(self._inputs.time if self._inputs.time in names else None)}
        for (flag, name), pattern in list(self._unseen.items()):
            if name in names or name in whole or any(map(pattern.__contains__, names)):
                del self._unseen[flag, name]

    def check(self, certain: bool, ended: bool) -> None:
        """Raise or warn about absent fields. `certain`: every field of the whole input has been seen."""
        if not self._unseen or not self._records:
            return
        due = not self.resumed and (ended or self._records >= self._probation())
        for flag, name in self._unseen:
            if flag != "--ignore" and (certain or (due and self._is_vital(flag))):
                raise UsageError(self._absent(flag, name))
        if not self._warned and (certain or ended or self._records >= PATIENCE):
            self._warned = True
            for flag, name in list(self._unseen)[:LISTED]:
                log.warning("%s", self._absent(flag, name))

    def _probation(self) -> int:
        vital = {flag for flag, _ in self._unseen if self._is_vital(flag)}
        return PATIENCE if self._inputs.narrow and vital == {"--sensors"} else PROBATION

    def _is_vital(self, flag: str) -> bool:
        if flag == "--sensors":
            return all((flag, name) in self._unseen for name in self._inputs.sensors)
        return flag in ("--key", "--time", "--pivot")

    def _absent(self, flag: str, name: str) -> str:
        names = list(self._names)[:MOST_NAMES]
        lowered = {known.lower(): known for known in names}
        nearest = difflib.get_close_matches(name.lower(), lowered, 1)
        hint = f"did you mean {shown(lowered[nearest[0]])}?" if nearest else f"the fields are {some(names)}"
        return f"{flag}: no record has a field {shown(name)}; {hint}"
