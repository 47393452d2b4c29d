"""Streaming anomaly detection that names the sensor to blame."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from detector.errors import DetectorError, StateError, UsageError

if TYPE_CHECKING:
    from detector.api.detector import Detector
    from detector.api.distance import mahalanobis
    from detector.api.learned import Learned
    from detector.api.verdicts import Verdict, Verdicts

__all__ = ["Detector", "DetectorError", "Learned", "StateError", "UsageError", "Verdict", "Verdicts", "mahalanobis"]

_HOMES = {
    "Detector": "detector",
    "Learned": "learned",
    "Verdict": "verdicts",
    "Verdicts": "verdicts",
    "mahalanobis": "distance",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without numpy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'detector' has no attribute {name!r}")
    return getattr(import_module(f"detector.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
