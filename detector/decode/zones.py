"""Time zones as exports spell them.

A zone is a name such as Europe/Berlin, a fixed offset such as -05:00, or in quotes the words that leave it unclear.
"""

import re
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from detector.decode.record import BadRecord, shown

_BY_OFFSET = {
    "-10:00": "HST", "-09:00": "AKST", "-08:00": "PST AKDT", "-07:00": "MST PDT", "-06:00": "MDT", "-05:00": "EST CDT",
    "-04:00": "EDT", "+00:00": "WET", "+01:00": "CET MEZ WEST", "+02:00": "CEST MESZ EET SAST", "+03:00": "EEST MSK",
    "+08:00": "AWST HKT SGT", "+09:00": "JST KST", "+09:30": "ACST", "+10:00": "AEST", "+10:30": "ACDT",
    "+11:00": "AEDT", "+12:00": "NZST", "+13:00": "NZDT",
}  # fmt: skip
ABBREVIATIONS = {name: offset for offset, names in _BY_OFFSET.items() for name in names.split()}
"""Those with one common meaning."""
AMBIGUOUS = ("CST", "IST", "BST", "AST")
"""Each is used in several parts of the world, so only the `timezone` setting can say which."""
PAIRS = {
    "CET/CEST": "Europe/Berlin", "MEZ/MESZ": "Europe/Berlin", "EET/EEST": "Europe/Athens", "WET/WEST": "Europe/Lisbon",
    "GMT/BST": "Europe/London", "EST/EDT": "America/New_York", "CST/CDT": "America/Chicago",
    "MST/MDT": "America/Denver", "PST/PDT": "America/Los_Angeles", "AEST/AEDT": "Australia/Sydney",
}  # fmt: skip
"""Winter and summer time together stand for a zone that changes between them."""

REGION = re.compile(r"[A-Z][A-Za-z]+(?:/[A-Z][\w+-]+){1,2}")
OFFSET = re.compile(
    r"(?:UTC|GMT) ?([-+]) ?([01]?\d)(?::?([0-5]\d)|\.(5|75|30|45))?(?!\d)|"
    r"(?:[ (\[]|(?=\+|-\d\d:))([-+])(0?\d|1[0-4])(?::?([0-5]\d)|(?<!^ .\d) ?h?(?=[)\]]|$))",
    re.IGNORECASE,
)
MINUTES_AFTER_A_POINT = {"5": "30", "75": "45", "30": "30", "45": "45"}
UNIVERSAL = re.compile(r"(?:(?<![A-Za-z])(?i:utc|gmt)|UTC|Utc|GMT)(?![a-z])")
IN_WORDS = re.compile(
    r"\((?:UTC|GMT)(?:[-+][\d:]+)?\) ?(?!Coord)[A-Z][a-z].*|"  # Windows gives the winter's offset all year round
    r"(?:UTC|GMT) ?[-+][\d:]+ ?/ ?(?:UTC|GMT)? ?[-+][\d:]+|"  # winter's and summer's, with no dates for the change
    r"(?i:(?<=[(\[])(?:africa|america|asia|atlantic|australia|europe)/[^)\]]+)|"  # a region that is misspelt
    r"(?i:\b(?:[a-z.]+ ){0,3}(?:standard|daylight|summer|winter) time\b|\b(?:eastern|central|mountain|pacific)\b)"
)
LIKE_ABBREVIATION = re.compile(rf"(?<=[(\[])[A-Z]{{1,3}}T(?=[)\]])|(?<![A-Za-z])(?:{'|'.join(AMBIGUOUS)})\b")
LAST_WORD = re.compile(r"(?<![A-Za-z])(?!wes?t)[a-z]+(?=\W*$)|(?<![A-Z])(?!Wes?t)[A-Z](?:[a-z]+|T)(?=\W*$)")
"""Where a name may have an abbreviation in any letter case. Wet and west are words."""
AMERICAN = ("ET", "CT", "MT", "PT")
SIGN_IN_WORDS = re.compile(r"(?<=utc|gmt) ?(?:(plus)|minus) ?", re.IGNORECASE)
ONLY_A_ZONE = re.compile(
    rf"(?:UTC|GMT)(?: ?[-+][\d:.]+)?|[-+][01]?\d:(?:00|30|45)|{'|'.join([*PAIRS, *ABBREVIATIONS, *AMBIGUOUS])}|"
    r"[A-Z][\w. ]+ (?:Standard|Daylight|Summer) Time|\((?:UTC|GMT)[-+\d:]*\) .+"
)
FOUR_DIGITS = re.compile(r"(?:\+[01]|-0)\d(?:00|30|45)")
"""An offset that no ordinary number is written like."""
NO_ZONE = ("", "local", "none", "null", "nan", "n/a", "na", "unknown", "-")
STATED = re.compile(
    r"\W{0,3}(?:time ?zone\b|zeitzone\b|utc offset\b|tz(?= ?[:=])|all times (?:are )?in\b)[ :=]*+"
    r"(?!(?:local|none|unknown|0)$)(.{1,80})",
    re.IGNORECASE,
)


def zone_in(name: str, otherwise: str | None) -> str | None:
    """The zone that a column's name gives. Words and abbreviations yield to `otherwise`: CET is said all year round.

    >>> zone_in("Date Time, GMT-05:00", "Europe/Berlin"), zone_in("Zeit (MEZ)", None), zone_in("time", None)
    ('-05:00', '+01:00', None)
    >>> zone_in("time_est", None), zone_in("Time -04", None), zone_in("time_west", None)
    ('-05:00', '-04:00', None)
    """
    name = name.replace("−", "-").replace("–", "-")
    for pair, zone in PAIRS.items():
        if pair in name or "/".join(pair.split("/")[::-1]) in name:
            return otherwise or zone
    if region := next(filter(is_region, REGION.findall(name)), None):
        return region
    name = SIGN_IN_WORDS.sub(lambda sign: "+" if sign[1] else "-", name.replace("_", " "))
    if words := IN_WORDS.search(name):
        return otherwise or shown(words[0])
    if offset := OFFSET.search(name):
        sign, hours, minutes = offset.groups()[:3] if offset[1] else offset.groups()[4:]
        minutes = MINUTES_AFTER_A_POINT.get(offset[4], minutes)
        return f"{sign}{int(hours):02}:{minutes or '00'}"
    if UNIVERSAL.search(name):
        return "+00:00"
    last = [word.upper() for word in LAST_WORD.findall(name)]
    known = map(ABBREVIATIONS.get, re.findall("[A-Z]+", name) + last)
    unclear = LIKE_ABBREVIATION.findall(name) + [word for word in last if word in AMBIGUOUS + AMERICAN]
    return next(filter(None, (otherwise, *known, *map(shown, unclear))), None)


def is_zone(cell: str) -> bool:
    """Whether the text is a zone and nothing else."""
    return bool(ONLY_A_ZONE.fullmatch(cell) or (REGION.fullmatch(cell) and is_region(cell)))


def zone_in_cell(cell: str, in_minutes: bool, otherwise: str | None) -> str | None:
    """The zone in a field that is known to hold one. Minutes must be named, since JavaScript's count westward.

    >>> [zone_in_cell(cell, False, None) for cell in ("-0400", "5.5", "-18000", "300", "local")]
    ['-04:00', '+05:30', '-05:00', "'300'", None]
    """
    if cell.lower() in NO_ZONE:
        return None
    if re.fullmatch(r"[-+]?\d{1,5}(?:\.\d\d?)?", cell, re.ASCII) and not FOUR_DIGITS.fullmatch(cell):
        size = abs(float(cell))
        minutes = size if in_minutes else size * 60 if size <= 14 else size / 60 if size >= 3600 else 1
        if minutes % 15 == 0 and minutes <= 14 * 60:
            return f"{'-' if cell[0] == '-' else '+'}{int(minutes // 60):02}:{int(minutes % 60):02}"
    return zone_in(" UTC" if cell == "Z" else " " + cell[:80], otherwise) or shown(cell)


def zone_above(cells: list[str]) -> str | None:
    """The zone that a row above the header states."""
    if stated := STATED.fullmatch(" ".join(cells).strip()):
        return zone_in(" " + stated[1], None) or shown(stated[1])
    return next(filter(is_region, filter(REGION.fullmatch, cells)), None)


def is_region(name: str) -> bool:
    """Whether the time zone database has this name."""
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return False
    return True


@lru_cache(64)
def rules_of(zone: str) -> tzinfo:
    """Raises BadRecord if the zone is unclear."""
    if zone[0] in "'\"":
        raise BadRecord("ambiguous", f"the time zone {zone} is not clear: set --timezone to a name like Europe/Berlin")
    if zone[0] in "+-":
        return timezone(int(zone[0] + "1") * timedelta(hours=int(zone[1:3]), minutes=int(zone[4:])))
    return ZoneInfo(zone)
