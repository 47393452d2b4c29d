"""The address of the metrics port."""

import re

from detector.errors import UsageError

LOOPBACK = "127.0.0.1"
HOST = r"\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w-]+(?:\.[\w-]+)*)?"
ADDRESS = re.compile(rf"(?:(?:{HOST}):)?(?P<port>[0-9]{{1,5}})", re.ASCII)


def parse(address: str) -> tuple[str, int]:
    """The host and port. Without a host it is the loopback.

    >>> parse("0.0.0.0:9464"), parse(":9464"), parse("[::1]:80")
    (('0.0.0.0', 9464), ('127.0.0.1', 9464), ('::1', 80))
    """
    match = ADDRESS.fullmatch(address)
    if not match or int(match["port"]) > 65_535:
        raise UsageError(f"metrics must be HOST:PORT, such as {LOOPBACK}:9464, not {address!r}")
    return match["ipv6"] or match["host"] or LOOPBACK, int(match["port"])


def url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
