"""Finds, in a preview, the fields that tell machines or series apart, and those that only number the records."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from detector.decode.names import is_identifier, looks_like_label, words_of
from detector.decode.preview import LOOKED_AT, MOSTLY, Preview
from detector.decode.times import looks_like_time
from detector.model.rows import NO_TIME

MACHINE_NAME = re.compile(
    r"(.* )?(key|machine|device|asset|equipment|host|hostname|server|node|instance|station|site|unit|pump|motor|engine|"
    r"turbine|inverter|vehicle|meter|sensor|logger|serial|location|room|plant|thing)( ?(id|name|no|number|key))?"
    r"|entity name"
)
TAG_NAME = re.compile(
    r"(.* )?(tag|metric|signal|variable|point|parameter|channel|field|sensor|measure(ment)?|series|entity|topic|item)"
    r" ?(name|id|path)?|name|key"
)
VALUE_NAME = re.compile(r"(.* )?(value|val|v|reading)|state|result|mean|wert|messwert|valeur|valor")
FEWEST_PER_VALUE = 3
"""A field with fewer records to each value names records, not machines."""
MOST_KEY_FIELDS = 3
FEWEST_STEPS = 20
"""Fewer may all be alike by chance."""


class Separator(NamedTuple):
    fields: tuple[str, ...]
    reason: str


def find_pivot(preview: Preview) -> tuple[str, str] | None:
    """The fields with a sensor's name and its value, if the records seem to hold one sensor each."""
    if preview.plan is None or preview.plan.pivot:
        return None
    values = [name for name in preview.plan.sensors if VALUE_NAME.fullmatch(words_of(name))]
    values = [name for name in values if np.isfinite(preview.numbers(name)).any()]
    if not values or ("v" in words_of(values[0]).split() and len(_measurements(preview)) > 1):  # v is volts too
        return None
    if (preview.times == NO_TIME).all():
        return None
    value = min(values, key=lambda name: words_of(name) != "value")
    names = [name for name in _codes(preview) if name != value and _varies(preview, name)]
    tags = [name for name in names if TAG_NAME.fullmatch(words_of(name))]
    if not tags and len(_measurements(preview)) == 1:
        tags = [name for name in _separating(preview, names, preview.keys) if not _names_machine(name)]
    if not tags:
        return None
    tag = min(tags, key=lambda name: (_names_machine(name), "field" not in words_of(name)))
    return tag, value


def find_key(preview: Preview, even_of_one: bool = False) -> Separator | None:
    """The fields that tell apart what the settings would give one model. `even_of_one`: though they never change."""
    if preview.plan is None or not (codes := _codes(preview)):
        return None
    groups: Sequence[Hashable] = preview.keys
    if preview.plan.pivot:
        groups = list(zip(groups, preview.texts(preview.plan.pivot[0]), strict=True))
    codes = [name for name in codes if not (preview.plan.pivot and words_of(name) == "unit")]
    varying = [name for name in codes if _varies(preview, name, groups)]
    if fields := _separating(preview, varying, groups):
        return Separator(fields, "It tells apart records that cover the same time.")
    named = [name for name in (codes if even_of_one else varying) if _is_plainly_named(preview, name)]
    if named:
        name = max(named, key=lambda name: len(set(preview.texts(name))))
        return Separator((name,), "It is named like a machine. Each of its values gets a model.")
    for name in varying:
        if _takes_turns(preview, name):
            return Separator((name,), "Its values take turns, each with readings of its own.")
    return None


def find_numbering(preview: Preview) -> frozenset[str]:
    """Whole numbers that count the records, and a first column that moves by equal steps, as elapsed time does."""
    sensors = preview.plan.sensors if preview.plan and len(preview) > FEWEST_STEPS else ()
    found = set()
    for name in sensors:
        if _is_evenly_spaced(preview.numbers(name, FEWEST_STEPS + 1), name == preview.names[0]):
            found.update([name] if _is_evenly_spaced(preview.numbers(name), name == preview.names[0]) else [])
    return frozenset(found) if found and set(_measurements(preview)) - found else frozenset()


def comes_in_parts(preview: Preview) -> bool:
    """Whether records of one key and time often have different sensors, and seldom the same."""
    moments = defaultdict(list)
    for record, key, time in zip(preview.records, preview.keys, preview.times.tolist(), strict=True):
        if time != NO_TIME:
            moments[key, time].append(record.fields)
    parts = clashes = 0
    for records in moments.values():
        seen: set[str] = set()
        for at, fields in enumerate(records if len(records) > 1 else ()):
            sensors = preview.roles.plan(tuple(fields), preview.framing).sensors
            own = {name for name in sensors if np.isfinite(preview.number(fields[name]))}
            parts, clashes = parts + (at > 0 and seen.isdisjoint(own)), clashes + (not seen.isdisjoint(own))
            seen |= own
    return parts > max(1, clashes)


def _is_evenly_spaced(values: np.ndarray, is_first: bool) -> bool:
    with np.errstate(all="ignore"):
        steps = np.diff(values)
        step = np.median(steps)
        is_count = abs(step) == 1 and bool((values % 1 == 0).all())
        return bool((is_count or (is_first and step > 0)) and np.mean(np.abs(steps / step - 1) < 1e-3) >= MOSTLY)


def _measurements(preview: Preview) -> list[str]:
    sensors = preview.plan.sensors if preview.plan else ()
    return [name for name in sensors if np.isfinite(preview.numbers(name, 10 * LOOKED_AT)).any()]


def _codes(preview: Preview) -> list[str]:
    """The free columns of texts, and of whole numbers that are named like a code, with few enough values."""
    assert preview.plan is not None
    found, taken = [], preview.plan.placed | preview.claimed | {field for _, field in preview.plan.tested}
    for name in preview.names:
        is_named = _names_machine(name) or is_identifier(name) or TAG_NAME.fullmatch(words_of(name))
        if name in taken or looks_like_label(name):
            continue
        if not (is_text := preview.is_text(name)) and not is_named:
            continue
        distinct = set(texts := preview.texts(name))
        if texts.count("") > (1 - MOSTLY) * len(texts) or looks_like_time(texts[0]):
            continue
        is_few = len(distinct) <= max(1, len(texts) / FEWEST_PER_VALUE) or (is_text and _names_machine(name))
        if is_few and (is_text or all(map(str.isdecimal, distinct - {""}))):
            found.append(name)
    return found


def _names_machine(name: str) -> bool:
    return MACHINE_NAME.fullmatch(words_of(name)) is not None


def _is_plainly_named(preview: Preview, name: str) -> bool:
    """A number called `pump` or `motor` may well say whether it runs."""
    words = words_of(name)
    if preview.is_text(name):
        return _names_machine(name) or words.endswith("id") or words == "series"
    return words.endswith(("id", "unit"))


def _varies(preview: Preview, name: str, groups: Sequence[Hashable] | None = None) -> bool:
    groups = preview.keys if groups is None else groups
    return len(set(zip(groups, preview.texts(name), strict=True))) > len(set(groups))


def _separating(preview: Preview, names: list[str], groups: Sequence[Hashable]) -> tuple[str, ...]:
    """The fewest fields under which times stop repeating, or stop going back."""
    times = preview.times.tolist()
    for count, least in (_repeats, len(times) / 10), (_steps_back, 0):
        chosen: list[str] = []
        before, split = count(groups, times), groups
        while before > least and len(chosen) < min(MOST_KEY_FIELDS, len(names)):
            splits = {name: list(zip(split, preview.texts(name), strict=True)) for name in names if name not in chosen}
            left = {name: count(each, times) for name, each in splits.items()}
            best = min(left, key=lambda name: (left[name], not _names_machine(name), len(set(splits[name]))))
            if left[best] >= count(split, times):
                break
            chosen, split = [*chosen, best], splits[best]
            if left[best] <= (1 - MOSTLY) * before:
                return tuple(sorted(chosen, key=names.index))
    return ()


def _repeats(groups: Sequence[Hashable], times: list[int]) -> int:
    timed = [pair for pair in zip(groups, times, strict=True) if pair[1] != NO_TIME]
    return len(timed) - len(set(timed))


def _steps_back(groups: Sequence[Hashable], times: list[int]) -> int:
    """Or forward, if that is the rarer."""
    last: dict[Hashable, int] = {}
    back = forward = 0
    for group, time in zip(groups, times, strict=True):
        if time != NO_TIME:
            back, forward = back + (time < last.get(group, time)), forward + (time > last.get(group, time))
            last[group] = time
    return min(back, forward)


def _takes_turns(preview: Preview, name: str) -> bool:
    """Whether the field changes at most records, and explains most of some sensor's variance. A mode lasts."""
    codes = np.unique(preview.texts(name), return_inverse=True)[1]
    if len(codes) <= FEWEST_STEPS or np.mean(codes[1:] != codes[:-1]) < 0.4 or (preview.times == NO_TIME).all():
        return False
    for sensor in _measurements(preview)[:LOOKED_AT]:
        present = np.isfinite(values := preview.numbers(sensor))
        own, values = codes[present], values[present]
        with np.errstate(all="ignore"):
            means = np.bincount(own, values) / np.bincount(own)
            if np.var(values - means[own]) < np.var(values) / 4:
                return True
    return False
