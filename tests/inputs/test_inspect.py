import json

import numpy as np
import pandas as pd
import pytest
import yaml


@pytest.fixture
def inspect(cli, tmp_path):
    """inspect(source, ...) gives the report and its settings, after checking that they run as they are."""

    def run(*arguments):
        result = cli("inspect", *arguments)
        assert result.exit_code == 0, result.stderr
        (config := tmp_path / "config.yaml").write_text(result.stdout)
        ran = cli("run", "--config", config, *(["--stop-at-end"] if str(arguments[0]).startswith("kafka:") else []))
        assert (ran.exit_code, " 0 rejected" in ran.stderr) == (0, True), ran.stderr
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
    assert settings == {"time": "when", "key": "line", "label": "fault", "ignore": ["row"], "counters": ["energy"]}
    assert ["#", "patchy", "0", "2", "25.0%", "5", "s"] in [line.split() for line in report.splitlines()]
    assert "first change will alarm: limit." in report
    assert "multiple of it: celsius, fahrenheit." in report


def test_narrow_records_out_of_step_and_out_of_order(inspect, tmp_path):
    rows = [
        f"{1_700_000_000 + 10 * step + lag},{tag},{step % 7}\n" for lag, tag in enumerate("abc") for step in range(40)
    ]
    (tmp_path / "a.csv").write_text("time,TagName,Value\n" + "".join(rows))
    assert inspect(tmp_path / "a.csv")[1] == {"pivot": ["TagName", "Value"], "grid": 10, "lateness": 600}


def test_files_that_cover_the_same_time_are_a_key_each(inspect, tmp_path):
    rows = [f"{1_700_000_000 + at},{at * at % 11}\n" for at in range(100)]
    for name, part in {"a": rows[:50], "b": rows[50:], "c": rows[25:]}.items():
        (tmp_path / f"{name}.csv").write_text("time,flow\n" + "".join(part))
    assert inspect(tmp_path / "a.csv", tmp_path / "b.csv")[1] == {}
    assert inspect(tmp_path / "a.csv", tmp_path / "c.csv")[1] == {"key_by_file": True}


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
    names = ["a\nwarmup: 1", "\x1b[2J[bold]", "b\u2028alpha: 9", "x,y_id"]
    records = [dict.fromkeys(names[:3], at * at % 11 / 2) | {names[3]: at} for at in range(50)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    report, settings = inspect(tmp_path / "a.jsonl", "--set", "registry_password=s3cret")
    assert settings == {"ignore": ["x,y_id"]}
    assert "\x1b" not in report
    assert "s3cret" not in report


def test_a_source_with_nothing_usable_fails_with_the_cause(cli):
    result = cli("inspect", "-", input="time,a\n03/04/2020,1\n")
    assert (result.exit_code, result.stdout, "--date-order" in result.stderr) == (1, "", True)
