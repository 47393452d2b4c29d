"""Where `detector status` gets its report: a Kafka group, a state folder or a running detector's port."""

from collections.abc import Collection
from urllib.parse import urlencode

import msgspec

from detector.config import Config
from detector.errors import DetectorError, UsageError
from detector.monitor import address
from detector.monitor.report import Report, add_progress
from detector.monitor.roll import Query, Roll
from detector.monitor.web import Endpoint

PLACES = ("group", "state", "metrics")
"""The config keys that name a place to look, from the one that sees the most keys."""
ANY_INTERFACE = {"0.0.0.0": address.LOOPBACK, "::": "::1"}
"""A port that listens on every interface is asked on the loopback."""
ROUTE = "/status"


def look_up(config: Config, flagged: Collection[str], query: Query) -> Report:
    """`flagged` are the config keys given as flags. A place named by a flag wins over the others in the config."""
    chosen = [place for place in PLACES if place in flagged]
    if len(chosen) > 1:
        raise UsageError(f"give only one of {' and '.join('--' + place for place in chosen)}")
    match chosen or [place for place in PLACES if getattr(config, place)]:
        case ["group", *_]:
            return _from_group(config, query)
        case ["state", *_]:
            return _from_folder(config.state or "", query)
        case ["metrics"]:
            return _from_port(config.metrics or "", query)
    raise UsageError("say where to look: --metrics HOST:PORT, --state DIR, --group ID with --source, or --config FILE")


def _from_group(config: Config, query: Query) -> Report:
    from detector.kafka.saved import read_group

    streams, lag = read_group(config)
    report = Roll().report(streams, query)
    add_progress(report, lag, None)
    return report


def _from_folder(folder: str, query: Query) -> Report:
    from detector.state import directory

    stream, saved_at = directory.read(folder)
    report = Roll().report([stream], query)
    add_progress(report, {}, saved_at)
    return report


def _from_port(where: str, query: Query) -> Report:
    if "://" not in where:
        host, port = address.parse(where)
        where = address.url(ANY_INTERFACE.get(host, host), port)
    endpoint = Endpoint(where, "the detector", ROUTE)
    answer = endpoint.get(f"{ROUTE}?{urlencode(query._asdict(), errors='replace')}")
    try:
        return msgspec.json.decode(answer, type=Report)
    except msgspec.DecodeError as error:
        raise DetectorError(f"{endpoint} did not answer with a detector's status: {error}") from None
