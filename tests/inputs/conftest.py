import pytest

from detector.decode import parser
from detector.decode.scan import tables
from tests.support.records import read


@pytest.fixture
def eager_scanner(monkeypatch):
    """The compiled scanner takes every batch, however small."""
    monkeypatch.setattr(parser, "FEWEST_BYTES", 0)
    monkeypatch.setattr(parser, "SMALL_FILE", 0)
    monkeypatch.setattr(tables, "FEWEST_VALUES", 1)


@pytest.fixture
def file(tmp_path, eager_scanner):
    """file(content, **settings) is what a file gives, after checking that both ways of decoding agree on it."""

    def reading(content, name="data.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = read(path, **settings)
        assert result == read(path, by_column=False, **settings)
        return result

    return reading
