"""What an output may replace. A run can make its own results again, but not the user's data."""

import itertools
import logging
import os
import re
import shutil
import stat
import sys
from collections.abc import Mapping, Sequence
from typing import IO

from detector.config import STANDARD_STREAM
from detector.errors import UsageError
from detector.sinks.lines import writing

log = logging.getLogger(__name__)

HEAD_BYTES = 2**16
OPENINGS = {
    "scores": rb'\{"offset":\d+,"key":".*,"score":.*,"p_value":',
    "events": rb'\{"id":"[^"]*","status":"\w+","kind":"\w+","key":',
    "rejects": rb'\{"offset":\d+,"cause":"\w+","reason":',
    "report": rb"\s*<!doctype html>",
    "config": rb"(?:\s*#.*\n)*\s*(?:[a-z_]+:(?: .*)?\n(?:[ \-].*\n|#.*\n|\n)*)+\Z",
}
"""How each kind of output starts."""
EMPTY, TEXT, DATA = "empty", "text", "data"
"""The other things that a file may hold. Text has no figure in it, and so no reading."""
CUT_SHORT = re.compile(rb'\s*|\{(?:"[a-z]*"?:?)?|\{"(?:offset":|id":")[^\n]*(?<![}\s])')
"""Nothing, or only the start of a first line that a crash interrupted."""


def content_of(path: str) -> str:
    """A key of OPENINGS, or EMPTY, TEXT or DATA."""
    if not os.path.isfile(path):
        return EMPTY
    with writing(path), open(path, "rb") as file:
        head = file.read(HEAD_BYTES)
    for kind, opening in OPENINGS.items():
        if re.match(opening, head):
            return kind
    if len(head) < HEAD_BYTES and CUT_SHORT.fullmatch(head):
        return EMPTY
    return DATA if len(head) == HEAD_BYTES or re.search(rb"[\d\0-\x08]", head) else TEXT


def refuse_clashes(outputs: Mapping[str, str], inputs: Sequence[str], state: str | None = None) -> None:
    """No output may be an input or another output, by any spelling, link or redirection, or any file of data."""
    taken = {_identity(path, sys.stdin): "an input" for path in inputs}
    if state:
        taken |= {_identity(os.path.join(state, name), sys.stdin): "part of the state" for name in ("state", "lock")}
    shared_on_purpose = False
    for name, sink in outputs.items():
        if sink == STANDARD_STREAM and shared_on_purpose:
            continue
        shared_on_purpose |= sink == STANDARD_STREAM
        identity = _identity(sink, sys.stdout)
        if identity is not None and identity in taken:
            where = "standard output" if sink == STANDARD_STREAM else sink
            raise UsageError(f"cannot write the {name} to {where}: that file is {taken[identity]}")
        taken[identity] = f"where the {name} {'go' if name.endswith('s') else 'goes'}"
        if sink != STANDARD_STREAM and content_of(sink) not in (name, EMPTY, TEXT, "scores", "events", "rejects"):
            raise UsageError(
                f"cannot write the {name} to {sink}: that file holds something else, which would be lost; "
                "name another file, or delete it first"
            )


def keep_a_copy(path: str) -> None:
    """Copy a file that is about to be replaced to NAME.~N~, as `cp --backup=numbered` does."""
    real = os.path.realpath(path) if os.path.islink(path) else path
    copy = next(name for number in itertools.count(1) if not os.path.lexists(name := f"{real}.~{number}~"))
    with writing(copy):
        shutil.copy(real, copy)
        with open(copy, "rb") as file:
            os.fsync(file.fileno())
    log.warning("%s is replaced; what it held is kept as %s", path, copy)


def _identity(path: str, standard: IO[str]) -> object:
    """What is the same for every name of a regular file. None for a pipe or a device, which holds nothing."""
    try:
        status = os.fstat(standard.fileno()) if path == STANDARD_STREAM else os.stat(path)
    except OSError:
        return None if path == STANDARD_STREAM else os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
