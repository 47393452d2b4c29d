"""`independent` ranks the anomalies of five public tables first."""

import numpy as np
from sklearn.metrics import roc_auc_score

from detector import Detector


def test_the_mean_roc_auc_with_auto_projection_reaches_the_floor(data):
    areas = []
    for path in (data / "tables").glob("*.npz"):
        table = dict(np.load(path))
        for seed in range(5):
            order = np.random.default_rng(seed).permutation(len(table["y"]))
            score = Detector("independent", warmup=300, project="auto").update_many(table["X"][order]).score
            areas.append(roc_auc_score(table["y"][order][300:], score[300:]))
    assert len(areas) == 25
    assert np.mean(areas) >= 0.87
