"""Which of one stream's events go to which receiver. No I/O and no clock: times are arguments.

Programs get every event. People are not paged for an incident that ended long ago, but when an old incident fires it
is not yet known whether it has ended. So it is withheld until it ends, or has a recent event, or the stream catches up.
Nothing of this is saved: after a restart, the incidents to withhold are the old ones that the models hold open.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from detector.delivery.pace import Pace
from detector.model.engine.wording import seconds_of
from detector.model.results import Event
from detector.model.rows import NO_TIME
from detector.records import Output
from detector.state.outbox import Queue

ENDED_UNSEEN = "It ended in a run that did not have this receiver"


class Withheld(NamedTuple):
    since: float
    events: list[Event]


class Triage:
    def __init__(
        self, people: Sequence[Queue], programs: Sequence[Queue], opened: Sequence[Event], max_age: float, now: float
    ) -> None:
        """`opened` has the latest event of each incident that the models hold open."""
        self._people, self._programs = people, programs
        self.pace = Pace(max_age, now)
        self.paging: set[str] = set()
        """The open incidents that people are paged for."""
        self._withheld: dict[str, Withheld] = {}
        self._has_caught_up = False
        for event in opened:
            self._judge(replace(event, status="firing"), now)

    def take(self, output: Output, now: float) -> set[str]:
        """Queue the output's events. Returns the incidents among them that ended too long ago to page anyone."""
        times = None if output.rows is None else output.rows.time
        if times is not None and len(times) and (newest := times.max()) != NO_TIME:
            self.pace.see((newest if times[0] == NO_TIME else times[0]) / 1e9, newest / 1e9)
        for queue in self._programs:
            for event in output.events:
                queue.put(event, now)
        return {event.id for event in output.events if self._judge(event, now)}

    def look(self, now: float, unread: bool) -> None:
        """Call when `pace` is due. An incident is withheld for a whole window, in case its end is on the way."""
        window_start = self.pace.window_start
        if self.pace.end_window(now, unread):
            self.catch_up(now, fired_before=window_start)

    def catch_up(self, now: float, fired_before: float = float("inf")) -> None:
        """The stream has reached the present, so what is open now is worth a page."""
        for incident in [name for name, held in self._withheld.items() if held.since <= fired_before]:
            self._page(self._withheld.pop(incident).events, now)
        if not self._has_caught_up:
            self._has_caught_up = True
            for queue in self._people:
                self._end_strays(queue, now)

    def _judge(self, event: Event, now: float) -> bool:
        """Page for the event or withhold it. Says whether it ends an incident that is too old to page."""
        is_old = event.time is not None and self.pace.is_old(seconds_of(event.time), now)
        # An outage is found by the clock, not in old records, and the stream cannot catch up while it lasts.
        if event.id in self.paging or not is_old or event.kind == "outage":
            held = self._withheld.pop(event.id, None)
            self._page([*(held.events if held else ()), event], now)
        elif event.status == "resolved":
            self._withheld.pop(event.id, None)
            self._page([event], now)  # for those who were paged before a restart
            return True
        else:
            self._withheld.setdefault(event.id, Withheld(now, [])).events.append(event)
        return False

    def _page(self, events: Sequence[Event], now: float) -> None:
        """A receiver is told once that an incident fires, and is told the rest only of incidents that it knows."""
        for event in events:
            if event.status == "resolved":
                self.paging.discard(event.id)
            else:
                self.paging.add(event.id)
            for queue in self._people:
                if queue.is_open(event.id) != (event.status == "firing"):
                    queue.put(event, now)

    def _end_strays(self, queue: Queue, now: float) -> None:
        """End the incidents that are open for the receiver and not in the models."""
        for letter in reversed(queue.letters()):
            name = letter.incident
            if name not in self.paging and name not in self._withheld and queue.is_open(name):
                queue.put(replace(letter.event, status="resolved", summary=ENDED_UNSEEN, time=None), now)
