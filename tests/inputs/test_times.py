import json

import pandas as pd
import pytest

from detector.decode.settings import InputSettings
from detector.errors import UsageError
from detector.sources.files import expand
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
        "17 03 2024 14:05:09", "2024 03 17 14:05:09", "17. 3. 2024 14:05:09", "2024. 03. 17. 14:05:09",
        "2024-Mar-17 14:05:09", "3/17/2024 2:05:09 p.m.", "03/17/2024 14:05:09:000", "2024-03-17 09:05:09 EST",
        "2024-03-17 15:05:09 +0100 CET", "Sun Mar 17 2024 15:05:09 GMT+0100 (Central European Standard Time)",
        "Sun Mar 17 14:05:09 2024", "Sun Mar 17 15:05:09 CET 2024", "17/Mar/2024:16:05:09 +0200",
        "March 17, 2024 at 2:05:09 PM", "Mar 17, 2024 @ 14:05:09.000", "2024年3月17日 14:05:09",
        "17-MAR-24 02.05.09.000000 PM", "2024-03-17_14-05-09", "17.03.2024 14.05.09", "DT#2024-03-17-14:05:09",
        "2024-03-17-14.05.09.000000",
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


def test_a_file_of_the_first_days_of_a_month_is_read_as_the_one_before_it(cli, tmp_path):
    for name, day in ("a.csv", "31/01/2024"), ("b.csv", "01/02/2024"):
        (tmp_path / name).write_text(f"time,a\n{day} 10:00,1\n{day} 11:00,2\n")
        scores = cli("run", tmp_path / name, "--state", tmp_path / "state", "--scores", "-").stdout
    assert json.loads(scores.splitlines()[0])["time"] == "2024-02-01T10:00:00Z"


def test_units_and_zones():
    assert times(1500, time_unit="ms").column("time") == ["1970-01-01T00:00:01.500000Z"]
    assert times(45368.5, time_unit="excel").column("time") == ["2024-03-17T12:00:00Z"]
    local = times("2024-01-01 12:00", "2024-07-01 12:00", "2024-07-01 12:00Z", timezone="Europe/Berlin")
    assert [time[11:16] for time in local.column("time")] == ["11:00", "10:00", "12:00"]


def test_a_number_that_may_be_a_spreadsheets_day_is_never_taken_for_1970(file):
    for result in file("time,a\n45368.5,1\n45369,1\n"), times(45368.5, 45369):
        assert (result.causes, "--time-unit" in result.rejects[0].reason) == (
            [(0, "ambiguous"), (1, "ambiguous")],
            True,
        )
    assert file("date,a\n45368,1\n").column("time") == ["2024-03-17T00:00:00Z"]
    assert file("Time (s),a\n45368,1\n").column("nanoseconds") == [45368 * 10**9]
    assert times(1, 45368, batch=1, restart=True).column("nanoseconds") == [10**9, 45368 * 10**9]


def test_a_date_with_no_dashes_on_a_topic_gets_a_warning_with_the_remedy(caplog):
    times(20240101)
    assert "set --time-format %Y%m%d" in caplog.text


def test_a_unit_in_the_name_applies_to_the_time_since_a_start(file):
    assert file("Time [ms],a\n0,1\n250,1\n").column("nanoseconds") == [0, 250 * 10**6]


@pytest.mark.parametrize(
    ("format", "value"),
    [("%Y-%j %H%M%S", "2024-077 140509"), ("%a %b %d %H:%M:%S %z %Y", "Sun Mar 17 15:05:09 +0100 2024"),
     ("%y%m%d%H%M%S", 240317140509), ("%d.%m.%Y %H.%M.%S", "17.03.2024 14.05.09")],
)  # fmt: skip
def test_a_format_covers_the_rest(format, value, eager_scanner):
    result = times(value, MOMENT, time_format=format)
    assert (result.column("time"), result.causes) == ([MOMENT], [(1, "time")])


def test_a_format_may_span_several_fields_and_must_be_one(file):
    content = "yr,doy,hm,a\n2024,77,1505,1\n"
    result = file(content, time="yr,doy,hm", time_format="%Y %j %H%M", timezone="Europe/Berlin")
    assert (result.column("time"), result.values) == (["2024-03-17T14:05:00Z"], [{"a": 1}])
    for format in "yyyy-MM-dd", "%Q", "%d %d":
        with pytest.raises(UsageError, match="time_format"):
            times(1, time_format=format)


@pytest.mark.parametrize(
    ("name", "hour"),
    [("time_utc", "12"), ("Time (UTC+2)", "10"), ("timestamp [-03:00]", "15"), ("Time (CET)", "03"), ("time", "03")],
)
def test_a_zone_in_the_name_comes_before_the_setting_unless_it_is_an_abbreviation(name, hour):
    result = decode([json.dumps({name: "2024-07-01 12:00", "a": 1})], timezone="Asia/Tokyo")
    assert result.column("time") == [f"2024-07-01T{hour}:00:00Z"]


@pytest.mark.parametrize(
    "fields",
    [{"time": "2024-07-01 02:00", "am_pm": "p.m.", "tz": "+02:00"}, {"ts": "2024-07-01 07:00", "gmtOffset": -18000},
     {"time": "2024-07-01 14:00", "timezone": "Europe/Berlin", "utc_offset": 1},
     {"time": "2024-07-01 14:00", "time_utc": "2024-07-01 12:00"},
     {"timestamp_local": "2024-07-01 14:00", "utcTime": "2024-07-01 12:00"}],
)  # fmt: skip
def test_on_a_topic_names_show_what_completes_the_time_and_which_is_in_utc(fields, eager_scanner):
    result = decode([json.dumps(fields | {"a": 1})] * 3)
    assert (result.column("time"), result.values) == (["2024-07-01T12:00:00Z"] * 3, [{"a": 1}] * 3)


@pytest.mark.parametrize(
    "start", ["time,timezone\n{},Berlin", "time,tz\n{},CST", "time,tz offset\n{},300", "time_et\n{}"]
)
def test_an_unclear_zone_in_a_column_or_a_name_needs_the_setting(start, file):
    content = start.replace("\n", ",a\n").format("2024-07-01 21:00") + ",1\n"
    assert "set --timezone" in file(content).rejects[0].reason
    assert file(content, timezone="Asia/Tokyo").column("time") == ["2024-07-01T12:00:00Z"]


def test_a_torque_called_tz_is_a_sensor_and_an_ignored_zone_does_not_apply(file):
    result = file("time,tz,timezone\n2024-07-01 12:00,2,CET\n", ignore=("timezone",))
    assert (result.column("time"), result.values) == (["2024-07-01T12:00:00Z"], [{"tz": 2}])


def test_an_abbreviation_with_several_meanings_needs_the_setting():
    assert "--timezone" in times("2024-01-01 12:00 CST").rejects[0].reason
    assert times("2024-01-01 12:00 CST", timezone="Asia/Shanghai").column("time") == ["2024-01-01T04:00:00Z"]


@pytest.mark.parametrize("steps", [30, 4, 2, 1])
@pytest.mark.parametrize(
    ("zone", "start", "minutes"),
    [("Europe/Berlin", "2024-10-26 22:00Z", 60), ("America/New_York", "2024-11-03 03:00Z", 60),
     ("Australia/Lord_Howe", "2024-04-06 13:00Z", 30), ("Europe/Berlin", "2024-03-30 22:00Z", 60)],
)  # fmt: skip
def test_the_hour_that_repeats_is_read_in_order_for_each_key_and_sensor(zone, start, minutes, steps, file):
    moments = pd.date_range(start, periods=6 * steps, freq=pd.Timedelta(minutes=minutes) / steps)
    local = [f"{moment:%F %T}" for moment in moments.tz_convert(zone)]
    expected = [moment.value for moment in moments]
    wide = [json.dumps({"time": time, "k": key, "a": 1}) for time in local for key in "xy"]
    result = decode(wide, key="k", timezone=zone, batch=7, restart=True)
    assert result.column("nanoseconds")[::2] == result.column("nanoseconds")[1::2] == expected
    narrow = [f"{time},{tag},1.5\n" for time in local for tag in "ab"]
    for lines in narrow, narrow[::2] + narrow[1::2], narrow[::-1]:
        result = file("time,tag,value\n" + "".join(lines), pivot=("tag", "value"), timezone=zone)
        assert (result.column("nanoseconds"), result.values[-1], result.rejects) == (expected, {"a": 1.5, "b": 1.5}, [])


def test_a_reading_a_little_late_in_the_repeated_hour_stays_in_its_pass():
    result = times(*(f"2024-10-27 02:{minute}" for minute in ("10", "11", "09", "12", "12")), timezone="Europe/Berlin")
    assert {time[11:13] for time in result.column("time")} == {"00"}


def test_a_time_with_no_date_goes_on_past_midnight():
    result = times("23:58", "00:00", "23:59", "00:01", "17:00", "08:00", batch=1, restart=True)
    assert [time[8:16] for time in result.column("time")] == [
        "01T23:58", "02T00:00", "01T23:59", "02T00:01", "02T17:00", "03T08:00",
    ]  # fmt: skip


def test_repeated_and_backward_times_are_kept_in_their_order():
    assert times(5, 5, 3, 9).column("nanoseconds") == [seconds * 10**9 for seconds in (5, 5, 3, 9)]


def test_the_messages_timestamp_stands_in_for_a_field():
    assert decode(['{"a": 1}', '{"a": 1, "ts": 2}'], times=[7, 8]).column("nanoseconds") == [7, 2 * 10**9]
    assert decode(['{"a": 1, "ts": 2}'], times=[7], time="").column("nanoseconds") == [7]


@pytest.mark.parametrize(
    "head",
    [
        "Time (Eastern Standard Time),a", "Time (Eastern),a", "Time (CST),a", "Time [ET],a", "time,a\nPacific Time,V",
        "Time zone: Eastern Standard Time\ntime,a", "Time Zone,(UTC-05:00) Eastern Time (US & Canada)\ntime,a",
        "Zeitzone: Ostküste\ntime,a", "UTC offset: -5\ntime,a", "Time (America/New York),a", "Time (UTC-5/-4),a",
    ],
)  # fmt: skip
def test_a_zone_that_is_not_clear_needs_the_setting(file, head):
    content = f"{head}\n2024-07-01 08:00,1\n2024-07-01 09:00,2\n"
    result = file(content)
    assert (result.rows, "--timezone" in result.rejects[0].reason) == ([], True)
    assert file(content, timezone="America/New_York").rows[0].time == "2024-07-01T12:00:00Z"
    assert file(content.replace(":00,", ":00Z,")).rows[0].time == "2024-07-01T08:00:00Z"


@pytest.mark.parametrize(
    ("head", "hour"),
    [
        ("Time (US/Eastern)", 12), ("Time (Etc/GMT+4)", 12), ("Time (-0400)", 12), ("TZ=America/New_York\ntime", 12),
        ("All times are in EDT\ntime", 12), ("latitude,timezone,name\n40.7,America/New_York,EDT\n\ntime", 12),
        ("Time zone: local\ntime", 8), ("Time zone: (UTC) Coordinated Universal Time\ntime", 8), ("TZ 40\ntime", 8),
        ("Time (UTC–04:00)", 12),
    ],
)  # fmt: skip
def test_zones_in_and_above_the_header(file, head, hour):
    assert file(f"{head},a\n2024-07-01 08:00,1\n2024-07-01 09:00,2\n").rows[0].time == f"2024-07-01T{hour:02}:00:00Z"


@pytest.mark.parametrize(("unit", "count"), [("ticks", 638462811090000000), ("filetime", 133551579090000000)])
def test_the_ticks_of_windows_are_never_taken_for_nanoseconds(file, unit, count):
    content = f"time,a\n{count},1\n"
    for result in file(content), times(count), times(float(count)):
        assert (result.rows, f"--time-unit to {unit}" in result.rejects[0].reason) == ([], True)
    assert file(content, time_unit=unit).column("time") == times(count, time_unit=unit).column("time") == [MOMENT]
    assert file(content, time_unit="ns").column("nanoseconds") == [count]


@pytest.mark.parametrize(("name", "seconds"), [("Time (min)", 90), ("time [h]", 5400)])
def test_minutes_and_hours_since_a_start(file, name, seconds):
    assert file(f"{name},a\n0,1\n1.5,1\n").column("nanoseconds") == [0, seconds * 10**9]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("time,a\n3793529109,1", "no recent one in s"), ("time,a\n739328.58691,1", "no recent one in s"),
        ("Date,Time,a\n20240317,1405,1", "'Time' may hold its hour"), ("Date,Hour,a\n2024-03-17,14,1", "'Hour' may"),
        ("Zeit,a\n17. Mär 2024 14:05,1", "'Zeit' seems to hold times"), ("t,a\n14:05 17.03.2024,1", "'t' seems"),
    ],
    ids=["labview", "matlab", "hhmm", "hour", "another language", "the clock first"],
)  # fmt: skip
def test_a_time_that_is_probably_misread_is_pointed_out(file, content, words, caplog):
    file(content)
    assert words in caplog.text


@pytest.mark.parametrize("mark", "/-.")
def test_a_short_year_that_comes_first_is_not_taken_for_the_day(file, mark):
    content = "time,a\n24/03/13 23:50,1\n24/03/14 00:00,2\n".replace("/", mark)
    with pytest.raises(UsageError, match="year first"):
        file(content)
    assert file(content, time_format="%y/%m/%d %H:%M".replace("/", mark)).rows[0].time == "2024-03-13T23:50:00Z"
    assert not file("time,a\n31/12/23 23:50,1\n01/01/24 00:00,2\n01/01/25 00:00,3\n".replace("/", mark)).rejects


@pytest.mark.parametrize(
    ("format", "value", "time"),
    [
        ("%Y-%j %H%M %p", "2024-077 0205 PM", "17T13:05"), ("%Y-%j %H%M %p", "2024-077 1205 AM", "16T23:05"),
        ("%Y-%j %H%M %p", "2024-077 1405 PM", "17T13:05"), ("%Y-%m", "2024-04", "31T22:00"),
        ("%Y-%jT%H%MZ", "2024-077T1405Z", "17T14:05"), ("%Y-%j %H%M %Z", "2024-077 1405 UTC", "17T14:05"),
        ("%Y-%j %H%M %Z", "2024-077 1405 EST", "17T19:05"), ("%H%M EST %Y-%j", "1405 EST 2024-077", "17T19:05"),
        ("%Y-%j %H%M GMT+1", "2024-077 1405 GMT+1", "17T13:05"), ("%Y-%j %H GMT%z", "2024-077 14 GMT-0100", "17T15:00"),
    ],
)  # fmt: skip
def test_a_format_loses_no_part_of_the_time(format, value, time):
    assert times(value, time_format=format, timezone="Europe/Berlin").column("time") == [f"2024-03-{time}:00Z"]


@pytest.mark.parametrize("format", [None, "%H:%M%z"])
def test_a_time_with_an_offset_and_no_date_goes_on_past_midnight(format, eager_scanner):
    result = times("23:58+01:00", "00:02+01:00", "01:30+01:00", time_format=format)
    assert result.column("time") == ["1970-01-01T22:58:00Z", "1970-01-01T23:02:00Z", "1970-01-02T00:30:00Z"]


def test_sensors_are_not_denied_because_their_records_were_rejected_for_the_time(file, caplog):
    caplog.set_level("INFO", "detector")
    assert not file("time,a,site\n03/04/2020 10:00,1.5,north\n").rows
    assert "Not sensors: site ('north')." in caplog.messages


@pytest.mark.parametrize("format", ["%d.%m. %H:%M", "%b %d %H:%M:%S", "%j %H%M", "%a %H:%M", "%%Y %m-%d"])
def test_a_format_of_dates_with_no_year_is_refused(file, format):
    with pytest.raises(UsageError, match="no year"):
        file("time,flow\n", time_format=format)


@pytest.mark.parametrize(
    "names", [("12-2023", "01-2024"), ("31122023", "01012024"), ("122023", "012024"), ("31.12.2023", "01.01.2024")]
)
def test_files_whose_names_have_the_year_last_are_read_in_the_order_of_their_times(cli, tmp_path, names):
    (folder := tmp_path / "in").mkdir()
    for name, day in zip(names, ("2023-12-31", "2024-01-01"), strict=True):
        lines = [f"{day} 10:{minute:02},{minute % 7}.5\n" for minute in range(40)]
        (folder / f"pump_{name}.csv").write_text("time,flow\n" + "".join(lines))
    result = cli("run", folder)
    assert (result.exit_code, " 0 rejected" in result.stderr) == (0, True), result.stderr


@pytest.mark.parametrize("name", ["pump1_2024-03-0{}.csv", "pump_12_2024_03_0{}.csv"])
def test_a_number_before_a_date_with_the_year_first_leaves_the_files_in_the_order_of_their_names(tmp_path, name):
    paths = [tmp_path / name.format(day) for day in (1, 2)]
    for path, hour in zip(paths, (9, 7), strict=True):
        path.write_text("time,flow\n" + "".join(f"{hour}:{minute:02}:00,1.5\n" for minute in range(40)))
    assert expand([tmp_path], InputSettings()) == list(map(str, paths))
