"""A member of a consumer group: follow the assignment, restore, work, commit, and start again after any doubt."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing, suppress

from detector.config import Config
from detector.errors import DetectorError
from detector.kafka import topics
from detector.kafka.archive import Archive
from detector.kafka.commit import Committer, plan_snapshots
from detector.kafka.intake import Intake
from detector.kafka.outage import Outage, Wait
from detector.kafka.port import Commit, Interrupted, Member, Ownership, Place
from detector.kafka.ranges import BATCH_RECORDS, Scanner
from detector.kafka.spread import SpreadWatch
from detector.kafka.takeover import Takeover
from detector.pipeline import Sink
from detector.sinks.deferred import Deferred
from detector.stream import Step, Stream
from detector.text import counted, listed

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.2
STATE_LOOK_SECONDS = 30.0
"""Between asking how long the state topic has grown."""
BEHIND = 1000
"""Unread records from which throughput matters more than latency."""


class Stopped(Exception):
    """A stop was asked for during a restore."""


class GroupFeed:
    """With `save_always`, every commit holds the changed models, so that no input is ever needed for a replay."""

    def __init__(
        self, scanner: Scanner, member: Member, committer: Committer, config: Config, stop: threading.Event, wait: Wait
    ) -> None:
        self._scanner, self._member, self._committer = scanner, member, committer
        self._config, self._stop, self._clock = config, stop, scanner.clock
        scanner.pulse = self._pulse
        self._intake, self._spread = Intake(scanner, config), SpreadWatch(config.inputs.narrow)
        self._outage, self._wait = Outage(config, self._clock), wait
        self._ownership: Ownership | None = None
        self._archives: list[Archive] = []
        self._deferred: list[Deferred] = []
        self._settled, self._due = True, 0.0
        self._state_look_at = self._clock() + STATE_LOOK_SECONDS
        self.save_always = False
        self.before_commit: list[Callable[[], None]] = []
        self.beat: Callable[[], None] = lambda: None
        self.committed_at: float | None = time.time()
        self.aborts = 0

    @property
    def ready(self) -> bool:
        return self._ownership is not None and not (self._intake.outage or self._wait.is_long)

    @property
    def excused_until(self) -> float:
        return self._wait.excused_until

    def streams(self) -> Sequence[Stream]:
        """While we are not ready, the ones that we had last."""
        return list(self._intake.partitions.values())

    def lag(self) -> dict[tuple[str, int], int]:
        return self._intake.lag()

    def after_commit(self, sink: Sink) -> Sink:
        """The sink, made to see only output that was committed."""
        self._deferred.append(Deferred(sink))
        return self._deferred[-1]

    def poll(self) -> Iterable[tuple[Stream, Step]] | None:
        try:
            if self._settled:  # partitions leave us only inside this call, so no uncommitted work goes with them
                with self._wait:
                    self._follow_group()
            if self._ownership is None:
                return []
            if self._intake.at_end():
                self._commit(final=True)
                return None
            with self._wait:
                self._look_at_state_ends()
                self._settled = False
                return self._intake.steps(max(0.0, self._due - self._clock()))
        except Interrupted as error:
            self._start_again(error)
        except Stopped:
            pass
        return []

    def checkpoint(self, final: bool) -> None:
        if self._ownership is not None and (final or self._clock() >= self._due):
            try:
                self._commit(final)
            except Interrupted as error:
                self.aborts += 1
                self._intake.limit = max(1, self._intake.limit // 2)  # in case it was too much for one transaction
                self._start_again(error)

    def _follow_group(self) -> None:
        """It asks again after a restore, which may have taken so long that the group moved on."""
        while (ownership := self._member.poll()) and ownership is not self._ownership:
            self._ownership = None
            self._take_up(ownership)
            self._ownership, self._due = ownership, self._clock()
        if ownership is None:
            self._ownership = None
            self._outage.note("the group has not settled", grace=2 * self._config.kafka.session_timeout)

    def _take_up(self, ownership: Ownership) -> None:
        """A stream that we had before is kept if the group's offset shows that no one has committed after us."""
        started, client, fenced = self._clock(), self._scanner.client, self._committer.transactional
        self._committer.open()
        counts = topics.partition_counts(client, topics.source_of(self._config).topics)
        topics.require_fit_for_state(client, self._config.group or "", max(counts.values()))
        committed, is_latest = self._group_offsets(ownership.places)
        held = {archive.partition.place: archive for archive in self._archives if fenced and archive.committed}
        kept = {
            place: held[place] for place in committed if place in held and held[place].committed == committed[place]
        }
        kept = {place: archive for place, archive in kept.items() if archive.partitions == counts[place.topic]}
        try:
            takeover = Takeover(self._scanner, self._config, counts)
            resumed = takeover.resume(ownership.places - kept.keys(), committed, fenced, is_latest)
        except Interrupted:
            raise
        except DetectorError:
            # If we froze and another member took over, compaction may have removed the state that we set out to read.
            if self._group_offsets(ownership.places)[0] != committed:
                raise Interrupted("another member committed while the models were being restored") from None
            raise
        self._archives = sorted([*kept.values(), *resumed], key=lambda archive: archive.partition.place)
        self._intake.assign([archive.partition for archive in self._archives])
        keys = sum(stream.engine.census().keys for stream in self.streams())
        names = listed([str(place) for place in self._intake.partitions], limit=8) or "no partition, as a spare"
        log.info("reading %s; %s ready in %.1f s", names, counted(keys, "saved key"), self._clock() - started)

    def _group_offsets(self, places: Collection[Place]) -> tuple[dict[Place, Commit], bool]:
        """The offsets, and whether they are sure to be the latest.

        A broker that shuts down during a commit can leave them in doubt for good. The manifests do not need them.
        """
        try:
            return self._member.committed(places), True
        except Interrupted:
            self._pulse()
        with closing(self._scanner.client.member(self._config.group or "", stable=False)) as onlooker:
            committed = onlooker.committed(places)
        log.warning("the group's offsets are held by an unfinished transaction; going by the saved models")
        self._archives = []  # these offsets cannot show that no one has committed after us
        return committed, False

    def _look_at_state_ends(self) -> None:
        if self._clock() < self._state_look_at:
            return
        self._state_look_at, topic = self._clock() + STATE_LOOK_SECONDS, topics.state_topic(self._config.group or "")
        homes = {archive: Place(topic, archive.partition.place.partition) for archive in self._archives}
        with suppress(Interrupted):  # it can wait
            ends = self._scanner.client.offsets(set(homes.values()), "end")
            for archive, home in homes.items():
                archive.state_end = ends[home]

    def _commit(self, final: bool) -> None:
        assert self._ownership is not None
        started = self._clock()
        self._spread.look(self._intake.partitions.values(), final)
        for flush in self.before_commit:
            flush()
        interval, whole = self._config.kafka.snapshot_interval, final or self.save_always
        urgent = plan_snapshots(self._archives, self._clock(), interval, whole)
        with self._wait:
            chunks = self._committer.save_ahead(urgent, self._ownership, self.beat)
            had_work = self._committer.commit(self._archives, self._ownership, chunks)
        if had_work:
            self._intake.limit = min(BATCH_RECORDS, 2 * self._intake.limit)
            self._outage.end()
        elif not any(self.lag().values()):
            self._outage.end()
        for sink in self._deferred:
            sink.release()
        if not self._intake.outage:
            self.committed_at = time.time()
        # Behind, a full interval of work between commits gives throughput. Caught up, a steady beat gives latency.
        behind = sum(self.lag().values()) > BEHIND
        self._settled, self._due = True, (self._clock() if behind else started) + self._config.kafka.commit_interval

    def _start_again(self, error: Interrupted) -> None:
        """Drop the models and the producer: only the log knows whether the last commit took, so they are restored."""
        self._ownership, self._archives, self._settled = None, [], True
        self._committer.close()
        for sink in self._deferred:
            sink.drop()
        if self._stop.is_set():
            log.warning("%s; the next start does the uncommitted work again", error)
        else:
            self._outage.note(error)
            self._stop.wait(RETRY_SECONDS)

    def _pulse(self) -> None:
        self.beat()
        if self._stop.is_set():
            raise Stopped
