"""The folder that `--state` names.

state       one file, replaced in one step: the stream's entries, and a ledger of what they reflect
lock        held by the one process that may replace `state`
commands/   operators' commands that wait for the holder of the lock, a file each
writing/    the names of the output files that may be ahead of `state`, a small file each
"""

import fcntl
import os
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from detector.decode.settings import InputSettings
from detector.errors import DetectorError, UsageError
from detector.model.actions import Command
from detector.model.results import Event
from detector.state import entry_file, format, models
from detector.state.marks import InputMark, OutputMark
from detector.stream import Stream

LEDGER = "ledger"
COMMAND = "command"
LOCK_PATIENCE = 2.0
"""Seconds to wait for the lock, which an operator's command holds for a moment."""
POLL_SECONDS = 0.05


class FolderLedger(msgspec.Struct):
    """Where the saved models stand among inputs, outputs and commands. It is saved in the same step as they are."""

    inputs: list[InputMark] = []
    outputs: dict[str, OutputMark] = {}
    """By real path."""
    kinds: dict[str, str] = {}
    """The name of the file that each kind of output last went to."""
    outputs_at: float = 0.0
    """When they had last been written to, by the clock of their file system."""
    applied: list[str] = []
    """The commands that the models reflect, and whose files a crash may have left behind."""
    unsent: list[Event] = []
    """What commands gave while nothing was running. The next run writes them first."""
    keyed_by: str | None = None
    """The flag that gave the last run its keys."""
    mode: str | None = None
    pivot: tuple[str, ...] = ()
    counters: tuple[str, ...] = ()
    """With `mode` and `pivot`, the last run's settings that decide what a model is shown."""
    waiting: dict[bytes, int] = {}
    """The size of each input whose last line waits for its end, by real path."""
    ahead: dict[str, bytes] = {}
    """By kind of output, the lines that it has and the models do not reflect: see `sinks.ahead`."""
    ahead_until: float = 0.0
    """When they are forgotten, in seconds since 1970."""


class Locked(DetectorError):
    """Another process has the folder."""


class StateDirectory:
    """Anyone may load and submit. Only the holder of the lock may save."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.file = self.folder / "state"
        self.spool = self.folder / "commands"
        self.lock_file = self.folder / "lock"
        self.writing = self.folder / "writing"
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

    def open(self) -> tuple[Mapping[str, bytes], FolderLedger]:
        """The stream's entries, each read when it is asked for, and their ledger. Both are empty before a save."""
        entries, ledger = entry_file.read(self.file, LEDGER) if self.file.exists() else ({}, None)
        place = f"the ledger in {self.file}"
        return entries, format.deserialise(ledger, FolderLedger, place) if ledger else FolderLedger()

    def load(self) -> tuple[dict[str, bytes], FolderLedger]:
        """The same, all in memory."""
        entries, ledger = self.open()
        return dict(entries), ledger

    def save(
        self, entries: Mapping[str, bytes | None], ledger: FolderLedger, over: Mapping[str, bytes] | None = None
    ) -> None:
        """Replace the state with the entries, laid `over` earlier ones, and clear away the commands in it."""
        try:
            entry_file.write(self.file, over or {}, {**entries, LEDGER: format.serialise(ledger)})
        except OSError as error:
            raise DetectorError(f"cannot save {self.file}: {error.strerror}; the earlier state is intact") from None
        for name in ledger.applied:
            (self.spool / name).unlink(missing_ok=True)

    def saved_at(self) -> float:
        """When the state was last saved, or 0."""
        return self.file.stat().st_mtime if self.file.exists() else 0.0

    def note_output(self, name: str, note: bytes = b"") -> None:
        """Say that this run is writing to a file of this name, so that it is known even before the first save."""
        self.writing.mkdir(exist_ok=True)
        (self.writing / name).write_bytes(note)

    def unfinished_outputs(self) -> dict[str, bytes]:
        """Each name, with its note."""
        return {path.name: path.read_bytes() for path in self.writing.glob("*")}

    def finish_outputs(self, names: Iterable[str]) -> None:
        for name in names:
            (self.writing / name).unlink(missing_ok=True)
        with suppress(OSError):
            self.writing.rmdir()

    def submit(self, command: Command) -> Path:
        """Queue a command. The file that is returned goes away once the saved state reflects it."""
        self.spool.mkdir(exist_ok=True)
        path = self.spool / f"{time.time_ns():020}-{uuid.uuid4().hex}.{COMMAND}"
        format.write_file(path, {COMMAND: format.serialise(command)})
        return path

    def take_commands(self, ledger: FolderLedger) -> list[Command]:
        """The commands that the ledger does not have yet, oldest first. They are entered in it."""
        names = sorted(name for name in os.listdir(self.spool) if name.endswith(f".{COMMAND}"))
        paths = [self.spool / name for name in names if name not in ledger.applied]
        ledger.applied = names
        return [format.deserialise(format.read_file(path)[COMMAND], Command, str(path)) for path in paths]


def saved_entries(folder: str | Path) -> Mapping[str, bytes]:
    """To look at. It takes no lock and changes nothing."""
    directory = StateDirectory(folder)
    if not directory.file.exists():
        raise UsageError(f"{folder} holds no saved state; `detector fit` or `detector run` with --state makes it")
    return directory.open()[0]


def read(folder: str | Path) -> tuple[Stream, float]:
    """The saved models, to look at, and when they were saved."""
    return models_of(saved_entries(folder)), StateDirectory(folder).saved_at()


def models_of(entries: Mapping[str, bytes], keys: Iterable[str] | None = None) -> Stream:
    """A stream with these models, or only those of some keys, under their own settings and with a blank decoder."""
    if keys is not None:
        wanted = {models.KEY + key for key in keys}
        entries = {name: entries[name] for name in entries if name in wanted or not name.startswith(models.KEY)}
    stream = Stream(InputSettings(), models.saved_settings(entries))
    models.restore(stream.engine, entries)
    stream.blindness.restore(entries)
    stream.restore_outage(entries)
    return stream


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
