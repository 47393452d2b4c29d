"""The way into the kernel: a batch of rows of mixed keys, one after another."""

from collections.abc import Callable
from math import nan

from detector.model.jit import compiled, entry, inlined
from detector.model.kernel import ahead, clock, founding, readings, step, unjudged
from detector.model.kernel.layout import RESOLVED, Key, Model
from detector.model.kernel.memory import finder
from detector.model.kernel.series import learning
from detector.model.kernel.series import step as series
from detector.model.kernel.work import (
    CITATIONS_FULL,
    FOUNDED,
    HELD,
    MOST_BLAMED,
    NEW_SENSORS,
    NO_DATA,
    NO_VALUES,
    NOTES,
    OFF,
    OVERDUE,
    REJECTED,
    SENSORS,
    TEXTBOOK,
    TOO_LARGE,
    TOO_MANY_KEYS,
    WARMING,
    Batch,
    Work,
    is_plain_textbook,
    note,
)
from detector.model.rows import NO_TIME

BLAMED_ROOM = 1024
"""Citations that the kernel gathers before Python must take them."""
Take = Callable[[Work, Model, Batch, int], None]
"""What scores and learns a row, given its number in the model's life."""

_work_at, _batch_at, _model_at = finder(Work), finder(Batch), finder(Model)


@inlined
def _find_model(work: Work, key: Key, mode: int) -> bool:
    address = key.model
    while address and _model_at(address)[0].mode != mode:
        address = _model_at(address)[0].following
    work.model = _model_at(address)
    return address != 0


@inlined
def _count_row(work: Work, batch: Batch, key: Key) -> None:
    time = work.time
    if not key.alive:
        key.alive, work.alive = True, work.alive + 1
    if key.silent:
        key.silent = False
        note(work, NO_DATA, RESOLVED, 0)
    key.rows, key.offset, key.changed, work.rows = key.rows + 1, batch.offset[batch.row], True, work.rows + 1
    clock.tick(work, key, time)
    work.now = key.rows if time == NO_TIME else time * 1e-9


@compiled
def _refuse(batch: Batch, cause: int) -> None:
    batch.state[batch.row], batch.refusal[batch.row] = REJECTED, cause


@compiled
def _step_any_series(work: Work, model: Model, batch: Batch, records: int) -> None:
    if model.projected:
        step.step_projected_series(work, model, batch, records)
    else:
        series.step(work, model, batch, records)


@inlined
def _judge(work: Work, model: Model, batch: Batch, take: Take) -> None:
    if work.present:
        take(work, model, batch, model.learned + 1)
        model.learned += work.profile != TEXTBOOK or not work.absent
    if work.present < model.width:
        unjudged.tend(work, model)


@compiled
def _found(work: Work, model: Model, batch: Batch, take: Take) -> None:
    only_complete = founding.found(work, model)
    if work.profile == SENSORS:
        learning.found(model)
    for i in range(model.founding):
        if founding.recall(work, model, i) or not only_complete:
            take(work, model, batch, i + 1)
    model.founding = 0
    if is_plain_textbook(work, model):
        model.learned = int(model.weight)


@inlined
def _step(work: Work, batch: Batch, take: Take) -> int:
    """Deal with one row. NEW_SENSORS means that nothing was done, and the row must be tried again."""
    row = batch.row
    key, layout = work.keys[batch.slot[row * batch.slot_step]], batch.layouts[batch.layout[row]]
    time, mode = batch.time[row * batch.time_step], batch.mode[row * batch.mode_step]
    batch.score[row] = batch.distance[row] = batch.p_value[row] = nan
    given, known = batch.values + batch.start[row], _find_model(work, key, mode)
    plain = known and readings.take_plain(work, layout, work.model[0], given)
    count = layout.width if plain else readings.clean(work, layout, given)
    work.time, held = time, readings.is_held(key.held, key.held_until, time)
    judged = not (held or batch.off[row * batch.off_step])
    if count < 0 or not (key.alive or work.alive < work.max_keys):
        _refuse(batch, TOO_LARGE if count < 0 else TOO_MANY_KEYS)
        return 0
    if judged and not count:
        _refuse(batch, NO_VALUES)
        for j in range(work.model[0].width if known and not batch.peek else 0):
            readings.count_absence(work, work.model[0], j)
            key.changed = True
        return 0
    if judged and not plain and not (known and readings.place(work, layout, work.model[0])) and not batch.peek:
        return NEW_SENSORS
    stop, batch.state[row] = 0, WARMING if judged else HELD if held else OFF
    if not batch.peek:
        _count_row(work, batch, key)
    if judged and known:
        model = work.model[0]
        if not model.founding:
            if not plain:
                readings.standardise(work, model)
            _judge(work, model, batch, take)
        elif founding.keep(work, model):
            _found(work, model, batch, take)
            stop = FOUNDED
    if batch.peek:
        work.note_count = 0
        return 0
    key.held, key.current, key.state, key.score = held, mode, batch.state[row], batch.score[row]
    return stop | OVERDUE * clock.find_overdue(work)


@inlined
def _run(work_address: int, batch_address: int, take: Take) -> int:
    """Go on from `batch.row` until the batch ends, which returns 0, or until Python is needed."""
    work, batch = _work_at(work_address)[0], _batch_at(batch_address)[0]
    work.blamed_count = work.note_count = work.cited_count = stop = 0
    while not stop and batch.row < batch.count:
        ahead.aim(work, batch)
        stop = _step(work, batch, take)
        batch.row += stop != NEW_SENSORS
        stop |= NOTES * (work.note_count > 0) | CITATIONS_FULL * (work.blamed_count > BLAMED_ROOM - MOST_BLAMED)
    return stop


# Each entry leaves out the code that its settings cannot reach, and so compiles sooner.


@entry
def run_exact(work_address: int, batch_address: int) -> int:
    return _run(work_address, batch_address, step.step_exact)


@entry
def run_series(work_address: int, batch_address: int) -> int:
    return _run(work_address, batch_address, series.step)


@entry
def run_projected_series(work_address: int, batch_address: int) -> int:
    return _run(work_address, batch_address, _step_any_series)
