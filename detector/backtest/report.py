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
from detector.backtest.closeup import CloseUps, Subject
from detector.backtest.result import LONGEST_NAME, Backtest, FaultLine, IncidentLine, Result
from detector.backtest.timeline import timeline
from detector.text import counted, told_apart

MOST_BYTES = 9_500_000
"""Small enough to mail. A report that comes out larger is drawn again with half the detail."""
MOST_INCIDENTS = MOST_FAULTS = MOST_MACHINES = 500
CLOSE_UP_POINTS, SERIES_POINTS = 60_000, 600
"""Points in a series, for all close-ups together and for one."""
MOST_BLAMED = 5
SCRIPTS = ("charts.js", "timeline.js", "closeup.js", "start.js")

PAGE = files("detector.backtest") / "page"


def render(backtest: Backtest, title: str | None = None) -> str:
    """The page. By default the title names the files."""
    detail, title = 1.0, title or _files(backtest.result)
    while len((page := _render(backtest, title, detail)).encode()) > MOST_BYTES:
        detail /= 2
    return page


def _render(backtest: Backtest, title: str, detail: float) -> str:
    result, faults = backtest.result, backtest.result.known_faults
    featured = _most_severe(backtest, int(detail * MOST_INCIDENTS))
    listed = sorted(range(len(faults)), key=lambda number: number not in backtest.misses)[: int(detail * MOST_FAULTS)]
    missed = [number for number in listed if number in backtest.misses]
    data = {
        "timed": backtest.history.timed,
        "threshold": result.threshold,
        "timeline": timeline(backtest, featured, missed, detail),
        "subjects": _subjects(backtest, featured, missed, detail),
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
        faults={number + 1: faults[number] for number in listed},
        missed={number + 1: faults[number] for number in missed},
        machines=wording.machines(result, int(detail * MOST_MACHINES)),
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


def _subjects(backtest: Backtest, featured: list[int], missed: list[int], detail: float) -> dict[str, dict[str, Any]]:
    """The words and the charts of each close-up, by its name in the page's address."""
    result, known = backtest.result, backtest.truth.known if backtest.truth else []
    faults = result.known_faults
    subjects = [Subject.of(backtest.run.incidents[number]) for number in featured]
    words = {f"incident-{number + 1}": _facts(result, result.incidents[number]) for number in featured}
    for number in missed:
        fault, miss = known[number].fault, backtest.misses[number]
        subjects.append(Subject("fault", miss.key, miss.places, (fault.start, fault.end), fault.sensors))
        words[f"fault-{number + 1}"] = _miss(result, faults[number], backtest.history.key_names[miss.key])
        words[f"fault-{number + 1}"]["open"] = (
            miss.incident + 1 if miss.incident is not None and miss.incident in featured else None
        )
    points = min(SERIES_POINTS, int(detail * CLOSE_UP_POINTS) // max(len(subjects), 1))
    drawn = CloseUps(backtest, subjects, points)
    return {name: said | charts for (name, said), charts in zip(words.items(), drawn, strict=True)}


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
    blamed = incident.sensors[:MOST_BLAMED]
    shown = told_apart((blame.name for blame in blamed), LONGEST_NAME)
    return {
        "summary": wording.sentence(incident.summary),
        "facts": f"{of_key}{incident.kind}. {fired}. Lasted {wording.lasted(incident)}.",
        "sensors": [msgspec.structs.replace(blame, name=shown[blame.name]) for blame in blamed],
    }


def _miss(result: Result, fault: FaultLine, key: str) -> dict[str, Any]:
    """What is written above the close-up of a missed fault."""
    of_key = f"{wording.key(result, key)}: " if key else ""
    span = f"{wording.moment(fault.start)} to {wording.moment(fault.end)}"
    unnamed = (
        "" if fault.sensors or fault.reason in ("no_records", "outside") else " Drawn: the sensors that strayed most."
    )
    return {
        "summary": f"Missed: {wording.fault_name(fault) or 'a known fault'}",
        "why": f"{wording.why_missed(result, fault)}.",
        "facts": f"{of_key}{span}.{unnamed}",
        "sensors": [],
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
