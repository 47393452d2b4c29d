"""The events of one stream that wait for their receivers. No I/O and no clock: times are arguments.

These names and shapes are a stored format. A state folder and a group's state topic both hold them as entries:

    outbox/receivers            the names of the receivers, each with its fingerprint
    outbox/RECEIVER/NUMBER      a page of one receiver's letters, named by the first that was put on it

Pages are small, so a save that writes only what changed costs little however long the backlog is.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping
from itertools import count, islice, takewhile

import msgspec

from detector.model.results import Event
from detector.state.format import deserialise, serialise

PREFIX = "outbox/"
ROSTER = PREFIX + "receivers"
PAGE_BYTES = 2**15


class Letter(msgspec.Struct, gc=False):
    """One event for one receiver."""

    number: int
    """Rises in the order of the events."""
    page: int
    incident: str
    status: str
    line: bytes
    """The event's JSON. It is never encoded again, so a repeat has the same bytes."""
    queued_at: float
    taken_at: float | None = None
    """When the receiver took it. A receiver may keep a letter that it has taken, to remember the incident by."""
    heard: bool = False
    """Alertmanager has had the alert for long enough to notify of it."""

    @property
    def event(self) -> Event:
        return msgspec.json.decode(self.line, type=Event)


class Outbox:
    """A queue for each receiver. The loop puts letters in and saves them, while other threads take them out."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.queues: dict[str, Queue] = {}
        self.fingerprints: dict[str, str] = {}
        """By receiver: what tells it from others of its name, wherever it stands among them."""
        self.numbers = count()
        self.saved_to: int | None = None
        """The letters before this number are saved. None if the run keeps no state, so that none need wait."""
        self.unsaved: dict[str, object] = {}
        """What each entry that has changed must now hold. An empty one is deleted."""
        self._serialised: dict[str, bytes] = {}
        self._saving_to = 0

    @property
    def changed(self) -> bool:
        """Whether any letter has come or gone since the last snapshot."""
        return len(self.unsaved) > (ROSTER in self.unsaved)

    def queue(self, receiver: str) -> "Queue":
        with self.lock:
            if receiver not in self.queues:
                self.queues[receiver] = Queue(self, receiver)
                self.set_fingerprint(receiver, "")
            return self.queues[receiver]

    def set_fingerprint(self, receiver: str, fingerprint: str) -> None:
        with self.lock:
            if self.fingerprints.get(receiver) != fingerprint:
                self.fingerprints[receiver], self.unsaved[ROSTER] = fingerprint, self.fingerprints

    def remove(self, receiver: str, heir: str | None = None) -> None:
        """Forget a receiver. Its letters go to the heir, if there is one."""
        with self.lock:
            queue = self.queues.pop(receiver)
            del self.fingerprints[receiver]
            self.unsaved[ROSTER] = self.fingerprints
            letters = queue.letters()
            queue.discard(letters)
            for letter in letters if heir else ():
                self.queue(heir or "").file(letter)

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Load a new outbox, and from now on hold back each letter until it is saved. Other entries are passed over."""
        self._serialised = {name: blob for name, blob in entries.items() if name.startswith(PREFIX)}
        letters: list[tuple[Queue, Letter]] = []
        for name, blob in self._serialised.items():
            if name == ROSTER:
                for receiver, fingerprint in deserialise(blob, dict[str, str], name).items():
                    self.queue(receiver)
                    self.fingerprints[receiver] = fingerprint
            else:
                queue = self.queue(name.removeprefix(PREFIX).rpartition("/")[0])
                letters += [(queue, letter) for letter in deserialise(blob, dict[int, Letter], name).values()]
        letters.sort(key=lambda pair: pair[1].number)
        for queue, letter in letters:
            queue.index(letter)
        self.saved_to = letters[-1][1].number + 1 if letters else 0
        self.numbers, self.unsaved = count(self.saved_to), {}

    def snapshot(self, changed_only: bool = False) -> dict[str, bytes | None]:
        """The saved form: all entries, or those changed since the last snapshot. None deletes one."""
        with self.lock:
            changed = {name: serialise(value) if value else None for name, value in self.unsaved.items()}
            self.unsaved, self._saving_to = {}, next(self.numbers)
        changed = {name: blob for name, blob in changed.items() if blob or self._serialised.pop(name, None)}
        self._serialised |= {name: blob for name, blob in changed.items() if blob}
        return changed if changed_only else dict(self._serialised)

    def last_snapshot(self) -> dict[str, bytes]:
        """All the entries, as they then were."""
        return dict(self._serialised)

    def release(self) -> None:
        """The last snapshot is safe, with the models that gave its events. Its letters may now be sent."""
        self.saved_to = self._saving_to


class Queue:
    """One receiver's letters, in order: those that it has kept, then those that wait."""

    def __init__(self, outbox: Outbox, receiver: str) -> None:
        self._outbox, self._lock, self._prefix = outbox, outbox.lock, f"{PREFIX}{receiver}/"
        self._waiting: OrderedDict[int, Letter] = OrderedDict()
        self._incidents: dict[str, list[Letter]] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()
        """The incidents whose last letter says that they are resolved."""
        self._pages: dict[int, dict[int, Letter]] = {}
        self._page, self._room = 0, 0

    def __len__(self) -> int:
        """The letters that wait, saved or not."""
        return len(self._waiting)

    def put(self, event: Event, now: float) -> None:
        with self._lock:
            self.file(Letter(next(self._outbox.numbers), 0, event.id, event.status, msgspec.json.encode(event), now))

    def file(self, letter: Letter) -> None:
        """Give the letter a place on the last page, or on a new one."""
        if self._room <= 0:
            self._page, self._room = letter.number, PAGE_BYTES
        letter.page, self._room = self._page, self._room - len(letter.line)
        self.index(letter)

    def index(self, letter: Letter) -> None:
        self._pages.setdefault(letter.page, {})[letter.number] = letter
        self._incidents.setdefault(letter.incident, []).append(letter)
        if letter.taken_at is None:
            self._waiting[letter.number] = letter
        if letter.status == "resolved":
            self._ended[letter.incident] = None
        else:
            self._ended.pop(letter.incident, None)
        self._touch(letter)

    def waiting(self, limit: int | None = None) -> list[Letter]:
        """The oldest letters that are saved and not yet taken."""
        with self._lock:
            end = self._outbox.saved_to
            return list(takewhile(lambda each: end is None or each.number < end, islice(self._waiting.values(), limit)))

    def letters(self) -> list[Letter]:
        with self._lock:
            return [letter for _, page in sorted(self._pages.items()) for letter in page.values()]

    def taken(self, incident: str) -> list[Letter]:
        """The letters of the incident that the receiver has kept."""
        with self._lock:
            return [letter for letter in self._incidents.get(incident, ()) if letter.taken_at is not None]

    def is_open(self, incident: str) -> bool:
        """Whether the receiver has the incident, or will have it, and there is no letter yet of its end."""
        with self._lock:
            return incident in self._incidents and incident not in self._ended

    def incidents(self, ended_only: bool = False) -> list[str]:
        with self._lock:
            return list(self._ended if ended_only else self._incidents)

    def keep(self, letters: Iterable[Letter], now: float, heard: bool = False) -> None:
        """The receiver has taken these letters, and wants to remember them."""
        with self._lock:
            for letter in filter(self._holds, letters):
                letter.taken_at, letter.heard = now, heard
                self._waiting.pop(letter.number, None)
                self._touch(letter)

    def discard(self, letters: Iterable[Letter]) -> None:
        with self._lock:
            for letter in filter(self._holds, letters):
                self._touch(letter)
                self._waiting.pop(letter.number, None)
                del self._pages[letter.page][letter.number]
                if not self._pages[letter.page]:
                    del self._pages[letter.page]
                self._incidents[letter.incident].remove(letter)
                if not self._incidents[letter.incident]:
                    del self._incidents[letter.incident]
                    self._ended.pop(letter.incident, None)

    def trim(self, limit: int) -> int:
        """Drop the incidents that ended first, until `limit` letters wait. Returns how many that waited are lost.

        An open incident is never dropped. The models hold those too, so their number is already bounded.
        """
        with self._lock:
            before = len(self)
            while len(self) > limit and self._ended:
                self.discard(list(self._incidents[next(iter(self._ended))]))
            return before - len(self)

    def _holds(self, letter: Letter) -> bool:
        """A letter may have been dropped while it was being sent."""
        return letter.number in self._pages.get(letter.page, ())

    def _touch(self, letter: Letter) -> None:
        if self._outbox.saved_to is not None:
            self._outbox.unsaved[f"{self._prefix}{letter.page}"] = self._pages[letter.page]
