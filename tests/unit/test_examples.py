"""The examples in docstrings and in the manual give what they say."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def with_examples(pattern):
    return [str(path.relative_to(ROOT)) for path in sorted(ROOT.glob(pattern)) if ">>> " in path.read_text()]


@pytest.mark.parametrize("path", with_examples("detector/**/*.py"))
def test_docstrings(path):
    module = importlib.import_module(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


@pytest.mark.parametrize("path", with_examples("docs/*.md") + with_examples("*.md"))
def test_pages(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = re.sub(r"(?m)^```.*", "", (ROOT / path).read_text())
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, path, path, 0))
    assert attempted and not failed
