"""What is added to each sensor's variance, for all that the learned covariance may have wrong."""

from detector.model.jit import compiled, inlined
from detector.model.kernel.layout import Model
from detector.model.kernel.series import tuning
from detector.model.kernel.series.tables import LEVEL, covariance_of, inverse_of, precision_of
from detector.model.kernel.triangle import UNUSED, factor, padded, row_start, weighted_squares
from detector.model.kernel.work import Work


@inlined
def _is_used(model: Model, j: int) -> bool:
    return (model.projected != 0 or model.sensors[j].active != 0) and model.step[j] > 0


@compiled
def _looks_gaussian(model: Model) -> bool:
    """By the sensors' kurtosis. The fitted tail cannot tell, since loads on a tight relation make it look heavy."""
    used, off = 0, 0.0
    for j in range(model.dims):
        if _is_used(model, j):
            used, off = used + 1, off + abs(model.fourth[j] / model.scatter[row_start(j) + j] ** 2 - 3)
    return off < tuning.NEAR_GAUSSIAN * used


@compiled
def find_doubts(work: Work, model: Model) -> float:
    """How far each sensor's relation to the others may drift, from 0 to 1, in `work.spare`. Spoils the factors.

    A load blurs a relation. If what the relation leaves is white noise, there is no sign that it drifts, and the
    loads shrink to that noise. The test is how much of it is left in the shift. Returns how evenly the loads
    will fall on the dimensions, from 0 to 1: small ones only touch the few that a tight relation leaves empty.
    """
    dims, doubts, white = model.dims, work.spare, tuning.SMOOTHING / (2 - tuning.SMOOTHING)
    for view in range(2):
        share = 1.0 if view == LEVEL else white
        for j in range(dims):
            least = 1e-6 * share * (model.scatter[row_start(j) + j] + model.step[j] ** 2)
            work.loads[j] = least if _is_used(model, j) else UNUSED
        inverse, precision = inverse_of(model, view), precision_of(model, view)
        factor(covariance_of(model, view), dims, work.loads, inverse, precision, work.small_slack)
        weighted_squares(inverse, precision, dims, doubts if view == LEVEL else work.diagonal)
    gaussian, evenness = _looks_gaussian(model), 0.0
    least_doubt = max(tuning.LEAST_DOUBT, 0.0 if gaussian else (tuning.HEAVY / model.views[LEVEL].tail) ** 4)
    free = 1 - dims / (model.weight * tuning.SMOOTHING)  # fitting takes the rest of the shift's variance
    for j in range(dims):
        if free > 0.5 and doubts[j] > 0 and work.diagonal[j] > 0:
            colour = (doubts[j] / (work.diagonal[j] * white * free) - tuning.WHITE) / tuning.COLOURED
            unexplained = 1 / (doubts[j] * model.scatter[row_start(j) + j] + 1e-300)
            doubts[j] = min(max(max(colour, unexplained), least_doubt), 1.0)
        else:
            doubts[j] = 1.0
        evenness += doubts[j] / dims
    return evenness if gaussian else 1.0


@compiled
def load(model: Model, view: int, j: int, records: float, doubt: float) -> float:
    if not _is_used(model, j):
        return UNUSED
    variance, level_variance = covariance_of(model, view)[row_start(j) + j], model.scatter[row_start(j) + j]
    fourth = model.fourth[view * padded(model.dims) + j]
    burst = min(fourth / (variance + 1e-300), tuning.MOST_KURTOSIS * variance)  # squared; 3 variances if Gaussian
    drifting = (
        tuning.RIDGE * variance
        + tuning.WANDER * model.wander[j]
        + tuning.SPAN[view] * max(0.0, model.variance[j] - level_variance)
    )
    return (
        doubt * drifting
        + tuning.SHRINK * (model.dims / (records + model.dims)) ** 2 * variance
        + tuning.BURST[view] * max(0.0, burst - 4 * variance)
        + tuning.COARSE * model.step[j] ** 2
    )
