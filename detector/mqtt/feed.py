"""A subscription as the loop's feed. It is saved in a state folder as a pipe is, with its inbox beside it."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from detector.config import Config
from detector.errors import DetectorError
from detector.model.actions import Absence, Silence
from detector.mqtt.inbox import Inbox, InboxBatch
from detector.mqtt.stream import EndOfValues, Reach, TopicStream
from detector.mqtt.subscription import POLL_SECONDS, Subscription
from detector.sources.file_feed import FileFeed
from detector.sources.jit_warmup import warm_jit
from detector.sources.saved_feed import SavedFeed
from detector.stream import End, Stream

PATIENCE_SECONDS = 60.0
"""How long a run that is meant to end waits out an outage."""
SETTLE_SECONDS = 1.0
"""A broker may take a moment to start sending a session's backlog."""
MOST_UNUSABLE = 100_000
"""Messages that wait in the inbox for a run with better flags, while this one can use none."""


class MqttFeed(FileFeed):
    """It reads nothing until `subscribed` is entered."""

    stream: TopicStream

    def __init__(self, paths: Sequence[str], config: Config) -> None:
        super().__init__(paths, config)
        self.stream, self.ready, self.resumed = TopicStream(config), False, True
        self._turns: Iterator[Sequence[Any]] = iter(())

    @contextmanager
    def subscribed(self, stop: threading.Event) -> Iterator[None]:
        warm_jit(self.config.model)  # a first compile would outlast the keep-alive
        folder = Path(self.config.state) if self.config.state else None
        self._inbox = Inbox(folder, self.config.inputs.max_record_bytes, self.stream.next)
        with closing(self._inbox), closing(Subscription(self.config, self._inbox, stop)) as subscription:
            self._turns = self._all_turns(subscription)
            yield

    def poll(self) -> list[tuple[Stream, Any]] | None:
        steps = next(self._turns, None)
        return None if steps is None else [(self.stream, step) for step in steps]

    def _all_turns(self, subscription: Subscription) -> Iterator[Sequence[Any]]:
        for unscored in self._inbox.unscored(self.stream.next):
            yield from self._turns_of(unscored)
        heard, heard_at, live_since = self.stream.blindness.heard, 0.0, None
        while not (self.config.stop_at_end and self._has_caught_up(subscription)):
            batch, self.ready = subscription.poll(), subscription.is_live
            if live_since != (live_since := subscription.live_since):
                yield [Absence()]
            if news := self._news_of_the_broker(subscription):
                yield news
            yield from self._turns_of(batch) if batch else [()]
            if heard != self.stream.blindness.heard:
                heard, heard_at = self.stream.blindness.heard, time.monotonic()
            elif subscription.is_live and not self.config.stop_at_end:
                # Only the broker's word that it is up makes a silence. After an outage, publishers need time too.
                until = time.monotonic() if batch else subscription.caught_up_at
                if (seconds := until - max(heard_at, subscription.live_since)) > 0:
                    yield [Silence(seconds)]
        if not self.config.state:
            yield [End(), EndOfValues()]

    def _turns_of(self, batch: InboxBatch) -> Iterator[Sequence[Any]]:
        """While the registry is down the turns are empty, so that the loop can still be stopped and take commands."""
        while not self.stream.can_decode(batch):
            time.sleep(POLL_SECONDS)
            yield ()
        yield self.stream.steps(batch)

    def _has_caught_up(self, subscription: Subscription) -> bool:
        if subscription.failure and time.time() - subscription.failed_at > PATIENCE_SECONDS:
            raise DetectorError(f"gave up after {PATIENCE_SECONDS:.0f} s: {subscription.failure}")
        return subscription.is_live and subscription.caught_up_at > subscription.live_since + SETTLE_SECONDS

    def _news_of_the_broker(self, subscription: Subscription) -> list[Reach]:
        if self.stream.outage:
            return [Reach(int(time.time()) * 10**9, None)] if subscription.is_live else []
        if subscription.failure and 0 < self.config.mqtt.outage_after <= time.time() - subscription.failed_at:
            return [Reach(int(subscription.failed_at) * 10**9, str(subscription.failure))]
        return []


class SavedMqttFeed(SavedFeed, MqttFeed):
    """Commands and saves are the saved feed's, and the steps between them the subscription's."""

    stream: TopicStream
    _cleared = 0

    def checkpoint(self, final: bool) -> None:
        if self.stream.next - self.stream.snapshot_next > MOST_UNUSABLE:
            self.usable = lambda: True
        super().checkpoint(final)
        if self.stream.snapshot_next > self._cleared:  # a snapshot is taken only to be saved, and no error came
            self._inbox.clear_to(self.stream.snapshot_next)
            self._cleared = self.stream.snapshot_next
