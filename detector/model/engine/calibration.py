"""The first covariances and bars of the charts, from a context's residuals on rows that it did not fit."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from detector.model.engine.blocks import packed
from detector.model.engine.regression import Fit, ewma
from detector.model.rows import Floats
from detector.model.stages import charts
from detector.model.stages.work import NOTABLE

BAR, PEERS_BAR, MANY = 3.3, 4.0, 0.6
"""The standard deviations at which a lone sensor pages, and what is added for each factor of e in their number."""
STRICTNESS = (2.5, 1.0, 1.05, 0.9, 1.1, 1.15, 1.1)
"""Each chart's multiple of that. The quickest has the heaviest tail, and the slowest the fewest chances to err."""
QUANTILE = 0.999
"""No bar is below this quantile of its chart in the history."""
LEAST, COARSE = 0.005, 0.1
"""The variance of a lasting miss that is no news, in bands, and how much more where the least band is most of one."""

loading_of: Callable[..., Floats] = charts.loading_of  # type: ignore[assignment]
"""The kernel's formula also takes arrays."""


def find_dirt(residuals: Floats) -> NDArray[np.bool_]:
    """The stretches of a history that look faulty."""
    bound = charts.CLIPS[charts.QUICK]
    quick = np.abs(ewma(np.clip(np.nan_to_num(residuals), -bound, bound), 2 / 9))
    far = (quick > 5 * np.maximum(1.48 * np.median(quick, axis=0), 0.5)).any(1)
    return np.convolve(far, np.ones(9), "same") > 0


def calibrate(found: Fit, charted: NDArray[np.bool_], joint: bool) -> dict[str, NDArray | float]:
    """The fields of `Charts`."""
    stride, z = found.design.stride, np.where(charted, np.nan_to_num(found.residuals), 0.0)
    dirt = find_dirt(z)
    z = z[~dirt] if dirt.mean() < 0.5 else z
    gains = 2 / (np.array(charts.SPANS) * [1, 1, stride**0.5, stride, stride] + 1)
    means = [
        ewma(np.clip(z, -bound, bound), min(1.0, gain * stride))
        for gain, bound in zip(gains, charts.CLIPS, strict=True)
    ]
    noise = np.minimum(z**2, charts.CLIPS[charts.QUICK] ** 2).mean(0)
    typical, least_band = np.asarray(found.fields["band_moment"])[:, 0] / len(z), found.fields["least_band"]
    least = LEAST + COARSE * (least_band / (typical + least_band + 1e-300)) ** 2
    bar = (BAR if joint else PEERS_BAR) + MANY * np.log(charted.sum())

    covariances, bars = [], []
    for number, chart in enumerate(means[:-1] + [quick - slow for quick, slow in pairwise(means[1:])]):
        cut = np.clip(chart, -NOTABLE * chart.std(0), NOTABLE * chart.std(0))
        covariance = cut.T @ cut / len(z) if joint else np.diag((cut**2).mean(0))
        loading = loading_of(number, np.diag(covariance), gains, np.maximum(noise, 1.0), least)
        precision = np.linalg.inv(covariance + np.diag(loading))
        seen = np.quantile(np.abs(chart @ precision) / np.sqrt(np.diag(precision)), QUANTILE, axis=0)
        covariances.append(covariance)
        bars.append(STRICTNESS[number] * np.maximum(bar, seen))
    fields = {"size": z.shape[1], "joint": joint, "stride": stride, "weight": len(z), "due": 0, "gains": gains}
    fields |= {"charted": charted, "noise": noise, "least": least, "bars": np.array(bars)}
    return {f"charts.{name}": value for name, value in (fields | {"covariance": packed(np.array(covariances))}).items()}
