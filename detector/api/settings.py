"""Keywords as the model's settings, spelt and checked as in the config file."""

from collections.abc import Collection, Iterator, Mapping
from datetime import timedelta
from typing import Any

import numpy as np
from msgspec import structs

from detector.condition import Condition
from detector.decode.names import Patterns
from detector.decode.zones import is_region
from detector.errors import UsageError
from detector.model.settings import ModelSettings
from detector.spelling import convert, unknown_key

KINDS = {field.name: field.type for field in structs.fields(ModelSettings)}


def settings_from(base: ModelSettings, keywords: Mapping[str, Any]) -> ModelSettings:
    """`base` with these changes. A duration may also be a timedelta."""
    values = structs.asdict(base)
    for name, value in keywords.items():
        if name not in KINDS:
            raise unknown_key(name, list(KINDS), "")
        values[name] = convert(_plain(value), KINDS[name], name)
    if (zone := values["timezone"]) is not None and not is_region(zone):
        raise UsageError(f"timezone must be a name like Europe/Berlin, not {zone!r}")
    return ModelSettings(**values)


def unmatched(settings: ModelSettings, sensors: Collection[str]) -> Iterator[str]:
    """A sentence for each name in `inputs` and `limits` that is none of these sensors."""
    for glob in settings.inputs:
        if not any(map(Patterns([glob]).__contains__, sensors)):
            yield f"inputs: no sensor of the first record matches {glob!r}"
    for limit in settings.limits:
        for name in Condition(limit.when).absent(sensors, texts=False):
            yield f"the limit {limit.name!r} needs {name!r}, which is no sensor of the first record"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
