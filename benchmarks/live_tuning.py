"""The constants of the `sensors` profile as variables, so that one compilation serves every trial.

The kernel reads `tuning.NAME` when it is compiled. Importing this module first makes it read a table in memory
instead. The machine code is cached in a folder of its own, since it is of no use without that table.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

os.environ["NUMBA_CACHE_DIR"] = os.environ.get("LIVE_TUNING_CACHE") or (_cache := tempfile.TemporaryDirectory()).name

import numpy as np
from detector.model.kernel import series
from detector.model.kernel.series import tuning
from llvmlite import binding, ir
from numba import typeof, types
from numba.core.imputils import lower_constant
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model, typeof_impl

DEFAULTS = {name: value for name, value in vars(tuning).items() if name.isupper()}
SYMBOL = "tuning_" + hashlib.sha256(" ".join(DEFAULTS).encode()).hexdigest()[:8]
_table = np.zeros((len(DEFAULTS), 2))  # a constant is a number, or one for each view
binding.add_symbol(SYMBOL, _table.ctypes.data)


class _Live:
    """Stands in for the module."""

    def __getattr__(self, name: str) -> Any:
        return getattr(tuning, name)


class _LiveType(types.Dummy):
    pass


register_model(_LiveType)(models.OpaqueModel)
typeof_impl.register(_Live)(lambda value, context: _LiveType("live tuning"))
lower_constant(_LiveType)(lambda context, builder, kind, value: context.get_dummy_value())


@infer_getattr
class _Attributes(AttributeTemplate):
    key = _LiveType

    def generic_resolve(self, kind: Any, name: str) -> Any:  # type: ignore[override]
        return typeof(DEFAULTS[name])


@lower_getattr_generic(_LiveType)
def _read(context: Any, builder: Any, kind: Any, value: Any, name: str) -> Any:
    table = builder.module.globals.get(SYMBOL) or ir.GlobalVariable(builder.module, ir.DoubleType(), SYMBOL)
    first, wanted = 2 * list(DEFAULTS).index(name), typeof(DEFAULTS[name])
    pair = [builder.load(builder.gep(table, [ir.IntType(64)(first + i)])) for i in range(2)]
    if isinstance(wanted, types.UniTuple):
        return context.make_tuple(builder, wanted, pair)
    return context.cast(builder, pair[0], types.float64, wanted)


def _store(values: dict[str, Any]) -> None:
    for name, value in values.items():
        _table[list(DEFAULTS).index(name)] = value


@contextmanager
def changed(**values: Any) -> Iterator[None]:
    """Run the kernel with these constants in place of the product's."""
    _store(values)
    try:
        yield
    finally:
        _store(DEFAULTS)


_store(DEFAULTS)
series.tuning = _Live()  # type: ignore[assignment]
