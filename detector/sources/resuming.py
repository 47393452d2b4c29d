"""Where to go on in each file, so that a record is judged once whatever has become of the file that held it."""

import hashlib
import logging
import os
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain, islice

import msgspec

from detector.blindness import trailing_rejects
from detector.config import Config
from detector.decode.settings import SECRETS
from detector.errors import DetectorError
from detector.model.rows import NO_TIME
from detector.records import Messages, Output, Reject
from detector.sources.chunks import opened, unpacked
from detector.sources.digests import RecordDigest, byte_digests, first_record, record_digests
from detector.sources.files import FileReader, is_plain_text, partitions_of
from detector.sources.last_line import Look, last_line, splits_a_line
from detector.sources.quiet import quietly
from detector.state.directory import FolderLedger
from detector.state.marks import InputMark

log = logging.getLogger(__name__)

PATIENCE = {Look.WHOLE: 0.0, Look.DOUBTFUL: 60.0, Look.CUT: 86_400.0}
"""Seconds that a file must have been left alone before a last line with no line end is read as it is."""
SAMPLE, VARIED, VARIED_BYTES = 200, 3, 80
"""Records without times are distinctive if the first SAMPLE of a batch hold so many different ones, of such a size."""
MANY = 20
"""Records that make a mark of format version 1 distinctive."""


@dataclass
class Sighting:
    """A file as it stood when it was looked at. What is added to it later is for the next run."""

    path: str
    real: bytes
    status: os.stat_result
    size: int
    """Without a last line that waits for its end."""
    digest: bytes = b""
    mark: InputMark | None = None
    """Of a file whose bytes this one begins with."""
    first: bytes = b""
    counts: set[int] = field(default_factory=set)
    digests: dict[int, RecordDigest] = field(default_factory=dict)
    """At those counts of records. They share a reading with `first`, since each reading may have to sort the file."""
    is_done: bool = False


class Bookmark:
    """Keeps a mark up to date while its file is read. The first `reported` records have had their say in an output."""

    def __init__(self, mark: InputMark, first: bytes, digest: RecordDigest, reported: int) -> None:
        self.mark, self._first, self._digest, self._reported, self._last = mark, first, digest, reported, mark.last

    def advance(self, output: Output, messages: Messages) -> bool:
        """Count the batch as read, and say whether it brought anything new. Old rejects are taken out of the output.

        What a file is known by changes only with a judged record, since wrong settings may split it into other ones.
        """
        mark, start, count = self.mark, int(messages.offsets[0]), len(messages.offsets)
        judged = count - trailing_rejects(output)
        if judged:
            self._digest.add(messages, 0, judged)
            mark.first, mark.content = self._first, self._digest.value()
            mark.distinctive = mark.distinctive or _is_distinctive(output, messages)
        self._digest.add(messages, judged)
        mark.records, mark.rejected = start + count, count - judged + (0 if judged else mark.rejected)
        mark.last = zlib.crc32(output.rejects[-1].record.strip()) if mark.rejected else 0
        if start < self._reported:
            output.rejects = [reject for reject in output.rejects if self._is_news(reject)]
        return bool(judged or output.rejects)

    def _is_news(self, reject: Reject) -> bool:
        """The last record may have been half written, and be another now."""
        is_last = reject.offset == self._reported - 1
        return zlib.crc32(reject.record.strip()) != self._last if is_last else reject.offset >= self._reported


class InputMarks:
    """Finds the marks that bear on a file in a ledger, and keeps the ledger up to date."""

    def __init__(self, ledger: FolderLedger, config: Config) -> None:
        self._ledger, self._inputs = ledger, config.inputs
        self._settings = _digest_of(config)
        self._by_clue: defaultdict[int | bytes, dict[int, InputMark]] = defaultdict(dict)
        """By inode, name or first record."""
        ledger.inputs = [mark for mark in ledger.inputs if mark.records]
        self._by_bytes_alone = [mark for mark in ledger.inputs if not mark.first and mark.records >= MANY]
        for mark in ledger.inputs:
            self.index(mark)

    def index(self, mark: InputMark) -> None:
        for clue in mark.inode, os.path.basename(mark.path), mark.first:
            self._by_clue[clue][id(mark)] = mark

    def look_at(self, path: str, is_last: bool) -> Sighting:
        """`is_last`: no other input follows, so nothing is lost by waiting for the end of a doubtful line."""
        status = os.stat(path)
        seen = Sighting(path, os.fsencode(os.path.realpath(path)), status, status.st_size)
        if is_plain_text(path, self._inputs):
            self._hold_back_last_line(seen, is_last)
        self._match_bytes(seen)
        mark = seen.mark
        if mark and mark.finished and (mark.size, mark.digest) == (seen.size, seen.digest):
            seen.is_done = not mark.rejected or mark.settings == self._settings
        if not seen.is_done:
            with quietly(), suppress(DetectorError):
                batches = (batch for batch in self._reader(seen) if len(batch.offsets))
                if (batch := next(batches, None)) is not None:
                    seen.first = first_record(batch)
                    self._take_digests(seen, self._vouched_for(seen), chain([batch], batches))
        return seen

    def is_known(self, seen: Sighting) -> bool:
        """Whether some of the file may have been read before."""
        return bool(seen.mark or self._alike(seen))

    def begin(self, seen: Sighting) -> Bookmark:
        """The file's own mark, whose `records` are those to pass over."""
        earlier, skip = seen.mark, self._vouched_for(seen)
        alike, digests = self._take_digests(seen, skip, self._reader(seen)), seen.digests
        if (length := max(digests)) < skip:  # these settings misread the file, so its mark is left as it is
            return Bookmark(InputMark(b"", 0, 0, b"", skip), b"", digests[length], 0)
        for mark in sorted(alike, key=lambda mark: -mark.records):
            count = min(mark.judged, length)
            if count > skip and digests[count].value() == self._content(mark, count):
                earlier, skip = mark, count
        if earlier is None:
            if any(mark.path == seen.real for mark in self._by_clue[os.path.basename(seen.real)].values()):
                log.info("%s has been rewritten since it was last read, so it is read as a new file", seen.path)
            earlier = InputMark(b"", 0, 0, b"")
        reported = earlier.records if earlier.judged else 0
        mark = self._own_mark(seen, earlier)
        if not mark.judged or not mark.first or skip < mark.judged:
            mark.first, mark.content = seen.first, digests[skip].value()
            mark.distinctive = mark.distinctive or skip >= MANY
        mark.records, mark.rejected = skip, max(0, skip - mark.judged)
        self.index(mark)
        return Bookmark(mark, seen.first, digests[skip], reported)

    def _take_digests(self, seen: Sighting, skip: int, batches: Iterable[Messages]) -> list[InputMark]:
        """Returns the marks that may vouch for more than `skip` records. A file read since may have added to them."""
        alike = [mark for mark in self._alike(seen) if mark.judged > skip]
        if (counts := {skip, *(mark.judged for mark in alike)}) != seen.counts:
            seen.counts, seen.digests = counts, record_digests(batches, counts, self._inputs.key)
        return alike

    def _own_mark(self, seen: Sighting, earlier: InputMark) -> InputMark:
        """A file that grew or moved keeps its mark. A copy gets another, since the original may go on growing."""
        mark = earlier
        if earlier.path != seen.real and (earlier.inode != seen.status.st_ino or os.path.exists(earlier.path)):
            self._ledger.inputs.append(mark := msgspec.structs.replace(earlier))
        mark.path, mark.inode, mark.size, mark.digest = seen.real, seen.status.st_ino, seen.size, seen.digest
        mark.settings, mark.finished = self._settings, False
        return mark

    def _hold_back_last_line(self, seen: Sighting, is_last: bool) -> None:
        with opened(seen.path) as file:
            start, look = last_line(file, seen.size, self._inputs.encoding, self._inputs.max_record_bytes)
        has_waited = self._ledger.waiting.pop(seen.real, None) == seen.size
        if look is Look.WHOLE or (look is Look.DOUBTFUL and (has_waited or not is_last)):
            return
        was_read = any(mark.size == seen.size for mark in self._by_name_or_inode(seen) if mark.path == seen.real)
        if time.time() - seen.status.st_mtime < PATIENCE[look] and not was_read:
            self._ledger.waiting[seen.real], seen.size = seen.size, start

    def _match_bytes(self, seen: Sighting) -> None:
        """Marks of format version 1 know nothing of records, so any file is compared with them, unpacked too."""
        old = [] if self._inputs.key_by_file else self._by_bytes_alone
        named = [mark for mark in self._by_name_or_inode(seen) if mark.records and mark.size <= seen.size]
        with opened(seen.path) as file:
            digests = byte_digests(file, {seen.size, *(mark.size for mark in named)})
            seen.digest = digests.get(seen.size, b"")
            same = [mark for mark in named if digests.get(mark.size) == mark.digest]
            if old and not same:
                file.seek(0)
                digests = byte_digests(unpacked(file, seen.path), {mark.size for mark in old})
                same = [mark for mark in old if digests.get(mark.size) == mark.digest and self._in_scope(seen, mark)]
        seen.mark = max(same, key=lambda mark: (mark.size, mark.path == seen.real, mark.records), default=None)

    def _vouched_for(self, seen: Sighting) -> int:
        """The records that need no second reading, by the file's bytes."""
        if (mark := seen.mark) is None:
            return 0
        count = mark.records if mark.settings == self._settings else mark.judged
        if mark.finished and mark.size < seen.size and count == mark.records:
            if mark.rejected:
                return count - 1
            with opened(seen.path) as file:
                if is_plain_text(seen.path, self._inputs) and splits_a_line(file, mark.size, self._inputs.encoding):
                    log.warning(
                        "the last line of %s was not yet complete when it was read: reading it again", seen.path
                    )
                    return count - 1
        return count

    def _by_name_or_inode(self, seen: Sighting) -> list[InputMark]:
        marks = self._by_clue[seen.status.st_ino] | self._by_clue[os.path.basename(seen.real)]
        return [mark for mark in marks.values() if self._in_scope(seen, mark)]

    def _alike(self, seen: Sighting) -> list[InputMark]:
        """The marks of files that start with the same record."""
        marks = [mark for mark in self._by_clue[seen.first].values() if mark.first == seen.first != b""]
        return [mark for mark in marks if mark.path == seen.real or (mark.distinctive and self._in_scope(seen, mark))]

    def _in_scope(self, seen: Sighting, mark: InputMark) -> bool:
        """Where a file's place says whose records it holds, the same records in another place are another's."""
        if self._inputs.key_by_file and mark.path != seen.real and os.path.exists(mark.path):
            return False
        return partitions_of(os.fsdecode(mark.path)) == partitions_of(os.fsdecode(seen.real))

    def _content(self, mark: InputMark, count: int) -> bytes:
        """The digest of a marked file's first records. Short of its mark, only the file itself can tell."""
        if count == mark.judged:
            return mark.content
        reader = FileReader(os.fsdecode(mark.path), self._inputs) if os.path.isfile(mark.path) else ()
        digests = record_digests(reader, {count, mark.judged}, self._inputs.key)
        is_intact = mark.judged in digests and digests[mark.judged].value() == mark.content
        return digests[count].value() if is_intact else b""

    def _reader(self, seen: Sighting) -> FileReader:
        return FileReader(seen.path, self._inputs, size=seen.size)


def _is_distinctive(output: Output, messages: Messages) -> bool:
    if output.rows is not None and output.rows.time is not None and (output.rows.time != NO_TIME).any():
        return True
    different = set(filter(None, islice(messages.payloads, SAMPLE)))
    return len(different) >= VARIED and sum(map(len, different)) >= VARIED_BYTES


def _digest_of(config: Config) -> bytes:
    """Of all that decides whether a record is rejected."""
    inputs = {name: value for name, value in msgspec.to_builtins(config.inputs).items() if name not in SECRETS}
    settings = inputs, msgspec.to_builtins(config.model), version("detector")
    return hashlib.sha256(repr(settings).encode(errors="backslashreplace")).digest()[:8]
