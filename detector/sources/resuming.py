"""Where to go on in each file, so that a record is judged once whatever has become of the file that held it."""

import hashlib
import logging
import os
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain, islice, product
from typing import NamedTuple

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
from detector.state.marks import InputMark, Part

log = logging.getLogger(__name__)

PATIENCE = {Look.WHOLE: 0.0, Look.DOUBTFUL: 60.0, Look.CUT: 86_400.0}
"""Seconds that a file must have been left alone before a last line with no line end is read as it is."""
SAMPLE, VARIED, VARIED_BYTES = 200, 3, 80
"""Records without times are distinctive if the first SAMPLE of a batch hold so many different ones, of such a size."""
MANY = 20
"""Records that make a mark of format version 1 distinctive."""

Parts = tuple[Part, ...]


class Claim(NamedTuple):
    """That a file's first `records`, in the order of `parts`, have been read. No parts is the file's usual order."""

    mark: InputMark | None
    records: int
    parts: Parts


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
    head: bytes = b""
    is_reordered: bool = False
    digests: dict[Parts, tuple[set[int], dict[int, RecordDigest]]] = field(default_factory=dict)
    """For each order, some counts of records and the digests there. They are kept, since a reading may have to sort."""
    is_done: bool = False


class Bookmark:
    """Keeps a mark up to date while its file is read."""

    def __init__(self, mark: InputMark, first: bytes, digest: RecordDigest) -> None:
        self.mark, self._first, self._digest = mark, first, digest
        self._last = mark.last if mark.records < mark.reported else 0
        """The CRC of the last record reported, if that was rejected and is yet to be read again."""

    def advance(self, output: Output, messages: Messages) -> None:
        """Count the batch as read. Old rejects are taken out of the output.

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
        mark.read = self._digest.value()
        if mark.records >= mark.reported:
            mark.last = zlib.crc32(output.rejects[-1].record.strip()) if mark.rejected else 0
        if start < mark.reported or self._last:
            output.rejects = list(self._take_new(output.rejects))

    def _take_new(self, rejects: list[Reject]) -> Iterator[Reject]:
        """The last record may have been half written, and be another now. Sorting may move it among those added."""
        is_moved = any(part.is_moved for part in self.mark.parts[-1:])
        for reject in rejects:
            if reject.offset >= self.mark.reported - 1:
                may_be_last = self._last and (is_moved or reject.offset < self.mark.reported)
                if may_be_last and zlib.crc32(reject.record.strip()) == self._last:
                    self._last = 0
                else:
                    yield reject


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
        for clue in mark.inode, os.path.basename(mark.path), mark.first, mark.head:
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
                reader = self._reader(seen, ())
                batches = (batch for batch in reader if len(batch.offsets))
                if (batch := next(batches, None)) is not None:
                    seen.first, seen.head = first_record(batch), first_record(reader.top or batch)
                    seen.is_reordered = bool(batch.framing.reordered)
                    self._digests(seen, (), self._claims(seen), chain([batch], batches))
        return seen

    def is_known(self, seen: Sighting) -> bool:
        """Whether some of the file may have been read before."""
        return bool(seen.mark or self._alike(seen))

    def begin(self, seen: Sighting) -> Bookmark:
        """The file's own mark, whose `records` are those to pass over."""
        claims = self._claims(seen)
        earlier, skip, parts = claims[0]
        digests = self._digests(seen, parts, claims)
        if (length := max(digests)) < skip:  # these settings misread the file, so its mark is left as it is
            return Bookmark(InputMark(b"", 0, 0, b"", skip), b"", digests[length])
        for mark, count, its_parts in claims[1:]:
            if mark and count > skip:
                found = self._digests(seen, its_parts, claims)
                if (count := min(count, max(found))) > skip and found[count].value() == self._content(mark, count):
                    earlier, skip, parts, digests = mark, count, its_parts, found
        if earlier is None:
            if any(mark.path == seen.real for mark in self._by_clue[os.path.basename(seen.real)].values()):
                log.info("%s has been rewritten since it was last read, so it is read as a new file", seen.path)
            earlier = InputMark(b"", 0, 0, b"")
        reported = max(earlier.records, earlier.reported) if earlier.judged else 0
        mark = self._own_mark(seen, earlier)
        if not mark.judged or not mark.first or skip < mark.judged:
            mark.first, mark.content = seen.first, digests[skip].value()
            mark.distinctive = mark.distinctive or skip >= MANY
        mark.records, mark.rejected = skip, max(0, skip - mark.judged)
        mark.head, mark.parts, mark.read, mark.reported = seen.head, list(parts), digests[skip].value(), reported
        self.index(mark)
        return Bookmark(mark, seen.first, digests[skip])

    def _claims(self, seen: Sighting) -> list[Claim]:
        """What the file's bytes vouch for, then the marks that may vouch for more. A file read since may add to them.

        A file that needs sorting may have been written anew, or added to at its end, so both orders are tried. The last
        rejects are passed over if they are unchanged, since a late record that came twice could pass for a reset clock.
        """
        claims = [self._vouched_for(seen)]
        for mark in sorted(self._alike(seen), key=lambda mark: -mark.records):
            counts = [count for count in (self._settled(mark), mark.judged) if count > claims[0].records]
            orders: list[Parts] = [()] if mark.first == seen.first else []
            orders += [_order_of(mark, self._settled(mark), seen)] if mark.head == seen.head else []
            claims += [Claim(mark, *each) for each in dict.fromkeys(product(counts, orders)) if mark.judged]
        return claims

    def _digests(
        self, seen: Sighting, parts: Parts, claims: list[Claim], batches: Iterable[Messages] | None = None
    ) -> dict[int, RecordDigest]:
        """Of the file in one order, at the counts of the claims on that order."""
        counts = {claim.records for claim in claims if claim.parts == parts}
        if parts not in seen.digests or seen.digests[parts][0] != counts:
            seen.digests[parts] = (
                counts,
                record_digests(batches or self._reader(seen, parts), counts, self._inputs.key),
            )
        return seen.digests[parts][1]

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

    def _vouched_for(self, seen: Sighting) -> Claim:
        """The records that need no second reading, by the file's bytes."""
        if (mark := seen.mark) is None:
            return Claim(None, 0, ())
        count = self._settled(mark)
        parts = _order_of(mark, count, seen)
        if mark.finished and mark.size < seen.size and count == mark.records:
            is_moved = bool(parts) and parts[-1].is_moved  # then the last record read is not the file's last line
            if (mark.rejected and not is_moved) or self._was_cut(seen, mark):
                parts = (*parts[:-1], parts[-1]._replace(records=parts[-1].records - 1)) if parts else ()
                count -= 1
        return Claim(mark, count, parts)

    def _was_cut(self, seen: Sighting, mark: InputMark) -> bool:
        with opened(seen.path) as file:
            was_cut = is_plain_text(seen.path, self._inputs) and splits_a_line(file, mark.size, self._inputs.encoding)
        if was_cut:
            log.warning("the last line of %s was not yet complete when it was read: reading it again", seen.path)
        return was_cut

    def _by_name_or_inode(self, seen: Sighting) -> list[InputMark]:
        marks = self._by_clue[seen.status.st_ino] | self._by_clue[os.path.basename(seen.real)]
        return [mark for mark in marks.values() if self._in_scope(seen, mark)]

    def _alike(self, seen: Sighting) -> list[InputMark]:
        """The marks of files that start with the same record, as written or once sorted."""
        known = (self._by_clue[seen.first] | self._by_clue[seen.head]).values() if seen.first else ()
        marks = [mark for mark in known if mark.first == seen.first or mark.head == seen.head]
        return [mark for mark in marks if mark.path == seen.real or (mark.distinctive and self._in_scope(seen, mark))]

    def _in_scope(self, seen: Sighting, mark: InputMark) -> bool:
        """Where a file's place says whose records it holds, the same records in another place are another's."""
        if self._inputs.key_by_file and mark.path != seen.real and os.path.exists(mark.path):
            return False
        return partitions_of(os.fsdecode(mark.path)) == partitions_of(os.fsdecode(seen.real))

    def _content(self, mark: InputMark, count: int) -> bytes:
        """The digest of a marked file's first records. Short of the judged ones, only the file itself can tell."""
        if count >= mark.judged:
            return {mark.records: mark.read, mark.judged: mark.content}.get(count, b"")
        path, parts = os.fsdecode(mark.path), list(_parts_for(mark.judged, mark.parts))
        reader = FileReader(path, self._inputs, parts=parts) if os.path.isfile(path) else ()
        digests = record_digests(reader, {count, mark.judged}, self._inputs.key)
        is_intact = mark.judged in digests and digests[mark.judged].value() == mark.content
        return digests[count].value() if is_intact else b""

    def _reader(self, seen: Sighting, parts: Parts) -> FileReader:
        return FileReader(seen.path, self._inputs, size=seen.size, parts=list(parts))

    def _settled(self, mark: InputMark) -> int:
        """The records that these settings would treat as before."""
        return mark.records if mark.settings == self._settings else mark.judged


def _order_of(mark: InputMark, count: int, seen: Sighting) -> Parts:
    """The order in which the mark's first records were read, unless the file needs no sorting, then or now."""
    return _parts_for(count, mark.parts) if mark.parts or seen.is_reordered else ()


def _parts_for(count: int, parts: Iterable[Part]) -> Parts:
    """Those that hold the first `count` records. Records beyond the given parts were read as they stood."""
    found = []
    for part in *parts, Part(count):
        if count > 0:
            found.append(part if part.is_moved else Part(min(count, part.records)))
            count -= part.records
    return tuple(found)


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
