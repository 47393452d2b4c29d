"""Gets the compiled code ready before a service starts, since a first compile can outlast a transaction or a probe."""

from functools import cache

import numpy as np

from detector.decode.settings import InputSettings
from detector.model.settings import ModelSettings, Profile
from detector.records import Messages
from detector.sinks import encode
from detector.sources.quiet import quietly
from detector.stream import Stream

RECORD = b'{"time": "2020-01-01T00:00:00Z", "first": 1.5, "second": 2.5}'
RECORDS = 200
"""Enough for the decoder to read them by the column."""


def warm_jit(settings: ModelSettings) -> None:
    """Decode, score and encode made-up records in a stream that is thrown away."""
    _warm_jit(settings.profile, settings.project is not None)


@cache
def _warm_jit(profile: Profile, projected: bool) -> None:
    stream = Stream(InputSettings(), ModelSettings(profile=profile, project=1 if projected else None))
    with quietly():
        encode.scores(stream.step(Messages([RECORD] * RECORDS, np.arange(RECORDS))))
