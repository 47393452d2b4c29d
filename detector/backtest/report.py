"""The report: one HTML file that holds its own scripts and data, and may fetch nothing."""

import base64
import gzip
import hashlib
import heapq
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
import numpy as np

from detector.backtest import advice, wording
from detector.backtest.closeup import CloseUps
from detector.backtest.result import Backtest, IncidentLine, Result
from detector.backtest.timeline import timeline
from detector.text import counted

MOST_BYTES = 9_500_000
"""Small enough to mail. A report that comes out larger is drawn again with half the detail."""
MOST_INCIDENTS = MOST_FAULTS = 500
CLOSE_UP_POINTS, SERIES_POINTS = 60_000, 600
"""Points in a series, for all close-ups together and for one."""
MOST_BLAMED = 5
SCRIPTS = ("charts.js", "timeline.js", "incidents.js", "start.js")

PAGE = files("detector.backtest") / "page"


def render(backtest: Backtest, title: str | None = None) -> str:
    """The page. By default the title names the files."""
    detail = 1.0
    while len((page := _render(backtest, title or _files(backtest.result), detail)).encode()) > MOST_BYTES:
        detail /= 2
    return page


def _render(backtest: Backtest, title: str, detail: float) -> str:
    result = backtest.result
    featured = _most_severe(backtest, int(detail * MOST_INCIDENTS))
    points = min(SERIES_POINTS, int(detail * CLOSE_UP_POINTS) // max(len(featured), 1))
    close_ups = CloseUps(backtest, featured, points)
    data = {
        "timed": backtest.history.timed,
        "threshold": backtest.threshold,
        "timeline": timeline(backtest, featured, detail),
        "incidents": {
            number + 1: _facts(result, result.incidents[number]) | close_ups.draw(number) for number in featured
        },
    }
    script = "\n".join((PAGE / name).read_text("utf-8") for name in SCRIPTS)
    library, library_hash = _plotly()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string((PAGE / "report.html").read_text("utf-8")).render(
        title=wording.clip(title),
        result=result,
        settings=backtest.settings,
        incidents={number + 1: result.incidents[number] for number in featured},
        numbers={result.incidents[number].id: number + 1 for number in featured},
        faults=sorted(result.faults or (), key=lambda fault: fault.incident is not None)[: int(detail * MOST_FAULTS)],
        say=wording,
        budget=advice,
        counted=counted,
        version=version("detector"),
        style=(PAGE / "report.css").read_text("utf-8"),
        script=script,
        hashes=(_hash(script.encode()), library_hash),
        library=library,
        data=_packed(msgspec.json.encode(data)),
    )


def _most_severe(backtest: Backtest, count: int) -> list[int]:
    """The places of the incidents that get a close-up, in the order in which they fired.

    The kinds take turns, since a sensor that is stuck or silent need not raise the score.
    """
    run = backtest.run
    bounds = np.array([(each.first.place, each.final.place + 1) for each in run.incidents], np.int64).reshape(-1, 2)
    edges = np.unique(np.append(0, bounds))
    highest = np.full(len(edges), -np.inf)  # from each edge to the next
    for part in backtest.history.parts(run.verdicts):
        np.maximum.at(
            highest, edges.searchsorted(part.place[part.kept], "right") - 1, np.nan_to_num(part.score[part.kept])
        )
    stretches = edges.searchsorted(bounds).tolist()

    def peak(number: int) -> float:
        return float(highest[slice(*stretches[number])].max())

    kinds: dict[str, list[int]] = {}
    for number in sorted(range(len(run.incidents)), key=peak, reverse=True):
        kinds.setdefault(run.incidents[number].kind, []).append(number)
    in_turns = ((turn, number) for numbers in kinds.values() for turn, number in enumerate(numbers))
    return sorted(number for _, number in heapq.nsmallest(count, in_turns))


def _facts(result: Result, incident: IncidentLine) -> dict[str, Any]:
    """What is written above a close-up."""
    place = f"record {incident.offset}" + (f" of {wording.key(result, incident.source)}" if incident.source else "")
    verb = "Last heard" if incident.kind == "no_data" else "Fired"
    fired = f"{verb} {wording.when(incident)}, at {place}" if incident.time else f"{verb} at {place}"
    of_key = f"{wording.key(result, incident.key)}: " if incident.key else ""
    return {
        "summary": wording.clip(incident.summary),
        "facts": f"{of_key}{incident.kind}. {fired}. Lasted {wording.lasted(incident)}.",
        "sensors": [
            msgspec.structs.replace(blame, name=wording.clip(blame.name)) for blame in incident.sensors[:MOST_BLAMED]
        ],
    }


def _files(result: Result) -> str:
    first = "standard input" if result.files[0] == "-" else result.short_names[result.files[0]]
    return first if len(result.files) == 1 else counted(len(result.files), "file")


@cache
def _plotly() -> tuple[str, str]:
    """The script from plotly's Python package, packed, and its hash."""
    script = (files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return _packed(script), _hash(script)


def _packed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, compresslevel=6, mtime=0)).decode()


def _hash(script: bytes) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(script).digest()).decode()
