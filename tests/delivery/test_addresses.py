"""Passwords that a URL parser would cut short. The addresses are only read, never connected to."""

import re

import pytest

from detector.config import Config, load
from detector.config.mqtt import parse_urls
from detector.delivery.receivers import receivers_of
from detector.errors import UsageError

CUT_SHORT = ["ann:p@s3cret/word", "ann:p@s3cret?word", "ann:p@s3cret#word", "ann:12/s3cret", "ann:p/s3cret"]
RECEIVERS = [("webhook", "http"), ("alertmanager", "http"), ("notify", "json"), ("notify", "ntfy")]


def receiver(flag, url):
    (only,) = receivers_of(Config(**{flag: (url,)}))
    return only


@pytest.mark.parametrize(
    ("flag", "url"),
    [
        *((flag, f"{scheme}://{login}@127.0.0.1:9/a") for flag, scheme in RECEIVERS for login in CUT_SHORT),
        ("webhook", "http://s3cret/token@127.0.0.1:9/a"),
        ("notify", "json://ann:p@s3cret@127.0.0.1:9/a"),
    ],
)
def test_no_part_of_a_login_is_taken_for_the_host(flag, url):
    with pytest.raises(UsageError) as refusal:
        receiver(flag, url)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("login", [login for login in CUT_SHORT if "/" in login])
def test_nor_for_the_host_of_a_broker(login):
    with pytest.raises(UsageError, match="%2F") as refusal:
        parse_urls([f"mqtt://{login}@127.0.0.1:9/a"])
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(("flag", "scheme"), RECEIVERS)
def test_an_encoded_password_is_taken(flag, scheme):
    name = receiver(flag, f"{scheme}://ann:p%40s3cret%2Fword@127.0.0.1:9/a%40b").name
    assert name.startswith(f"{flag} {scheme}") and "s3cret" not in name


@pytest.mark.parametrize(
    "url",
    [
        "mailto://ann:s3cret@plant.test/bob@plant.test",
        "mailto://ann:s3cret@relay?from=ann@plant.test&to=bob@plant.test",
        "matrix://ann:s3cret@chat/@bob",
        "sendgrid://s3cret:ann@plant.test/bob@plant.test",
    ],
)
def test_a_service_may_name_people_with_an_at_sign(url):
    assert receiver("notify", url).name == "notify " + url.partition(":")[0]


def test_an_alertmanager_from_a_shell_variable_that_was_not_set_is_refused(cli):
    result = cli("check", "--alertmanager", "")
    assert (result.exit_code, "--alertmanager is empty" in result.stderr) == (2, True)


def members(text):
    return [each.name.removeprefix("alertmanager ") for each in receivers_of(load(flags={"alertmanager": text}))]


@pytest.mark.parametrize(
    "password", ["s3c,ret", "123,s3c", ",s3c", "123,", "123,s3c,ret", "p@s3c,ret", "123,:s3c", "123,s3c:x"]
)
@pytest.mark.parametrize("start", ["http://", "", "http://127.0.0.1:8,https://"])
def test_no_piece_of_a_password_with_a_comma_is_taken_for_an_alertmanager(start, password):
    with pytest.raises(UsageError, match="%2C") as refusal:
        members(f"{start}ann:{password}@127.0.0.1:9")
    assert not re.search("s3c|123", str(refusal.value))


@pytest.mark.parametrize("first", ["", "http://", "ann:s3c%2Cret@", "http://ann:s3cret@", "s3cret@"])
@pytest.mark.parametrize("second", ["", " http://", "http://ann:s3c%2Cret@", "http://ann:s3cret@", "http://s3cret@"])
def test_alertmanagers_may_be_listed_with_commas(first, second):
    assert members(f"{first}127.0.0.1:8,{second}127.0.0.1:9") == ["http://127.0.0.1:8", "http://127.0.0.1:9"]
