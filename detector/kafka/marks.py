"""The text beside each offset that we commit. It says where in the state topic that commit's models lie.

A state partition gains a transaction marker at every commit, which compaction keeps for a day or for ever. So a restore
reads only from the mark's `floor` to the manifest that bears the mark's `id`.
"""

import uuid
from typing import NamedTuple

from detector.kafka.port import Commit

PREFIX = "detector:"
"""An offset without it was set by someone else."""


class Mark(NamedTuple):
    id: str
    floor: int
    """No message that the input partition's state needs lies before this offset."""

    def __str__(self) -> str:
        return f"{PREFIX}{self.id}:{self.floor}"


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def mark_of(commit: Commit | None) -> Mark | None:
    """None unless the offset is ours. One of format version 1 has no floor.

    >>> mark_of(Commit(5, "detector:1a:70")), mark_of(Commit(5, "detector:1a")), mark_of(Commit(5, ""))
    (Mark(id='1a', floor=70), Mark(id='1a', floor=0), None)
    """
    if commit is None or not commit.mark.startswith(PREFIX):
        return None
    name, _, floor = commit.mark.removeprefix(PREFIX).partition(":")
    return Mark(name, int(floor) if floor.isdecimal() else 0)
