"""The evidence for a page: a cumulative sum of log likelihood ratios (Page's test)."""

from detector.model.jit import compiled, inlined
from detector.model.kernel.layout import Model
from detector.model.kernel.series import tuning
from detector.model.kernel.series.tables import LEVEL, SHIFT
from detector.model.kernel.work import Work


@compiled
def _most(work: Work, model: Model) -> float:
    """The share of a page that this record may give.

    It may page at once if several sensors are far off, so it is not one wild value, and most are not, so it is not
    a corrupt record.
    """
    far = 0
    for j in range(model.dims):
        far += abs(work.delta[j]) > tuning.BROAD * model.sd[j]
    if far <= 1:
        return tuning.MOST_ALONE[int(model.views[LEVEL].tail < tuning.HEAVY)]
    return 1.0 if tuning.SEVERAL <= far <= model.dims / 2 else tuning.MOST


@inlined
def add(work: Work, model: Model) -> None:
    stricter = max(0.0, work.threshold - tuning.SLACK_UP_TO)
    slack, severe_from = tuning.SLACK + stricter, tuning.SEVERE_FROM + stricter
    level, shift = max(work.seen[LEVEL].score, 0.0), work.seen[SHIFT].score
    score = max(level, min(shift, slack) if work.fading else shift)
    gain = max(score**2 - slack**2, tuning.SEVERE * (level**2 - severe_from**2)) / 2
    page = tuning.PAGE * min(work.needed, 1.0)
    if gain > page * tuning.MOST_ALONE[1]:
        gain = min(gain, page * _most(work, model))
    if model.evidence == 0:
        model.since = work.now
    model.evidence = min(tuning.STORED * tuning.PAGE * work.needed, max(0.0, model.evidence + gain))
    work.gaining = gain > 0


@inlined
def is_enough(work: Work, model: Model) -> bool:
    """Only a row that adds to the evidence may page, since it is the one that is blamed."""
    lasts = abs(work.now - model.since) >= work.min_duration
    return model.evidence >= tuning.PAGE * work.needed and work.gaining != 0 and lasts
