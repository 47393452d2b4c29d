"""Scoring a record and then learning it, for the price of one.

river asks for a score, and nearly always asks next to learn the same record. So the score comes from learning it
ahead of time, and that is undone if anything else is asked.
"""

from typing import Any

from detector.api.session import Session, error_for
from detector.api.values import read_record
from detector.model.stages.work import CAP

PASSED_OVER = {"no_values": 0.0, "out_of_range": CAP}
"""The scores of records that the engine refuses, but that should not end a stream."""


class Lookahead(Session):
    """For one key, and records without times. A score is NaN while warming."""

    _ahead: dict[Any, Any] | None = None
    """A copy of the record that was learned ahead."""
    _score = 0.0

    def score(self, record: Any) -> float:
        if self._is_ahead(record):
            return self._score
        names, values = read_record(record)
        score = self._single.learn_ahead(names, values, self.offset) if names and type(record) is dict else None
        if score is None:
            return self._judge(record, learn=False)
        self._ahead, self._score = record.copy(), score
        return score

    def learn(self, record: Any) -> None:
        if self._is_ahead(record):
            self._single.confirm(self.offset)
            self._ahead, self.offset = None, self.offset + 1
        else:
            self._judge(record, learn=True)

    def entries(self) -> dict[str, bytes]:
        self._is_ahead(None)
        return super().entries()

    def _is_ahead(self, record: Any) -> bool:
        """Whether this record was learned ahead. If another was, that is undone."""
        if self._ahead is not None and not (type(record) is dict and record == self._ahead):
            self._single.undo()
            self._ahead = None
        return self._ahead is not None

    def _judge(self, record: Any, learn: bool) -> float:
        verdicts = self.one(*read_record(record), learn=learn)
        for refusal in verdicts.refusals:
            if refusal.cause not in PASSED_OVER:
                raise error_for(refusal)
            return PASSED_OVER[refusal.cause]
        return verdicts.score.item()
