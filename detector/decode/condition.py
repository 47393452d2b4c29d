"""A comparison of one field with a constant, such as `speed < 10` or `state == stopped`."""

import operator
import re
from dataclasses import dataclass

from detector.decode.values import number, text
from detector.errors import UsageError

OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "<": operator.lt,
    ">": operator.gt,
}
COMPARISON = re.compile(r"([^=!<>]+)(==|!=|<=|>=|<|>)([^=!<>]+)")


@dataclass(frozen=True)
class Condition:
    """Numbers are compared as numbers, and anything else as text. A missing value meets no condition."""

    field: str
    sign: str
    constant: float | str

    @classmethod
    def parse(cls, source: str) -> "Condition":
        match = COMPARISON.fullmatch(source)
        if match is None or not match[1].strip() or not match[3].strip():
            raise UsageError(f"off_when must be one comparison, like 'speed < 10' or 'state == stopped': {source!r}")
        if re.search(r"\s(and|or)\s", match[3]) and match[3].strip()[0] not in "'\"":
            raise UsageError(f"off_when must be one comparison; put a value with 'and' or 'or' in quotes: {source!r}")
        word = match[3].strip().strip("'\"")
        if (amount := number(word, ".")) == amount:
            return cls(match[1].strip(), match[2], amount)
        if match[2] not in ("==", "!="):
            raise UsageError(f"off_when: {match[2]} needs a number, not {word!r}")
        return cls(match[1].strip(), match[2], word)

    def holds(self, value: object, decimal: str | None) -> bool:
        if isinstance(self.constant, str):
            word = text(value)
            return word != "" and OPERATORS[self.sign](word, self.constant)
        amount = number(str(value) if isinstance(value, str) else value, decimal)  # str() lets a tag be a number
        return amount == amount and OPERATORS[self.sign](amount, self.constant)
