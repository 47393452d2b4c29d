"""From the learned moments to what scoring needs: loaded factors, baseline gains, and each view's law."""

from math import exp, log, sqrt

from detector.model.jit import compiled
from detector.model.kernel.layout import Model, View
from detector.model.kernel.series import loads, tuning
from detector.model.kernel.series.tables import LEVEL, covariance_of, inverse_of, precision_of
from detector.model.kernel.triangle import UNUSED, factor, row_start, weighted_squares
from detector.model.kernel.work import Work


@compiled
def _fit_law(model: Model, view: View, mean: float, dof: float, records: float) -> None:
    """distance² · to_f is scale · F(dof, tail). The cube root of F(a, b) has relative variance near 2/9a + 2/9b."""
    free = max(records - mean, records / 4)
    view.dof, view.to_f, view.tail, view.scale = dof, free / (records * mean), max(free, tuning.LEAST_TAIL), 1.0
    if model.law_weight > tuning.LAW_AFTER:
        a = 2 / (9 * dof)
        gaussian = a * (1 + 0.7 * a) * (1 + tuning.DOUBT / sqrt(model.law_weight * records / model.weight))
        excess = max(log(1 + view.root_variance / view.root_mean**2) - gaussian, 1e-9)
        view.tail = max(min(free, 2 / (9 * excess)), tuning.LEAST_TAIL)
        least = 1.0 if view.tail < tuning.HEAVY else tuning.LEAST_SCALE
        view.scale = max(least, view.root_mean**3 * exp(3 * a - 4 / (3 * view.tail)))


@compiled
def refresh(work: Work, model: Model) -> None:
    dims = model.dims
    even = tuning.EVEN * loads.find_doubts(work, model)
    for view in range(2):
        records = model.weight * (1.0 if view == LEVEL else tuning.SMOOTHING)  # as good as independent
        for j in range(dims):
            work.loads[j] = loads.load(model, view, j, records, work.spare[j])
            if view == LEVEL:
                used, variance = work.loads[j] != UNUSED, model.variance[j]
                model.sd[j] = sqrt(model.scatter[row_start(j) + j] + work.loads[j]) if used else 1.0
                wanders = max(0.0, 1 - tuning.STEADY * model.jitter[j] / variance) if variance > 0 else 0.0
                model.gain[j] = tuning.FOLLOW * wanders
        inverse, precision = inverse_of(model, view), precision_of(model, view)
        rank = factor(covariance_of(model, view), dims, work.loads, inverse, precision, work.small_slack)
        weighted_squares(inverse, precision, dims, work.diagonal)
        mean = float(rank)
        for j in range(dims):
            mean -= work.loads[j] * work.diagonal[j]  # the trace of P Σ, which is a healthy distance²
        dof = mean + even * (rank - mean) * mean / max(rank, 1)  # the loads shrink dimensions, or remove them
        _fit_law(model, model.views[view], max(mean, tuning.LEAST_MEAN), max(dof, 1.0), records)
    soonest, latest = max(tuning.SOONEST, dims >> 3), max(tuning.LATEST, 4 * dims)
    sparing = min(max(1.0, (dims / tuning.WIDE) ** 2), tuning.MOST_SPARING)
    model.fresh = min(max(soonest, int(sparing * model.weight * tuning.REFRESH_SHARE)), int(sparing * latest))
