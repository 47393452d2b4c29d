"""One table of readings, as loggers, instruments, dashboards and spreadsheets export it."""

import gzip
import json
import logging
from collections import Counter
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import fastavro
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet
from python_calamine import CalamineWorkbook

from detector.errors import DetectorError, UsageError
from tests.support.command import json_lines
from tests.support.records import read

TIMES = [datetime(2024, 3, 13, 20) + timedelta(minutes=10 * at) for at in range(40)]
TABLE = [(at, time, 30.25 + at * at % 7, 4.5 + at * at % 5) for at, time in enumerate(TIMES)]
VALUES = [{"flow": flow, "amps": amps} for _, _, flow, amps in TABLE]
ISO = [f"{time.isoformat()}Z" for time in TIMES]
FRAME = pd.DataFrame(VALUES).assign(time=ISO)


def rows(pattern, hours=0, table=TABLE):
    """`pattern` may use n, t, local, flow and amps, and as numbers the seconds since 1970 and a spreadsheet's days."""
    return "".join(
        pattern.format(
            n=n + 1,
            t=time + timedelta(hours=hours),
            local=time - timedelta(hours=7),
            flow=flow,
            amps=amps,
            s=int(time.replace(tzinfo=UTC).timestamp()),
            days=(time - datetime(1899, 12, 30)) / timedelta(days=1),
        )
        + "\n"
        for n, time, flow, amps in table
    )


CHANNELS = "".join(f"{101 + at},probe {at},Temp (Type K),None,0.016,C,False,1,0\n" for at in range(120))
EXPORTS = {
    "campbell toa5": '"TOA5","Mast","CR1000","E4","Std.32","CPU:a.CR1","77","Min10"\n'
    '"TIMESTAMP","RECORD","flow","amps"\n'
    '"TS","RN","l/s","A"\n"","","Avg","Smp"\n' + rows('"{t}",{n},{flow},{amps}'),
    "hobo": '\ufeff"Plot Title: 2034"\n"#","Date Time, GMT-05:00","flow","amps","Host Connected","End Of File"\n'
    + rows("{n},{t:%m/%d/%y %I:%M:%S %p},{flow},{amps}", -5),
    "a zone in the preamble": "# Turbine: 1\n# Time zone: Europe/Berlin\n#\n# Date and time,flow,amps\n"
    + rows("{t},{flow},{amps}", 1),
    "a zone in halves of an hour": "Time [UTC+5.5],flow,amps\n" + rows("{t},{flow},{amps}", 5.5),
    "set out with spaces": "Station 4, north\n  time      flow   amps\n"
    + rows(" {t:%Y-%m-%dT%H:%M} {flow:8} {amps:6} "),
    "a weather buoy": "#YY  MM DD hh mm flow amps\n#yr  mo dy hr mn l/s A\n" + rows("{t:%Y %m %d %H %M} {flow} {amps}"),
    "a rare time under an unusual name": "when,flow,amps\n" + rows("{t:%a %b %d %H:%M:%S %Y},{flow},{amps}"),
    "no order": "time,flow,amps\n" + rows("{t},{flow},{amps}", table=[TABLE[at * 17 % 40] for at in range(40)]),
    "columns in a web api": json.dumps({"units": {"time": "iso", "flow": "l/s"}, "hourly": FRAME.to_dict("list")}),
    "pandas": FRAME.to_json(),
    "pandas, by time": FRAME.set_index("time").to_json(),
    "pandas, split": FRAME.to_json(orient="split"),
    "pandas, split by time": FRAME.set_index("time").to_json(orient="split"),
    "pandas, by row": FRAME.to_json(orient="index"),
    "pandas, by row and time": FRAME.set_index("time").to_json(orient="index"),
    "a list deep in a web api": json.dumps({"status": "ok", "data": {"items": FRAME.to_dict("records")}}),
    "influx's query api": json.dumps(
        {"results": [{"series": [{"name": "pump", "columns": list(FRAME), "values": FRAME.to_numpy().tolist()}]}]}
    ),
    "hoboconnect": "#,Date-Time (EDT),flow,amps\n" + rows("{n},{t:%m/%d/%Y %H:%M:%S},{flow},{amps}", -4),
    "keysight benchlink": "Name:,Data 1\nOwner:,lab\nAcquisition Date:,3/13/2024 8:00:00 PM\nTotal Channels:,120\n"
    "Channel,Name,Function,Range,Resolution,Unit,Scale,Gain,Offset\n"
    + CHANNELS
    + "Scan  Control:,Start Action:,Immediately,Stop Action:,User Terminated\nScan,Time,flow,amps\n"
    + rows("{n},{t:%m/%d/%Y %H:%M:%S}:000,{flow},{amps}"),
    "keysight benchvue": "Model:,34972A\nStart Time:,2024-03-13 20:00:00\nScan Sweep Time (Sec),Scan Number,flow,amps\n"
    + rows("{t}.000,{n},{flow:+E},{amps:+E}"),
    "graphtec": 'Vendor,"GRAPHTEC"\nSampling interval,10min\nStart time,2024-03-13,20:00:00\nAMP settings\n'
    "CH,Signal name,Input,Range\nCH1,flow,DC,50V\nData\nNo.,Date&Time,flow,amps\nNO.,Time,V,V\n"
    + rows("{n},{t:%Y/%m/%d %H:%M:%S},+ {flow},+  {amps}"),
    "fluke": '"run.csv"\n"3/13/2024 20:00:00"\n"bench 2"\n4\n"Record #","Time","flow","amps"\n"","","VDC","ADC"\n'
    + rows("{n},{t:%m/%d/%Y %H:%M:%S},{flow},{amps}"),
    "handheld meter": "Place\tDate\tTime\tflow\tUnit\tamps\tUnit\n"
    + rows("{n}\t{t:%Y/%m/%d\t%H:%M:%S}\t{flow}\tL\t{amps}\tA"),
    "german logger": "Gerät:;testo 176\nStart:;13.03.2024;21:00:00\nMin:;1,5;2,5;3\nMessung;Datum;Uhrzeit;flow;amps\n"
    ";;MEZ;l/s;A\n"
    + rows("{n};{t:%d,%m,%Y;%H:%M:%S};{flow};{amps}", 1).replace(",", "_").replace(".", ",").replace("_", "."),
    "a table of settings first": "Start Time,End Time,Rate\n2024-03-13 20:00,2024-03-14 02:30,600\nwhen,flow,amps\n"
    + rows("{t},{flow},{amps}"),
    "grafana": 'sep=,\n"Time","flow","amps"\n' + rows("{t},{flow} °C,{amps}%"),
    "thingspeak": "created_at,entry_id,flow,amps,latitude,status\n" + rows("{t} UTC,{n},{flow},{amps},,"),
    "thingspeak in its zone": "created_at,entry_id,flow,amps\n" + rows("{t} CET,{n},{flow},{amps}", 1),
    "thingspeak's api": json.dumps(
        {
            "channel": {"id": 9},
            "feeds": [{"created_at": t, "entry_id": 1, **v} for t, v in zip(ISO, VALUES, strict=True)],
        }
    ),
    "thingsboard, newest first": "Timestamp;Entity Name;flow;amps\n"
    + rows("{t};pump;{flow};{amps}", table=TABLE[::-1]),
    "a sensor a row": "Timestamp;flow;amps\n" + rows("{t};{flow};\n{t};;{amps}"),
    "a sensor a message": rows('{{"ts": {s}000, "flow": {flow}}}\n{{"ts": {s}000, "amps": {amps}}}'),
    "elapsed time beside the clock": "Time (s),Zeitpunkt,flow,amps\n" + rows("{n}0.5,{t},{flow},{amps}"),
    "a date of manufacture": "created_at,seen,flow,amps\n" + rows("2020-01-01 10:00,{t},{flow},{amps}"),
    "an unnamed count since 1970": "flow,amps,when\n" + rows("{flow},{amps},{s}"),
    "year, month and day": "Year,Month,Day,Hour,Minute,flow,amps\n" + rows("{t:%Y,%-m,%-d,%-H,%-M},{flow},{amps}"),
    "digits for a date": "STATIONS_ID;MESS_DATUM;flow;amps;eor\n" + rows("  44;{t:%Y%m%d%H%M};{flow};{amps};eor"),
    "a spreadsheet's days": "time,flow,amps\n" + rows("{days},{flow},{amps}"),
    "rounded days with no name": "Zeit,flow,amps\n" + rows("{days:.5f},{flow},{amps}"),
    "a zone by its region": "time (America/New_York),flow,amps\n" + rows("{t},{flow},{amps}", -4),
    "a time of day from access": "Date,Time,flow,amps\n" + rows("{t:%m/%d/%Y},12/30/1899 {t:%T},{flow},{amps}"),
    "a time of day from sql server": "Tag,Zeit,flow,amps\n" + rows("{t:%F},1900-01-01 {t:%T}.000,{flow},{amps}"),
    "a column of AM and PM": "Date,Time,Half,flow,amps\n" + rows("{t:%m/%d/%Y,%I:%M:%S,%p},{flow},{amps}"),
    "AM and PM after the parts": "Year,Month,Day,Hour,Minute,AM/PM,flow,amps\n"
    + rows("{t:%Y,%m,%d,%I,%M,%p},{flow},{amps}"),
    "AM and PM beside 24 hours": "time,ampm,flow,amps\n" + rows("{t},{t:%p},{flow},{amps}"),
    "a shift called PM": "time,shift,flow,amps\n" + rows("{t},PM,{flow},{amps}"),
    "a column of zones": "datetime,tz_cd,flow,amps\n" + rows("{t},EDT,{flow},{amps}", -4),
    "a column of regions, and of AM and PM": "time,x,y,flow,amps\n"
    + rows("{t:%F %I:%M,%p},Asia/Tokyo,{flow},{amps}", 9),
    "an offset that changes": "time,offset,flow,amps\n"
    + rows("{t},+0200,{flow},{amps}", 2, TABLE[:20])
    + rows("{t},+0100,{flow},{amps}", 1, TABLE[20:]),
    "an offset in hours": "time,UTC Offset,flow,amps\n" + rows("{t},-3.5,{flow},{amps}", -3.5),
    "an offset in minutes": rows('{{"ts": "{t}", "utcOffsetMinutes": 60, "flow": {flow}, "amps": {amps}}}', 1),
    "a zone beside a time that has one": "time,timezone,flow,amps\n" + rows("{t}Z,Mars,{flow},{amps}"),
    "a zone beside a time in UTC": "time_utc,timezone,flow,amps\n" + rows("{t},Asia/Tokyo,{flow},{amps}"),
    "an offset beside a count": "dt,timezone,flow,amps\n" + rows("{s},-18000,{flow},{amps}"),
    "a wing called WEST": "time,zone,flow,amps\n" + rows("{t},WEST,{flow},{amps}"),
    "a zone in lower case": "time_est,flow,amps\n" + rows("{t},{flow},{amps}", -5),
    "an offset of whole hours": "Time -04,flow,amps\n" + rows("{t},{flow},{amps}", -4),
    "an offset in words": "time_utc_plus_2,flow,amps\n" + rows("{t},{flow},{amps}", 2),
    "local time before UTC": "local_time,utc_time,flow,amps\n" + rows("{local},{t},{flow},{amps}"),
    "local time before a zoned one": "timestamp,seen,flow,amps\n" + rows("{local:%m/%d/%Y %H:%M},{t}Z,{flow},{amps}"),
    "local time before a count": "time,when,flow,amps\n" + rows("{local},{s},{flow},{amps}"),
    "both dates and both times": "Date Local,Time Local,Date GMT,Time GMT,flow,amps\n"
    + rows("{local:%F,%R},{t:%F,%R},{flow},{amps}"),
    "a time of arrival in UTC": "time,received,flow,amps\n" + rows("{t},{t:%F %R}:07Z,{flow},{amps}"),
    "midnight at 24:00": "time,flow,amps\n" + rows("{t},{flow},{amps}").replace("14 00:00", "13 24:00"),
}


@pytest.mark.parametrize("content", EXPORTS.values(), ids=list(EXPORTS))
def test_an_export_gives_the_clean_table_and_no_warning(file, content, caplog):
    result = file(content, "export.txt")
    assert (result.values, result.column("time"), result.rejects) == (VALUES, ISO, [])
    assert not [record.message for record in caplog.records if record.levelno > logging.INFO]


@pytest.mark.parametrize("x", ["{n}0,500000", ""], ids=["with an x column", "without"])
def test_labview(file, x):
    head = (
        "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDecimal_Separator\t,\nDate\t2024/03/13\n"
        "Time\t20:00:00,9389457\n***End_of_Header***\t\n\t\nChannels\t2\t\t\nSamples\t100\t100\t\n"
        "Date\t2024/03/13\t2024/03/13\t\nTime\t20:00:00,93\t20:00:00,93\t\nX_Dimension\tTime\tTime\t\n"
        "X0\t0,00E+0\t0,00E+0\t\nDelta_X\t10,000000\t10,000000\t\n***End_of_Header***\t\t\t\nX_Value\tflow\tamps\tComment\n"
    )
    result = file(head + rows(x + "\t{flow}\t{amps}").replace(".", ","), "run.lvm")
    assert (result.values, result.rejects) == (VALUES, [])


def test_a_row_that_is_cut_short_is_still_rejected_where_remarks_are_left_off(file):
    result = file("time,flow,amps,remark\n" + rows("{t},{flow},{amps}") + "2024-04-01,1,2,hot\n2024-04-02,1\n")
    assert (len(result.rows), result.causes) == (41, [(41, "shape")])


def test_a_header_whose_names_were_split_at_their_commas_is_refused(file):
    with pytest.raises(DetectorError, match="the first row has 5 cells, and rows of numbers have 3"):
        file("Date Time, GMT-05:00,Temp, °C,RH\n" + rows("{t},{flow},{amps}"))


def test_numbers_with_a_unit_that_may_be_rescaled_are_pointed_out(file, caplog):
    assert file("Time,power,heat\n2024-03-01,1.2 kW,3\n").values == [{"heat": 3}]
    assert "'power' holds '1.2 kW'" in caplog.text


def test_what_only_looks_like_a_time_or_a_record_number_is_left_alone(file):
    born = [f"19{at * 37 % 90 + 10}-01-15" for at in range(40)]
    table = pd.DataFrame(VALUES).assign(born=born, uv_index=3, NO=7, odometer=[45_000 + at * at for at in range(40)])
    result = file(table[["odometer", "born", "uv_index", "NO", "flow"]].to_csv(index=False))
    assert (set(result.column("time")), list(result.values[0])) == ({None}, ["NO", "flow", "odometer", "uv_index"])


def test_a_record_number_can_be_asked_for(file):
    content = "RECORD,Messung,flow\n" + rows("{n},{n},{flow}")
    assert list(file(content, sensors=("*", "record"), counters=("Messung",)).values[1]) == [
        "Messung",
        "RECORD",
        "flow",
    ]


def test_a_short_file_later_does_not_make_a_sensor_of_a_record_number(cli, tmp_path):
    for name, part in ("1.csv", TABLE[:30]), ("2.csv", TABLE[30:]):
        (tmp_path / name).write_text("time,Messung,flow\n" + rows("{t},{n},{flow}", table=part))
        assert "Sensors: flow. Not sensors: Messung." in cli("run", tmp_path / name, "--state", tmp_path / "s").stderr


ANNOTATED = (
    "#group,false,false,true,true,false,false,true,true,true\n"
    "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string\n"
    "#default,_result,,,,,,,,\n,result,table,_start,_stop,_time,_value,_field,_measurement,host\n"
)
SPAN = "2024-01-01T00:00:00Z,2025-01-01T00:00:00Z,{t:%FT%TZ}"


@pytest.mark.parametrize(
    "content",
    [
        ANNOTATED + rows(f",,0,{SPAN},{{flow}},flow,pump,7") + rows(f",,1,{SPAN},{{amps}},amps,pump,7"),
        ANNOTATED
        + rows(f",,0,{SPAN},{{flow}},flow,pump,7")
        + "\n"
        + ANNOTATED.replace("_field,_measurement,host", "host,_measurement,_field")
        + rows(f",,1,{SPAN},{{amps}},7,pump,amps"),
        ANNOTATED.splitlines(True)[3]
        + rows(f",_result,0,{SPAN},{{flow}},flow,pump,7\n,_result,1,{SPAN},{{amps}},amps,pump,7"),
        "#group,false,false,false,true,true,false,false\n#datatype,string,long,dateTime:RFC3339,string,string,double,double\n"
        ",result,table,_time,_measurement,host,flow,amps\n" + rows(",,0,{t:%FT%TZ},pump,7,{flow},{amps}"),
        "#datatype measurement,tag,double,double,dateTime:RFC3339\nm,host,flow,amps,time\n"
        + rows("pump,7,{flow},{amps},{t:%FT%TZ}"),
    ],
    ids=["one table", "tables that differ", "no annotations", "pivoted", "for influx write"],
)
def test_influx_annotated_csv(file, content):
    result = file(content)
    assert (result.values, result.column("time"), set(result.column("key"))) == (VALUES, ISO, {"pump,host=7"})
    assert not result.rejects
    assert file("sep=;\n" + content.replace(",", ";").replace(".", ",")) == result  # as a spreadsheet saves it again


def test_the_answer_to_a_range_query_of_prometheus(file):
    series = [
        {
            "metric": {"__name__": name, "pump": pump},
            "values": [
                [time.replace(tzinfo=UTC).timestamp(), str(row[name])] for time, row in zip(TIMES, VALUES, strict=True)
            ],
        }
        for name in ("flow", "amps")
        for pump in "12"
    ]
    answer = json.dumps({"status": "success", "data": {"resultType": "matrix", "result": series}})
    result = file(answer, "a.json", key="labels", pivot=("name", "value"))
    for key in "pump=1", "pump=2":
        assert [(row.time, dict(row.values)) for row in result.rows if row.key == key] == list(
            zip(ISO, VALUES, strict=True)
        )


def test_one_record_that_holds_vectors_is_no_table(file):
    record = {"time": ISO[0], "x": [1, 2], "y": [3, 4], "window": ISO[:3]}
    assert file(json.dumps(record), "a.json").values == [{"x.0": 1, "x.1": 2, "y.0": 3, "y.1": 4}]


def test_names_with_spaces_in_a_table_set_out_with_spaces_are_refused(file):
    with pytest.raises(DetectorError, match="set --columns"):
        file("time wind speed amps\n" + rows("{t:%Y-%m-%dT%H:%M} {flow} {amps}"))


def test_annotated_csv_with_a_pivot_is_plain_csv(file):
    content = ANNOTATED + rows(f",,0,{SPAN},{{flow}},flow,pump,7") + rows(f",,1,{SPAN},{{amps}},amps,pump,7")
    result = file(content, pivot=("_field", "_value"))
    assert (result.values, set(result.column("key"))) == (VALUES, {""})


def history(name, table=TABLE):
    return [{"entity_id": name, "state": str(row[2 + (name == "amps")]), "last_changed": f"{row[1]}"} for row in table]


@pytest.mark.parametrize(
    ("content", "pivot"),
    [
        (pd.DataFrame(history("flow") + history("amps")).to_csv(index=False), "entity_id,state"),
        (
            pd.DataFrame(history("flow", TABLE[::-1]) + history("amps", TABLE[::-1])).to_csv(index=False),
            "entity_id,state",
        ),
        (json.dumps([history("flow"), history("amps")]), "entity_id,state"),
        ("Series;Time;Value\n" + rows("flow;{t};{flow}") + rows("amps;{t};{amps}"), "Series,Value"),
        ("Zeit;Messstelle;Wert\n" + rows("{t};flow;{flow}\n{t};amps;{amps}"), "Messstelle,Wert"),
        (
            json.dumps(
                {
                    name: [{"ts": t, "value": v[name]} for t, v in zip(ISO, VALUES, strict=True)][::-1]
                    for name in VALUES[0]
                }
            ),
            "series,value",
        ),
    ],
    ids=["home assistant", "newest first", "its api", "grafana", "other names", "thingsboard's api"],
)
def test_series_as_rows_are_pointed_out_and_joined_in_any_order(file, content, pivot, caplog):
    file(content, "export.txt")
    assert f"set --pivot {pivot} or --key" in caplog.text
    caplog.clear()
    result = file(content, "export.txt", pivot=tuple(pivot.split(",")))
    assert (result.values, result.column("time"), result.rejects, caplog.text) == (VALUES, ISO, [], "")


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("time,Anlage,flow\n" + rows("{t},a,{flow}\n{t},b,{flow}"), "Anlage"),
        ("time,Anlage,flow\n" + rows("{t},a,{flow}") + rows("{t},b,{flow}"), "Anlage"),
        ("time,Anlage,flow\n" + rows("{t},a,{flow}\n{t}.5,b,{amps}"), "Anlage"),
        ("time,device_id,flow\n" + rows("{t},1,{flow}\n{t}.5,2,{flow}"), "device_id"),
        ("machine,flow\n" + rows("a,{flow}") + rows("b,{flow}"), "machine"),
        ("time,hall,bay,flow\n" + rows("{t},n,a,{flow}\n{t},n,b,{flow}\n{t},s,a,{flow}\n{t},s,b,{flow}"), "hall,bay"),
        (
            "time,Anlage,flow\n"
            + "".join(f"{1_700_000_000 + at % 5000},{'ab'[at // 5000]},1\n" for at in range(10_000)),
            "Anlage",
        ),
        (
            "time,status,flow\n" + rows("{t},ok,{flow}", table=TABLE[:20]) + rows("{t},hot,{amps}", table=TABLE[20:]),
            None,
        ),
    ],
    ids=["same times", "in blocks", "in turns", "numbered", "no time", "two fields", "long blocks", "a status"],
)
def test_machines_are_not_merged_in_silence(file, content, key, caplog):
    file(content)
    assert f"set --key {key}." in caplog.text if key else not caplog.text
    caplog.clear()
    file(content, key=key)
    assert not caplog.text


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet"])
def test_a_long_file_with_the_newest_first_is_read_from_its_end(name, tmp_path):
    table = pd.DataFrame({"time": pd.date_range("2024-03-01", periods=50_000, freq="s"), "flow": 0.5}).assign(
        flow=lambda table: table.index * 7 % 1000 / 8
    )
    newest_first = table[::-1].reset_index(drop=True)
    content = {".csv": newest_first.to_csv().encode(), "quet": newest_first.to_parquet()}.get(
        name.removesuffix(".gz")[-4:]
    )
    content = content or newest_first.to_json(orient="records", lines=True, date_format="iso").encode()
    (tmp_path / name).write_bytes(gzip.compress(content, 1) if name.endswith(".gz") else content)
    result = read(tmp_path / name)
    assert [row["flow"] for row in result.values] == table.flow.tolist()


@pytest.mark.parametrize("date", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize("places", [range(48)[::-1], [29 * at % 48 for at in range(48)]])
def test_a_file_is_put_in_order_though_only_an_earlier_one_shows_its_order_of_day_and_month(
    cli, tmp_path, date, places
):
    times = [datetime(2024, 3, 31) + timedelta(hours=hour) for hour in range(72)]
    for name, own in ("1.csv", times[:24]), ("2.csv", [times[24 + place] for place in places]):
        (tmp_path / name).write_text("time,flow\n" + "".join(f"{time:{date} %H:%M},1.5\n" for time in own))
    scores = json_lines(cli("run", tmp_path, "--scores", "-", "--events", tmp_path / ".events").stdout)
    assert [line["time"] for line in scores] == [f"{time:%FT%TZ}" for time in times]


def test_a_pipe_with_the_newest_first_is_refused(tmp_path):
    from subprocess import run

    from tests.support.command import COMMAND

    done = run([*COMMAND, "run", "-"], input=EXPORTS["thingsboard, newest first"], capture_output=True, text=True)
    assert (done.returncode, "newest first" in done.stderr) == (1, True)


def test_a_newer_export_with_the_newest_first_goes_on_where_the_last_ended(cli, tmp_path):
    path, scored = tmp_path / "export.csv", []
    for part in TABLE[:25], TABLE:
        path.write_text("time,flow\n" + rows("{t},{flow}", table=part[::-1]))
        scored += json_lines(cli("run", path, "--state", tmp_path / "state", "--scores", "-").stdout)
    assert [line["time"] for line in scored] == ISO


def workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, table in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(table):
                sheet.write_row(at + 1, 1, row)
    return path


def sheet(table):
    return [["Pump house"], ["Exported", TIMES[-1]], [], ["No.", "Zeit", "flow", "amps"], ["", "", "l/s", "A"], *table]


def test_a_workbook_with_titles_notes_and_a_sheet_for_each_period(tmp_path, caplog):
    notes, summary = [["Read me"], ["Made by hand"]], [["", "min", "max"], ["flow", 1, 2], ["amps", 3, 4]]
    path = workbook(
        tmp_path / "a.xlsx", notes=notes, one=sheet(TABLE[:30]), two=sheet(TABLE[30:]), sum=summary, empty=[]
    )
    result = read(path)
    assert (result.values, result.column("time"), result.rejects, caplog.text) == (VALUES, ISO, [], "")
    assert read(path, sheet="TWO").values == VALUES[30:]
    with pytest.raises(UsageError, match="no sheet 'three'; its sheets are notes, one"):
        read(path, sheet="three")


def test_a_workbook_with_a_sheet_for_each_machine(tmp_path, caplog):
    path = workbook(tmp_path / "a.xlsx", **{"1": sheet(TABLE), "2": sheet(TABLE[::-1])})
    read(path)
    assert "set --key sheet" in caplog.text
    result = read(path, key="sheet")
    assert (result.values, result.column("key")) == (VALUES * 2, ["1"] * 40 + ["2"] * 40)


def test_each_sheet_is_loaded_once(tmp_path, monkeypatch):
    book = Mock(wraps=CalamineWorkbook.from_path(path := workbook(tmp_path / "a.xlsx", a=sheet(TABLE), b=sheet(TABLE))))
    book.sheets_metadata = CalamineWorkbook.from_path(path).sheets_metadata
    monkeypatch.setattr("python_calamine.CalamineWorkbook", Mock(from_filelike=lambda _: book))
    assert (read(path, key="sheet").values, book.get_sheet_by_name.call_count) == (VALUES * 2, 2)


def test_a_workbook_with_its_dates_and_times_apart_and_numbers_as_text(tmp_path):
    table = [[time.date(), time.time(), str(flow).replace(".", ","), amps] for _, time, flow, amps in TABLE]
    result = read(workbook(tmp_path / "a.xlsx", one=[["Datum", "Uhrzeit", "flow", "amps"], *table]))
    assert (result.values, result.column("time")) == (VALUES, ISO)


def test_a_workbook_too_large_to_hold_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        (one := book.add_worksheet()).write(0, 0, "flow")
        one.write(2**20 - 1, 2**14 - 1, 1)
    with pytest.raises(DetectorError, match="limit"):
        read(tmp_path / "a.xlsx")


def test_a_parquet_map_goes_by_name_at_any_depth(tmp_path):
    maps = pa.array(
        [list(row.items())[:: (-1) ** at] for at, row in enumerate(VALUES)], pa.map_(pa.string(), pa.float64())
    )
    parquet.write_table(pa.table({"m": maps, "s": pa.StructArray.from_arrays([maps], ["m"])}), tmp_path / "a.parquet")
    named = [{f"{top}.{name}": value for top in ("m", "s.m") for name, value in row.items()} for row in VALUES]
    assert read(tmp_path / "a.parquet").values == named


@pytest.mark.parametrize("name", ["a.parquet", "a.csv"])
def test_folders_named_by_a_field_give_it_to_their_files(file, tmp_path, name):
    (tmp_path / (folder := "year=2024/date=2024-03-13/machine=pump%2F1")).mkdir(parents=True)
    table = pd.DataFrame(VALUES).assign(time=TIMES)
    result = file(
        table.to_csv(index=False) if name == "a.csv" else table.to_parquet(), f"{folder}/{name}", key="machine"
    )
    assert (result.values, result.column("time"), set(result.column("key"))) == (VALUES, ISO, {"pump/1"})


def test_avro_in_zstandard(tmp_path):
    schema = {"type": "record", "name": "R", "fields": [{"name": name, "type": "double"} for name in VALUES[0]]}
    with (tmp_path / "plain").open("w+b") as plain:
        for row in VALUES:
            fastavro.schemaless_writer(plain, schema, row)
    block = pa.compress((tmp_path / "plain").read_bytes(), "zstd", asbytes=True)
    with (tmp_path / "a.avro").open("wb") as out:
        out.write(b"Obj\1")
        header = {"avro.schema": json.dumps(schema).encode(), "avro.codec": b"zstandard"}
        fastavro.schemaless_writer(out, {"type": "map", "values": "bytes"}, header)
        out.write(b"s" * 16)
        fastavro.schemaless_writer(out, "long", len(VALUES))
        fastavro.schemaless_writer(out, "bytes", block)
        out.write(b"s" * 16)
    assert read(tmp_path / "a.avro").values == VALUES


@pytest.mark.parametrize(
    ("names", "at"),
    [("time,heat,amps", 5), ("time,amps,heat", 35), ("time,a,b", 20), ("time,heat,flow,amps", 5), ("time,flow", 5)],
)
def test_files_with_other_columns_that_were_joined_are_refused(file, names, at):
    second = rows("{t}" + ",7" * names.count(","), table=TABLE[at:])
    with pytest.raises(DetectorError, match="split the file"):
        file("time,flow,amps\n" + rows("{t},{flow},{amps}", table=TABLE[:at]) + f"{names}\n{second}")


def test_a_key_that_is_named_like_its_column_is_no_header(file):
    assert file("pump,flow\npump,1\npump,Bad\npump,3\n", key="pump").values == [{"flow": 1}, {}, {"flow": 3}]


def test_a_document_with_a_table_for_each_machine_gives_them_all(file):
    result = file(json.dumps(dict.fromkeys("ab", FRAME.to_dict("list"))), "a.json", key="series")
    assert (result.values, result.column("key")) == (VALUES * 2, ["a"] * 40 + ["b"] * 40)


def timed(count, **more):
    return [{"time": time, "flow": 1.5, **more} for time in ISO[:count]]


@pytest.mark.parametrize(
    ("document", "counts"),
    [
        ({"pump1": timed(9), "pump2": timed(5, heat=2.5)}, {"pump1": 9, "pump2": 5}),
        ({"pump1": timed(9), "spare": {"pump2": timed(5)}}, {"pump1": 9, "spare": 5}),
        ({"tags": [{"id": 1}] * 20, "pump1": timed(9), "pump2": timed(5)}, {"pump1": 9, "pump2": 5}),
        (
            {"north": {"a": timed(9), "b": timed(5)}, "south": {"a": timed(4), "b": timed(3)}},
            {"north.a": 9, "north.b": 5, "south.a": 4, "south.b": 3},
        ),
    ],
)
def test_no_table_of_a_document_is_lost_or_merged(file, document, counts):
    assert Counter(file(json.dumps(document), "a.json", key="series").column("key")) == counts


@pytest.mark.parametrize("readings", [timed(9) * 5, [{"flow": 1.5}] * 45], ids=["timed", "untimed"])
def test_a_short_list_of_dated_notes_is_not_taken_for_readings(file, readings):
    notes = [{"time": time, "code": 7} for time in ISO[:2]]
    assert file(json.dumps({"notes": notes, "data": readings}), "a.json").values == [{"flow": 1.5}] * 45


ALARMS = {
    "words": [{"time": time, "text": "low"} for time in ISO[:9]],
    "far more than the readings": [{"time": time, "text": "low"} for time in ISO] * 11,
    "ids and counted times": [{"id": at, "ts": 1710360000 + at, "by": {"user_id": 7}} for at in range(9)],
    "columns": {"time": ISO[:9], "text": ["low"] * 9},
}


@pytest.mark.parametrize("alarms", ALARMS.values(), ids=ALARMS)
def test_a_list_with_times_and_no_numbers_is_not_taken_for_readings(file, alarms):
    for readings in {"data": FRAME.to_dict("records")}, {"data": VALUES}, FRAME.to_dict("list"):
        assert file(json.dumps({"alarms": alarms} | readings), "a.json").values == VALUES
    assert file(json.dumps({"time": ISO[0], "flow": 1.5, "alarms": ALARMS["words"]}), "a.json").values == [
        {"flow": 1.5}
    ]


@pytest.mark.parametrize(("cell", "name"), [("2.5", "heat"), ({"oil": 2.5}, "heat.oil"), ([2.5], "heat.0")])
def test_readings_may_have_their_numbers_late_nested_or_in_strings(file, cell, name):
    late = [{"time": time, "heat": cell if time == ISO[-1] else None} for time in ISO]
    assert file(json.dumps({"a": timed(9), "b": late}), "a.json", key="series").values[-1] == {name: 2.5}


def test_the_lists_of_a_document_that_are_not_read_are_named(file, caplog):
    caplog.set_level(logging.INFO)
    assert len(file(json.dumps({"tags": [{"id": 1}] * 2, "feeds": timed(9)}), "a.json").rows) == 9
    assert "the lists tags" in caplog.text


def test_a_packed_file_under_another_name_is_refused_as_what_it_is(file, tmp_path):
    book = workbook(tmp_path / "a.xlsx", one=sheet(TABLE)).read_bytes()
    for content, words in (book, "zip"), (gzip.compress(b"a\n1\n"), "gzip"), (FRAME.to_parquet(), "--format parquet"):
        with pytest.raises(DetectorError, match=words):
            file(content)


def test_a_header_that_was_cut_short_and_units_that_come_again_cost_only_themselves(file):
    head = "time,flow,amps\ntime,l/s,A\n"
    first, second = (rows("{t},{flow},{amps}", table=part) for part in (TABLE[:20], TABLE[20:]))
    result = file(head + first + "time,fl\n" + head + second)
    assert (result.values, result.causes) == (VALUES, [(20, "shape"), (21, "time")])


def test_one_record_that_holds_a_list_of_objects_is_no_table(file):
    alarms = [{"code": 1}, {"code": 2}]
    for rest in {"alarms": alarms}, {"status": {"alarms": alarms}}:
        assert file(json.dumps({"time": ISO[0], "flow": 1.5} | rest), "a.jsonl").values == [{"flow": 1.5}]


@pytest.mark.parametrize("unit", ["ms", "ns"])
def test_a_parquet_time_that_is_a_duration_keeps_its_unit(file, unit):
    time = pd.to_timedelta(range(0, 20_000, 500), "ms").as_unit(unit)
    result = file(FRAME.assign(time=time).to_parquet(), "a.parquet")
    assert result.column("nanoseconds") == [at * 5 * 10**8 for at in range(40)]


@pytest.mark.parametrize("statements", [1, 2])
def test_the_answer_to_a_query_of_influx_with_several_series(file, statements):
    values = [[time, row["flow"], row["amps"]] for time, row in zip(ISO, VALUES, strict=True)]
    series = [{"name": "pump", "tags": {"id": n}, "columns": ["time", "flow", "amps"], "values": values} for n in "12"]
    results = [{"series": series}] if statements == 1 else [{"series": [each]} for each in series] + [{}]
    result = file(json.dumps({"results": results}), "a.json", key="series")
    assert (result.values, result.column("time")) == (2 * VALUES, 2 * ISO)
    assert result.column("key") == ["pump,id=1"] * len(ISO) + ["pump,id=2"] * len(ISO)


def answer(*frames, **more):
    """InfluxQL's, with a statement for each frame."""
    series = [{"name": "pump", "columns": list(each), "values": each.to_numpy().tolist()} | more for each in frames]
    return json.dumps({"results": [{"series": [each]} for each in series]})


FLOW, AMPS = FRAME[["time", "flow"]], FRAME[["time", "amps"]]
STATEMENTS = {
    "a field each": (FLOW, AMPS),
    "one with the newest first": (FLOW[::-1], AMPS),
    "periods that overlap": (FRAME[15:], FRAME[:25]),
    "nulls": (FRAME.assign(amps=None), FRAME.assign(flow=None)),
    "a text in one": (FLOW.assign(state="on"), AMPS),
}


@pytest.mark.parametrize("frames", STATEMENTS.values(), ids=STATEMENTS)
def test_influx_statements_on_one_measurement_are_merged_by_time(file, frames):
    result = file(answer(*frames, tags={"id": "a"}), "a.json")
    assert (result.values, result.column("time"), result.rejects) == (VALUES, ISO, [])


@pytest.mark.parametrize("times", [[f"2024-03-13T20:00:0{at}Z" for at in ("0", "0.5", "1")], [9, 10, 11]])
def test_influx_statements_with_times_of_their_own_are_put_in_order(file, times):
    frames = pd.DataFrame({"time": times[1:], "a": [2, 3]}), pd.DataFrame({"time": times[:2], "b": [4, 5]})
    assert file(answer(*frames), "a.json").values == [{"b": 4}, {"a": 2, "b": 5}, {"a": 3}]


def test_influx_statements_that_give_one_name_to_different_values_lose_none(file):
    frames = (each.set_axis(["time", "mean"], axis=1) for each in (FLOW, AMPS))
    assert file(answer(*frames), "a.json").values == [{"mean": row["flow"], "mean_1": row["amps"]} for row in VALUES]


def test_influx_rows_of_one_time_stay_apart_if_a_tag_is_a_column_or_left_out(file):
    flow = pd.DataFrame({"time": ISO[0], "host": ["a", "b"], "flow": [1, 2]})
    amps = pd.DataFrame({"time": ISO[0], "host": ["b", "a"], "amps": [4, 3]})
    result = file(answer(flow, amps), "a.json", key="host")
    assert (result.values, result.column("key")) == ([{"flow": 1, "amps": 3}, {"flow": 2, "amps": 4}], ["a", "b"])
    assert file(answer(flow.drop(columns="host")), "a.json").values == [{"flow": 1}, {"flow": 2}]


def test_an_influx_series_with_no_numbers_is_not_taken_for_readings(file):
    document = json.loads(answer(FRAME, pd.DataFrame(ALARMS["words"])))
    document["results"][1]["series"][0]["name"] = "alarms"
    result = file(json.dumps(document), "a.json")
    assert (result.values, result.rejects) == (VALUES, [])


@pytest.mark.parametrize(("host", "remark"), [("table", ""), ("7", "# restarted\n")])
def test_no_row_of_annotated_csv_is_taken_for_a_header(file, host, remark):
    first, *rest = rows(f"pump,{host},{{flow}},{{amps}},{{t:%FT%TZ}}").splitlines(True)
    head = "#datatype measurement,tag,double,double,dateTime:RFC3339\nm,host,flow,amps,time\n"
    result = file(head + first + remark + "".join(rest))
    assert (result.values, result.column("time")) == (VALUES, ISO)


@pytest.mark.parametrize("lacking", ["flow", "amps"])
@pytest.mark.parametrize("by_time", [True, False])
def test_a_column_of_a_document_that_lacks_one_cell_is_kept(file, lacking, by_time):
    rows = ISO[:10] if by_time else list("0123456789")
    document = {} if by_time else {"time": dict(zip(rows, ISO, strict=False))}
    document |= {name: {row: number + 0.5 for number, row in enumerate(rows)} for name in ("flow", "amps")}
    del document[lacking][rows[4]]
    result = file(json.dumps(document), "a.json")
    expected = [{"flow": number + 0.5, "amps": number + 0.5} for number in range(10)]
    del expected[4][lacking]
    assert (result.values, result.rejects) == (expected, [])


@pytest.mark.parametrize("spelling", ["%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d %b %Y %H:%M", "%Y-%m-%dT%H:%M"])
def test_columns_with_different_times_are_merged_in_the_order_of_those(file, spelling):
    times = pd.date_range("2023-12-31 20:00", periods=60, freq="10min")
    rows = list(times.strftime(spelling))
    document = {"flow": dict.fromkeys(rows[:4] + rows[5:], 1.5), "amps": dict.fromkeys(rows[1:], 2.5)}
    document["rpm"] = {rows[3]: 9}
    result = file(json.dumps(document), "a.json")
    assert result.column("nanoseconds") == [time.value for time in times]
    assert result.values[3:5] == [{"amps": 2.5, "flow": 1.5, "rpm": 9}, {"amps": 2.5}]


def test_a_row_of_columns_whose_name_is_no_time_costs_only_itself(file):
    document = {"flow": dict.fromkeys(ISO[:4] + ISO[5:10], 1.5), "amps": dict.fromkeys([*ISO[1:10], "NaT"], 2.5)}
    result = file(json.dumps(document), "a.json")
    assert (result.column("nanoseconds"), result.causes) == (sorted(result.column("nanoseconds")), [(10, "time")])


def test_a_cell_that_the_column_of_times_lacks_costs_only_its_row(file):
    rows = list("0123456789")
    document = {"time": dict(zip(rows, ISO, strict=False)), "flow": dict.fromkeys(rows, 1.5)}
    del document["time"]["4"]
    result = file(json.dumps(document), "a.json")
    assert (result.values, result.causes) == ([{"flow": 1.5}] * 9, [(4, "time")])


def test_a_list_that_is_not_as_long_as_the_times_is_named_in_the_log(file, caplog):
    caplog.set_level(logging.INFO)
    result = file(json.dumps({"time": ISO[:10], "flow": [1.5] * 10, "amps": [2.5] * 9}), "a.json")
    assert result.values == [{"flow": 1.5}] * 10
    assert "Not read, having other rows than the times: amps." in caplog.messages


def test_a_parquet_cell_that_python_cannot_hold_is_empty(file, tmp_path):
    pumps = pa.array([b"a", b"caf\xe9", b"a"]).view(pa.string())
    days = pa.array([[1], [1], [2**31 - 1]], pa.list_(pa.date32()))
    for more in {}, {"services": days}:
        parquet.write_table(pa.table({"pump": pumps, "flow": [1.5, 2.5, 3.5]} | more), path := tmp_path / "written")
        result = file(path.read_bytes(), "a.parquet", key="pump")
        assert (result.values, result.causes) == ([{"flow": 1.5}, {"flow": 3.5}], [(1, "no_field")])


def test_a_workbook_whose_zip_directory_is_damaged_is_refused(file, tmp_path):
    book = bytearray(workbook(tmp_path / "a.xlsx", one=sheet(TABLE)).read_bytes())
    book[book.rindex(b"PK\1\2") + 6] = 99  # the version of zip that the last part needs
    with pytest.raises(DetectorError, match="as a workbook"):
        file(bytes(book), "a.xlsx")
