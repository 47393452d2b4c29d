"""Users' text as the numbers that the kernel works with, and the rules that go by name."""

import hashlib
from collections.abc import Collection, Container, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from detector.model.rows import Floats
from detector.model.settings import ModelSettings
from detector.model.stages.projection import MIXING_UNIT


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def digest(*parts: str) -> bytes:
    """Eight bytes that stand for these texts, in this order."""
    return hashlib.blake2b(b"\xff".join(map(_bytes, parts)), digest_size=8).digest()


@lru_cache(maxsize=1 << 16)
def hashed(name: str) -> int:
    return int.from_bytes(digest(name), "little", signed=True)


def signature(names: tuple[str, ...]) -> int:
    return int.from_bytes(digest(*names), "little", signed=True)


def mixing_rows(names: Sequence[str], seed: int, dims: int) -> NDArray[np.int16]:
    """These sensors' rows of the projection, in units of 1 / MIXING_UNIT: normals by Box–Muller from SHAKE-128."""
    stream = b"".join(hashlib.shake_128(seed.to_bytes(8, "little") + _bytes(name)).digest(8 * dims) for name in names)
    uniform = (np.frombuffer(stream, "<u4").reshape(len(names), dims, 2) + 0.5) / 2**32
    normal = np.sqrt(-2 * np.log(uniform[..., 0])) * np.cos(2 * np.pi * uniform[..., 1])
    return np.rint(MIXING_UNIT * normal).astype(np.int16)


def is_glob(pattern: str) -> bool:
    return not set(pattern).isdisjoint("*?[")


def only(key: str) -> str:
    """The pattern that matches just this key, which must exist."""
    return "[*]" if key == "*" else key


def matching(pattern: str, names: Collection[str], known: Container[str] = (), prefix: str = "") -> list[str]:
    """The key with exactly this name, or else those that match it as a glob, sorted.

    The keys are the `names` that have this prefix, without it. The exact name of a `known` key is no glob either.

    >>> matching("p[1]", {"p[1]", "p1"}), matching("p[1]", {"p1"}), matching("p[1]", {"p1"}, known={"p[1]"})
    (['p[1]'], ['p1'], [])
    """
    if pattern != "*" and prefix + pattern in names:
        return [pattern]
    if pattern != "*" and (pattern in known or not is_glob(pattern)):
        return []
    keys = (name.removeprefix(prefix) for name in names if name.startswith(prefix))
    return sorted(key for key in keys if pattern == "*" or fnmatchcase(key, pattern))


def valid_readings(table: Floats, names: Sequence[str], settings: ModelSettings) -> Floats:
    """A copy of these sensors' columns, with NaN for each infinity, sentinel and value out of range."""
    table = np.where(np.isfinite(table), table, np.nan)
    for name, column in zip(names, table.T, strict=True) if settings.rules else ():
        rule = settings.rule_for(name)
        column[(column < rule.min) | (column > rule.max) | np.isin(column, rule.sentinels)] = np.nan
    return table


def is_input(name: str, settings: ModelSettings) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in settings.inputs)
