"""Everything that is not data goes to standard error through `logging`, as plain lines or as JSON."""

import logging
import re
import sys
import time
from collections import ChainMap, deque
from functools import cache

from detector.text import GIVES, LOGIN, SECRET_WORD, masked_login, masked_setting, printable

log = logging.getLogger(__name__)

SETTING_SECRET = re.compile(rf"(?i)((?:password|(?<![\w./-])[\w.-]*{SECRET_WORD}){GIVES})(\S)")
"""A key, and the start of its value. A level of a path or a topic, as in `token=BTC/`, is none."""
URL_LOGIN = re.compile(r"(?<=://)[^\s/]+@")
URL_SECRET = re.compile(rf"(?i)((?:[?&][\w.-]*|https?://\S*?){SECRET_WORD}=)\S+")
NAMES = {
    *("key", "time", "label", "sensors", "ignore", "counters", "mode", "off_when", "on_change", "columns", "sheet"),
    *("pivot", "inputs", "rules", "limits", "sensor", "pattern", "find", "healthy", "note"),
}
"""The keys and arguments that hold users' names for their fields, machines and sensors."""

_masks: dict[str, str] = {}
"""A pattern for each piece of the settings that looks like a secret, and what is shown in its place."""
_library_masks: deque[dict[str, str]] = deque(maxlen=100)
"""The same for each of the libraries' latest messages that had a secret, since an error of ours may quote one."""


def note_secrets(key: str, value: object) -> None:
    """From now on, mask what looks like a secret in the value of this key or argument.

    By its form alone `user:password@host` cannot be told from a name such as `AI:temp@inlet`, but by its source it can.
    """
    if key in NAMES:
        return
    if isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            note_secrets(key, item)
    elif isinstance(value, str):
        _masks.update(_masks_for(value))


def _masks_for(value: str) -> dict[str, str]:
    masks = {}
    parts = {value, *re.split(r"[,{}\[\]]", value)}  # it may be a list or a mapping
    for text in [quoted for part in parts for quoted in (part, repr(part)[1:-1], printable(part))]:
        for login in LOGIN.finditer(text) if "@" in text else ():
            setting = masked_setting(login)
            masks[re.escape(login[0]) + r"\S*" * bool(setting)] = setting or masked_login(login)
        for secret in SETTING_SECRET.finditer(text):  # a message may cut the value short
            masks[re.escape(secret[0]) + r"\S*"] = f"{secret[1]}***"
    return masks


def without_secrets(text: str) -> str:
    """The last guard: any message may quote a setting, or a URL from elsewhere. Names stay as they are.

    >>> without_secrets("cannot send AI:temp@inlet to https://me:p@ss@host/events?token=abc")
    'cannot send AI:temp@inlet to https://***@host/events?token=***'
    """
    masks = ChainMap(*_library_masks, _masks)
    for pattern in sorted(masks, key=len, reverse=True):
        text = masks[pattern].join(re.split(pattern, text))
    return URL_SECRET.sub(r"\1***", URL_LOGIN.sub(masked_login, text))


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
            # A library may quote its settings in a form of its own.
            if not record.name.startswith("detector") and (masks := _masks_for(logging.Formatter().format(record))):
                _library_masks.append(masks)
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
