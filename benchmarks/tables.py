"""ROC-AUC and speed on five public tables of records with no order (ADBench), in ../shared/data/tables.

Each is shuffled with the seeds 0 to 4. A record is scored before it is learned, and those after the first 300 count.
"""

from benchmarks.harness import SHARED, Figure, Report, finish, start  # isort: skip

import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from river import anomaly, preprocessing
from sklearn.metrics import roc_auc_score

from detector import Detector

TABLES = SHARED / "data" / "tables"
WARMUP = 300
WIDEST = "internet-ads"
"""Its full covariance is so slow that it gets the first seed only."""
FLOOR, GOAL = 0.87, 0.93


def detector(records: np.ndarray, **settings: object) -> np.ndarray:
    """A record that a longer warm-up leaves unscored ranks lowest."""
    return np.nan_to_num(Detector(warmup=WARMUP, **settings).update_many(records).score, nan=-10)


def half_space_trees(records: np.ndarray) -> np.ndarray:
    scaler, trees, scores = preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0), []
    for record in records.tolist():
        scaler.learn_one(x := dict(enumerate(record)))
        scores.append(trees.score_one(x := scaler.transform_one(x)))
        trees.learn_one(x)
    return np.array(scores)


def judge(method: Callable[[np.ndarray], np.ndarray], path: Path, seeds: int) -> tuple[float, Figure]:
    """The mean ROC-AUC, and records a second."""
    with np.load(path) as table:
        records, labels = table["X"], table["y"]
    areas, rates = [], []
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(len(labels))
        shuffled, before = records[order], time.process_time()
        scores = method(shuffled)
        rates.append(len(scores) / (time.process_time() - before))
        areas.append(roc_auc_score(labels[order][WARMUP:], scores[WARMUP:]))
    return float(np.mean(areas)), Figure(rates)


def main() -> None:
    seeds = 1 if start(__doc__) else 5
    if not (paths := sorted(TABLES.glob("*.npz"))):
        return print(f"Skipped: the public tables are not in {TABLES}")
    warnings.filterwarnings("ignore", "a warm-up of")
    detector(np.ones((1, 1)), profile="textbook")  # loads the kernel
    trees = [judge(half_space_trees, path, seeds) for path in paths]
    with Report("ROC-AUC") as accuracy, Report("Records a second, warm-up included") as speed:
        for profile, project in (
            ("independent", "auto"),
            ("independent", None),
            ("textbook", "auto"),
            ("textbook", None),
        ):
            name = f"{profile}, project {project}" if project else profile
            method = partial(detector, profile=profile, project=project)
            ours = [judge(method, path, seeds if project or path.stem != WIDEST else 1) for path in paths]
            for path, (area, rate), (their_area, their_rate) in zip(paths, ours, trees, strict=True):
                accuracy.compare(f"{name}: {path.stem}", Figure([area]), "HalfSpaceTrees", Figure([their_area]))
                speed.compare(f"{name}: {path.stem}", rate, "HalfSpaceTrees", their_rate)
            mean, their_mean = (Figure([np.mean([area for area, _ in found])]) for found in (ours, trees))
            judged = (profile, project) == ("independent", "auto")
            accuracy.compare(f"{name}: mean", mean, "HalfSpaceTrees", their_mean, 1 if judged else None)
            if judged:
                accuracy.note(f"{name}: mean", mean, FLOOR, GOAL, lower_is_better=False)


if __name__ == "__main__":
    main()
    finish()
