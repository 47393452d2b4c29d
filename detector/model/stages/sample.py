"""A bounded sample of a model's history, from which Python chooses its context. A steady machine has none."""

from detector.model.maths.triangle import copy, padded
from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Count, Flag, Record, Single, Table, cache, live
from detector.model.stages.work import Work

FIRST_ROOM = 128
"""Rows. The room doubles each time that the sample is full."""


class Sample(Record):
    room: Count = cache()  # rows, or 0 while no sample is taken
    count: Count = live()
    stride: Count = live()  # one record in this many is taken
    skipped: Count = live()
    values: Table[Single] = live("sample", "width")
    hours: Table[Single] = live("sample")  # of the local week
    faulty: Table[Flag] = live("sample")  # it came during an incident, in a model that had a context


@compiled
def is_oversized(count: int, room: int) -> bool:
    """A sample that has begun again must go back to its first room, or its next review would be far off."""
    return room > max(FIRST_ROOM, 4 * count)


@compiled
def learn(work: Work, sample: Sample, faulty: bool) -> None:
    if not sample.skipped and sample.count < sample.room:
        copy(sample.values + sample.count * padded(work.width), work.value, work.width)
        sample.hours[sample.count], sample.faulty[sample.count] = work.hour, faulty
        sample.count += 1
    sample.skipped = (sample.skipped + 1) % max(sample.stride, 1)
