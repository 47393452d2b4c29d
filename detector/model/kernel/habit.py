"""A law fitted as the records come, for a statistic that has no exact one."""

from math import exp, log1p, sqrt

from detector.model.jit import compiled
from detector.model.kernel.laws import LOG_HALF, f_tails
from detector.model.kernel.layout import Habit

DISTANCE, WORST, BROAD = range(3)
"""A model's habits: of the log distance² under shrinkage, the worst residual's score, and the residuals' size."""
REACH = 3.0
"""Standard deviations to which an outlier is cut before it is learned."""
KNOWN = 10
"""Records before a habit's variance can be used."""


@compiled
def get_used(habit: Habit, x: float, memory: float) -> None:
    """Learn x, remembering about `memory` records."""
    delta = x - habit.mean
    if habit.count >= KNOWN and habit.variance > 0:
        reach = REACH * sqrt(habit.variance)
        delta = min(max(delta, -reach), reach)
    habit.count = min(habit.count + 1, memory)
    habit.mean += delta / habit.count
    habit.variance = (1 - 1 / habit.count) * (habit.variance + delta * delta / habit.count)


@compiled
def habit_tails(habit: Habit, x: float, least_variance: float) -> tuple[float, float]:
    """The log chances of more than x and of less, by Student's law."""
    t = (x - habit.mean) / sqrt(max(habit.variance, least_variance))
    far = f_tails(t * t, 1.0, max(habit.count - 1, 1.0))[0] + LOG_HALF
    near = log1p(-exp(far))
    return (far, near) if t > 0 else (near, far)
