"""No mistake in spelling a password brings it into the log."""

import re
from pathlib import Path

import pytest

from tests.support import readings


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
