"""Wording for a terminal."""

from collections.abc import Sequence


def printable(text: str) -> str:
    r"""Users' text with nothing in it that a terminal would obey.

    >>> print(printable("pump\x1b[2J\n"))
    pump\x1b[2J\n
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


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
