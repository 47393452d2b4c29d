"""The status page. The server writes all of it, and its one script only keeps it fresh."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from detector.config import Config
from detector.monitor import chart, commands, wording
from detector.monitor.report import Report
from detector.monitor.roll import Query
from detector.monitor.trails import Trails
from detector.text import counted

if TYPE_CHECKING:
    from jinja2 import Template

KEYS = 50
"""On one page."""
MOST_INCIDENTS = 5
"""Of one key."""
REFRESH_SECONDS = 5

STYLE, SCRIPT, HTML = (
    files("detector.monitor").joinpath(f"page.{end}").read_text("utf-8") for end in ("css", "js", "html")
)
POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; connect-src 'self'; "
    f"script-src 'sha256-{base64.b64encode(hashlib.sha256(SCRIPT.encode()).digest()).decode()}'"
)


def render(report: Report, query: Query, trails: Trails, config: Config) -> str:
    where, (tone, headline) = commands.place(config), _verdict(report)
    return _template().render(
        report=report,
        query=query,
        tone=tone,
        headline=headline,
        names=wording.names(report),
        total=report.matches[query.only or "all"],
        can_steer=bool(where),
        needs_login="--group" in where and config.kafka.protocol != "PLAINTEXT",
        commands=lambda event: commands.for_incident(event, where),
        chart=lambda event, key: chart.draw(trails.of(event, key)),
        link=lambda **changes: _link(query, **changes),
        anchor=lambda key: hashlib.sha256(ascii((key.topic, key.partition, key.key)).encode()).hexdigest()[:16],
        refresh=REFRESH_SECONDS,
    )


def _verdict(report: Report) -> tuple[str, str]:
    """The tone and the headline. It is good only while keys are being judged and nothing at all is amiss."""
    counts, condition = report.counts, wording.condition(report)
    incidents = wording.open_incidents(report) if any(counts.incidents.values()) else ""
    if condition != "Running":
        return "doubt" if condition == wording.NOT_READY else "bad", ", ".join(filter(None, (condition, incidents)))
    if incidents:
        return "bad", incidents
    if report.receivers_down:
        return "bad", "Pages cannot be delivered"
    if counts.states["silent"]:
        return "bad", counted(counts.states["silent"], "silent key")
    if wording.is_rejecting(report):
        return "doubt", "Records are being rejected"
    if not counts.keys:
        return "doubt", "No records yet"
    if counts.keys <= counts.warming + counts.held + counts.states["off"]:
        return "doubt", "No key is being judged"
    return "good", "No open incident"


def _link(query: Query, **changes: Any) -> str:
    """The address of another part of the list."""
    fields = {"key": query.find, "only": query.only, "limit": query.limit != KEYS and query.limit} | changes
    return "?" + urlencode({name: value for name, value in fields.items() if value}, errors="replace")


@cache
def _template() -> "Template":
    import jinja2

    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    constants = {"style": STYLE, "script": SCRIPT, "most_incidents": MOST_INCIDENTS, "size": chart.SIZE}
    return environment.from_string(HTML, {"say": wording, "counted": counted, **constants})
