"""Flags over variables over the file, and a clear line for each mistake."""

import re
from pathlib import Path

import pytest

from detector import config
from detector.cli import options
from detector.errors import UsageError
from detector.model.settings import SensorRule
from detector.spelling import DURATIONS, PATHS

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(tmp_path):
    def from_text(text, **flags):
        path = tmp_path / "detector.yaml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return config.load(str(path), flags)

    return from_text


def test_flags_override_variables_which_override_the_file(load, monkeypatch):
    monkeypatch.setenv("DETECTOR_WARMUP", "20")
    monkeypatch.setenv("DETECTOR_SEED", "2")
    monkeypatch.setenv("DETECTOR_KAFKA_INSTANCE", "pod-1")
    loaded = load("alpha: 1e-4\nwarmup: 10\nseed: 1\nkafka: {instance: a, timeout: 1m}", seed="3")
    assert (loaded.model.alpha, loaded.model.warmup, loaded.model.seed) == (1e-4, 20, 3)
    assert (loaded.kafka.instance, loaded.kafka.timeout) == ("pod-1", 60)


IN_ADDRESS = "source: mqtt://ann:address@gate/a"


@pytest.mark.parametrize(
    ("text", "variables", "flags", "login"),
    [
        (IN_ADDRESS, {}, {}, ("ann", "address")),
        (IN_ADDRESS, {"PASSWORD": "variable"}, {}, ("ann", "variable")),
        (IN_ADDRESS, {"PASSWORD": "variable"}, {"mqtt.username": "bob", "mqtt.password": "flag"}, ("bob", "flag")),
        (IN_ADDRESS, {"PASSWORD_FILE": "password"}, {}, ("ann", "file")),
        (IN_ADDRESS, {}, {"source": "mqtt://other/a"}, None),
        ("mqtt: {username: ann}", {"PASSWORD": "variable"}, {"mqtt.password_file": "password"}, ("ann", "file")),
        ("mqtt: {username: ann, password_file: password}", {"PASSWORD": "variable"}, {}, ("ann", "variable")),
        ("mqtt: {username: ann}", {"PASSWORD": "variable"}, {"source": "mqtt://bob:flag@gate/a"}, ("bob", "flag")),
    ],
)
def test_an_mqtt_login_ranks_as_the_place_that_gives_it(load, monkeypatch, tmp_path, text, variables, flags, login):
    monkeypatch.chdir(tmp_path)
    Path("password").write_text("file")
    for name, value in variables.items():
        monkeypatch.setenv(f"DETECTOR_MQTT_{name}", value)
    loaded = load(text, **flags)
    assert (loaded.mqtt.login(), "@" in "".join(loaded.source)) == (login, False)


@pytest.mark.parametrize("name", ["password", "key_password"])
def test_a_kafka_password_ranks_as_the_place_that_gives_it(load, monkeypatch, tmp_path, name):
    (file := tmp_path / "password").write_text("file")
    monkeypatch.setenv(config.variable(f"kafka.{name}"), "variable")
    text = f"kafka: {{sasl: PLAIN, username: ann, {name}_file: {file}}}"
    assert getattr(load(text).kafka, name)() == "variable"
    assert getattr(load(text, **{f"kafka.{name}_file": str(file)}).kafka, name)() == "file"


def test_a_registry_login_overrides_a_token_from_a_lower_place(load):
    inputs = load("registry_token: old", registry_user="ann", registry_password="new").inputs
    assert (inputs.registry_token, inputs.registry_user) == (None, "ann")


@pytest.mark.parametrize(("spelt", "seconds"), [(90, 90), ("250ms", 0.25), ("30s", 30), ("5m", 300), ("1.5h", 5400)])
def test_durations(load, spelt, seconds):
    assert load(f"min_duration: {spelt}").model.min_duration == seconds


def test_names_stay_as_they_were_spelt(load):
    inputs = load("key: no\nlabel: 2020-01-01\ntime: ''\nsensors: [on, 010, 1.10, 1:30, 'a,b']\nignore: x, y*").inputs
    assert (inputs.key, inputs.label, inputs.time, inputs.ignore) == ("no", "2020-01-01", "", ("x", "y*"))
    assert inputs.sensors == ("on", "010", "1.10", "1:30", "a,b")


def test_a_kafka_address_keeps_its_commas(load):
    assert load("source: kafka://a:1,b:1/c,d").source == ("kafka://a:1,b:1/c,d",)
    assert load("source: kafka://a:1/c, kafka://a:1/d").source == ("kafka://a:1/c", "kafka://a:1/d")
    assert load("source: a.csv,b.csv").source == ("a.csv", "b.csv")


def test_a_path_may_start_at_home_and_a_name_may_not(load, monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    loaded = load("source: ~/a.csv\nstate: ~/models\nkey: ~/b")
    assert (loaded.source, loaded.state, loaded.inputs.key) == (("/home/user/a.csv",), "/home/user/models", "~/b")


def test_nested_values(load):
    loaded = load("rules: {7: {min: -.inf, sentinels: -9999}}\nkafka: {options: {a: 1, b: '1', c: true}}")
    assert loaded.model.rules == {"7": SensorRule(sentinels=(-9999,))}
    assert loaded.kafka.options == {"a": 1, "b": "1", "c": True}


def test_a_file_saved_on_windows(load):
    for encoding in ("utf-8-sig", "utf-16"):
        assert load("key: pompé\r\nstop-at-end: yes\r\n".encode(encoding)) == load("key: pompé\nstop_at_end: true")


def test_an_empty_file_or_value_leaves_the_defaults(load):
    assert load("# nothing\n") == load("warmup:\nkafka:\n") == config.Config()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("warmpu: 5", "unknown key warmpu; did you mean warmup?"),
        ("kafka: {timout: 5}", "unknown key kafka.timout; did you mean kafka.timeout?"),
        ("kafka: {warmup: 5}", "did you mean warmup?"),
        ("sasl: PLAIN", "did you mean kafka.sasl?"),
        ("kafak: {tls: true}", "did you mean kafka?"),
        ("rules: {flow: {minchange: 1}}", "unknown key rules.flow.minchange; did you mean min_change?"),
        ("rules: {flow: {min: 2, max: 1}}", "rules.flow: min (2.0) is above max (1.0)"),
        ("rules: [a]", "rules must be a mapping"),
        ("warmup: 1.5", "warmup must be a whole number, not '1.5'"),
        ("warmup: 99999999999999999999", "warmup is too large"),
        ("alpha: 2", "alpha must be above 0"),
        ("alpha: nan", "alpha must be above 0"),
        ("profile: textbok", "profile must be sensors, textbook or independent, not 'textbok'"),
        ("project: some", "project must be a whole number or auto"),
        ("evict_after: 3 weeks", "evict_after must be a duration such as"),
        ("checkpoint_interval: -1", "checkpoint_interval must be a duration"),
        ("key: [a, b]", "key must be text, not several values"),
        ("warmup: 1\nwarmup: 2", "line 2: warmup is set twice"),
        ("warmup: 1\n  alpha: 2", "line 2"),
        ("- warmup", "a config is a set of"),
        ("kafka: yes", "kafka is a section"),
        ("key: !!python/name:os.getcwd", "could not determine a constructor"),
        (b"key: \xe9", "is not YAML in UTF-8"),
        ("a: !!set [1]", "is not YAML"),
        ("warmup: !!int ''", "is not YAML"),
        ("source: &a [*a]", "recursive"),
        ('state: "a\\0"', "state must be text"),
        ('mqtt: {client_id: "\\udce9"}', "mqtt.client_id is not UTF-8 text"),
        pytest.param("rules: " + "[" * 2000, "is not YAML", id="deep"),
    ],
)
def test_a_mistake_gets_one_clear_line(load, text, message):
    with pytest.raises(UsageError, match=re.escape(message)) as raised:
        load(text)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    "text", ["kafka: {password: hunter2}", 'registry_password: "hunter2', "registry_pasword: hunter2"]
)
def test_no_error_shows_a_secret(load, text):
    with pytest.raises(UsageError) as raised:
        load(text)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [("ignore: [a, b}", "expected ',' or ']', but got '}'"), ("kafka:\n\ttls: true", r"'\t' that cannot")],
)
def test_a_complaint_about_yaml_keeps_the_signs_that_it_quotes(load, text, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        load(text)


def test_a_password_file_may_be_saved_on_windows_and_an_empty_variable_is_unset(load, tmp_path, monkeypatch):
    monkeypatch.setenv("DETECTOR_KAFKA_PASSWORD", "")
    (file := tmp_path / "password").write_text("hunter2\r\n", "utf-8-sig")
    login = f"username: me, password_file: '{file}'"
    loaded = load(f"kafka: {{sasl: PLAIN, {login}}}\nmqtt: {{{login}}}")
    assert (loaded.kafka.password(), loaded.mqtt.login()) == ("hunter2", ("me", "hunter2"))


def test_a_misspelt_variable_is_reported_and_those_of_kubernetes_are_not(monkeypatch, caplog):
    for name in ("WARMUPP", "PORT", "SERVICE_HOST", "SERVICE_PORT_METRICS", "KAFKA_PASSWORD", "CONFIG"):
        monkeypatch.setenv(f"DETECTOR_{name}", "1")
    assert config.load() == config.Config()
    assert caplog.messages == ["DETECTOR_WARMUPP is not a setting; did you mean DETECTOR_WARMUP?"]


def test_a_name_may_be_escaped_as_in_json(load):
    assert load('{"ignore": ["\\ud83d\\udd25 heat"]}').inputs.ignore == ("\N{FIRE} heat",)


def test_a_password_that_is_not_utf8_is_refused_and_not_shown(load, monkeypatch):
    monkeypatch.setenv("DETECTOR_KAFKA_PASSWORD", "hunter\udce9")
    with pytest.raises(UsageError, match=r"^DETECTOR_KAFKA_PASSWORD is not UTF-8 text: check the terminal's encoding$"):
        load("")


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("DETECTOR_WARMUP", "many")
    with pytest.raises(UsageError, match="DETECTOR_WARMUP: warmup must be"):
        config.load()


@pytest.mark.parametrize(
    ("flags", "outputs"),
    [
        ({}, {"events": "-"}),
        ({"scores": "s"}, {"scores": "s", "events": "-"}),
        ({"scores": "-"}, {"scores": "-"}),
        ({"scores": "-", "events": "-"}, {"scores": "-", "events": "-"}),
        ({"events": "none"}, {}),
    ],
)
def test_events_go_to_standard_output_if_it_is_free(flags, outputs):
    assert config.load(None, flags).outputs() == outputs


def test_a_dump_loads_back_without_its_secrets(load):
    text = "key: 'no'\nsensors: [a, 1]\nalpha: 1e-5\nrules: {a: {min: 0}}\n"
    assert load(config.dump(load(text + "registry_token: hunter2"))) == load(text)
    assert config.dump(load(text)).endswith("rules:\n  a:\n    min: 0.0\n")


def test_every_flag_duration_and_path_is_a_key():
    assert {*options.FLAGS, *DURATIONS, *PATHS} - {"--for", "limits.for"} <= set(config.keys())


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.yaml")), ids=lambda path: path.name)
def test_each_shipped_config_loads_and_is_documented(path):
    assert config.load(str(path)) != config.Config()
    assert path.name in (ROOT / "docs/configuration.md").read_text()


def test_the_manual_has_a_row_for_every_key_and_marks_those_with_a_flag():
    manual = (ROOT / "docs/configuration.md").read_text().partition("\n## Keys")[2].partition("\n## ")[0]
    rows = dict(re.findall(r"^\| `([\w.]+)`( ⚑)? \|", manual, re.MULTILINE))
    assert set(rows) == {*config.keys(), *(f"rules.NAME.{name}" for name in SensorRule.__struct_fields__)}
    assert {key for key, mark in rows.items() if mark} == set(options.FLAGS)
