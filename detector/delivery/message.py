"""Some events as one short message for a person."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from detector.delivery.receiver import SEVERITY
from detector.model.results import Event
from detector.text import counted, printable, shortened

IN_FULL = 5
"""The most incidents that a message describes, and the most names in a list."""
LONGEST_NAME, LONGEST_SENTENCE = 100, 400
MARKUP = re.compile(r"@(?=\S)|<(?=[!#]|users/|at>)|(?<=\])(?=[(\[])|(?<=:)(?=//)|(?<=www)(?=\.)", re.IGNORECASE)
"""The ends of these are where a chat service starts to read a mention or a link, even in plain text."""
ZERO_WIDTH_SPACE = "\u200b"


class Message(NamedTuple):
    title: str
    body: str
    level: Literal["failure", "warning", "success"]


class News(NamedTuple):
    """What a person has yet to hear of one incident."""

    fault: Event
    """The latest event that says what is wrong."""
    is_new: bool
    """They have not been told of that event."""
    end: Event | None


def compose(news: Sequence[News]) -> Message:
    """Open incidents come before those that are over, and critical ones before warnings."""
    news = sorted(news, key=lambda each: (not each.is_new, each.end is not None, each.fault.kind not in SEVERITY))
    first = news[0]
    level = "success" if not first.is_new else "failure" if first.fault.kind in SEVERITY else "warning"
    if len(news) == 1:
        return Message(_headline(first), "\n".join(_details(first)), level)  # type: ignore[arg-type]
    parts = ["\n".join([_headline(each), *_details(each)]) for each in news[:IN_FULL]]
    if len(news) > IN_FULL:
        parts = [_overview(news), *parts, f"And {len(news) - IN_FULL:,} more. `detector status` lists the open ones."]
    return Message(_title(news), "\n\n".join(parts), level)  # type: ignore[arg-type]


def _title(news: Sequence[News]) -> str:
    keys = {each.fault.key for each in news}
    where = _name(keys.pop() or "the detector") if len(keys) == 1 else counted(len(keys), "machine")
    new = sum(each.is_new for each in news)
    if not new:
        return f"Resolved: {counted(len(news), 'incident')} on {where}"
    return f"{counted(new, 'incident')}{f', {len(news) - new:,} resolved,' * (new < len(news))} on {where}"


def _headline(news: News) -> str:
    event = news.fault
    state = "Resolved: " if not news.is_new else "Worse: " if event.status == "escalated" else ""
    machine = f"{_name(event.key)}: " if event.key else "detector: "
    sensor = f" in {_name(event.sensors[0].name)}" if event.sensors else ""
    return f"{state}{machine}{event.kind.replace('_', ' ')}{sensor}{' (already over)' * bool(news.is_new and news.end)}"


def _details(news: News) -> list[str]:
    """The first line names the machine too, since some services show no title."""
    fault, end = news.fault, news.end
    told = [event for event in (fault if news.is_new else None, end) if event]
    lines = [_plain(event.summary, LONGEST_SENTENCE) for event in told]
    if fault.key:
        lines[0] = f"{_name(fault.key)}: {lines[0]}"
    lines += [f"Note: {_plain(event.note, LONGEST_SENTENCE)}" for event in told if event.note]
    if since := fault.since or fault.time:
        lines.append(f"From {since} to {end.time}" if end and end.time else f"Since {since}")
    return [*lines, f"Incident {fault.id}"]


def _overview(news: Sequence[News]) -> str:
    faults = [each.fault for each in news]
    counts = {
        "Kinds": _commonest(event.kind.replace("_", " ") for event in faults),
        "Sensors": _commonest(event.sensors[0].name for event in faults if event.sensors),
        "Machines": _commonest(event.key for event in faults if event.key),
    }
    return "\n".join(f"{heading}: {names}" for heading, names in counts.items() if names)


def _commonest(names: Iterable[str]) -> str:
    counts = Counter(names)
    shown = [_name(name) + f" ({count:,})" * (count > 1) for name, count in counts.most_common(IN_FULL)]
    return ", ".join(shown) + f" and {len(counts) - IN_FULL:,} more" * (len(counts) > IN_FULL)


def _name(text: str) -> str:
    return _plain(text, LONGEST_NAME)


def _plain(text: str, width: int) -> str:
    """Users' text on one line, with nothing that would ping a channel or become a link. A cut keeps both ends."""
    return MARKUP.sub(lambda match: match[0] + ZERO_WIDTH_SPACE, shortened(printable(text), width))
