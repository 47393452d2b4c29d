"""What the benchmarks of the engine share: healthy records, and the rate at which a model takes them."""

from benchmarks.harness import cpu_seconds  # isort: skip

import numpy as np

from detector import Detector

FACTORS = 4


def healthy(count: int, width: int) -> np.ndarray:
    """Gaussian sensors that share a few factors."""
    rng = np.random.default_rng(width)
    return 50 + rng.normal(size=(count, FACTORS)) @ rng.normal(size=(FACTORS, width)) + rng.normal(size=(count, width))


def rate(records: np.ndarray, warmup: int, **settings: object) -> float:
    """Records a second through `update_many`, after the warm-up."""
    model = Detector(warmup=warmup, **settings)
    model.update_many(records[:warmup])
    return (len(records) - warmup) / cpu_seconds(lambda: model.update_many(records[warmup:]))
