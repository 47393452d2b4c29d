"""The detector as a river estimator."""

from typing import Any, Literal

from river import base

from detector.api.session import Session, error_for
from detector.api.settings import settings_from
from detector.api.values import read_record
from detector.model.settings import ModelSettings, Profile
from detector.model.stages.work import CAP

__all__ = ["Mahalanobis"]

_USUAL = ModelSettings()
_PASSED_OVER = {"no_values": 0.0, "out_of_range": CAP}
"""The scores of records that the engine refuses, but that should not end a stream."""


class Mahalanobis(base.AnomalyDetector):
    """Scores a record by its Mahalanobis distance from the earlier ones, so it sees a broken relation between features.

    The score is in standard deviations of a normal law: about one healthy record in a thousand passes 3.09. It is 0
    while warming up, and never less. Features need no scaling, and may appear, disappear or be None.

    Parameters
    ----------
    profile
        `sensors` for time series, `independent` for records with no order, or `textbook` for the plain method.
    warmup
        Records learned before the first score; by default 400, or 10 a dimension if more.
    alpha
        The share of healthy records that count as alarms, which `sensors` does not learn from.
    project
        Random-project records to this many dimensions, or `"auto"`.
    seed
        Of the projection.
    lower_tail
        In `independent`, also score records that are too close to the mean.

    Examples
    --------
    >>> import random
    >>> from river import anomaly
    >>> model = anomaly.ThresholdFilter(Mahalanobis(profile="independent", warmup=50), threshold=4)
    >>> rng = random.Random(0)
    >>> for _ in range(200):
    ...     flow = rng.gauss(32, 1)
    ...     model.learn_one({"flow": flow, "current": flow / 25 + rng.gauss(0, 0.01)})
    >>> model.classify(model.score_one({"flow": 33, "current": 1.32}))
    False
    >>> model.classify(model.score_one({"flow": 33, "current": 1.24}))
    True
    """

    def __init__(
        self,
        profile: Profile = _USUAL.profile,
        warmup: int | None = _USUAL.warmup,
        alpha: float = _USUAL.alpha,
        project: int | Literal["auto"] | None = _USUAL.project,
        seed: int = _USUAL.seed,
        lower_tail: bool = _USUAL.lower_tail,
    ) -> None:
        self.profile, self.warmup, self.alpha = profile, warmup, alpha
        self.project, self.seed, self.lower_tail = project, seed, lower_tail
        self._session = Session(settings_from(_USUAL, self._get_params()))

    def learn_one(self, x: dict[Any, Any]) -> None:
        self._judge(x, learn=True)

    def score_one(self, x: dict[Any, Any]) -> float:
        score = self._judge(x, learn=False)
        return score if score > 0 else 0.0

    def _judge(self, x: dict[Any, Any], learn: bool) -> float:
        verdicts = self._session.one(*read_record(x), learn=learn)
        for refusal in verdicts.refusals:
            if refusal.cause not in _PASSED_OVER:
                raise error_for(refusal)
            return _PASSED_OVER[refusal.cause]
        return verdicts.score.item()
