"""The reader of format version 1, which release 0.1.0 wrote. It is frozen: it describes bytes that users hold.

That release saved its kernel's memory as it lay. This module knows that layout, and gives each field back by name,
with no padding and no addresses. It imports nothing from the model, so no change there can break it.

A *sensor* is a field of the user's records, and its *value* is (reading − centre) / scale. A *dimension* is an axis of
the Gaussian: a sensor, or under a projection a mixture of them all. Times are nanoseconds, and spans are seconds.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.errors import StateError
from detector.state.format import deserialise

Profile = Literal["sensors", "textbook", "independent"]

NO_TIME = -(2**63)
KINDS = ("anomaly", "drift", "stuck", "missing", "no_data")
FREE, FIRING, ADOPTED = range(3)
"""The status of a slot for an anomaly or a drift."""
SLOTS = 6
LEVEL, SHIFT = range(2)
"""The views of `sensors`: the departure from the baseline, and its EWMA with a gain of 0.2."""
MIXING_UNIT = 4096
"""The projection is stored as whole multiples of 1 / this."""


class Rule(msgspec.Struct, frozen=True, kw_only=True):
    min: float
    max: float
    sentinels: tuple[float, ...]
    min_change: float
    direction: Literal["both", "up", "down"]


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    profile: Profile
    warmup: int | None
    alpha: float
    project: int | Literal["auto"] | None
    seed: int
    lower_tail: bool
    rules: dict[str, Rule]
    evidence: float
    min_duration: float
    no_data_after: float | None
    evict_after: float | None
    max_keys: int
    max_sensors: int


class Blame(msgspec.Struct, frozen=True):
    name: str
    observed: float | None
    expected: float | None
    share: float


class Event(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    status: str
    kind: str
    key: str | None
    offset: int
    time: str | None
    summary: str
    sensors: list[Blame]
    reason: str | None = None
    mode: str | None = None
    index: int | None = None
    partition: int | None = None
    source: str | None = None


class Open(msgspec.Struct, frozen=True, array_like=True):
    """An open incident."""

    born: int
    """The stream's count of rows when it fired."""
    event: Event
    """Its latest."""


class Subject(NamedTuple):
    """What an incident is about, within its key."""

    mode: str
    kind: int
    """A place in KINDS."""
    which: int
    """The slot of an anomaly or a drift, or the sensor that is stuck or missing."""


class Clock(NamedTuple):
    rows: int
    clock: float
    """Seconds that the keys' own steps have added up to."""
    watermark: float
    """The earlier of the last two rows' times, in seconds."""
    previous: float
    """The last row's time, in seconds."""


class Moment(NamedTuple):
    offset: int
    time: int
    part: int | None


class Engine(msgspec.Struct, frozen=True):
    """What belongs to the stream as a whole."""

    settings: Settings
    clock: Clock
    last: Moment
    silence: Open | None
    """The `no_data` incident of the whole stream."""
    pending: list[Event]
    """Events that come out with the next row."""


@dataclass(frozen=True)
class Model:
    """One key in one operating mode."""

    mode: str
    names: tuple[str, ...]
    profile: Profile
    dims: int
    projected: bool
    fields: dict[str, Any]
    """The numbers of MODEL."""
    tables: dict[str, NDArray]
    """Those of TABLES that this profile and projection have."""


@dataclass(frozen=True)
class Key:
    fields: dict[str, Any]
    """The numbers of KEY."""
    models: list[Model]
    incidents: list[tuple[Subject, Open]]


def _record(**names_by_type: str) -> np.dtype:
    return np.dtype([(name, "<" + code) for code, names in names_by_type.items() for name in names.split()], align=True)


def _joined(*records: np.dtype) -> np.dtype:
    return np.dtype([(name, record[name]) for record in records for name in record.names or ()], align=True)


KEY = _record(
    i8="model current rows offset time held_until",  # `current` is the `mode` of the model that was last used
    f8="heard period longest_gap patience score",  # `heard` is the stream's clock at the latest record
    i4="open",
    i2="gaps",  # measured so far, up to the 10 that make the rate known
    i1="alive held silent overdue changed state",  # the state of the latest row: scored, warming, held or off
)
SENSOR = _joined(
    _record(i8="name", f8="trial_mean trial_scatter"),  # its own moments, while it joins or is accepted
    _record(
        i8="held_until",
        f8="since",
        f4="evidence least_rise least_fall",
        i4="absent longest_absence",  # in records
        i2="trial",  # readings in the trial so far
        i1="changes active plain held accepting missing stuck steady beyond owners",  # `owners` has a bit for each slot
    ),
)
"""`changes` is 0 while the sensor is constant, 1 or 2 as its scale settles, and 3 if it is not scaled at all."""
INCIDENT = _record(f8="intercept spread", f4="away back", i4="lead age quiet", i1="status kind")
"""When healthy, the `lead` sensor's value was intercept + relation · point, give or take `spread`."""
RESIDUAL = _record(f8="mean scatter noise")
HABIT = _record(f8="count mean variance")
VIEW = _record(f8="dof to_f tail scale root_mean root_variance")
"""distance² · to_f is scale · F(dof, tail), fitted from the moments of the cube root of F."""

_EVERY, _SERIES, _EXACT, _PROJECTED = "every model", "sensors", "the other profiles", "a projection"
TABLES: dict[str, tuple[Any, str, str]] = {
    # name: (item, the models that have it, its axes), in the order of the bytes
    "centre": ("<f8", _EVERY, "padded_width"),
    "scale": ("<f8", _EVERY, "padded_width"),
    "mean": ("<f8", _EVERY, "dims"),  # in `sensors`, the baseline
    "precision": ("<f8", _EVERY, "views dims"),  # 1 / D, where inverse · (scatter + loading) · inverseᵀ = D
    "slack": ("<f8", _EXACT, "dims"),
    "inverse": ("<f8", _EVERY, "views triangle"),
    "scatter": ("<f8", _EVERY, "views triangle"),  # a sum of squares; in `sensors`, each view's covariance
    "shift": ("<f8", _SERIES, "dims"),
    "smooth": ("<f8", _SERIES, "dims"),  # an EWMA of the value
    "anchor": ("<f8", _SERIES, "dims"),  # the baseline when all was last calm
    "usual": ("<f8", _SERIES, "dims"),  # the value's long-run mean and variance, without open incidents
    "variance": ("<f8", _SERIES, "dims"),
    "jitter": ("<f8", _SERIES, "dims"),  # the long-run variance about `smooth`
    "fourth": ("<f8", _SERIES, "views dims"),  # fourth moments
    "last": ("<f8", _SERIES, "padded_width"),  # the latest value
    "sd": ("<f8", _SERIES, "dims"),  # of the level, with its loading
    "gain": ("<f4", _SERIES, "dims"),  # of the baseline
    "slow": ("<f4", _SERIES, "dims"),  # an EWMA of the level, with a gain of 0.01
    "lag": ("<f4", _SERIES, "dims"),  # a slower one
    "wander": ("<f4", _SERIES, "dims"),  # its mean square
    "step": ("<f4", _SERIES, "dims"),  # the smallest change seen, or 0 while constant
    "run": ("<f4", _SERIES, "padded_width"),  # repeats of the latest value
    "longest_run": ("<f4", _SERIES, "padded_width"),
    "liveliness": ("<f4", _SERIES, "padded_width"),  # the share of readings that were changes
    "views": (VIEW, _SERIES, "views"),
    "reference": ("<f8", _SERIES, "dims"),  # `usual` and its sd, as they were about half the history ago
    "reference_sd": ("<f4", _SERIES, "dims"),
    "sensors": (SENSOR, _EVERY, "width"),
    "habits": (HABIT, _EVERY, "habits"),  # of the log distance², the worst residual's score and the residuals' size
    "by_name": ("<i4", _EVERY, "width"),
    "incidents": (INCIDENT, _EVERY, "slots"),
    "relations": ("<f8", _EVERY, "slots dims"),
    "homes": ("<f8", _SERIES, "slots dims"),  # the baselines before each incident
    "residuals": (RESIDUAL, _PROJECTED, "width"),  # each sensor's moments, and the variance left unexplained
    "mixing": ("<i2", _PROJECTED, "width dims"),
    "slopes": ("<f4", _PROJECTED, "width dims"),
    "cross": ("<f8", _PROJECTED, "width dims"),  # the scatter between the sensors and the projected vector,
    "waiting": ("<f8", _PROJECTED, "waiting width"),  # which still lacks waitingᵀ · waiting_mixed
    "waiting_mixed": ("<f8", _PROJECTED, "waiting dims"),
    "wide_mean": ("<f8", _PROJECTED, "dims"),
    "wide_scatter": ("<f8", _PROJECTED, "triangle"),
    "early": ("<f8", _EVERY, "early width"),  # the first readings, kept until there are `founding` of them
}
MODEL = _record(
    i8="mode signature following learned warmup",  # `learned` counts toward the warm-up
    f8="weight log_gamma prior evidence since based law_weight last_distance last_shift"  # `weight`: of the moments
    " wide_weight wide_due wide_dof",
    u8=" ".join(TABLES),
    i4="width dims founding fresh rank spreading",
    i1="projected plain restrained open loud unadopted any_stuck waiting_count",
)
_ADDRESSES = {"model", "following", *TABLES}
_LANES = 8


class _Shape(NamedTuple):
    profile: Profile
    width: int
    dims: int
    projected: bool
    founding: int


class _Model(msgspec.Struct, array_like=True):
    mode: str
    names: tuple[str, ...]
    shape: _Shape
    content: bytes


class _Key(msgspec.Struct, array_like=True):
    record: bytes
    models: list[_Model]
    incidents: list[tuple[Subject, Open]]


class _Damaged(Exception):
    """The parts of an entry do not fit one another."""


def read_engine(entry: bytes) -> Engine:
    """The entry `engine`."""
    return deserialise(entry, Engine, "the saved state")


def read_key(key: str, entry: bytes) -> Key:
    """The entry `key/KEY`."""
    place = f"the saved model of {key!r}"
    saved = deserialise(entry, _Key, place)
    try:
        if len(saved.record) != KEY.itemsize:
            raise _Damaged("its record has the wrong size")
        found = Key(_fields(saved.record, KEY), [_read_model(model) for model in saved.models], saved.incidents)
        _check_incidents(found)
    except _Damaged as error:
        raise StateError(f"{place} is damaged: {error}") from None
    return found


def _fields(content: bytes, record: np.dtype) -> dict[str, Any]:
    values = zip(record.names or (), np.frombuffer(content, record, 1).item(), strict=True)
    return {name: value for name, value in values if name not in _ADDRESSES}


def _read_model(saved: _Model) -> Model:
    shape, content = saved.shape, saved.content
    if len(content) < MODEL.itemsize:
        raise _Damaged("its size does not fit its sensors")
    fields = _fields(content, MODEL)
    stated = tuple(fields[name] for name in _Shape._fields[1:])
    if stated != shape[1:] or len(saved.names) != shape.width or min(stated) < 0:
        raise _Damaged("its sensors do not fit its tables")
    axes, end, tables = _axes(shape, fields), MODEL.itemsize, {}
    owners = (_EVERY, _SERIES if shape.profile == "sensors" else _EXACT, _PROJECTED if shape.projected else None)
    for name, (item, owner, axis_names) in TABLES.items():
        dtype = np.dtype(item)
        start = end = end + -end % (_LANES * dtype.itemsize if dtype.kind == "f" else 8)
        if owner in owners:
            stored, used = zip(*(axes[axis] for axis in axis_names.split() if axis in axes), strict=True)
            end += math.prod(stored) * dtype.itemsize
            if end > len(content):
                raise _Damaged("its size does not fit its sensors")
            table = np.frombuffer(content, dtype, math.prod(stored), start).reshape(stored)[tuple(map(slice, used))]
            tables[name] = _square(table, shape.dims, name != "inverse") if "triangle" in axis_names else table.copy()
    if end != len(content):
        raise _Damaged("its size does not fit its sensors")
    return Model(saved.mode, saved.names, shape.profile, shape.dims, shape.projected, fields, tables)


def _axes(shape: _Shape, fields: dict[str, Any]) -> dict[str, tuple[int, int]]:
    """For each axis, the length that is stored and the length that is used."""
    series, triangle = shape.profile == "sensors", _row_start(_padded(shape.dims))
    habits = 3 if shape.projected else 0 if series else 1
    return {
        "width": (shape.width, shape.width),
        "padded_width": (_padded(shape.width), shape.width),
        "dims": (_padded(shape.dims), shape.dims),
        "triangle": (triangle, triangle),
        "slots": (SLOTS, SLOTS),
        "habits": (habits, habits),
        "waiting": (8, fields["waiting_count"]),
        "early": (shape.founding, fields["learned"]),
    } | ({"views": (2, 2)} if series else {})


def _padded(size: int) -> int:
    return size + -size % _LANES


def _row_start(row: Any) -> Any:
    """A triangle is stored by rows, in blocks of eight whose rows are as long as the block's last."""
    block = row // _LANES
    return _LANES * (block + 1) * (4 * block + row % _LANES)


def _square(stored: NDArray, dims: int, symmetric: bool) -> NDArray:
    rows, columns = np.tril_indices(dims)
    square = np.zeros((*stored.shape[:-1], dims, dims))
    square[..., rows, columns] = stored[..., _row_start(rows) + columns]
    if symmetric:
        square[..., columns, rows] = square[..., rows, columns]
    return square


def _check_incidents(key: Key) -> None:
    """Whoever takes the key may index its tables by what its incidents name."""
    models = {model.mode: model for model in key.models}
    for (mode, kind, which), _ in key.incidents:
        if kind == KINDS.index("no_data"):
            continue
        model, in_a_slot = models.get(mode), kind in (KINDS.index("anomaly"), KINDS.index("drift"))
        if model is None or kind not in range(len(KINDS)) or (in_a_slot and which not in range(SLOTS)):
            raise _Damaged("an incident has no model")
        if (model.tables["incidents"]["lead"][which] if in_a_slot else which) not in range(len(model.names)):
            raise _Damaged("an incident has no sensor")
