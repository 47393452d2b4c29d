"""Every partition of some topics, read by one process that joins no group and keeps nothing."""

import logging
from collections.abc import Callable, Iterable, Sequence

from detector.config import Config
from detector.kafka import topics
from detector.kafka.intake import Intake
from detector.kafka.outage import Outage, Wait
from detector.kafka.partition import Span
from detector.kafka.port import Interrupted
from detector.kafka.ranges import Scanner
from detector.kafka.spread import SpreadWatch
from detector.kafka.takeover import Takeover
from detector.pipeline import Sink
from detector.stream import End, Step, Stream

log = logging.getLogger(__name__)

RECOUNT_SECONDS = 30
"""Between looks for partitions that were added."""
RETRY_SECONDS = 0.5


class TopicFeed:
    """`pause` waits for some seconds, or until a stop is asked for."""

    committed_at: float | None = None
    aborts = 0

    def __init__(
        self, scanner: Scanner, config: Config, pause: Callable[[float], object], outage: Outage, wait: Wait
    ) -> None:
        self._scanner, self._config, self._pause = scanner, config, pause
        self._intake, self._spread = Intake(scanner, config), SpreadWatch(config.inputs.narrow)
        self._outage, self._wait = outage, wait
        self._ended = False
        self.beat: Callable[[], None] = lambda: None
        self._take_up()

    @property
    def ready(self) -> bool:
        return not (self._outage or self._intake.outage or self._wait.is_long)

    @property
    def excused_until(self) -> float:
        return self._wait.excused_until

    def streams(self) -> Sequence[Stream]:
        return list(self._intake.partitions.values())

    def lag(self) -> dict[tuple[str, int], int]:
        return self._intake.lag()

    def after_commit(self, sink: Sink) -> Sink:
        """Nothing is ever taken back, so the sink need not wait."""
        return sink

    def poll(self) -> Iterable[tuple[Stream, Step]] | None:
        if self._intake.at_end():
            ended, self._ended = self._ended, True
            return None if ended else [(stream, End(stream.source)) for stream in self.streams()]
        try:
            with self._wait:
                if self._outage or self._scanner.clock() >= self._recount_at:
                    self._take_up()
                return self._intake.steps(self._config.kafka.commit_interval)
        except Interrupted as error:
            self._outage.note(error)
            self._pause(RETRY_SECONDS)
            return []

    def checkpoint(self, final: bool) -> None:
        self._spread.look(self._intake.partitions.values(), final)
        for partition in self._intake.partitions.values():
            partition.span = Span()  # there will be no replay

    def _take_up(self) -> None:
        counts = topics.partition_counts(self._scanner.client, topics.source_of(self._config).topics)
        takeover, held = Takeover(self._scanner, self._config, counts), self._intake.partitions
        added = [place for place in topics.places_of(counts) if place not in held]
        if added and held:
            log.warning("%s was added to the input; a key that moves to another partition warms up again", added[0])
        if added or self._outage:
            takeover.keep_in_range(held.values())
            self._intake.assign([*held.values(), *takeover.start(added, earliest=bool(held)).values()])
        self._outage.end()
        self._recount_at = self._scanner.clock() + RECOUNT_SECONDS
