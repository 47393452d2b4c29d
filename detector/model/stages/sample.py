"""A bounded sample of a model's history, from which Python chooses its context. A steady machine has none."""

from detector.model.maths.triangle import copy, padded
from detector.model.runtime.jit import compiled
from detector.model.runtime.records import Count, Record, Single, Table, cache, live
from detector.model.stages.work import Work


class Sample(Record):
    room: Count = cache()  # rows, or 0 while no sample is taken
    count: Count = live()
    stride: Count = live()  # one record in this many is taken
    skipped: Count = live()
    values: Table[Single] = live("sample", "width")
    hours: Table[Single] = live("sample")  # of the local week


@compiled
def learn(work: Work, sample: Sample) -> None:
    if not sample.skipped and sample.count < sample.room:
        copy(sample.values + sample.count * padded(work.width), work.value, work.width)
        sample.hours[sample.count] = work.hour
        sample.count += 1
    sample.skipped = (sample.skipped + 1) % max(sample.stride, 1)
