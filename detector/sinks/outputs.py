"""Opens the outputs that go to files, pipes and the terminal."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from detector.config import STANDARD_STREAM, Config
from detector.config.kafka import is_kafka
from detector.errors import UsageError
from detector.sinks.encode import encoders
from detector.sinks.lines import LineSink, writing
from detector.sinks.output_file import OutputFile
from detector.sinks.terminal import TerminalSink

log = logging.getLogger(__name__)

OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".avro", ".xlsx", ".gz")


def local_outputs(config: Config) -> dict[str, str]:
    """The outputs that do not go to a topic."""
    return {name: sink for name, sink in config.outputs().items() if not is_kafka(sink)}


@contextmanager
def open_outputs(
    config: Config, adopt: Callable[[OutputFile], None] = lambda file: None
) -> Iterator[list[LineSink | TerminalSink]]:
    """The sinks of the local outputs. A file is replaced, unless there is a group or `adopt` has it added to."""
    encode = encoders(config)
    sinks: list[LineSink | TerminalSink] = []
    with ExitStack() as stack:
        for name, sink in local_outputs(config).items():
            if sink == STANDARD_STREAM:
                unbuffered = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
                plain = LineSink(unbuffered, "standard output", encode[name])
                sinks.append(TerminalSink(name) if sys.stdout.isatty() else plain)
            elif os.path.exists(sink) and not os.path.isfile(sink):
                with writing(sink):
                    sinks.append(LineSink(stack.enter_context(open(sink, "ab", buffering=0)), sink, encode[name]))
            else:
                sinks.append(
                    stack.enter_context(closing(OutputFile(sink, name, encode[name], _is_history(config, name))))
                )
                if sink.lower().endswith(OTHER_FORMATS):
                    log.warning("%s gets plain JSON Lines, whatever its name says", sink)
        files = [sink for sink in sinks if isinstance(sink, OutputFile)]
        for file in files:
            file.share() if config.group else file.hold()
        for file in files:
            adopt(file)
        try:
            yield sinks
        except UsageError:
            for file in files:
                file.undo()
            raise
        for file in files:
            file.replace()


def _is_history(config: Config, name: str) -> bool:
    """A run that keeps nothing makes scores to try things out, but its pages on a live feed are the only record."""
    is_live = not all(
        source != STANDARD_STREAM and (os.path.isfile(source) or os.path.isdir(source)) for source in config.source
    )
    return bool(config.state or config.group or (is_live and name == "events"))
