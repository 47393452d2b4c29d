import random

import numpy as np
import pytest

from detector.condition import Condition
from detector.errors import UsageError

NAN = np.nan
COLUMNS = {
    "a": [1, 2, 3, NAN], "b": [3, 2, 1, 0], "motor speed": [0, 9, 0, 9], "flow [l/min]": [0, 9, 0, 9],
    "Flow (m3/h)": [0, 9, 0, 9], "fan-speed": [0, 9, 0, 9], "101": [0, 9, 0, 9], "x and y": [0, 9, 0, 9],
    "load{cpu=0}": [0, 9, 0, 9], "2nd stage": [0, 9, 0, 9], "Temp, °C": [0, 9, 0, 9], "order": [0, 9, 0, 9],
    "state": ["run", "shut down", "shut-down", ""], "error": np.array(["none", 17.0, None, "b"], object),
}  # fmt: skip


def truth(source):
    holds = Condition(source).holds({name: np.array(values) for name, values in COLUMNS.items()}, 4)
    return "".join("T" if each else "." for each in holds)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a < 2", "T..."), ("a<=2", "TT.."), ("2 < a", "..T."), ("a == b", ".T.."), ("a != b", "T.T."),
        ("a > 1 and b > 1", ".T.."), ("a > 2 OR b > 2", "T.T."), ("a > 2 or b > 2 and a > 5", "..T."),
        ("(a > 2 or b > 2) and a < 2", "T..."), ("not a < 2 and b > 1", ".T.."), ("not(a < 2)", ".TT."),
        ("a + b * 2 == 7", "T..."), ("(a + b) * 2 == 8", "TTT."), ("a-b > 0", "..T."), ("a - b - 1 == 1", "..T."),
        ("-a < -2.5e0", "..T."), ("b / a > 1", "T..."), ("1 < a < 3", ".T.."), ("a == true", "T..."),
        ("a == '2'", ".T.."), ("a < 2%", "T..."), ("a * 600 > 1,000.0", ".TT."), ("a == b + 2", "..T."),
        ("state == run", "T..."), ("state != 'run'", ".TT."), ("state == shut down", ".T.."),
        ("state == shut-down", "..T."), ('state == "a or b"', "...."), ("error != none", ".T.T"),
        ("error == 17", ".T.."), ("error == b", "...T"),
    ],
)  # fmt: skip
def test_the_language(source, expected):
    assert truth(source) == expected


@pytest.mark.parametrize(
    "name",
    [
        "motor speed", "flow [l/min]", "Flow (m3/h)", "fan-speed", "101", '"101"', "`x and y`", "'motor speed'",
        "load{cpu=0}", "2nd stage", "Temp, °C", "order",
    ],
)  # fmt: skip
def test_a_name_is_written_as_it_is(name):
    assert truth(f"{name} < 1") == truth(f"b > 0 and ({name}<1)") == "T.T."
    assert Condition(f"{name} < 1").absent(COLUMNS) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [("a != 9", "."), ("not a > 9", "."), ("a > 9 or b == 0", "T"), ("not (a > 9 and b > 0)", "T"), ("1 / b > 0", ".")],
)
def test_a_missing_value_decides_nothing(source, expected):
    assert truth(source)[3] == expected


@pytest.mark.parametrize(
    ("source", "said"),
    [("a < 1,250", "1.250 or 1250"), ("a < -0,125", "0.125"), ("a != 0,5", "0.5"), ("a > '1,250'", "1.250 or 1250")],
)
def test_a_comma_that_may_mark_decimals_is_refused(source, said):
    with pytest.raises(UsageError, match=f"with no comma, as {said}$"):
        Condition(source)


def test_a_comma_in_quotes_is_text():
    assert Condition("gears == '1,2'").holds({"gears": np.array(["1,2", "1"])}, 2).tolist() == [True, False]


def test_what_is_absent_is_named():
    assert Condition("a + c > d and state == run or e-f < 1").absent(COLUMNS) == ["c", "d", "e", "f"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("a", "no comparison"), ("", "missing at its end"), ("a = 1", "write =="), ("a <", "missing at its end"),
        ("state == a or b", "in quotes"), ("(a < 1", "not closed"), ("a < 1)", "out of place"),
        ("a < 1 && b < 1", "write and"), ("state == 'run", "close the quote"), ("(a < 1) + 1 > 0", "needs numbers"),
        ("(" * 500 + "a < 1" + ")" * 500, "more than 64"), ("a+" * 500 + "a < 1", "more than 64"),
        ("not " * 400 + "a < 1", "more than 64"), ("a" * 3000 + " < 1", "longer than 2,000"),
    ],
)  # fmt: skip
def test_a_mistake_is_explained(source, said):
    with pytest.raises(UsageError, match=f"off_when.*{said}"):
        Condition(source, "off_when")


def test_any_text_is_a_condition_or_a_clear_error():
    chance, parsed = random.Random(0), 0
    pieces = ["a", "b", "state", "error", "1", "0", " and ", " or ", "not ", *"<>()+-*/'[ ", "==", "!=", "1e999"]
    for _ in range(5000):
        sides = ("".join(chance.choices(pieces, k=chance.randrange(1, 4))) for _ in range(2))
        try:
            parsed += len(truth(chance.choice(["<", "==", "!="]).join(sides))) == 4
        except UsageError:
            continue
    assert parsed > 200
