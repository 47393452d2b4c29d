"""What a row adds to the evidence for a page, which is a CUSUM (Page's test). A page takes 1."""

from detector.model.runtime.jit import compiled, inlined
from detector.model.runtime.records import Vector
from detector.model.stages.work import Work

# For records with no order in time, the evidence is the sum of scores above the threshold.
SCORES, MOST_SCORE = 9.0, 4.0  # the sum that pages, and what one record can add, so that it takes three

# For the views it is a sum of log likelihood ratios.
RATIOS = 40.0  # the sum that pages
SLACK = 2.1  # a score below this takes evidence away
SEVERE_FROM, SEVERE = 4.5, 8.0  # a level score above that counts this many times, so a short severe fault pages
ALONE = (0.25, 0.125)  # the most from a record with one sensor far off: in light-tailed data, and in heavy
FAR = 4.0  # standard deviations at which a sensor is far off
LINGER = (1.25, 2.8)  # with a page's evidence stored, `alarm` lasts down to this score: light-tailed, and heavy


@inlined
def of_score(work: Work) -> float:
    return min(work.score - work.threshold, MOST_SCORE) / SCORES


@compiled
def _most(work: Work, sd: Vector, heavy: bool) -> float:
    """One record may page if several sensors are far off, so it is no wild value, and most are not, so it is whole."""
    far = 0
    for j in range(work.dims):
        far += abs(work.delta[j]) > FAR * sd[j]
    return ALONE[int(heavy)] if far <= 1 else 1.0 if 3 <= far <= work.dims / 2 else 0.5


@inlined
def of_views(work: Work, sd: Vector, heavy: bool) -> float:
    slack, severe_from = SLACK + work.stricter, SEVERE_FROM + work.stricter
    level, shift = max(work.seen[0].score, 0.0), work.seen[1].score
    score = max(level, min(shift, slack) if work.fading else shift)
    gain = max(score**2 - slack**2, SEVERE * (level**2 - severe_from**2)) / (2 * RATIOS)
    page = min(work.needed, 1.0)
    return min(gain, page * _most(work, sd, heavy)) if gain > page * ALONE[1] else gain
