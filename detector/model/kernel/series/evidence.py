"""The evidence for a page: a cumulative sum of log likelihood ratios (Page's test)."""

from detector.model.jit import compiled, inlined
from detector.model.kernel.layout import Model
from detector.model.kernel.series import tuning
from detector.model.kernel.series.fitting import LEVEL, SHIFT
from detector.model.kernel.work import Work


@compiled
def _is_broad(work: Work, model: Model) -> bool:
    """Several sensors are far off, so it is not one wild value; most are not, so it is not a corrupt record."""
    far = 0
    for j in range(model.dims):
        far += abs(work.delta[j]) > tuning.BROAD * model.sd[j]
    return tuning.SEVERAL <= far <= model.dims / 2


@inlined
def add(work: Work, model: Model) -> None:
    stricter = max(0.0, work.threshold - tuning.SLACK_UP_TO)
    slack, severe_from = tuning.SLACK + stricter, tuning.SEVERE_FROM + stricter
    level, shift = max(work.seen[LEVEL].score, 0.0), work.seen[SHIFT].score
    score = max(level, min(shift, slack) if work.fading else shift)
    gain = max(score**2 - slack**2, tuning.SEVERE * (level**2 - severe_from**2)) / 2
    most = tuning.PAGE * min(work.needed, 1.0) / 2
    if gain > most:
        gain = min(gain, 2 * most if _is_broad(work, model) else most)
    if model.evidence == 0:
        model.since = work.now
    model.evidence = min(tuning.STORED * tuning.PAGE * work.needed, max(0.0, model.evidence + gain))
    work.gaining = gain > 0


@inlined
def is_enough(work: Work, model: Model) -> bool:
    """Only a row that adds to the evidence may page, since it is the one that is blamed."""
    lasts = abs(work.now - model.since) >= work.min_duration
    return model.evidence >= tuning.PAGE * work.needed and work.gaining != 0 and lasts
