"""Users' text and small phrases, for a terminal or a page."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

OBEYED = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
"""Control codes, line breaks, the marks that turn the rest of a line around, and codes that are no character."""
UNSEEN = re.compile(r"[\s\u00ad\u200b-\u200f\u2060-\u2064\ufeff]+")
"""Spaces of any width, and marks that have none."""
LOGIN = re.compile(r"""(?:(?<=:/)/*|(?<=//)|[^\s/:@'"]*:(?!/))[^\s/]\S*@""")
"""`user:password@` or `//token@`, however the rest of the address is mistyped."""
SECRET_WORD = "(?:password|passwd|pwd|secret|token)"
GIVES = r"""(?:['"]\s*:\s*|['"]?[:=])"""
"""What stands between a key and its value."""
NAMED_SECRET = re.compile(rf"(?i)({SECRET_WORD}{GIVES})\S+")


def printable(text: str) -> str:
    r"""Users' text as written, but with nothing in it that a terminal would obey.

    >>> print(printable("pump\x1b[2J\n"))
    pump\x1b[2J\n
    >>> printable("pump\u3000A") == "pump\u3000A"
    True
    """
    return OBEYED.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def masked(text: str) -> str:
    """Another program's words, without all that looks like a secret. A name that looks like one goes too.

    >>> masked("no access for me:pass@host with token=abc")
    'no access for ***@host with token=***'
    """
    return NAMED_SECRET.sub(r"\1***", LOGIN.sub(lambda login: masked_setting(login) or masked_login(login), text))


def masked_setting(login: re.Match[str]) -> str | None:
    """For a login that may as well be the start of `password=p:ss@word`, whose secret goes on past the `@`."""
    secret = None if login[0].startswith("/") else NAMED_SECRET.search(login[0])
    return secret and "***" * bool(secret.start()) + f"{secret[1]}***"


def masked_login(login: re.Match[str]) -> str:
    """A message that shows the form of an address keeps its placeholder."""
    return login[0] if login[0].lstrip("/[") == "USER:PASSWORD@" else "/" * login[0].startswith("/") + "***@"


def searchable(text: str) -> str:
    r"""The same for texts that differ only in case, width or spacing.

    >>> searchable("Ｐump\u3000A\u200b1")
    'pumpa1'
    """
    return UNSEEN.sub("", unicodedata.normalize("NFKC", text).casefold())


def shortened(text: str, width: int, keep: int = 0) -> str:
    """At most `width` characters: both ends, and those around the place `keep`.

    >>> shortened("abcdefghijklmnopqrstuvwxyz", 11), shortened("abcdefghijklmnopqrstuvwxyz", 11, keep=12)
    ('abcde…vwxyz', 'abc…lmn…xyz')
    """
    if len(text) <= width:
        return text
    half, third = (width - 1) // 2, (width - 2) // 3
    if not half // 2 <= keep < len(text) - half:
        return f"{text[:half]}…{text[-half:]}"
    if (start := keep - third // 2) <= third:
        return f"{text[: 2 * third]}…{text[-third:]}"
    return f"{text[:third]}…{text[start : start + third]}…{text[-third:]}"


def told_apart(names: Iterable[str], width: int) -> dict[str, str]:
    """Each name as it is shown. One that is too long keeps the place where it parts from the name most like it.

    >>> list(told_apart(["a" * 20 + tag + "z" * 20 for tag in "12"], 11).values())
    ['aaa…a1z…zzz', 'aaa…a2z…zzz']
    """
    ordered, shown = sorted(set(names)), {}
    for place, name in enumerate(ordered):
        alike = ordered[max(place - 1, 0) : place] + ordered[place + 1 : place + 2] if len(name) > width else []
        shared = max((_shared(name, other) for other in alike), default=0)
        shown[name] = printable(shortened(name, width, shared))
    return shown


def _shared(one: str, other: str) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((place for place, (a, b) in pairs if a != b), min(len(one), len(other)))


def ago(seconds: float) -> str:
    """
    >>> ago(3.2), ago(4000), ago(-9000)
    ('3 s ago', '66 min ago', '2 h ahead')
    """
    units = ("y", 31_557_600), ("d", 86_400), ("h", 3600), ("min", 60)
    unit, length = next(((unit, length) for unit, length in units if abs(seconds) >= 2 * length), ("s", 1))
    return f"{int(abs(seconds) / length)} {unit} {'ahead' if seconds <= -1 else 'ago'}"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "key"), counted(1200, "record")
    ('1 key', '1,200 records')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], limit: int = 5) -> str:
    """
    >>> listed(["", "b", "c"], limit=2)
    '"", b and 1 more'
    """
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(name or '""' for name in names[:limit]) + more
