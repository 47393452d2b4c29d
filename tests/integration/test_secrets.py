"""No mistake in spelling a password brings it into the log, and no name is taken for one."""

import json
import logging
import re
from pathlib import Path

import pytest

from detector.cli import logs
from detector.text import masked
from tests.support import readings


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    monkeypatch.setattr(logs, "_masks", {})
    logs._library_masks.clear()


@pytest.mark.parametrize(
    "flags",
    [
        "--set registry_password:hunter2",
        "--set registry_password:hunter2=",
        "--set hunter2",
        "--set kafka.password=hunter2",
        "--set kafka.options={sasl.password:*hunter2",
        "--set kafka.options=[!hunter2",
        "--registry-password=hunter2",
        "--registry-password:hunter2",
        "--events kafak://user:hunter2@broker/events",
        "--events kafka:/user:hun/ter2@broker/events",
        "--events kafka//user:hun@ter2@broker/events",
        "--events user:hunter2@broker/events",
        "--events https://hunter2@host/events",
        "--events kafka://broker/events?password=hunter2",
        "kafak://user:hunter2@broker/in",
        "--set source=kafak://user:hunter2@broker/in --state a.csv",
        "--registry htp://user:hunter2@host",
        "--metrics user:hunter2@host",
        *(f"--config {start}hunter2" for start in ("*", "!", "!!", "!a!", "'", "[*", "&a&", "!!int\xa0")),
    ],
)
@pytest.mark.parametrize("log", [[], ["--log-format", "json", "--log-level", "debug"]], ids=["text", "json"])
def test_no_error_shows_a_password(cli, tmp_path, monkeypatch, flags, log):
    monkeypatch.chdir(tmp_path)
    if flags.startswith("--config"):
        Path("c.yaml").write_text(f"registry_password: {flags.split(' ')[1]}\n".replace("\xa0", " "))
        flags = "--config c.yaml"
    result = cli("run", readings.write(Path("a.csv"), readings.lines(5)), *flags.split(), *log)
    assert result.exit_code and isinstance(result.exception, SystemExit) and result.stderr
    assert not re.search(r"\bhun|ter2", result.stdout + result.stderr)


@pytest.mark.parametrize(
    ("arguments", "config"),
    [
        ("backtest user:hunter2@host/a.csv", ""),
        ("backtest a.csv --faults user:hunter2@host/a.csv", ""),
        ("fit a.csv --state models --exclude user:hunter2@host/a.csv", ""),
        ("status a user:hunter2@host", ""),
        ("check a.csv --state user:hunter2@host", ""),
        ("run a.csv --warmup user:hun\\ter2@host", ""),
        ("run a.csv", "events: user:hunter2@broker/events"),
        ("run", "source: a.csv,user:hunter2@broker/in"),
        ("status a user:hun'ter2@host", ""),
        ("run a.csv --set kafka.extensions={password:hunter2}", ""),
        ("run a.csv --set kafka.extensions={user:hunter2@host}", ""),
        ("backtest a.csv --faults https://host/api/token=hunter2", ""),
        ("backtest a.csv --faults host/password=hunter2", ""),
        ("run", "source: [a.csv, 'user:hunter2@broker/in']"),
        ("run a.csv", "kafka:\n  sasl: PLAIN\n    password:hunter2"),
    ],
)
def test_no_command_shows_a_password_from_an_argument_or_the_config(cli, tmp_path, monkeypatch, arguments, config):
    monkeypatch.chdir(tmp_path)
    readings.write(Path("a.csv"), readings.lines(5))
    Path("c.yaml").write_text(config)
    said = cli(*arguments.split(), "--config", "c.yaml").output
    assert "***" in said and not re.search(r"\bhun|ter2", said)


@pytest.mark.parametrize(
    "items",
    [
        "password: hunter2, password: hunter2",
        "password:hunter2, password:hunter2",
        "password=hunter2, password=hunter2",
        "password hunter2, password hunter2",
        "password: hun,ter2, key_password: hun,ter2",
        "slack://hunter2/a, slack://hunter2/a",
    ],
)
def test_a_secret_that_is_given_twice_is_not_shown(cli, tmp_path, items):
    (config := tmp_path / "c.yaml").write_text(f"kafka:\n  options: {{{items}}}")
    for flags in ("--config", config), ("--set", f"kafka.options={{{items}}}"):
        said = cli("run", "-", *flags, input="").output
        assert "is set twice" in said and not re.search(r"\bhun|ter2", said)


@pytest.mark.parametrize("key", ["registry_password:hunter2", "token hunter2", "slack://hunter2/a", "ann:hunter2@host"])
def test_a_secret_that_ran_into_a_repeated_key_is_not_shown(cli, tmp_path, key):
    (config := tmp_path / "c.yaml").write_text(f"{key}: a\n{key}: b\n")
    said = cli("run", "-", "--config", config, input="").output
    assert "line 2" in said and "is set twice" in said and not re.search(r"\bhun|ter2", said)


@pytest.mark.parametrize("section", ["mqtt", "kafka"])
def test_a_password_that_yaml_splits_at_a_comma_is_not_shown(cli, tmp_path, section):
    (config := tmp_path / "c.yaml").write_text(f"{section}: {{password: hun,ter2}}")
    said = cli("run", "-", "--config", config, input="").output
    assert "needs quotes" in said and not re.search(r"\bhun|ter2", said)


@pytest.mark.parametrize("name", ["AI:temp@inlet", "cash_token:count", "token=BTC", "opc.tcp://plc:4840/temp@inlet"])
@pytest.mark.parametrize("log", [[], ["--log-format", "json", "--log-level", "debug"]], ids=["text", "json"])
def test_a_name_that_looks_like_a_secret_stays_as_written(cli, tmp_path, name, log):
    records = "".join(json.dumps({"pump": name, name: value, "flow": 1}) + "\n" for value in (1, None, 2))
    state = "--state", tmp_path / "models"
    said = [
        cli("run", "-", "--key", "pump", *state, *log, input=records).stderr,
        cli("run", "-", "--key", f"{name}s", *log, input=records).stderr,
        cli("run", "-", "--set", f"rules={{'{name}': {{min: low}}}}", *log, input=records).stderr,
        cli("hold", name, "--sensor", name, "--note", f"{name} is out", *state).stderr,
    ]
    assert [(name in text, "***" in text) for text in said] == [(True, False)] * 4, said


def test_a_secret_is_masked_where_only_a_part_of_its_setting_is_quoted():
    logs.note_secrets("source", "kafka://host:9092;password=hunter2/readings")
    assert logs.without_secrets("cannot reach host:9092;password=hunter2") == "cannot reach host:9092;password=***"


def test_a_library_s_warning_shows_no_password(capsys):
    (handler := logs.StandardError()).setFormatter(logs.TextFormatter())
    handler.emit(logging.makeLogRecord({"name": "kafka.conn", "msg": "sasl.password=hunter2 for ann:hunter2@host"}))
    assert capsys.readouterr().err.endswith("sasl.password=*** for ***@host\n")


@pytest.mark.parametrize(
    "said",
    [
        "password:hun@ter2",
        "sasl.password=hu:n@ter2",
        "{'password': 'hunter2'}",
        "ann:huntoken=ter2@host",
        "pwd=h:un@ter2",
    ],
)
def test_no_part_of_a_password_that_looks_like_a_login_is_shown(capsys, said):
    (handler := logs.StandardError()).setFormatter(logs.TextFormatter())
    handler.emit(logging.makeLogRecord({"name": "kafka.conn", "msg": f"tried {said} twice"}))
    for shown in capsys.readouterr().err.strip(), masked(f"tried {said} twice"):
        assert re.fullmatch(r".*tried .*\*\*\* twice", shown) and not re.search("hu|un|ter2", shown)


def test_a_talkative_library_neither_piles_up_masks_nor_pushes_out_those_of_the_settings(capsys):
    logs.note_secrets("source", "bob:hunter2@host")
    of_settings = dict(logs._masks)
    (handler := logs.StandardError()).setFormatter(logs.TextFormatter())
    for number in range(300):
        handler.emit(logging.makeLogRecord({"name": "kafka.conn", "msg": f"ann:hunter{number}@host password:p@ss"}))
    assert capsys.readouterr().err.count("***@host password:***\n") == 300
    assert logs._masks == of_settings and len(logs._library_masks) <= 100
    assert logs.without_secrets("bob:hunter2@host or ann:hunter299@host") == "***@host or ***@host"
