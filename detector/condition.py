"""Conditions such as `power < 10 and wind > 5`, parsed into a tree and evaluated on columns. None is run as code.

Users write field names as they are, and a name may hold spaces, dashes or slashes. So any piece of a condition that
is exactly a field's name stands for that field: `motor-speed` is a field if there is one, and otherwise a difference.
"""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.errors import UsageError

LONGEST = 2000
"""Characters."""
DEEPEST = 64
"""Operations or parentheses, one inside the other."""

TRUE, UNKNOWN, FALSE = 1.0, 0.5, 0.0
"""A comparison with a missing value is unknown. With these numbers `and` is the minimum and `or` the maximum."""
LOGIC: dict[str, Callable[..., Any]] = {"or": np.maximum, "and": np.minimum, "not": lambda truth: TRUE - truth}
COMPARISONS = {
    "==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
}  # fmt: skip
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
BINDING = {"or": 1, "and": 2, "not": 3, **dict.fromkeys(COMPARISONS, 4), "+": 5, "-": 5, "*": 6, "/": 6}
SIGN_BINDING = 7

_KEYWORD = r"(?i:and|or|not)(?![^\s(\"'`])"
_NUMBER = r"(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?(?: ?%)?"
_PART = r"(?:\[[^\]]*\]|\{[^}]*\}|[^\s()<>=!+*/&|-]|(?<=\w)&(?=\w))++"
NUMBER = re.compile(rf"[-+]?{_NUMBER}|(?i:true|false)", re.ASCII)
ONE_COMMA = re.compile(r"[-+]?\d+,\d+(?: ?%)?", re.ASCII)
"""Such a comma marks thousands for some users, and decimals for others."""
TOKEN = re.compile(
    rf"\s*+(?:(?P<quoted>\"[^\"]*\"|'[^']*'|`[^`]*`)|(?P<sign>[=!<>]=|[-+*/<>()]|{_KEYWORD})"
    rf"|(?P<word>{_NUMBER}(?=\s*(?:[-+*/()<>=!]|{_KEYWORD}|$))"
    rf"|(?![\"'`]){_PART}(?:\s*+(?!{_KEYWORD}){_PART}|\s*+\([^()<>]*\))*+))"
)

Columns = Mapping[str, NDArray[Any]]


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Node:
    """An operation, or with the sign "" a leaf: a number or a name."""

    sign: str
    text: str
    """As the user wrote it, without quotes."""
    operands: tuple["Node", ...] = ()
    number: float | None = None
    depth: int = 1

    @property
    def is_test(self) -> bool:
        return self.sign in LOGIC or self.sign in COMPARISONS


class Condition:
    """
    >>> off = Condition("speed < 10 or state == stopped")
    >>> off.holds({"speed": np.array([5, 50, np.nan]), "state": np.array(["run", "run", "stopped"])}, 3).tolist()
    [True, False, True]
    """

    def __init__(self, source: str, setting: str = "the condition") -> None:
        """Raises UsageError, which names `setting`."""
        self.source = source
        self._root = _Parser(source, setting).parse()
        self.names = tuple(dict.fromkeys(_names(self._root)))
        """Every piece that may be the name of a field. Pass `holds` a column for each one that is."""

    def absent(self, fields: Container[str], texts: bool = True) -> list[str]:
        """The names that the condition needs, and these fields lack. With `texts`, a word after == need be none."""
        return list(dict.fromkeys(_absent(self._root, fields, texts)))

    def holds(self, columns: Columns, rows: int) -> NDArray[np.bool_]:
        """For each row, whether the condition is known to be true.

        A column holds numbers, texts, or as objects both. NaN, an infinity and "" are missing values. None is a field
        that the row does not have.
        """
        return self.truth(columns, rows) == TRUE

    def truth(self, columns: Columns, rows: int) -> NDArray[np.float64]:
        """For each row, TRUE, FALSE or UNKNOWN."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(_truth(self._root, columns), rows).astype(np.float64)


def _names(node: Node) -> Iterator[str]:
    if not node.is_test and node.number is None:
        yield node.text
    for operand in node.operands:
        yield from _names(operand)


def _absent(node: Node, fields: Container[str], texts: bool) -> Iterator[str]:
    if node.number is None and (node.is_test or node.text not in fields):
        yield from () if node.operands else [node.text]
        for operand in node.operands[:1] if texts and _may_compare_text(node) else node.operands:
            yield from _absent(operand, fields, texts)


def _may_compare_text(node: Node) -> bool:
    """In `state == shut-down`, the right side is a text unless the fields say otherwise."""
    if node.sign not in ("==", "!=") or (right := node.operands[1]).number is not None:
        return False
    return not right.operands or not any(map(str.isspace, right.text))


def _truth(node: Node, columns: Columns) -> Any:
    if node.sign in LOGIC:
        return LOGIC[node.sign](*(_truth(operand, columns) for operand in node.operands))
    left, right = (_numbers(operand, columns) for operand in node.operands)
    known, result = np.isfinite(left) & np.isfinite(right), COMPARISONS[node.sign](left, right)
    if _may_compare_text(node):
        word, other = (_texts(columns.get(operand.text)) for operand in node.operands)
        constant = node.operands[1]
        is_constant = _is_absent(columns.get(constant.text)) & (not constant.operands)
        equal = (word != "") & ((word == constant.text) | (word == other))
        result = np.where(known, result, equal == (node.sign == "=="))
        known = known | (word != "") | (np.isfinite(left) & is_constant)
    return np.where(known, result, UNKNOWN)


def _numbers(node: Node, columns: Columns) -> Any:
    if node.number is not None:
        return np.float64(node.number)
    value: Any = np.float64(np.nan)
    if node.operands:
        operands = [_numbers(operand, columns) for operand in node.operands]
        value = ARITHMETIC[node.sign](*operands) if len(operands) == 2 else ARITHMETIC[node.sign](0.0, *operands)
    if (column := columns.get(node.text)) is None or column.dtype.kind in "US":
        return value
    if column.dtype.kind == "O":
        column = np.array([np.nan if isinstance(each, str) else each for each in column.tolist()], np.float64)
    return np.where(np.isfinite(column), column, value)


def _texts(column: NDArray[Any] | None) -> Any:
    if column is None or column.dtype.kind not in "OU":
        return np.array("", object)
    return np.array([each if isinstance(each, str) else "" for each in column.tolist()], object)


def _is_absent(column: NDArray[Any] | None) -> Any:
    if column is None or column.dtype.kind != "O":
        return np.bool_(column is None)
    return np.array([each is None for each in column.tolist()], np.bool_)


class _Parser:
    """Precedence climbing: an operator takes what follows it for as long as that binds more tightly."""

    def __init__(self, source: str, setting: str) -> None:
        self._source, self._setting = source.strip(), setting
        if len(self._source) > LONGEST:
            raise UsageError(f"{setting} is longer than {LONGEST:,} characters")
        self._tokens = list(self._tokenised())
        self._at = 0

    def parse(self) -> Node:
        root = self._expression(0, 0)
        if (token := self._tokens[self._at]).kind != "end":
            raise self._error(f"{token.text!r} at character {token.start + 1} is out of place")
        return self._test(root)

    def _tokenised(self) -> Iterator[Token]:
        end = 0
        while end < len(self._source):
            if (match := TOKEN.match(self._source, end)) is None:
                letter = self._source[end:].lstrip()[0]
                hints = {"=": "write == to compare", "&": "write and", "|": "write or", "!": "write not, or !="}
                raise self._error(f"{letter} cannot be read: {hints.get(letter, 'close the quote')}")
            kind, end = match.lastgroup or "", match.end()
            text = match[kind][1:-1] if kind == "quoted" else match[kind].lower() if kind == "sign" else match[kind]
            yield Token(kind, text, match.start(kind), end)
        yield Token("end", "", end, end)

    def _expression(self, binding: int, depth: int) -> Node:
        first = self._at
        node, middle = self._operand(self._within_limit(depth + 1)), None
        while (token := self._tokens[self._at]).kind == "sign" and token.text != "not":
            if BINDING.get(sign := token.text, 0) <= binding:
                break
            self._at += 1
            right = self._expression(BINDING[sign], depth + 1)
            if sign in COMPARISONS and middle:  # 1 < a < 5
                node = self._node("and", first, node, self._node(sign, first, middle, right))
            else:
                node = self._node(sign, first, node, right)
            middle = right if sign in COMPARISONS else None
        return node

    def _operand(self, depth: int) -> Node:
        first, token = self._at, self._tokens[self._at]
        self._at += 1
        if token.kind in ("word", "quoted"):
            is_compared = first > 0 and self._tokens[first - 1].text in COMPARISONS  # as in `gear == '2'`
            number = _number(token.text) if token.kind == "word" or is_compared else None
            if (token.kind == "word" or number is not None) and ONE_COMMA.fullmatch(token.text):
                whole = "" if number is None else f" or {token.text.replace(',', '')}"
                raise self._error(f"write {token.text} with no comma, as {token.text.replace(',', '.')}{whole}")
            return Node("", token.text, number=number)
        if token.text in ("not", "-", "+"):
            operand = self._expression(BINDING["not"] if token.text == "not" else SIGN_BINDING, depth)
            return self._node(token.text, first, operand)
        if token.text != "(":
            place = "at its end" if token.kind == "end" else f"before {token.text!r} at character {token.start + 1}"
            raise self._error(f"a name or a number is missing {place}")
        node = self._expression(0, depth)
        if self._tokens[self._at][:2] != ("sign", ")"):
            raise self._error(f"the ( at character {token.start + 1} is not closed")
        self._at += 1
        return node

    def _node(self, sign: str, first: int, *operands: Node) -> Node:
        text = self._source[self._tokens[first].start : self._tokens[self._at - 1].end]
        if sign in LOGIC:
            operands = tuple(map(self._test, operands))
        elif tests := [operand.text for operand in operands if operand.is_test]:
            raise self._error(f"{sign} needs numbers, and {tests[0]!r} is true or false")
        elif sign in COMPARISONS and all(operand.number is not None for operand in operands):
            operands = Node("", operands[0].text), operands[1]  # a channel that is called 101
        depth = self._within_limit(1 + max(operand.depth for operand in operands))
        return Node(sign, text, operands, _number(text), depth)

    def _test(self, node: Node) -> Node:
        if not node.is_test:
            remedy = "compare it, like 'speed < 10', and put a text with 'and', 'or' or 'not' in quotes"
            raise self._error(f"{node.text!r} is no comparison: {remedy}")
        return node

    def _within_limit(self, depth: int) -> int:
        if depth > DEEPEST:
            raise UsageError(f"{self._setting} has more than {DEEPEST} operations one inside the other")
        return depth

    def _error(self, problem: str) -> UsageError:
        return UsageError(f"{self._setting} {self._source!r}: {problem}")


def _number(text: str) -> float | None:
    if not NUMBER.fullmatch(text):
        return None
    return float({"true": "1", "false": "0"}.get(text.lower(), text.rstrip("% ").replace(",", "")))
