"""Fields that complete a local time: AM or PM, and the zone or its offset."""

import re
from functools import lru_cache

from detector.decode.names import words_of
from detector.decode.zones import FOUR_DIGITS, is_zone, zone_in_cell

ZONE_NAME = re.compile(
    r"(.* )?(time ?zone|zeitzone|(utc|gmt|tz|time ?zone) ?offset|offset (from |to )?(utc|gmt))"
    r"( (name|code|h|hrs?|hours|mins?|minutes|s|secs?|seconds))?"
)
"""Whatever such a field holds is a zone, even a number."""
HINTING_NAME = re.compile(r"tz( \w+)?|am ?pm|meridie[mn]")
"""Such a field counts only where its value is plain: `tz` is also a torque."""
HALF = re.compile(r"([AP])\.? ?M\.?", re.IGNORECASE)
ALSO_WORDS = {"WET", "WEST"}


def names_zone(name: str) -> bool:
    return ZONE_NAME.fullmatch(words_of(name)) is not None


def may_qualify(name: str) -> bool:
    """By the name alone."""
    return names_zone(name) or HINTING_NAME.fullmatch(words_of(name)) is not None


def are_halves(cells: set[str]) -> bool:
    return all(map(HALF.fullmatch, cells))


def are_zones(name: str, cells: set[str]) -> bool:
    """Whether a column's values show it to hold zones."""
    if words_of(name) in ("offset", "zone") and all(map(FOUR_DIGITS.fullmatch, cells)):
        return True
    return all(map(is_zone, cells)) and not cells <= ALSO_WORDS


@lru_cache(1024)
def zone_and_half(names: tuple[str, ...], cells: tuple[str, ...], setting: str | None) -> tuple[str | None, str | None]:
    """What one record's qualifiers say. Of several zones a region is best, as an offset may be the winter's."""
    zones, half = [], None
    for name, cell in zip(names, cells, strict=True):
        if letter := HALF.fullmatch(cell):
            half = letter[1].upper() + "M"
        elif is_zone(cell) or FOUR_DIGITS.fullmatch(cell) or names_zone(name):
            zones.append(zone_in_cell(cell, " min" in words_of(name), setting))
    return min(filter(None, zones), key=lambda zone: (not zone[0].isalpha(), zone[0] not in "+-"), default=None), half
