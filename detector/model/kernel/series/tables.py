"""Where each view's matrices are in a model."""

from detector.model.jit import inlined
from detector.model.kernel.layout import Model
from detector.model.kernel.memory import Vector
from detector.model.kernel.triangle import padded, triangle_size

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
