"""A `Detector`'s saved form on disk: a file, or the folder that `detector run --state` keeps."""

import os
from collections.abc import Mapping
from pathlib import Path

from detector.errors import StateError
from detector.state import format, models


def write(path: str | os.PathLike[str], entries: Mapping[str, bytes]) -> None:
    """In a folder, only the models are replaced: it still knows which files it has read."""
    if not (os.path.isdir(path) or os.fspath(path).endswith(os.sep)):
        return format.write_file(Path(path), entries)
    from detector.state.directory import StateDirectory  # which imports every decoder

    directory = StateDirectory(Path(path))
    with directory.lock():
        old, ledger = directory.load()
        directory.save(models.without_models(old) | dict(entries), ledger)


def read(path: str | os.PathLike[str]) -> dict[str, bytes]:
    if os.path.isdir(path):
        from detector.state.directory import StateDirectory

        entries = StateDirectory(Path(path)).load()[0]
    else:
        entries = format.read_file(Path(path))
    if models.ENGINE not in entries:
        raise StateError(f"{path} holds no saved models")
    return entries
