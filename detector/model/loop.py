"""The way into the kernel: a batch of rows of mixed keys, one after another."""

from math import nan

from detector.model import joining, paging, row
from detector.model.layout import Machine, Model
from detector.model.rows import NO_TIME
from detector.model.runtime.jit import compiled, entry, inlined
from detector.model.runtime.records import finder
from detector.model.runtime.simd import prefetch as prefetch_line
from detector.model.stages import clock, context, prefetch, reading, scaling, stuck
from detector.model.stages.blame import cite_row
from detector.model.stages.clock import Key, Stream
from detector.model.stages.incidents import FIRING, pick
from detector.model.stages.sample import is_oversized
from detector.model.stages.work import (
    ALARMS,
    BLAMED_ROOM,
    BY_CHARTS,
    CITATIONS_FULL,
    CLOCK,
    DUE,
    EVERY_ROW,
    GAP,
    HELD,
    LATE,
    MOST_BLAMED,
    NEW_SENSORS,
    NO_DATA,
    NO_VALUES,
    NOTES,
    OFF,
    OVERDUE,
    REJECTED,
    RESOLVED,
    REVIEW,
    SCALED,
    SCORED,
    SILENT,
    TOO_LARGE,
    TOO_MANY_KEYS,
    WARMING,
    Batch,
    Layout,
    Work,
    expected_reading,
    is_held,
    note,
)

RETRY = NEW_SENSORS | GAP | DUE
"""After these stops nothing was done with the row, and it is tried again."""
FITS_CACHE = 64
"""Keys up to which nothing is prefetched."""
WEEK, MONDAY = 7 * 86_400, 4 * 86_400
"""In seconds; the first Monday was that long after the start of 1970."""

_work_at, _stream_at, _batch_at = finder(Work), finder(Stream), finder(Batch)
_machine_at, _model_at = finder(Machine), finder(Model)


@inlined
def _find_model(key: Key, mode: int) -> int:
    address = key.model
    while address and _model_at(address).mode != mode:
        address = _model_at(address).following
    return address


@compiled
def _refuse(batch: Batch, cause: int) -> None:
    batch.state[batch.row], batch.refusal[batch.row] = REJECTED, cause


@inlined
def _take_up(work: Work, batch: Batch, machine: Machine, model: Model) -> None:
    """Point `work` at this row's model."""
    work.width, work.dims, work.projected = machine.readings.width, model.dims, model.projected
    work.member, work.firing = machine.incidents.member, machine.incidents.firing
    work.warming, work.hour, work.duty, work.long_run = model.records < model.warmup, nan, 0, False
    if work.time != NO_TIME and (model.sample.room or model.drivers.timed or model.peers.timed):
        seconds = work.time // 1_000_000_000 + batch.zone[batch.row * batch.zone_step]
        context.set_hour(work, (seconds - MONDAY) % WEEK / 3600)


@inlined
def _read_plain(work: Work, layout: Layout, machine: Machine, model: Model) -> bool:
    """Read and scale the row in one sweep, if it needs no more care."""
    readings = machine.readings
    plain = readings.plain != 0 and model.scaling.plain != 0 and layout.plain != 0
    plain &= layout.signature == readings.signature
    return plain and scaling.score_plain(work, model.scaling, work.width, reading.LARGEST)


@compiled
def _explain(work: Work, batch: Batch, machine: Machine, model: Model, plain: bool) -> None:
    """Give the caller the sensors to blame and the expected readings, as far as it asked for them."""
    if batch.blame == EVERY_ROW or (batch.blame == ALARMS and batch.alarm[batch.row]):
        paging.blame(work, machine, model, work.witness)
        cite_row(work, batch.row)
    if batch.expecting:
        paging.blame(work, machine, model, BY_CHARTS if model.charts.size else work.witness)
        for j in range(work.width):
            if work.point[j] == work.point[j] and work.strength[j] >= 0:
                expected = expected_reading(work, j, work.miss[j])
                batch.expected[batch.start[batch.row] + (j if plain else work.column[j])] = expected


@compiled
def _restate(work: Work, batch: Batch, machine: Machine, plain: bool) -> None:
    """A sensor whose incident is firing is expected where it was, however its baseline has followed it since."""
    for j in range(work.width):
        if work.firing[j] and work.point[j] == work.point[j]:
            batch.expected[batch.start[batch.row] + (j if plain else work.column[j])] = machine.incidents.suspects[
                j
            ].expected


@inlined
def _wants_review(work: Work, machine: Machine, model: Model) -> bool:
    """Whether Python is to begin a sample of the history, or to choose a context from it."""
    sample = model.sample
    if not sample.room:
        rough = model.views.rough != 0 or machine.incidents.open != 0
        return rough and model.records >= model.review_from and (work.adapt != 0 or work.warming != 0)
    full = sample.count == sample.room and pick(machine.incidents, FIRING, 1) < 0
    return full or is_oversized(sample.count, sample.room) or model.records == model.warmup


@inlined
def _count_absences(work: Work, key: Key, machine: Machine, model: Model) -> None:
    has_modes = _model_at(key.model).following != 0
    reading.learn(work, machine.readings, model.scaling.active, model.scaling.awaited, has_modes)


@inlined
def _judge(work: Work, batch: Batch, key: Key, machine: Machine, model: Model, plain: bool) -> int:
    """Score a row whose readings are in place, and unless the batch only peeks, learn it."""
    scales, at = model.scaling, batch.row
    if scales.first_rows:
        if batch.peek:
            return 0
        scaling.keep(work, scales, model.records)
        model.records += 1
    elif not plain:
        scaling.score(work, scales)
    if batch.peek and not model.disposable and row.is_due(work, model):
        return DUE
    scored, absent = work.present != 0 and not scales.first_rows, work.absent.count
    if scored:
        alarm = row.score(work, machine, model)
        if not work.warming:
            batch.state[at], batch.score[at], batch.p_value[at] = SCORED, work.score, work.p_value
            batch.alarm[at], batch.distance[at] = alarm, row.distance(work)
            if batch.expecting or batch.blame == EVERY_ROW or (alarm and batch.blame):
                _explain(work, batch, machine, model, plain)
    elif model.drivers.size:
        context.score(work, model.drivers, work.drivers)
    if batch.peek:
        return 0
    model.used = key.rows
    if scored:
        model.records += not (work.exact and absent)
        row.learn(work, machine, model, key.rows)
        if batch.expecting and machine.incidents.open:
            _restate(work, batch, machine, plain)
    if work.series:
        stuck.learn(work, machine.runs, scales.changes)
        if scored and not (work.warming and model.views.in_dirt):
            stuck.learn_range(work, machine.runs, model.history.outlier if batch.alarm[at] else work.zeros)
    if (work.long_run or work.switched) and work.series and scored and not work.warming:
        joining.allow_for_rounding(work, machine, model)
    if not plain:
        _count_absences(work, key, machine, model)
    if scales.first_rows:
        if model.records < scales.first_rows:
            return 0
        joining.learn_first_rows(work, machine, model)
        return SCALED
    if not plain:
        joining.tend(work, machine, model, scored)
        scaling.learn(work, scales)
    return REVIEW * (work.series != 0 and scored and _wants_review(work, machine, model))


@inlined
def _count_row(work: Work, stream: Stream, batch: Batch, key: Key) -> None:
    if not key.alive:
        key.alive, stream.alive = True, stream.alive + 1
    if key.silent:
        key.silent, key.excused, key.excused_at = False, True, key.time
        note(work, NO_DATA, RESOLVED, 0)
    key.rows, key.offset, key.changed, stream.rows = key.rows + 1, batch.offset[batch.row], True, stream.rows + 1
    clock.tick(stream, key, work.time)


@inlined
def _step(work: Work, stream: Stream, batch: Batch) -> int:
    """Deal with one row."""
    at = batch.row
    key, layout = stream.keys[batch.slot[at * batch.slot_step]], batch.layouts[batch.layout[at]]
    time, mode = batch.time[at * batch.time_step], batch.mode[at * batch.mode_step]
    batch.score[at] = batch.distance[at] = batch.p_value[at] = nan
    work.given, work.time, address = batch.values + batch.start[at], time, _find_model(key, mode)
    machine, model = _machine_at(key.machine), _model_at(address)
    if address:
        _take_up(work, batch, machine, model)
    plain = address != 0 and _read_plain(work, layout, machine, model)
    count = layout.width if plain else reading.clean(work, layout)
    held = is_held(key.held, key.held_from, key.held_until, time)
    judged = not (held or batch.off[at * batch.off_step])
    if count < 0 or not (key.alive or stream.alive < stream.max_keys):
        _refuse(batch, TOO_LARGE if count < 0 else TOO_MANY_KEYS)
        return 0
    if work.ordered and NO_TIME < time <= key.time and not batch.peek and clock.is_late(key, time):
        if not clock.count_late(key, time):
            _refuse(batch, LATE)
            return OVERDUE * (key.overdue != 0)
        note(work, CLOCK, SILENT, 0)
    if not plain:
        work.reached = key.before if key.since_jump <= clock.EXCURSION else key.time
    known = plain or (judged and address != 0 and reading.place(work, layout, machine.readings))
    if judged and not count:
        _refuse(batch, NO_VALUES)
        if address and not batch.peek:
            _count_absences(work, key, machine, model)
            key.changed = True
        return 0
    stop, batch.state[at] = 0, WARMING if judged else HELD if held else OFF
    if address:
        work.switched = key.current != mode
        work.unseen = 0.0 if work.warming else key.rows - model.used + clock.skipped(key, time)
    if not batch.peek:
        if judged and not known:
            return NEW_SENSORS
        gap = time * 1e-9 - key.time * 1e-9 > key.patience and key.time != NO_TIME
        if gap and (work.ordered or key.furthest == NO_TIME) and clock.ends_gap(key, time):
            return GAP
        _count_row(work, stream, batch, key)
    work.now = key.rows if time == NO_TIME else time * 1e-9
    if judged and address:
        stop = _judge(work, batch, key, machine, model, plain)
    if batch.peek:
        return stop
    key.current, key.state, key.score = mode, batch.state[at], batch.score[at]
    return stop | OVERDUE * clock.find_overdue(stream)


@entry
def run(work_address: int, stream_address: int, batch_address: int) -> int:
    """Go on from `batch.row` until the batch ends, which returns 0, or until Python is needed."""
    work, stream, batch = _work_at(work_address), _stream_at(stream_address), _batch_at(batch_address)
    work.blamed_count = work.note_count = work.cited_count = stop = 0
    while not stop and batch.row < batch.count:
        if stream.alive > FITS_CACHE and batch.slot_step and batch.row + 3 < batch.count:
            later, following = stream.keys + batch.slot[batch.row + 3], stream.keys[batch.slot[batch.row + 1]]
            prefetch_line(later)
            prefetch_line(later + 1)
            for line in range(0, prefetch.PIECE, prefetch.LINE):
                prefetch_line(following.machine + line)
            prefetch.aim(work, following.model)
        stop = _step(work, stream, batch)
        batch.row += not stop & RETRY
        stop |= NOTES * (work.note_count > 0) | CITATIONS_FULL * (work.blamed_count > BLAMED_ROOM - MOST_BLAMED)
    return stop
