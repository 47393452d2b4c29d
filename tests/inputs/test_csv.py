import gzip

import pytest

from detector.errors import DetectorError

ROWS = [{"flow": 1.5, "heat": 20.0}, {"flow": 2.25, "heat": -3.0}]
TIMES = ["2024-03-01T10:00:00Z", "2024-03-01T10:00:01Z"]
A, B = "2024-03-01 10:00:00", "2024-03-01 10:00:01"
CLEAN = f"time,flow,heat\n{A},1.5,20\n{B},2.25,-3\n"

SPELLINGS = {
    "clean": CLEAN,
    "no last line end": CLEAN.rstrip(),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": f'time,flow,heat\n{A},"1,5",20\n{B},"2,25",-3\n',
    "excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded": CLEAN.replace(",", " ,  "),
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"',
    "blank rows": "\n,,\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "title": "Pump 2, north\nExported on,2024-03-02\n\n" + CLEAN,
    "padded title": "Pump house,,\nRows:,2,\n" + CLEAN,
    "title as wide as the table": "Site,North,Pumps\n" + CLEAN,
    "comments": "# logger 7\n# interval: 1\n" + CLEAN,
    "units": CLEAN.replace("heat\n", "heat\n,l/min,°C\n"),
    "units and kinds": CLEAN.replace("heat\n", "heat\nUTC,m3/h,°C\n,Avg,Smp\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the rows only": CLEAN.replace("\n", ",\n").replace("heat,", "heat"),
    "index": f",time,flow,heat\n0,{A},1.5,20\n1,{B},2.25,-3\n",
    "index saved twice": f",Unnamed: 0,time,flow,heat\n0,0,{A},1.5,20\n1,1,{B},2.25,-3\n",
    "index of times": CLEAN.replace("time", ""),
    "date and time apart": CLEAN.replace("time", "Date,Time").replace(" ", ","),
    "header repeated": CLEAN.replace(f"\n{B}", f"\n\ufefftime,flow,heat\n{B}"),
    "line break in a cell": f'time,note,flow,heat\n{A},"a, ""b""\nc",1.5,20\n{B},12" pipe,2.25,-3\n',
    "typography": f"time,flow,heat\n{A},+1.50,２０．０\n{B},2.25%,−3\n",
}


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=list(SPELLINGS))
def test_a_table_as_people_save_it(file, content):
    result = file(content)
    assert (result.values, result.column("time"), result.column("offset"), result.rejects) == (ROWS, TIMES, [0, 1], [])


def test_gzip_and_other_encodings(file):
    assert file(gzip.compress(CLEAN.encode()), "data.csv.gz").values == ROWS
    assert file(CLEAN.encode("utf-16"), encoding="utf-16").values == ROWS
    assert file("°C\n1\n".encode("cp1252"), encoding="cp1252").values == [{"°C": 1}]


@pytest.mark.parametrize("content", [CLEAN.encode("utf-16"), CLEAN.replace("heat", "°C").encode("cp1252")])
def test_another_encoding_is_refused_with_the_setting(file, content):
    with pytest.raises(DetectorError, match=r"not valid UTF-8.*--encoding"):
        file(content)


def test_a_bad_row_costs_only_itself(file):
    result = file(b'a,b\n1,2\n3\n4,5,6\n"7,8\n\xff,9\n10,11\n12,13\n14,15\n')
    assert result.causes == [(1, "shape"), (2, "shape"), (3, "syntax"), (4, "encoding")]
    assert result.rejects[0].record == b"3"
    assert [row["a"] for row in result.values] == [1, 10, 12, 14]


def test_no_header_needs_columns(file):
    with pytest.raises(DetectorError, match="--columns"):
        file(f"{A},1.5,20\n{B},2.25,-3\n")
    assert file(f"{A},1.5,20\n{B},2.25,-3\n", columns=("time", "flow", "heat")).values == ROWS
    assert file(CLEAN, columns=("time", "flow", "heat")).values == ROWS


def test_files_joined_with_their_columns_in_another_order_are_refused(file):
    with pytest.raises(DetectorError, match="change their order at the row 'time,heat,flow'"):
        file(CLEAN + CLEAN.replace("flow,heat", "heat,flow"))


def test_two_columns_of_one_name_are_refused(file):
    with pytest.raises(DetectorError, match="both called 'flow'"):
        file("flow,flow\n1,2\n")


def test_a_comma_that_may_mark_thousands_is_never_guessed(file):
    content = 'a,b\n"1,234",5\n"2,500",6\n'
    result = file(content)
    assert (result.rows, result.causes) == ([], [(0, "ambiguous"), (1, "ambiguous")])
    assert "'1,234'" in result.rejects[0].reason
    assert "--decimal" in result.rejects[0].reason
    assert file(content, decimal=",").values[0]["a"] == 1.234
    assert file(content, decimal=".").values[0]["a"] == 1234


@pytest.mark.parametrize(("proof", "first"), [("2,5", 1.234), ("2.5", 1234), ("1,234,567", 1234), ("1.234,5", 1.234)])
def test_a_later_row_settles_the_decimal_mark(file, proof, first):
    assert file("a;b\n" + "1,234;5\n" * 200 + f"7;{proof}\n").values[0]["a"] == first


def test_a_point_marks_thousands_where_commas_mark_decimals(file):
    assert file("a;b\n1.234;5,5\n").values == [{"a": 1234, "b": 5.5}]


def test_a_number_with_the_wrong_decimal_mark_is_refused(file):
    with pytest.raises(DetectorError, match=r"'0\.999' have the decimal mark '\.', but --decimal is ','"):
        file("a;b\n0.999;1\n1.001;1\n", decimal=",")
    for right, wrong in ("2,5", "0.999"), ("2.5", "0,999"):
        result = file("a;b\n" + f"{right};1\n" * 300 + f"{wrong};1\n")
        assert (result.causes, "--decimal" in result.rejects[0].reason) == ([(300, "ambiguous")], True)


def test_a_point_that_may_mark_thousands_is_pointed_out(file, caplog):
    assert file("a;b\n1.234;500\n1.198;600\n").values[0]["a"] == 1.234
    assert "'1.234'" in caplog.text
    assert "--decimal" in caplog.text


def test_a_point_that_would_make_a_sensor_leap_a_thousandfold_is_never_guessed(file):
    content = "a;b\n" + "1.234;5\n987;6\n" * 1000
    with pytest.raises(DetectorError, match=r"'a' has '1\.234' beside '987'.* set --decimal"):
        file(content)
    assert [file(content, decimal=mark).values[0]["a"] for mark in ",."] == [1234, 1.234]
    assert [file(content + f"987;5{mark}5\n").values[0]["a"] for mark in ",."] == [1234, 1.234]


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("line", {"key": "line"}),
        ("Line", {"key": "line"}),
        ("line", {"mode": "line"}),
        ("line", {"label": "line"}),
        ("line", {"sensors": ("FLOW",)}),
        ("device_id", {}),
    ],
)
def test_only_a_sensor_puts_the_decimal_mark_in_doubt(file, name, settings, caplog):
    assert file(f"{name};flow\n1.101;5\n205;6\n", **settings).values == [{"flow": 5}, {"flow": 6}]
    assert "--decimal" not in caplog.text


def test_the_values_of_narrow_sensors_put_the_decimal_mark_in_doubt_and_their_names_do_not(file):
    content = f"time;tag;value\n{A};1.101;5\n{A};205;6\n"
    assert file(content, pivot=("tag", "value")).values == [{"1.101": 5, "205": 6}]
    assert file(f"time;tag;value\n{A};a;1.101\n{A};b;205\n", pivot=("tag", "value")).values == [{"a": 1.101, "b": 205}]
    content += f"{A};flow;1.101\n{B};flow;205\n"
    assert file(content, pivot=("tag", "value"), sensors=("205",)).values[0] == {"205": 6}
    for sensors in (), ("flow",):
        with pytest.raises(DetectorError, match=r"'flow' has '1\.101' beside '205'"):
            file(content, pivot=("tag", "value"), sensors=sensors)


def test_a_key_proves_no_decimal_mark_but_a_number_outside_the_sensors_does(file):
    assert file("line;a\n1.5;1,234\n", key="line", decimal=",").values == [{"a": 1.234}]
    assert file("line;a;b\n1.5;1.234;5,5\n", key="line", sensors=("a",)).values == [{"a": 1234}]
    with pytest.raises(DetectorError, match="beside"):
        file("line;a\n1.5;1.234\n1.5;987\n", key="line")


def test_a_field_of_a_condition_puts_the_decimal_mark_in_doubt(file):
    with pytest.raises(DetectorError, match=r"'speed' has '1\.101' beside '205'"):
        file("speed;flow\n1.101;5\n205;6\n", sensors=("flow",), off_when="speed < 10")


def test_rows_cut_by_unquoted_decimal_commas_are_rejected(file):
    with pytest.raises(DetectorError, match="cells"):
        file(f"time,flow,heat\n{A},1,5,20,5\n{B},2,25,-3,5\n")


def test_words_are_missing_values_and_the_sensor_stays(file):
    words = ["", "Bad", "I/O Timeout", "#N/A", "NaN", "inf", "-Infinity", "null", "-", "Comm Fail"]
    result = file("a,b\n" + "".join(f"{word},1\n" for word in words) + "TRUE,false\n7,1\n")
    assert result.values == [{"b": 1}] * len(words) + [{"a": 1, "b": 0}, {"a": 7, "b": 1}]


def test_a_first_row_of_words_is_data_and_not_units(file):
    assert file("a,b\nBad,Bad\n1,2\n").values == [{}, {"a": 1, "b": 2}]
    assert file(f"time,a\n{A},Shutdown\n{B},2\n").values == [{}, {"a": 2}]


def test_sensors_may_have_numbers_for_names(file):
    assert file(f"time,101,102\n{A},1,2\n{B},3,4\n").values[1] == {"101": 3, "102": 4}
    assert file("0,1\n0,1\n1,0\n").values == [{"0": 0, "1": 1}, {"0": 1, "1": 0}]
    assert file("0,1,2\n0.5,1.5,2.5\n").values == [{"0": 0.5, "1": 1.5, "2": 2.5}]


def test_negative_numbers_as_spreadsheets_and_sap_write_them(file):
    assert file("a;b\n(2,5);1.234,5-\n2,5;3\n").values == [{"a": -2.5, "b": -1234.5}, {"a": 2.5, "b": 3}]
