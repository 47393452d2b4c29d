"""Files as the history of a fit."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from detector.config import Config
from detector.decode.decoder import Decoder
from detector.fit.exclusion import Exclusion
from detector.model.actions import Silence
from detector.records import Decoded, Messages, Output
from detector.sources.continuity import Continuity
from detector.sources.file_feed import FileFeed, is_file
from detector.sources.resuming import Bookmark, InputMarks
from detector.state.directory import FolderLedger
from detector.stream import End, Step


class ExcludingDecoder(Decoder):
    """Marks the excluded rows as off."""

    def __init__(self, config: Config, exclusion: Exclusion | None) -> None:
        model = config.model
        super().__init__(config.inputs, model.max_sensors, model.max_keys, model.evict_after, model=model)
        self._exclusion = exclusion
        self.excluded: NDArray[np.bool_] | None = None
        """Of the latest batch."""

    def decode(self, messages: Messages) -> Decoded:
        return self._exclude(super().decode(messages))

    def finish(self) -> Decoded:
        return self._exclude(super().finish())

    def _exclude(self, decoded: Decoded) -> Decoded:
        if self._exclusion:
            rows = decoded.rows
            self.excluded = self._exclusion.covers(rows)
            rows.off = self.excluded if rows.off is None else rows.off | self.excluded
        return decoded


class FitFeed(FileFeed):
    """Starts afresh, and notes in `ledger` what it read, so that a later `run` learns no record twice.

    It must also be the first sink.
    """

    def __init__(self, paths: Sequence[str], config: Config, exclusion: Exclusion | None) -> None:
        super().__init__(paths, config)
        self.stream.decoder = self.decoder = ExcludingDecoder(config, exclusion)
        self.ledger = FolderLedger()
        self._continuity: Continuity | None = Continuity(self.ledger, config.inputs, self.stream.engine, "")
        self._bookmark: Bookmark | None = None

    def write(self, output: Output) -> None:
        if self._continuity and output.rows:
            self._continuity.check(output.rows)
            self._continuity = None
        if self._bookmark and output.messages is not None:
            self._bookmark.advance(output, output.messages)

    def _all_steps(self) -> Iterator[Step]:
        marks = InputMarks(self.ledger, self.config)
        for number, path in enumerate(self.paths, 1):
            self._bookmark = None
            if not is_file(path):  # the wall clock has no say in history, however slowly a pipe delivers it
                yield from (step for step in self._read(path) if not isinstance(step, Silence))
            elif not (seen := marks.look_at(path, is_last=False)).is_done:
                self._bookmark = marks.begin(seen)
                mark = self._bookmark.mark
                yield from self._read(path, mark.records, seen.size, mark.parts)
                mark.finished = True
            if self.config.inputs.key_by_file or number == len(self.paths):
                yield End(self._source(path))
