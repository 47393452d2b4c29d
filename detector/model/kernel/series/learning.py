"""What the `sensors` profile takes from a record. Each is Welford's update, with a weight that stops at MEMORY."""

from math import sqrt

import numpy as np

from detector.model.jit import compiled, inlined
from detector.model.kernel import ahead, marginal
from detector.model.kernel.lanes import clipped, lanes, root, where
from detector.model.kernel.layout import Model
from detector.model.kernel.series import tuning
from detector.model.kernel.series.tables import LEVEL, SHIFT, covariance_of, inverse_of, precision_of
from detector.model.kernel.series.views import departure_in
from detector.model.kernel.triangle import add_outer, clear, isolate, padded, row_start
from detector.model.kernel.work import Work


@compiled
def begin(model: Model, j: int, variance: float) -> None:
    """Start a dimension at 0, uncorrelated with the rest. A variance of 0 means that it has been constant."""
    for view in range(2):
        own = variance * (1.0 if view == LEVEL else tuning.SMOOTHING / (2 - tuning.SMOOTHING))  # as white noise
        isolate(covariance_of(model, view), j, model.dims, own)
        model.fourth[view * padded(model.dims) + j] = 0.0
    model.mean[j] = model.anchor[j] = model.smooth[j] = model.usual[j] = model.reference[j] = 0.0
    model.shift[j] = model.slow[j] = model.lag[j] = model.wander[j] = 0.0
    model.variance[j] = model.jitter[j] = variance
    model.step[j] = model.reference_sd[j] = sqrt(variance)
    model.fresh = 0


@compiled
def found(model: Model) -> None:
    model.weight = model.based = tuning.PRIOR
    varying = 0
    for j in range(model.width):
        varying += model.sensors[j].changes != 0
    for j in range(model.dims):
        begin(model, j, float(max(varying, 1) if model.projected else min(model.sensors[j].changes, 1)))


@compiled
def take_as_normal(model: Model, j: int, variance: float) -> None:
    """An operator has accepted this sensor's level, and its variance if that is above 0."""
    model.usual[j] = model.reference[j] = model.anchor[j] = model.smooth[j] = model.mean[j]
    model.slow[j] = model.shift[j] = 0.0
    for view in range(2):
        covariance_of(model, view)[row_start(j) + j] += variance * (1.0 if view == LEVEL else tuning.SMOOTHING)
    model.variance[j], model.jitter[j], model.fresh = model.variance[j] + variance, model.jitter[j] + variance, 0
    model.reference_sd[j] = sqrt(model.reference_sd[j] ** 2 + variance)


@inlined
def _learn_view(work: Work, model: Model, view: int, rate: float) -> None:
    dims, taught, fourth = model.dims, work.pull, model.fourth + view * padded(model.dims)
    departure = departure_in(work, model, view)
    for i in lanes(dims):
        taught[i] = r = clipped(departure[i], tuning.CLIP * model.sd[i])
        fourth[i] += rate * ((r * r) * (r * r) - fourth[i])
    ahead.fetch(work)
    add_outer(covariance_of(model, view), 1 - rate, rate, taught, dims)
    if work.absent and not model.projected:
        marginal.prepare(work, inverse_of(model, view), precision_of(model, view), dims)
        marginal.add_doubt(work, covariance_of(model, view), rate)


@inlined
def _learn_law(work: Work, model: Model) -> None:
    model.law_weight = min(model.law_weight + 1, max(tuning.LEAST_LAW_MEMORY, tuning.LAW_MEMORY * model.weight))
    rate = 1 / model.law_weight
    for index in (LEVEL, SHIFT):
        view, seen = model.views[index], work.seen[index]
        miss = np.cbrt(min(seen.chi2 * view.scale / seen.dof, tuning.LAW_CLIP)) - view.root_mean
        view.root_mean += rate * miss
        view.root_variance = (1 - rate) * (view.root_variance + rate * miss * miss)


@compiled
def learn(work: Work, model: Model) -> None:
    """Every record that is not held back has weight 1, stray alarms too, so nothing biases the variance."""
    if work.share < tuning.WILD:
        return
    model.weight, model.based = min(model.weight + 1, tuning.MEMORY), min(model.based + 1, tuning.MEMORY)
    rate, base_rate, level, in_incident = 1 / model.weight, 1 / model.based, work.delta, work.weights
    model.fresh -= 1
    for view in range(2):
        _learn_view(work, model, view, rate)
    clear(in_incident, model.dims)
    for j in range(model.dims if model.open and not model.projected else 0):
        in_incident[j] = model.sensors[j].owners
    for i in lanes(model.dims):
        sd, variance = model.sd[i], model.variance[i]
        own_rate = where((in_incident[i] == 0) & (work.point[i] == work.point[i]), rate, 0.0)
        value, bound = (
            model.mean[i] + work.share * level[i],
            tuning.CLIP * where(variance > sd * sd, root(variance), sd),
        )
        miss, jump = clipped(value - model.usual[i], bound), clipped(value - model.smooth[i], bound)
        model.usual[i] += own_rate * miss
        model.variance[i] = (1 - own_rate) * (variance + own_rate * miss * miss)
        model.jitter[i] += own_rate * (jump * jump - model.jitter[i])
        r = clipped(level[i], tuning.CLIP * sd)
        model.mean[i] += base_rate * r
        level[i] -= base_rate * r
        model.lag[i] = lag = model.lag[i] + min(1.0, 8 * rate) * (r - model.lag[i])  # over an eighth of the history
        model.wander[i] += min(1.0, 4 * rate) * (lag * lag - model.wander[i])
    if model.weight > max(tuning.LAW_AFTER, tuning.LAW_AFTER_EACH * model.dims):
        _learn_law(work, model)


@inlined
def move(work: Work, model: Model) -> None:
    """What follows the values even while learning is held back."""
    for i in lanes(model.dims):
        level = work.delta[i]
        model.smooth[i] += tuning.SMOOTHING * (model.mean[i] + work.share * level - model.smooth[i])
        r = clipped(level, tuning.REACH * model.sd[i])
        model.slow[i] += tuning.SLOW * (r - model.slow[i])
        model.mean[i] += model.gain[i] * r
