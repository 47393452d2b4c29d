"""The detector as a river estimator."""

from typing import Any, Literal

from river import base

from detector.api.lookahead import Lookahead
from detector.api.settings import settings_from
from detector.model.settings import ModelSettings, Profile

__all__ = ["Mahalanobis"]

_USUAL = ModelSettings()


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
        self._session = Lookahead(settings_from(_USUAL, self._get_params()))

    def learn_one(self, x: dict[Any, Any]) -> None:
        self._session.learn(x)

    def score_one(self, x: dict[Any, Any]) -> float:
        score = self._session.score(x)
        return score if score > 0 else 0.0
