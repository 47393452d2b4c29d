"""The Python around the kernel: keys, their memory, commands and events."""

from detector.model.engine.core import METHOD, Engine

__all__ = ["METHOD", "Engine"]
