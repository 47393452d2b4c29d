"""Files as one stream that carries on from run to run, in a state folder."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence

from detector.config import Config
from detector.pipeline import Sink
from detector.records import Messages, Output
from detector.sinks.outputs import output_files, whole_lines
from detector.sources.file_feed import FileFeed, is_file
from detector.state.directory import StateDirectory
from detector.state.marks import InputMark, InputMarks, mark_output
from detector.stream import Step, Stream
from detector.text import counted

log = logging.getLogger(__name__)

WORK_PER_SAVE = 10
"""Work at least this many times as long as the last save took, so that many keys cost a bounded share of the time."""


class SavedFeed(FileFeed):
    """The caller holds the folder's lock. The feed is also a sink, to see whether there is anything to save."""

    def __init__(
        self, paths: Sequence[str], config: Config, directory: StateDirectory, usable: Callable[[], bool]
    ) -> None:
        super().__init__(paths, config)
        self.directory = directory
        entries, self.ledger = directory.load()
        if entries:
            self.stream.restore(entries)
        self.stream.outbox.restore(entries)
        self._note_how_keyed()
        self.before_commit: list[Callable[[], None]] = []
        self.usable = usable
        """Whether this run has had a usable record. Until then no file counts as read, so wrong flags cost nothing."""
        self.committed_at = time.time()
        self._has_read = self._has_acted = False
        self._due = time.monotonic() + config.checkpoint_interval

    def _note_how_keyed(self) -> None:
        inputs, earlier = self.config.inputs, self.ledger.keyed_by
        now = "--key-by-file" if inputs.key_by_file else f"--key {inputs.key}" if inputs.key else "no --key"
        if earlier not in (None, now):
            log.warning(
                "the state in %s was made with %s, and this run has %s: new keys will warm up, and the saved ones "
                "will fall silent",
                self.directory.folder,
                earlier,
                now,
            )
        self.ledger.keyed_by = now

    def kept(self, path: str) -> int:
        """How much of an output file stays: what the saved models reflect, and no line that will be written again."""
        mark = self.ledger.outputs.get(os.path.realpath(path))
        if mark is None:
            return 0
        return mark.size if mark == mark_output(path, mark.size) else whole_lines(path)

    def start(self, sinks: Sequence[Sink]) -> None:
        """Call once the outputs are open. Writes the events of the commands given since the last run.

        An output that was rotated or edited is saved as it now stands, so that a crash cuts it back to here.
        """
        known = self.ledger.outputs
        self._mark_outputs()
        moved = any(known.get(path, mark) != mark for path, mark in self.ledger.outputs.items())
        if moved:
            self._save()
        if self.ledger.unsent:
            for sink in sinks:
                sink.write(Output(self.ledger.unsent))
            self.ledger.unsent = []
            self._save()

    def poll(self) -> list[tuple[Stream, Step]] | None:
        if commands := self.directory.take_commands(self.ledger):
            self._has_acted, self._due = True, 0.0
            return [(self.stream, command) for command in commands]
        return super().poll()

    def write(self, output: Output) -> None:
        self._has_acted |= bool(output.events)

    def checkpoint(self, final: bool) -> None:
        if not (self._has_acted or self._has_read or self.stream.outbox.changed):
            self.committed_at = time.time()
        elif (final or time.monotonic() >= self._due) and (self._has_acted or not self._has_read or self.usable()):
            self._save()

    def _save(self) -> None:
        """Outputs reach the disk first, so the saved state never counts a line that a crash could still lose."""
        began = time.monotonic()
        for flush in self.before_commit:
            flush()
        self._mark_outputs()
        self.directory.save(self.stream.snapshot() | self.stream.outbox.snapshot(), self.ledger)
        self.stream.outbox.release()
        self.committed_at, self._has_read, self._has_acted = time.time(), False, False
        ended = time.monotonic()
        self._due = ended + max(self.config.checkpoint_interval, WORK_PER_SAVE * (ended - began))

    def _mark_outputs(self) -> None:
        marks = {path: mark for path, mark in self.ledger.outputs.items() if os.path.exists(path)}
        files = filter(os.path.isfile, output_files(self.config))
        self.ledger.outputs = marks | {os.path.realpath(path): mark_output(path) for path in files}

    def _all_steps(self) -> Iterator[Step]:
        """There is no End: a half-built row waits in the state for the next file."""
        marks, finished = InputMarks(self.ledger.inputs), []
        for path in self.paths:
            if not is_file(path):
                yield from self._marked(path, InputMark(b"", 0, 0, b""))
            elif (mark := marks.of(path)).finished:
                finished.append(path)
                self.resumed = True
            else:
                yield from self._marked(path, mark)
        if finished:
            which = finished[0] if len(finished) == 1 else counted(len(finished), "file")
            log.info("passed over %s, which the state in %s has already learned", which, self.directory.folder)

    def _marked(self, path: str, mark: InputMark) -> Iterator[Step]:
        if mark.records:
            log.info("resuming %s after %s", path, counted(mark.records, "record"))
            self.resumed = True
        for step in self._read(path, mark.records):
            if isinstance(step, Messages):
                mark.records, self._has_read = int(step.offsets[-1]) + 1, True
            yield step
        mark.finished = self._has_read = True
