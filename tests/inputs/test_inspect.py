import json
import re
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import yaml

from detector.demo import replay
from detector.inspect import source
from tests.inputs.test_exports import EXPORTS


@pytest.fixture
def inspect(cli, tmp_path):
    """inspect(source, ...) gives the report and its settings, after checking that they run as they are."""

    def run(*arguments, rejects=0):
        result = cli("inspect", *arguments)
        assert result.exit_code == 0, result.stderr
        (config := tmp_path / "config.yaml").write_text(result.stdout)
        ran = cli("run", "--config", config, *(["--stop-at-end"] if str(arguments[0]).startswith("kafka:") else []))
        assert (ran.exit_code, f" {rejects} rejected" in ran.stderr) == (0, True), ran.stderr
        settings = yaml.safe_load(result.stdout)
        del settings["source"]
        return result.stdout, settings

    return run


def test_roles_ranges_and_warnings(inspect, tmp_path):
    noise, rows = np.random.default_rng(0).normal(size=(2, 200)), np.arange(200)
    columns = {
        "when": 1_700_000_000 + rows // 2 * 5, "line": ["north", "south"] * 100, "row": rows, "fault": 0,
        "celsius": noise[0], "fahrenheit": noise[0] * 1.8 + 32, "energy": np.abs(noise[1]).cumsum(), "limit": 7,
        "patchy": np.where(rows % 8 < 6, rows % 3, np.nan),
    }  # fmt: skip
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    report, settings = inspect(tmp_path / "a.csv")
    assert settings == {"time": "when", "key": "line", "label": "fault", "counters": ["energy"]}
    assert ["#", "patchy", "0", "2", "25.0%", "5", "s"] in [line.split() for line in report.splitlines()]
    assert "first change will alarm: limit." in report
    assert "multiple of it: celsius, fahrenheit." in report


def test_narrow_records_out_of_step_and_out_of_order(inspect, tmp_path):
    rows = [
        f"{1_700_000_000 + 10 * step + lag},{tag},{step % 7}\n" for lag, tag in enumerate("abc") for step in range(40)
    ]
    (tmp_path / "a.csv").write_text("time,TagName,Value\n" + "".join(rows))
    assert inspect(tmp_path / "a.csv")[1] == {"pivot": ["TagName", "Value"], "grid": 10}
    (tmp_path / "a.csv").write_text(
        "time,TagName,Value\n" + "".join(sorted(rows, key=lambda row: int(row[:10]) + 15 * ("a" in row)))
    )
    assert inspect(tmp_path / "a.csv")[1] == {"pivot": ["TagName", "Value"], "grid": 10, "lateness": 60}


def test_files_that_cover_the_same_time_are_a_key_each(inspect, tmp_path):
    rows = [f"{1_700_000_000 + at},{at * at % 11}\n" for at in range(100)]
    for name, part in {
        "a": rows[:50],
        "b": rows[50:],
        "c": rows[25:],
        "d": [row.replace(",", ",1") for row in rows[25:]],
    }.items():
        (tmp_path / f"{name}.csv").write_text("time,flow\n" + "".join(part))
    assert inspect(tmp_path / "a.csv", tmp_path / "b.csv")[1] == {}
    assert inspect(tmp_path / "a.csv", tmp_path / "d.csv")[1] == {"key_by_file": True}
    report, settings = inspect(tmp_path / "a.csv", tmp_path / "c.csv", rejects=25)
    assert (settings, "c.csv do from 2023-11-14T22:13:45Z to 2023-11-14T22:14:09Z" in report) == ({}, True)
    assert yaml.safe_load(inspect(tmp_path / "b.csv", tmp_path / "a.csv")[0])["source"][0].endswith("a.csv")


def test_what_a_file_proves_is_written_down_for_the_next(inspect, tmp_path):
    (tmp_path / "a.csv").write_text("time;flow\n12/04/2020;1,5\n13/04/2020;2,5\n")
    assert inspect(tmp_path / "a.csv")[1] == {"date_order": "dmy", "decimal": ","}


def test_a_topic_is_sampled_without_a_group(inspect, broker):
    topic = broker.topic(2)
    broker.send(topic, [(None, f"pump,id={at % 2} flow={at * at % 11} {1_700_000_000 + at}") for at in range(100)])
    groups = {group.group_id for group in broker.admin.list_consumer_groups().result().valid}
    report, settings = inspect(broker.url(topic))
    assert (settings, "100 records" in report, "2 keys" in report) == ({"format": "influx"}, True, True)
    assert {group.group_id for group in broker.admin.list_consumer_groups().result().valid} <= groups


def test_message_keys_that_name_sensors_are_set_aside(inspect, broker):
    topic, tags = broker.topic(), "ab" * 30
    broker.send(topic, [(tag, {"ts": 1_700_000_000 + at // 2, "tag": tag, "v": at % 7}) for at, tag in enumerate(tags)])
    assert inspect(broker.url(topic))[1] == {"pivot": ["tag", "v"], "key": ""}


def test_names_stay_text_and_secrets_stay_out(inspect, tmp_path):
    names = ["a\nwarmup: 1", "\x1b[2J[bold]", "b\u2028alpha: 9", "x,y"]
    records = [dict.fromkeys(names[:3], at * at % 11 / 2) | {names[3]: at} for at in range(50)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    report, settings = inspect(tmp_path / "a.jsonl", "--set", "registry_password=s3cret")
    assert settings == {"ignore": ["x,y"]}
    assert "\x1b" not in report
    assert "s3cret" not in report


def test_a_source_with_nothing_usable_fails_with_the_cause(cli):
    result = cli("inspect", "-", input="time,a\n03/04/2020,1\n")
    assert (result.exit_code, result.stdout, "--date-order" in result.stderr) == (1, "", True)
    result = cli("inspect", "-", input="time,a\n02/03/2020,1\n03/03/2020,1\n04/03/2020,1\n")
    assert (result.exit_code, result.stdout, "--date-order" in result.stderr) == (1, "", True)


def pump(count, step="1min", start="2024-03-01", seed=0):
    flow, amps = np.random.default_rng(seed).normal([30, 4], [0.5, 0.05], (count, 2)).round(3).T
    return pd.DataFrame({"time": pd.date_range(start, periods=count, freq=step), "flow": flow, "amps": amps})


def narrow(table):
    return table.melt("time", var_name="tag", ignore_index=False).sort_index(kind="stable")


@pytest.fixture
def saved(inspect, tmp_path):
    def run(table, *flags, **options):
        table.to_csv(tmp_path / "a.csv", index=False)
        return inspect(tmp_path / "a.csv", *flags, **options)

    return run


def accepted(report):
    """The suggestions at the end of a report, as settings."""
    lines = [line[2:] for line in report.splitlines() if line.startswith(("# inputs:", "# rules:", "#   "))]
    return yaml.safe_load("\n".join(lines)) or {}


def test_a_clean_table_gets_no_warning_and_no_suggestion(saved):
    report, settings = saved(pump(2000, start="2024-03-01 00:00Z"))
    assert (settings, "Warnings" in report, accepted(report)) == ({}, False, {})


@pytest.mark.parametrize("name", EXPORTS)
def test_the_config_for_each_export_runs_and_gives_its_rows(name, inspect, tmp_path):
    (tmp_path / "export.txt").write_text(EXPORTS[name])
    report, _ = inspect(tmp_path / "export.txt")
    assert "giving 40 rows" in report
    assert "from 2024-03-13T20:00:00Z to 2024-03-14T02:30:00Z" in report


def test_gaps_flat_stretches_and_order(saved):
    table = pump(3000)
    table.loc[1000:1199, "flow"] = 30.5
    table.loc[2000:, "time"] += pd.Timedelta("33h")
    report, _ = saved(table)
    assert "1 gap in time. The longest is 33 hours, after 2024-03-02T09:19:00Z." in report
    assert "'flow' is flat at 30.5 for 200 rows from 2024-03-01T16:40:00Z." in report
    assert "read as UTC" in report
    assert "has the newest first" in saved(table[::-1])[0]
    again = saved(table.loc[np.r_[:500, 400:1000]], rejects=100)[0]
    assert "backward at 99 rows, first to 2024-03-01T06:40:00Z. It looks like an overlap" in again
    assert "It looks like a back-fill" in saved(table.loc[np.r_[:400, 500:900, 400:500]], rejects=100)[0]


@pytest.mark.parametrize("shape", [lambda table: table, narrow], ids=["wide", "narrow"])
@pytest.mark.parametrize(
    ("zone", "start", "step"),
    [("Europe/Berlin", "2024-10-26", "10min"), ("Europe/London", "2024-03-30", "10min"),
     ("America/New_York", "2024-10-28", "1h"), ("Australia/Sydney", "2024-10-01", "1h")],
)  # fmt: skip
def test_the_zone_is_found_by_its_changes(saved, shape, zone, start, step, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    table = pump(400, step, f"{start} 00:00Z")
    report, settings = saved(shape(table.assign(time=table.time.dt.tz_convert(zone).dt.tz_localize(None))))
    assert (settings["timezone"], "Warnings" in report) == (zone, False)
    assert "timezone" not in saved(shape(table.assign(time=table.time.dt.tz_localize(None))))[1]


def test_a_gap_of_years_and_a_time_in_the_future_are_given_as_they_are(saved):
    table = pump(300, "1min", "2024-03-01")
    table.loc[250:, "time"] += pd.Timedelta(days=36_500)
    report, _ = saved(table)
    assert "The longest is 36,500 days" in report
    assert re.search(r"The times reach 2124-\S+:00Z, which", report)


def test_a_zone_that_does_not_fit_and_times_in_the_future_are_pointed_out(saved):
    spring = pump(400, "10min", "2024-03-30")  # in that zone it has an hour twice, and the second is late
    assert "skip 2024-03-31 02:00, but these" in saved(spring, "--timezone", "Europe/Berlin", rejects=6)[0]
    soon = pd.Timestamp.now("UTC").tz_localize(None).floor("s") + pd.Timedelta("2h")
    assert "in the future. They are probably local" in saved(pump(100, "1s", soon))[0]


def test_only_what_is_sent_on_change_is_held(saved):
    rows, chance = np.arange(3000), np.random.default_rng(0)
    table = pump(3000).assign(
        setting=pd.Series(30 + rows // 190 % 2).where(rows % 190 == 0),
        once=pd.Series({0: 7}),
        deadband=pd.Series(chance.normal(size=3000)).where(chance.random(3000) < 0.05),
        hourly=pd.Series(chance.normal(size=3000)).where(rows % 60 == 0),
        hourly_status=pd.Series(rows // 600 % 2).where(rows % 60 == 0),
        dead=pd.Series(chance.normal(size=1000)),
    )
    for each in table, narrow(table).dropna():
        assert saved(each)[1]["on_change"] == ["deadband", "once", "setting"]


def test_a_series_that_starts_past_the_sample_is_found(saved):
    table = narrow(pump(3000)).sort_values("tag", kind="stable")
    report, settings = saved(table, "--records", 1000)
    assert (settings, "giving 500 rows; there may be more" in report) == ({"pivot": ["tag", "value"]}, True)


def test_series_with_several_readings_at_one_time_are_keys(saved):
    table = narrow(pump(700, "200ms")).rename(columns={"tag": "Series"})
    assert saved(table.assign(time=table.time.dt.floor("1s")))[1] == {"key": "Series"}


def test_sentinels_and_angles_are_suggested(saved):
    chance = np.random.default_rng(0)
    table = pump(2000).assign(
        north=chance.normal(0, 4, 2000) % 360,
        phi=np.angle(np.exp(0.05j * chance.normal(1, 1, 2000).cumsum())),
        share=chance.uniform(0, 360, 2000),
        status=chance.choice([0, 255], 2000),
        capped=chance.normal(95, 5, 2000).clip(max=99),
    )
    table.loc[100:109, "flow"], table.loc[500, "amps"], table.loc[900:950, ["flow", "amps"]] = 65535, -999.9, 0
    report, _ = saved(table)
    assert accepted(report)["rules"] == {
        "flow": {"sentinels": [65535]},
        "amps": {"sentinels": [-999.9]},
        "north": {"wraps": 360},
        "phi": {"wraps": 2 * np.pi},
    }
    assert "flow: 65535 may be a sentinel" in report
    assert "65535 may" not in saved(table, "--set", "rules={fl*: {sentinels: [65535]}}")[0]


def test_inputs_are_proposed_from_the_data_and_a_name_alone_is_not_enough(saved):
    chance = np.random.default_rng(0)
    steps, wander, weather, humidity = np.repeat(chance.integers(5, size=40), 100), *chance.normal(size=(3, 4000))
    wander, weather = (pd.Series(each).ewm(alpha=0.05).mean() * 6 for each in (wander, weather))
    sensors = {"a": steps, "b": wander, "outdoor_temp": weather, "humidity": humidity}
    effects = {"c": steps + weather, "d": wander.shift(1).bfill(), "e": 0 * wander}
    effects = {name: each + chance.normal(0, 0.1, 4000) for name, each in effects.items()}
    report, _ = saved(pump(4000)[["time"]].assign(**sensors, **effects))
    assert sorted(accepted(report)["inputs"]) == ["a", "b", "outdoor_temp"]
    assert "b: it moves before d does, and explains" in report


def test_a_pump_is_driven_by_its_speed_and_not_by_its_flow(cli, tmp_path):
    assert "# inputs: [speed]\n" in cli("inspect", replay.save(tmp_path)[0]).stdout


def test_a_difference_between_machines_drives_nothing(saved):
    table = pd.concat(pump(500, seed=at).set_index("time").add(10 * at).assign(pump=f"p{at}") for at in range(3))
    assert "inputs" not in saved(table.reset_index())[0]


def test_a_label_that_the_first_file_lacks_is_found(inspect, tmp_path):
    pump(900).to_csv(tmp_path / "a.csv", index=False)
    pump(100, start="2024-03-01 15:00").assign(anomaly=[0, 1] * 50).to_csv(tmp_path / "b.csv", index=False)
    assert inspect(tmp_path / "a.csv", tmp_path / "b.csv")[1] == {"label": "anomaly"}


def test_a_name_in_another_letter_case_gives_the_same_findings(saved):
    rows, chance = np.arange(3000), np.random.default_rng(0)
    table = pump(3000).assign(fault=rows % 2, energy=chance.uniform(1, 2, 3000).cumsum())
    table.loc[1000:1199, "energy"] = table.energy[1000]
    table["load"] = table.energy.diff().fillna(0) + table.flow
    flags = "flow,amps,fault,energy,load", "energy"
    exact, other = (
        saved(table, "--sensors", spell(flags[0]), "--counters", spell(flags[1]))[0] for spell in (str, str.upper)
    )
    assert other.lower() == exact.lower()


def test_a_sentinel_in_a_rule_that_another_overrides_is_still_suggested(saved):
    table = pump(2000)
    table.loc[100:109, "flow"] = 65535
    assert "65535 may" in saved(table, "--set", "rules={fl*: {sentinels: [65535]}, flow: {sentinels: [-1]}}")[0]


def test_a_sample_is_read_once_for_each_set_of_settings(saved, monkeypatch):
    monkeypatch.setattr(source, "FileReader", reader := Mock(wraps=source.FileReader))
    saved(pump(100))
    assert reader.call_count == 1


def test_suggestions_build_on_the_rules_and_inputs_that_are_set(saved):
    chance = np.random.default_rng(0)
    speed = np.repeat(chance.integers(5, size=30), 100)
    table = pump(3000).assign(speed=speed, north=chance.normal(0, 4, 3000) % 360)
    table["amps"] += speed
    table.loc[100:109, "flow"] = 65535
    rules = "--set", "rules={north: {wraps: 360}, fl*: {direction: down, sentinels: [-1]}}"
    report, _ = saved(table, *rules, "--set", "inputs=north")
    assert ("- speed:" in report, "- north:" in report, "take the #" in report) == (True, False, False)
    assert accepted(report) == {"flow": {"direction": "down", "sentinels": [-1, 65535]}}
    assert "- speed:" not in saved(table, "--set", "inputs=sp*")[0]


def test_rules_keep_their_order_since_the_first_glob_wins(saved):
    _, settings = saved(pump(100), "--set", "rules={'fl*': {max: 90}, '*': {max: 9}}")
    assert list(settings["rules"]) == ["fl*", "*"]


def test_a_name_with_a_code_that_yaml_forbids_leaves_the_config_readable(saved):
    report, _ = saved(pump(100).rename(columns={"amps": "amps\uffff"}))
    assert "amps\\uffff" in report


def test_options_for_the_kafka_client_stay_out_since_they_may_be_secrets(saved, tmp_path):
    options = {f"{client}options": {"sasl.password": "s3cret"} for client in ("", "consumer_", "producer_")}
    (tmp_path / "given.yaml").write_text(yaml.safe_dump({"kafka": options | {"timeout": 5}}))
    report, settings = saved(pump(100), "--config", tmp_path / "given.yaml")
    assert ("s3cret" in report, settings) == (False, {"kafka": {"timeout": 5}})
    assert "# kafka.consumer_options is left out" in report


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "sentinel"), [("f" * 200, 65535), ("amps", 1.7e308)], ids=["long", "greatest"])
def test_a_rule_is_suggested_for_a_long_name_and_for_the_greatest_number(saved, name, sentinel):
    table = pump(2000)
    table.loc[100:109, "amps"] = sentinel
    report, _ = saved(table.rename(columns={"amps": name}), rejects=10 * (sentinel > 1e150))
    assert accepted(report)["rules"] == {name: {"sentinels": [sentinel]}}
