"""A fleet's model, from which every new key starts."""

import numpy as np

from detector.model.engine.blocks import Block, name_sensors
from detector.model.settings import ModelSettings


class Fleet:
    def __init__(self) -> None:
        self.blocks: tuple[Block, tuple[Block, ...]] | None = None
        """Its sensors, and its model of each mode."""
        self.changed = False
        """Since the last snapshot."""

    def start(self, settings: ModelSettings) -> tuple[Block, tuple[Block, ...]] | None:
        """A new key's copy. Its first records give each sensor that is no input a level of its own."""
        if self.blocks is None:
            return None
        machine, models = self.blocks[0].copy(), tuple(model.copy() for model in self.blocks[1])
        name_sensors(machine, machine.names, settings)
        for model in models:
            own = (model["scaling.active"] != 0) & (machine["incidents.suspects.is_input"] == 0)
            model["scaling.trials.accepting"], model["scaling.plain"] = np.int8(1) * own, False
            model["scaling.trials.count"][own] = 0
        return machine, models
