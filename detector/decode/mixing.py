"""Warns when the records of several machines or series are about to be learned as one."""

import shlex

from detector.decode import preview
from detector.decode.notices import log
from detector.decode.parser import Parser
from detector.decode.preview import Preview
from detector.decode.record import Framing, Record, shown, some
from detector.decode.roles import Roles
from detector.decode.series import find_key, find_pivot
from detector.records import Messages

MOST_RECORDS = 3000
SPACING = 1000
"""After the first records, one in so many is kept, since an export may list one machine after another."""
GROWTH = 2
"""The records are judged whenever there are so many times more."""


class Mixing:
    """Nothing here changes a verdict, so nothing is saved."""

    def __init__(self, roles: Roles, parser: Parser) -> None:
        self._roles, self._parser = roles, parser
        self._records: list[Record] = []
        self._keys: list[str] = []
        self._framing = Framing("")
        self._seen = self._size = self._judged = 0
        self._done = roles.inputs.key == ""

    def see(self, messages: Messages) -> None:
        if self._done or not len(messages.offsets):
            return
        framing, count = self._parser.framing(messages), len(messages.offsets)
        if self._roles.inputs.key_by_file and self._records and framing.path != self._framing.path:
            self.judge()
            self._done = True
            return
        self._framing = framing
        places = set(range(-self._seen % SPACING, count, SPACING)) | ({count - 1} if count > SPACING else set())
        if self._seen < preview.RECORDS and self._size < preview.BYTES:
            places.update(range(len(list(preview.first_few(messages.payloads)))))
        self._seen += count
        for place in sorted(places):
            self._size += len(messages.payloads[place] or b"")
            for record, key in preview.keyed(self._parser, messages, place):
                self._records.append(record)
                self._keys.append(key)
        is_full = len(self._records) >= MOST_RECORDS or self._size >= 8 * preview.BYTES
        if is_full or len(self._records) >= GROWTH * max(self._judged, preview.LOOKED_AT):
            self.judge()
        self._done |= is_full

    def judge(self) -> None:
        """Warn now if the records so far call for it."""
        if self._done or len(self._records) == self._judged:
            return
        self._judged = len(self._records)
        seen = Preview(self._records, self._roles, self._framing, self._keys)
        if pivot := find_pivot(seen):
            field, remedy = pivot[0], f"--pivot {shlex.quote(','.join(pivot))} or --key {shlex.quote(pivot[0])}"
        elif key := find_key(seen):
            fields = [*(seen.plan.key if seen.plan else ()), *key.fields]
            field, remedy = key.fields[0], f"--key {shlex.quote(','.join(fields))}"
        else:
            return
        self._done, values = True, some(list(dict.fromkeys(seen.texts(field)))[:5])
        problem = f"{shown(field)} tells several series apart ({values}), but they are learned as one"
        log.warning("%s: set %s. `detector inspect` writes the settings", problem, remedy)
