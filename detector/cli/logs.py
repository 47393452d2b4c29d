"""Everything that is not data goes to standard error through `logging`, as plain lines or as JSON."""

import logging
import re
import sys
import time
from functools import cache

from detector.text import printable

log = logging.getLogger(__name__)

LOGIN = re.compile(r"""(?:(?<=:/)/*|(?<=//)|[^\s/:@'"]*:(?!/))[^\s/]\S*@""")
"""`user:password@` or `//token@`, however the rest of the address is mistyped."""
NAMED_SECRET = re.compile(r"(?i)((?:password|passwd|pwd|secret|token)['\"]?[:=])(?!\s)\S+")


def without_secrets(text: str) -> str:
    """The last guard: any message may quote what a user typed.

    >>> without_secrets("cannot write kafak://me:p@ss@broker/events"), without_secrets("unknown key password:pass")
    ('cannot write kafak://***@broker/events', 'unknown key password:***')
    """
    return NAMED_SECRET.sub(r"\1***", LOGIN.sub(_masked, text) if "@" in text else text)


def _masked(login: re.Match[str]) -> str:
    """A message that shows the form of an address keeps its placeholder."""
    return login[0] if login[0].lstrip("/[") == "USER:PASSWORD@" else "/" * login[0].startswith("/") + "***@"


class TextFormatter(logging.Formatter):
    """One line a message, marked only if it is more than information."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        mark = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
        return mark + printable(record.message)

    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


class JsonFormatter(logging.Formatter):
    """One object a line. Pass `extra={"fields": {...}}` to add fields that a program can read."""

    def format(self, record: logging.LogRecord) -> str:
        import json

        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created)) + f".{int(record.msecs):03}Z"
        line = {"time": stamp, "level": record.levelname.lower(), "message": without_secrets(record.getMessage())}
        if record.exc_info:
            line["traceback"] = without_secrets(self.formatException(record.exc_info))
        return json.dumps(line | getattr(record, "fields", {}))


class StandardError(logging.Handler):
    """Looks up `sys.stderr` for each line, since a progress bar stands in for it while it is drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(self.format(record) + "\n")
            sys.stderr.flush()
        except OSError:
            self.handleError(record)


def configure(form: str = "text", level: str = "info") -> None:
    """Libraries retry and log each attempt, so their warnings are shown only at the level `debug`."""
    handler = StandardError()
    handler.setFormatter(JsonFormatter() if form == "json" else TextFormatter())
    if level != "debug":
        handler.addFilter(logging.Filter("detector"))
    root = logging.getLogger()
    root.handlers = [other for other in root.handlers if not isinstance(other, StandardError)] + [handler]
    logging.getLogger("detector").setLevel(level.upper())


@cache
def announce_compiling() -> None:
    """For a command that scores: explain the wait, should there be no compiled code in the cache."""
    from detector.model.runtime import jit

    jit.on_compile(_say_compiling)


@cache
def _say_compiling() -> None:
    log.info("compiling for this machine, which takes up to half a minute; later runs start at once")
