"""Making a key's model, and widening it when a row brings new sensors."""

from functools import lru_cache

from detector.model.engine.blocks import Block, build
from detector.model.kernel.founding import TRIAL
from detector.model.settings import ModelSettings
from detector.model.engine.sizing import MOST_DIMENSIONS, Shape, shape_for, warmup_for

MOST_MODES = 64


class Refused(Exception):
    """The row would take its key past a limit. The arguments are the cause and the reason."""


class Growth:
    """Builds models under one set of settings."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._blank = lru_cache(maxsize=4)(self._build)

    def widen(self, old: Block | None, given: tuple[str, ...], mode: str, modes: int) -> Block:
        """The model that has these sensors as well as its own. `modes` is how many models the key has."""
        if old is None and modes >= MOST_MODES:
            raise Refused("too_many_modes", f"the key has {MOST_MODES} modes already, and {mode!r} would be another")
        names = given if old is None else tuple(dict.fromkeys(old.names + given))
        if old is None or self._starts_again(old):
            blank = self._blank(names, mode)
            return Block(blank.shape, blank.names, mode, blank.memory)
        if old.shape.founding:
            return self._build(names, mode, old)
        shape = old.shape._replace(width=len(names), dims=old.shape.dims if old.shape.projected else len(names))
        return build(self._checked(shape), names, mode, self._settings, old)

    def _starts_again(self, old: Block) -> bool:
        """`textbook` learns complete rows only, and with a new sensor the few that it has are not."""
        young = old.model["learned"] < min(TRIAL, old.model["warmup"])
        return self._settings.profile == "textbook" and young and not old.shape.projected and not old.shape.founding

    def _build(self, names: tuple[str, ...], mode: str, old: Block | None = None) -> Block:
        shape = self._checked(shape_for(self._settings, len(names)))
        if old is not None:
            shape = shape._replace(founding=max(shape.founding, old.shape.founding))
        block = build(shape, names, mode, self._settings, old)
        block.model["warmup"] = warmup_for(self._settings, shape.dims)
        return block

    def _checked(self, shape: Shape) -> Shape:
        if shape.width > self._settings.max_sensors:
            reason = f"the key would have {shape.width:,} sensors, and max_sensors is {self._settings.max_sensors:,}"
            raise Refused("too_many_sensors", reason)
        if shape.dims > MOST_DIMENSIONS:
            reason = (
                f"{shape.dims:,} dimensions are too many for a full covariance, whose limit is {MOST_DIMENSIONS:,}: "
                "use --project auto or a smaller --project, or choose some with --sensors"
            )
            raise Refused("too_wide", reason)
        return shape
