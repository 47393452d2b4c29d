"""Users' text as the numbers that the kernel works with, and the rules that go by name."""

import hashlib
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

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


def is_input(name: str, settings: ModelSettings) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in settings.inputs)
