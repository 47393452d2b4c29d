"""The commands and links that the manual shows are ones that the product has."""

import re
import shlex
from pathlib import Path

import click
import pytest

from detector.cli import COMMANDS, main

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
NAMES = "|".join(COMMANDS)
COMMAND_LINE = re.compile(rf"(?:^|[|`#$]) *(?:[A-Z_]+=\S+ +)*detector +({NAMES})\b([^`\n]*)", re.MULTILINE)


def by_name(path):
    return str(path.relative_to(ROOT))


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", [*PAGES, *sorted(ROOT.glob("configs/*.yaml"))], ids=by_name)
def test_every_flag_in_an_example_exists(path):
    for name, rest in COMMAND_LINE.findall(path.read_text().replace("\\\n", " ")):
        context = click.Context(command := main.get_command(click.Context(main), name))
        flags = {flag for parameter in command.get_params(context) for flag in parameter.opts}
        words = shlex.split(rest.partition(" | ")[0], comments=True)
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags, f"detector {name}{rest}"


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_every_link_and_make_target_exists(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!\w+://)([^)#]+)[^)]*\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    sections = re.findall(r"\]\((?!\w+://)([^)#]*)#([^)]+)\)", text)
    assert [(link, name) for link, name in sections if name not in anchors(page.parent / link if link else page)] == []
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make ([\w-]+)", text, re.MULTILINE)) <= set(targets)
