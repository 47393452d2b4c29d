"""Other ways to score a record and then learn it. Each learns `history`, and gives its records a second on `records`.

Every library has its default settings and its fastest interface, and its input is made ready off the clock.
"""

from benchmarks.harness import cpu_seconds  # isort: skip

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import rcf3
from pysad.models import LODA
from river import anomaly, base
from scipy import special

BLOCK = 4096


def _rate(step: Callable[[Any], Any], history: Sequence[Any], records: Sequence[Any]) -> float:
    for record in history:
        step(record)
    return len(records) / cpu_seconds(lambda: [step(record) for record in records])


def in_river(model: base.AnomalyDetector, history: np.ndarray, records: np.ndarray) -> float:
    def step(x: dict[str, float]) -> None:
        model.score_one(x)
        model.learn_one(x)

    return _rate(step, as_dicts(history), as_dicts(records))


def as_dicts(records: np.ndarray) -> list[dict[str, float]]:
    names = [f"sensor{j}" for j in range(records.shape[1])]
    return [dict(zip(names, record, strict=True)) for record in records.tolist()]


def half_space_trees(history: np.ndarray, records: np.ndarray) -> float:
    """It needs features between 0 and 1, and is not charged for the scaling."""
    low, span = history.min(0), np.ptp(history, axis=0)
    return in_river(anomaly.HalfSpaceTrees(seed=0), (history - low) / span, (records - low) / span)


def loda(history: np.ndarray, records: np.ndarray) -> float:
    return _rate(LODA(random_state=0).fit_score_partial, history, records)


def random_cut_forest(history: np.ndarray, records: np.ndarray) -> float:
    return _rate(rcf3.Forest(history.shape[1], seed=0).update_and_score, history.tolist(), records.tolist())


def online_isolation_forest(history: np.ndarray, records: np.ndarray) -> float:
    return _rate(rcf3.OnlineIForest(history.shape[1], seed=0).update_and_score, history.tolist(), records.tolist())


def sherman_morrison(history: np.ndarray, records: np.ndarray) -> float:
    """The distance alone, with the inverse scatter kept current by a rank-one update in numpy."""
    n, mean = len(history), history.mean(0)
    inverse = np.linalg.inv(np.cov(history.T) * (n - 1))

    def step(record: np.ndarray) -> float:
        nonlocal n, mean, inverse
        delta = record - mean
        pull = inverse @ delta
        squared = delta @ pull
        n += 1
        mean += delta / n
        inverse -= np.outer(pull / (n / (n - 1) + squared), pull)
        return (n - 2) * squared

    return _rate(step, [], records)


def blas_blocks(history: np.ndarray, records: np.ndarray) -> float:
    """The same arithmetic in matrix products, against a model that is not kept current: a ceiling, not a detector."""
    whitening = np.linalg.cholesky(np.linalg.inv(np.cov(history.T)))
    deviations = records - history.mean(0)

    def step(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        white = block @ whitening
        return special.ndtri(special.chdtrc(len(whitening), np.einsum("ij,ij->i", white, white))), block.T @ block

    blocks = [deviations[start : start + BLOCK] for start in range(0, len(records), BLOCK)]
    return _rate(step, [], blocks) * len(records) / len(blocks)
