import json

import pytest

from tests.support.records import decode

MOMENT = "2024-03-17T14:05:09Z"


def times(*values, **settings):
    return decode([json.dumps({"time": value, "a": 1}) for value in values], **settings)


@pytest.mark.parametrize(
    "value",
    [
        "2024-03-17T14:05:09Z", "2024-03-17 14:05:09", "2024-03-17T16:05:09+02:00", "2024-03-17T08:35:09-0530",
        "2024-03-17T14:05:09.000Z", "2024-03-17 14:05:09 UTC", "2024-03-17 15:05:09 +0100", "20240317T140509Z",
        "20240317140509", 20240317140509, "2024/3/17 14:05:09", "17.03.2024 14:05:09", "17/03/2024 14:05:09",
        "3/17/24 2:05:09 PM", "17-Mar-2024 14:05:09", "17-MAR-24 14:05:09", "Mar 17, 2024 2:05:09\u202fpm",
        "Sun, 17 Mar 2024 14:05:09 GMT", "2024-03-17T15:05:09+01:00[Europe/Berlin]", 1710684309, 1710684309.0,
        "1710684309", 1710684309000, 1710684309000000, 1710684309000000000, "1.710684309E+12",
    ],
)  # fmt: skip
def test_spellings(value, eager_scanner):
    assert times(value).column("time") == times(value, options={"by_column": False}).column("time") == [MOMENT]


def test_no_digit_of_a_fraction_is_lost(eager_scanner):
    exact = times(1710684309123456789, "2024-03-17T14:05:09.123456789Z")
    assert exact.column("nanoseconds") == [1710684309123456789] * 2
    assert times(1710684309.123).column("nanoseconds") == [1710684309123000000]


@pytest.mark.parametrize("value", ["", None, "soon", "2024-02-30 10:00", "2024-03-17 25:00", "10:00 EST", True, 1e300])
def test_a_record_with_a_bad_time_is_rejected(value):
    assert times(MOMENT, value).causes == [(1, "time")]


def test_day_and_month_are_never_guessed(file):
    content = "time,a\n03/04/2020 10:00,1\n"
    [reject] = file(content).rejects
    assert (reject.cause, "03/04/2020" in reject.reason, "--date-order" in reject.reason) == ("ambiguous", True, True)
    assert file(content, date_order="dmy").column("time") == ["2020-04-03T10:00:00Z"]
    assert file(content, date_order="mdy").column("time") == ["2020-03-04T10:00:00Z"]


@pytest.mark.parametrize(("later", "first"), [("13/04/2020", "2020-04-03"), ("03/13/2020", "2020-03-04")])
def test_a_file_is_searched_for_a_date_that_settles_the_order(file, later, first):
    result = file("time,a\n" + "03/04/2020 10:00,1\n" * 500 + f"{later} 10:00,1\n")
    assert (result.rows[0].time[:10], result.rejects) == (first, [])


def test_a_topic_learns_the_order_and_keeps_it_over_a_restart():
    result = times("12/04/2020", "13/04/2020", "01/05/2020", "05/13/2020", batch=1, restart=True)
    assert result.column("time") == ["2020-04-13T00:00:00Z", "2020-05-01T00:00:00Z"]
    assert result.causes == [(0, "ambiguous"), (3, "time")]


def test_units_and_zones():
    assert times(1500, time_unit="ms").column("time") == ["1970-01-01T00:00:01.500000Z"]
    assert times(45368.5, time_unit="excel").column("time") == ["2024-03-17T12:00:00Z"]
    local = times("2024-01-01 12:00", "2024-07-01 12:00", "2024-07-01 12:00Z", timezone="Europe/Berlin")
    assert [time[11:16] for time in local.column("time")] == ["11:00", "10:00", "12:00"]


def test_a_spreadsheets_day_number_is_pointed_out(file, caplog):
    file("time,a\n45368.5,1\n")
    assert "--time-unit" in caplog.text


def test_repeated_and_backward_times_are_kept_in_their_order():
    assert times(5, 5, 3, 9).column("nanoseconds") == [seconds * 10**9 for seconds in (5, 5, 3, 9)]


def test_the_messages_timestamp_stands_in_for_a_field():
    assert decode(['{"a": 1}', '{"a": 1, "ts": 2}'], times=[7, 8]).column("nanoseconds") == [7, 2 * 10**9]
    assert decode(['{"a": 1, "ts": 2}'], times=[7], time="").column("nanoseconds") == [7]
