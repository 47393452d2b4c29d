"""Files as one stream that carries on from run to run, in a state folder."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence

from detector.config import Config
from detector.errors import DetectorError
from detector.pipeline import Sink
from detector.records import Output
from detector.sinks.encode import score_rows
from detector.sinks.saved_outputs import SavedOutputs
from detector.sources.continuity import Continuity, require_inputs
from detector.sources.file_feed import FileFeed, is_file
from detector.sources.resuming import Bookmark, InputMarks, Sighting
from detector.state.directory import StateDirectory
from detector.stream import Step, Stream
from detector.text import counted

log = logging.getLogger(__name__)

WORK_PER_SAVE = 10
"""Work at least this many times as long as the last save took, so that many keys cost a bounded share of the time."""


class SavedFeed(FileFeed):
    """The caller holds the folder's lock. The feed must also be the first sink: it sees what became of each batch."""

    def __init__(
        self, paths: Sequence[str], config: Config, directory: StateDirectory, usable: Callable[[], bool]
    ) -> None:
        super().__init__(paths, config)
        self.directory = directory
        entries, self.ledger = directory.open()
        if entries:
            require_inputs(entries, config.model, str(directory.folder))
            self.stream.restore(entries)
        self.stream.outbox.restore(entries)
        self.outputs = SavedOutputs(directory, self.ledger, rereads=all(map(is_file, paths)))
        self.before_commit: list[Callable[[], None]] = []
        self.usable = usable
        """Whether this run has had a usable record. Until then it saves nothing, so wrong flags cost nothing."""
        self.committed_at = time.time()
        folder = str(directory.folder)
        self._continuity: Continuity | None = Continuity(self.ledger, config.inputs, self.stream.engine, folder)
        self._bookmark: Bookmark | None = None
        self._has_read = self._has_acted = self._has_noted = self._has_ended = False
        """Since the last save: records came, events or commands did, the marks changed. And the input is over."""
        self._rested = time.monotonic()
        self._due = self._rested + config.checkpoint_interval

    def start(self, sinks: Sequence[Sink]) -> None:
        """Call once the outputs are open. Writes the events of the commands given since the last run."""
        if self.ledger.unsent:
            output = Output(self.ledger.unsent)
            for sink in sinks:
                sink.write(output)
            self.ledger.unsent = []
            self._save()

    def poll(self) -> list[tuple[Stream, Step]] | None:
        if commands := self.directory.take_commands(self.ledger):
            self._has_acted, self._due = True, 0.0
            return [(self.stream, command) for command in commands]
        try:
            return super().poll()
        except DetectorError:  # a damaged file must not make the next run judge all before it again
            self.checkpoint(final=True)
            raise

    def write(self, output: Output) -> None:
        if self._continuity and output.rows is not None and len(score_rows(output)):
            self._continuity.check(output.rows)
            self._continuity = None
        if output.messages is not None:
            self._has_noted = self._has_read = True
            if self._bookmark:
                self._bookmark.advance(output, output.messages)
        if output.events:
            self._has_acted = True
            if not self._bookmark:  # a pipe's records will not come again, so an incident lives only in the models
                self._due = min(self._due, self._rested)

    def checkpoint(self, final: bool) -> None:
        if not (self._has_acted or self._has_noted or self.stream.outbox.changed):
            self.committed_at = time.time()
        elif (final or time.monotonic() >= self._due) and (self._has_acted or not self._has_read or self.usable()):
            self._save()
        if final:
            self.outputs.withdraw() if self._has_read else self.outputs.finish()

    def _save(self) -> None:
        """Outputs reach the disk first, so the saved state never counts a line that a crash could still lose."""
        began = time.monotonic()
        for flush in self.before_commit:
            flush()
        self.outputs.mark(self._has_ended)
        self.directory.save(self.stream.snapshot() | self.stream.outbox.snapshot(), self.ledger)
        self.stream.outbox.release()
        self.committed_at, self._has_read, self._has_acted, self._has_noted = time.time(), False, False, False
        ended = time.monotonic()
        self._rested = ended + WORK_PER_SAVE * (ended - began)
        self._due = max(ended + self.config.checkpoint_interval, self._rested)

    def _all_steps(self) -> Iterator[Step]:
        """There is no End: a half-built row waits in the state for the next file."""
        marks, waiting = InputMarks(self.ledger, self.config), dict(self.ledger.waiting)
        paths = [*self._left_waiting(), *self.paths]
        seen = {path: marks.look_at(path, path == paths[-1]) for path in paths if is_file(path)}
        done = [path for path, sighting in seen.items() if sighting.is_done]
        self.resumed = bool(done)
        # What is left of a rotated file is older than all in its successor, whichever name comes first.
        for path in sorted(paths, key=lambda path: path not in seen or not marks.is_known(seen[path])):
            if path not in seen:
                self._bookmark = None
                yield from self._read(path)
            elif not seen[path].is_done:
                if _has_changed(seen[path]):
                    seen[path] = marks.look_at(path, path == paths[-1])
                yield from self._read_on(seen[path], marks)
        self._has_ended = True
        self._has_noted |= waiting != self.ledger.waiting
        self._say_what_was_left(list(seen.values()), done)

    def _read_on(self, seen: Sighting, marks: InputMarks) -> Iterator[Step]:
        self._bookmark = marks.begin(seen)
        mark = self._bookmark.mark
        if mark.records:
            log.info("resuming %s after %s", seen.path, counted(mark.records, "record"))
            self.resumed = True
        yield from self._read(seen.path, mark.records, seen.size, mark.parts)
        mark.finished = True
        self._has_noted |= bool(mark.records)  # a copy with nothing new is worth a mark too

    def _left_waiting(self) -> list[str]:
        """Files that this run does not name, but whose last line an earlier one left for it."""
        named = {os.fsencode(os.path.realpath(path)) for path in self.paths}
        self.ledger.waiting = {real: size for real, size in self.ledger.waiting.items() if os.path.isfile(real)}
        left = [real for real, size in self.ledger.waiting.items() if os.path.getsize(real) == size]
        return [] if self.config.inputs.key_by_file else [os.fsdecode(real) for real in left if real not in named]

    def _say_what_was_left(self, seen: list[Sighting], done: list[str]) -> None:
        if done:
            which = done[0] if len(done) == 1 else counted(len(done), "file")
            log.info("passed over %s, which the state in %s has already learned", which, self.directory.folder)
        for each in seen:
            if each.real in self.ledger.waiting:
                self.resumed = True
                log.info("the last line of %s has no end yet, and waits for the next run", each.path)
            if each.is_done and each.mark and not each.mark.judged:
                log.warning("every record of %s was rejected; a run with other settings will try it again", each.path)


def _has_changed(seen: Sighting) -> bool:
    now, then = os.stat(seen.path), seen.status
    return (now.st_ino, now.st_size, now.st_mtime_ns) != (then.st_ino, then.st_size, then.st_mtime_ns)
