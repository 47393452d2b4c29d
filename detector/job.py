"""Puts together the source and the sinks that a config names, and runs the loop on them."""

import logging
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from detector import pipeline
from detector.config import STANDARD_STREAM, Config
from detector.config.kafka import is_kafka
from detector.config.mqtt import is_mqtt, parse_urls
from detector.delivery.dispatcher import Dispatcher
from detector.errors import DetectorError, UsageError
from detector.monitor.progress import progress_bar
from detector.pipeline import Sink
from detector.sinks.outputs import local_outputs, open_outputs
from detector.sinks.overwrite import refuse_clashes
from detector.sinks.summary import Summary
from detector.sources.file_feed import FileFeed, is_file
from detector.sources.files import expand
from detector.sources.jit_warmup import warm_jit
from detector.text import listed

log = logging.getLogger(__name__)


def run(config: Config, stop: threading.Event, protected: Sequence[str] = ()) -> None:
    """Work until the input ends or `stop` is set. No output may overwrite an input or a `protected` file."""
    paths = input_files(config)
    refuse_clashes(local_outputs(config), [*paths, *protected], config.state)
    if STANDARD_STREAM in paths and sys.stdin.isatty():
        log.info("reading records from the keyboard; Ctrl-D ends them")
    with ExitStack() as stack:
        job = Job(config, stop, stack)
        if any(map(is_mqtt, config.source)):
            job.open_mqtt()
        elif paths:
            job.open_files(paths)
        else:
            job.open_topics()
        job.work()


class Job:
    """One run. `stack` closes what it opens."""

    feed: Any

    def __init__(self, config: Config, stop: threading.Event, stack: ExitStack) -> None:
        self.config, self.stop, self.stack = config, stop, stack
        self.summary = Summary(keeps_rejects="rejects" in config.outputs())
        self.sinks: list[Sink] = []
        self.beat: Callable[[], None] = lambda: None
        self.dispatcher = Dispatcher(config, stop)
        self.monitor = None
        if config.metrics:  # first, so that a port in use costs nothing and probes are answered during a restore
            from detector.monitor.server import serve

            self.monitor = stack.enter_context(serve(config.metrics, config))
            self.monitor.receivers = self.dispatcher.couriers
            self.beat = self.monitor.beat
            self.dispatcher.show_in(self.monitor)

    def open_files(self, paths: Sequence[str], plain: type[FileFeed] = FileFeed, saved: Any = None) -> None:
        """`plain` and `saved` are the feed's class without a state folder and with one."""
        if not self.config.state:
            self.feed = plain(paths, self.config)
            self.sinks = [*self._topic_sinks(), *self.stack.enter_context(open_outputs(self.config))]
            self.sinks = [self._dispatch(paths), *self.sinks, *self._observers()]
            return
        from detector.sources.saved_feed import SavedFeed
        from detector.state.directory import StateDirectory

        directory = StateDirectory(self.config.state)
        self.stack.enter_context(directory.lock())
        self.feed = feed = (saved or SavedFeed)(paths, self.config, directory, usable=self._had_usable_record)
        outputs = [*self._topic_sinks(), *self.stack.enter_context(open_outputs(self.config, feed.outputs.adopt))]
        feed.before_commit += [sink.flush for sink in outputs]
        self.sinks = [feed, self._dispatch(paths), *outputs, *self._observers()]
        feed.start(self.sinks)

    def open_mqtt(self) -> None:
        from detector.mqtt.feed import MqttFeed, SavedMqttFeed

        self.open_files(self.config.source, MqttFeed, SavedMqttFeed)
        self.stack.enter_context(self.feed.subscribed(self.stop))

    def open_topics(self) -> None:
        """Under a group a file is added to, since the records behind its lines will not be read again."""
        from detector.kafka.source import open_kafka

        self.feed, topic_sinks = self.stack.enter_context(open_kafka(self.config, self.stop))
        self.feed.beat = self.beat
        outputs = self.stack.enter_context(open_outputs(self.config))
        if self.config.group:
            self.feed.before_commit += [sink.flush for sink in outputs]
        self.sinks = [self._dispatch(), *topic_sinks, *outputs, *map(self.feed.after_commit, self._observers())]

    def work(self) -> None:
        with ExitStack() as display:
            bar = display.enter_context(progress_bar(self.feed)) if self._wants_bar() else []
            pipeline.run(self.dispatcher, [*self.sinks, *bar], self.stop, self.beat, self._is_saved())
        if self.stop.is_set():
            log.info("stopped on request")
        self.summary.report(self.feed.streams())
        self.dispatcher.report()
        self._fail_if_nothing_was_usable()

    def _dispatch(self, paths: Sequence[str] = ()) -> Sink:
        finite = (bool(paths) and all(map(is_file, paths))) or (
            self.config.stop_at_end and STANDARD_STREAM not in paths
        )
        return self.stack.enter_context(self.dispatcher.serving(self.feed, finite))

    def _topic_sinks(self) -> list[Any]:
        if not any(map(is_kafka, self.config.outputs().values())):
            return []
        from detector.kafka.sinks import open_topic_sinks

        return [self.stack.enter_context(open_topic_sinks(self.config))]

    def _observers(self) -> list[Sink]:
        observers: list[Sink] = [self.summary]
        if self.monitor:
            warm_jit(self.config.model)  # or a first compile would count as a stall
            self.monitor.watch(self.feed)
            observers.append(self.monitor)
        return observers

    def _is_saved(self) -> bool:
        """With Kafka, a state folder only seeds the models."""
        return bool(self.config.state if isinstance(self.feed, FileFeed) else self.config.group)

    def _wants_bar(self) -> bool:
        """Not where it would be drawn over JSON, typing, or the output of another program in a pipeline."""
        config = self.config
        typing = STANDARD_STREAM in config.source and sys.stdin.isatty()
        scores_scroll_by = config.scores == STANDARD_STREAM
        return config.log_format == "text" and config.log_level == "info" and not typing and not scores_scroll_by

    def _had_usable_record(self) -> bool:
        continues = self.config.state or self.config.group or self.stop.is_set()
        is_half_built = self.summary.half_built and any(stream.blindness.heard for stream in self.feed.streams())
        return bool(self.summary.rows or (is_half_built and continues))

    def _passed_over_records(self) -> bool:
        """Such a run may rightly find nothing new."""
        if isinstance(self.feed, FileFeed):
            return self.feed.resumed
        return bool(self.config.group) or self.config.start == "latest"

    def _fail_if_nothing_was_usable(self) -> None:
        if self._had_usable_record():
            return
        if self.summary.first_reject:
            raise DetectorError(f"no record was usable; the first reject was {self.summary.first_reject}")
        if not (self._passed_over_records() or self.stop.is_set()):
            names = ["standard input" if name == STANDARD_STREAM else name for name in self.config.source]
            raise DetectorError(f"no record was usable: {listed(names)} held none")


def input_files(config: Config) -> list[str]:
    """Empty if the source is Kafka or MQTT."""
    if not config.source:
        raise UsageError("name a SOURCE: a file, a folder, -, kafka://HOST:PORT/TOPIC or mqtt://HOST:PORT/FILTER")
    if all(map(is_kafka, config.source)):
        return []
    if any(map(is_kafka, config.source)):
        raise UsageError("the sources must be all files or all topics")
    if config.group:
        raise UsageError("--group is for a Kafka source; with any other, --state DIR keeps the models")
    if any(map(is_mqtt, config.source)):
        parse_urls(config.source)
        return []
    return expand(config.source, config.inputs)
