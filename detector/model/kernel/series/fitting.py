"""From the learned moments to what scoring needs: loaded factors, baseline gains, and each view's law."""

from math import exp, log, sqrt

from detector.model.jit import compiled, inlined
from detector.model.kernel.layout import Model, View
from detector.model.kernel.memory import Vector
from detector.model.kernel.series import tuning
from detector.model.kernel.triangle import UNUSED, factor, padded, row_start, triangle_size, weighted_squares
from detector.model.kernel.work import Work

LEVEL, SHIFT = range(2)


@inlined
def covariance_of(model: Model, view: int) -> Vector:
    return model.scatter + view * triangle_size(model.dims)


@inlined
def inverse_of(model: Model, view: int) -> Vector:
    return model.inverse + view * triangle_size(model.dims)


@inlined
def precision_of(model: Model, view: int) -> Vector:
    return model.precision + view * padded(model.dims)


@compiled
def _load(model: Model, view: int, j: int, records: float) -> float:
    """What is added to a sensor's variance in a view, for all that the learned covariance may have wrong."""
    if not (model.projected or model.sensors[j].active) or model.step[j] == 0:
        return UNUSED
    variance, level_variance = covariance_of(model, view)[row_start(j) + j], model.scatter[row_start(j) + j]
    fourth = model.fourth[view * padded(model.dims) + j]
    bursts = max(
        0.0, min(fourth / (variance + 1e-300), tuning.MOST_KURTOSIS * variance) - 4 * variance
    )  # 0 if Gaussian
    return (
        (tuning.RIDGE + tuning.SHRINK * (model.dims / (records + model.dims)) ** 2) * variance
        + tuning.WANDER * model.wander[j]
        + tuning.SPAN[view] * max(0.0, model.variance[j] - level_variance)
        + tuning.BURST[view] * bursts
        + tuning.COARSE * model.step[j] ** 2
    )


@compiled
def _fit_law(model: Model, view: View, dof: float, records: float) -> None:
    """distance² · to_f is scale · F(dof, tail). The cube root of F(a, b) has relative variance near 2/9a + 2/9b."""
    free = max(records - dof, records / 4)
    view.dof, view.to_f, view.tail, view.scale = dof, free / (records * dof), max(free, tuning.LEAST_TAIL), 1.0
    if model.law_weight > tuning.LAW_AFTER:
        a = 2 / (9 * dof)
        excess = max(log(1 + view.root_variance / view.root_mean**2) - a * (1 + 0.7 * a), 1e-9)
        view.tail = max(min(free, 2 / (9 * excess)), tuning.LEAST_TAIL)
        view.scale = max(1.0, view.root_mean**3 * exp(3 * a - 4 / (3 * view.tail)))


@compiled
def refresh(work: Work, model: Model) -> None:
    dims = model.dims
    for view in range(2):
        records = model.weight * (1.0 if view == LEVEL else tuning.SMOOTHING)  # as good as independent
        for j in range(dims):
            work.loads[j] = _load(model, view, j, records)
            if view == LEVEL:
                used, variance = work.loads[j] != UNUSED, model.variance[j]
                model.sd[j] = sqrt(model.scatter[row_start(j) + j] + work.loads[j]) if used else 1.0
                wanders = max(0.0, 1 - tuning.STEADY * model.jitter[j] / variance) if variance > 0 else 0.0
                model.gain[j] = tuning.FOLLOW * wanders
        inverse, precision = inverse_of(model, view), precision_of(model, view)
        dof = float(factor(covariance_of(model, view), dims, work.loads, inverse, precision, work.small_slack))
        weighted_squares(inverse, precision, dims, work.diagonal)
        for j in range(dims):
            dof -= work.loads[j] * work.diagonal[j]  # the trace of P Σ: the dimensions that the loads leave
        _fit_law(model, model.views[view], max(dof, 1.0), records)
    soonest, latest = max(tuning.SOONEST, dims >> 3), max(tuning.LATEST, 4 * dims)
    model.fresh = min(max(soonest, int(model.weight * tuning.REFRESH_SHARE)), latest)
