"""Keywords as the model's settings."""

import difflib
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import msgspec
import numpy as np

from detector.errors import UsageError
from detector.model.settings import ModelSettings


def settings_from(base: ModelSettings, keywords: Mapping[str, Any]) -> ModelSettings:
    """`base` with these changes. A rule is a dict, as in the config file, and a duration is seconds or a timedelta."""
    known = msgspec.structs.asdict(base)
    for name in keywords.keys() - known.keys():
        nearest = difflib.get_close_matches(name, known, n=1)
        hint = f"did you mean {nearest[0]}?" if nearest else f"they are {', '.join(known)}"
        raise UsageError(f"{name} is not a setting: {hint}")
    try:
        return msgspec.convert(known | {name: _plain(value) for name, value in keywords.items()}, ModelSettings)
    except msgspec.ValidationError as error:
        raise UsageError(str(error).replace("$.", "")) from None


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
