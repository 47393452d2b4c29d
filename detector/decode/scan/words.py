"""Eight letters at a time, for compiled code."""

from typing import Any

from llvmlite import ir
from numba import types

from detector.model.runtime.records import intrinsic

WORD = 8


@intrinsic
def word_at(context: Any, text: Any, at: Any) -> Any:
    """The WORD letters from `at`, as one number. All must be within the text."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        place = builder.gep(context.make_array(text)(context, builder, given[0]).data, [given[1]])
        return builder.load(builder.bitcast(place, ir.IntType(8 * WORD).as_pointer()), align=1)

    return types.uint64(text, types.int64), emit
