"""The folder that `--state` names.

state       one file, replaced in one step: the stream's entries, and a ledger of what they reflect
lock        held by the one process that may replace `state`
commands/   operators' commands that wait for the holder of the lock, a file each
"""

import fcntl
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from detector.decode.settings import InputSettings
from detector.errors import DetectorError, UsageError
from detector.model.actions import Command
from detector.model.results import Event
from detector.state import format, models
from detector.state.marks import InputMark, OutputMark
from detector.stream import Stream

LEDGER = "ledger"
COMMAND = "command"
LOCK_PATIENCE = 2.0
"""Seconds to wait for the lock, which an operator's command holds for a moment."""
POLL_SECONDS = 0.05


class Ledger(msgspec.Struct):
    """Where the saved models stand among inputs, outputs and commands. It is saved in the same step as they are."""

    inputs: list[InputMark] = []
    outputs: dict[str, OutputMark] = {}
    """By real path."""
    applied: list[str] = []
    """The commands that the models reflect, and whose files a crash may have left behind."""
    unsent: list[Event] = []
    """What commands gave while nothing was running. The next run writes them first."""
    keyed_by: str | None = None
    """The flag that gave the last run its keys."""


class Locked(DetectorError):
    """Another process has the folder."""


class StateDirectory:
    """Anyone may load and submit. Only the holder of the lock may save."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.file = self.folder / "state"
        self.spool = self.folder / "commands"
        self.lock_file = self.folder / "lock"
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"--state takes a folder, and {folder} is a file")

    @contextmanager
    def lock(self, patience: float = LOCK_PATIENCE) -> Iterator[None]:
        """The system frees the lock when its holder ends, however that happens."""
        self.spool.mkdir(parents=True, exist_ok=True)
        deadline = time.monotonic() + patience
        with self.lock_file.open("ab") as file:
            while not _try_lock(file.fileno()):
                if time.monotonic() >= deadline:
                    raise Locked(f"{self.folder} is locked: another detector is using this state folder")
                time.sleep(POLL_SECONDS)
            yield

    def load(self) -> tuple[dict[str, bytes], Ledger]:
        """The stream's entries and their ledger. Both are empty before the first save."""
        entries = format.read_file(self.file) if self.file.exists() else {}
        ledger = entries.pop(LEDGER, None)
        return entries, format.unseal(ledger, Ledger, f"the ledger in {self.file}") if ledger else Ledger()

    def save(self, entries: Mapping[str, bytes | None], ledger: Ledger) -> None:
        """Replace the state, then clear away the commands that it now reflects."""
        kept = {name: entry for name, entry in entries.items() if entry is not None}
        try:
            format.write_file(self.file, kept | {LEDGER: format.seal(ledger)})
        except OSError as error:
            raise DetectorError(f"cannot save {self.file}: {error.strerror}; the earlier state is intact") from None
        for name in ledger.applied:
            (self.spool / name).unlink(missing_ok=True)

    def submit(self, command: Command) -> Path:
        """Queue a command. The file that is returned goes away once the saved state reflects it."""
        self.spool.mkdir(exist_ok=True)
        path = self.spool / f"{time.time_ns():020}-{uuid.uuid4().hex}.{COMMAND}"
        format.write_file(path, {COMMAND: format.seal(command)})
        return path

    def take_commands(self, ledger: Ledger) -> list[Command]:
        """The commands that the ledger does not have yet, oldest first. They are entered in it."""
        names = sorted(name for name in os.listdir(self.spool) if name.endswith(f".{COMMAND}"))
        paths = [self.spool / name for name in names if name not in ledger.applied]
        ledger.applied = names
        return [format.unseal(format.read_file(path)[COMMAND], Command, str(path)) for path in paths]


def read(folder: str | Path) -> tuple[Stream, float]:
    """The saved models, to look at, and when they were saved. It takes no lock and changes nothing."""
    directory = StateDirectory(folder)
    if not directory.file.exists():
        raise UsageError(f"{folder} holds no saved state; `detector run --state {folder}` makes it")
    return models_of(directory.load()[0]), directory.file.stat().st_mtime


def models_of(entries: Mapping[str, bytes]) -> Stream:
    """A stream with these models under their own settings, and a blank decoder."""
    stream = Stream(InputSettings(), models.saved_settings(entries))
    models.restore(stream.engine, entries)
    return stream


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
