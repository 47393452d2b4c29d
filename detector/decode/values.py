"""A field's value as a number or as text."""

import math
import re
import unicodedata
from decimal import Decimal

from detector.decode.record import BadRecord, Tag, shown

BOOLEANS = {"true": 1.0, "false": 0.0}
NO_NEWS = ("", "NaN", "nan", "NAN", "NA", "N/A", "n/a", "#N/A", "null", "NULL")
"""What programs write for an empty cell."""
NO_READING = (*NO_NEWS, "None", "Bad", "I/O Timeout", "No Data")
"""The commonest words for a missing value. Any other text is missing too, but might be a name or a unit."""
EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""1,234 is about one or about a thousand, depending on who wrote it."""
SPELLINGS = {
    mark: re.compile(rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?")
    for mark, other in (".,", ",.")
}
TYPOGRAPHY = str.maketrans({"−": "-", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "’": "'", "．": ".", "－": "-"})
FIXED_UNIT = re.compile(r" ?(?:%(?:RH?|H)?|°[CF]?|℃|℉|rpm|pp[mb]|dBm?)$")
"""Units that a dashboard never rescales. `950 W` may be followed by `1.2 kW`, so it is no number."""
NEGATIVE = re.compile(r"^(?:\((\d[\d.,]*)\)|(\d[\d.,]*)-)$")
"""As spreadsheets and SAP may write one."""
PADDED_SIGN = re.compile(r"(?<=^[-+]) +")
INVISIBLE = str.maketrans(dict.fromkeys("\u00a0\u2007\u2009\u202f\u3000", " ") | dict.fromkeys("\u200b\u2060\ufeff"))
"""Spaces that look like a plain one, and those that cannot be seen at all."""
PLAIN = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def number(value: object, decimal: str | None) -> float:
    """The value as a number, or NaN. `decimal` is the decimal mark, if it is known. Raises BadRecord.

    >>> number("1.234,5", None), number("1,234", "."), number(True, None), number("I/O Timeout", None)
    (1234.5, 1234.0, 1.0, nan)
    """
    if type(value) is float:
        return value
    if isinstance(value, str):
        return math.nan if type(value) is Tag else _spelled(value, decimal)
    if isinstance(value, int | Decimal):
        try:
            return float(value)
        except OverflowError:
            pass
    return math.nan


def loose_number(cell: str, likely: str = ".") -> float:
    """The text as a number with the `likely` decimal mark, or else with the other. For telling numbers from words."""
    try:
        return _spelled(cell, likely)
    except BadRecord:
        return _spelled(cell, "," if likely == "." else ".")


def text(value: object) -> str:
    """The value as a key, mode or label: "" if there is none, and the same for 7, 7.0 and "7"."""
    if isinstance(value, str):
        return normalised(value).strip()
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def normalised(name: str) -> str:
    """One spelling for texts that look the same: plain spaces, and accents joined to their letters."""
    return name if name.isascii() else unicodedata.normalize("NFC", name.translate(INVISIBLE))


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that the cell proves its writer uses, if it proves one."""
    cell = _bare(cell)
    marks = [mark for mark in ".," if mark in cell and SPELLINGS[mark].fullmatch(cell)]
    if cell.count(",") > 1 and SPELLINGS["."].fullmatch(cell):  # not so for points: 192.168.100.200 proves nothing
        return "."
    return marks[0] if marks and cell[-1].isdigit() and not EITHER_MARK.fullmatch(cell) else None


def _spelled(cell: str, decimal: str | None) -> float:
    if decimal != "," and "_" not in cell:  # float() would read the name 1_2 as 12
        try:
            return float(cell)
        except ValueError:
            pass
    if cell[:1].isalpha():
        return BOOLEANS.get(cell.rstrip().lower(), math.nan)
    cell = _bare(cell)
    if decimal is None and "," in cell and EITHER_MARK.fullmatch(cell):
        raise BadRecord(
            "ambiguous", f"the comma in {shown(cell)} may mark decimals or thousands: set --decimal to ',' or '.'"
        )
    for mark in ",." if decimal == "," else ".,":
        if SPELLINGS[mark].fullmatch(cell):
            try:
                amount = float(cell.translate(PLAIN[mark]))
            except ValueError:
                break
            if decimal in (None, mark):
                return amount
            problem = f"{shown(cell)} has the decimal mark {mark!r}, where numbers are read with {decimal!r}"
            raise BadRecord("ambiguous", f"{problem}: check --decimal, or --ignore the field if it is no number")
    return BOOLEANS.get(cell.lower(), math.nan)


def _bare(cell: str) -> str:
    cell = cell.strip() if cell.isascii() else cell.translate(TYPOGRAPHY).strip()
    if not cell[-1:].isdigit():
        cell = NEGATIVE.sub(r"-\1\2", FIXED_UNIT.sub("", cell).rstrip())
    return PADDED_SIGN.sub("", cell) if " " in cell else cell
