"""The status page. It has no script, and every word in it passes through `escape`."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files

from detector.monitor import wording
from detector.monitor.report import Report

REFRESH_SECONDS = 15
STYLE = files("detector.monitor").joinpath("page.css").read_text("utf-8")

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="refresh" content="{refresh}">
<link rel="icon" href="data:,">
<title>detector: {headline}</title>
<style>{style}</style>
<header>
<h1>detector <span class="badge {tone}">{condition}</span></h1>
<form><input name="key" value="{pattern}" placeholder="Key or glob, such as pump-*" aria-label="Key or glob">
<button>Filter</button></form>
</header>
<ul class="facts">{facts}</ul>
<main>{tables}<p class="note">{note}</p></main>
<footer>This instance's keys only. Read-only: steer with <code>detector accept</code>, <code>hold</code>,
<code>resume</code> and <code>reset</code>. <a href="status">JSON</a> <a href="metrics">Metrics</a></footer>
</html>
"""


def render(report: Report, pattern: str) -> str:
    facts, condition = wording.facts(report), wording.condition(report)
    tables = [
        _table(wording.incidents(report), ["incident"] * len(report.incidents)),
        _table(wording.keys(report), [key.state for key in report.keys]),
        _table(wording.lag(report), []),
    ]
    return PAGE.format(
        refresh=REFRESH_SECONDS,
        style=STYLE,
        headline=escape(facts[0]),
        condition=condition,
        tone=condition.lower(),
        pattern=escape(pattern),
        facts="".join(f"<li>{escape(fact)}</li>" for fact in facts),
        tables="".join(tables),
        note=_note(report, pattern),
    )


def _table(table: wording.Table, states: Sequence[str]) -> str:
    """Each row's second cell is a badge in the colour of its state, if `states` are given."""
    if not table.rows:
        return ""
    classes = ["number" if column in wording.NUMERIC else column.split()[0].lower() for column in table.columns]
    lines = [_row("th", classes, table.columns)]
    for number, row in enumerate(table.rows):
        cells = [escape(text) for text in row]
        if states:
            cells[1] = f'<span class="badge {escape(states[number])}">{cells[1]}</span>'
        lines.append(_row("td", classes, cells))
    return f"<h2>{table.title}</h2><section><table>{''.join(lines)}</table></section>"


def _row(tag: str, classes: Sequence[str], cells: Sequence[str]) -> str:
    parts = [f'<{tag} class="{name}">{cell}</{tag}>' for name, cell in zip(classes, cells, strict=True)]
    return f"<tr>{''.join(parts)}</tr>\n"


def _note(report: Report, pattern: str) -> str:
    if report.truncated:
        return f"Only the first {len(report.keys):,} keys are listed. Filter to see others."
    if report.keys:
        return ""
    return "No key matches." if pattern else "No key has a model yet."
