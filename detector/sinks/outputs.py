"""Opens the outputs that go to files, pipes and the terminal, and refuses one that would destroy something."""

import logging
import mmap
import os
import stat
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO

from detector.config import STANDARD_STREAM, Config
from detector.config.kafka import is_kafka
from detector.errors import UsageError
from detector.sinks.encode import encoders
from detector.sinks.lines import LineSink, writing
from detector.sinks.terminal import TerminalSink

log = logging.getLogger(__name__)

OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".avro", ".xlsx", ".gz")


def local_outputs(config: Config) -> dict[str, str]:
    """The outputs that do not go to a topic."""
    return {name: sink for name, sink in config.outputs().items() if not is_kafka(sink)}


def refuse_clashes(outputs: Mapping[str, str], inputs: Sequence[str], state: str | None = None) -> None:
    """No output may be an input or another output, by any spelling, link or redirection."""
    taken = {_identity(path, sys.stdin): "an input" for path in inputs}
    if state:
        taken |= {_identity(os.path.join(state, name), sys.stdin): "part of the state" for name in ("state", "lock")}
    shared_on_purpose = False
    for name, sink in outputs.items():
        if sink == STANDARD_STREAM and shared_on_purpose:
            continue
        shared_on_purpose |= sink == STANDARD_STREAM
        identity = _identity(sink, sys.stdout)
        if identity is not None and identity in taken:
            where = "standard output" if sink == STANDARD_STREAM else sink
            raise UsageError(f"cannot write the {name} to {where}: that file is {taken[identity]}")
        taken[identity] = f"where the {name} go"


@contextmanager
def open_outputs(
    config: Config, kept: Callable[[str], int] = lambda path: 0
) -> Iterator[list[LineSink | TerminalSink]]:
    """The sinks of the local outputs. `kept` says how many bytes of an existing file stay; by default none."""
    encode = encoders(config)
    sinks: list[LineSink | TerminalSink] = []
    with ExitStack() as stack:
        for name, sink in local_outputs(config).items():
            if sink != STANDARD_STREAM:
                with writing(sink):
                    sinks.append(LineSink(stack.enter_context(open(sink, "ab", buffering=0)), sink, encode[name]))
                if sink.lower().endswith(OTHER_FORMATS):
                    log.warning("%s gets plain JSON Lines, whatever its name says", sink)
            elif sys.stdout.isatty():
                sinks.append(TerminalSink(name))
            else:
                unbuffered = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
                sinks.append(LineSink(unbuffered, "standard output", encode[name]))
        for path in filter(os.path.isfile, output_files(config)):  # nothing is cut until every output has opened
            with writing(path):
                os.truncate(path, kept(path))
        yield sinks


def output_files(config: Config) -> list[str]:
    """The outputs that were given as paths."""
    return [sink for sink in local_outputs(config).values() if sink != STANDARD_STREAM]


def whole_lines(path: str) -> int:
    """The length of a file, less a last line that a crash cut short."""
    if not os.path.getsize(path):
        return 0
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.rfind(b"\n") + 1


def _identity(path: str, standard: IO[str]) -> object:
    """What is the same for every name of a regular file. None for a pipe or a device, which holds nothing."""
    try:
        status = os.fstat(standard.fileno()) if path == STANDARD_STREAM else os.stat(path)
    except OSError:
        return None if path == STANDARD_STREAM else os.path.realpath(path)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
