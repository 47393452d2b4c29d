"""Many letters at a time, for the compiled code that reads and writes lines."""

from typing import Any

from llvmlite import ir
from numba import types

from detector.model.runtime.records import intrinsic

WORD = 8
PIECE = 32
"""Bytes that are copied at once. The source and the target must have so many to spare at their ends."""


@intrinsic
def word_at(context: Any, text: Any, at: Any) -> Any:
    """The WORD letters from `at`, as one number. All must be within the text."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        place = builder.gep(context.make_array(text)(context, builder, given[0]).data, [given[1]])
        return builder.load(builder.bitcast(place, ir.IntType(8 * WORD).as_pointer()), align=1)

    return types.uint64(text, types.int64), emit


@intrinsic
def copy_piece(context: Any, lines: Any, length: Any, text: Any, place: Any, end: Any) -> Any:
    """Copy PIECE bytes, and count those before the first `end` among them."""

    def emit(context: Any, builder: Any, call: Any, given: Any) -> Any:
        piece = ir.VectorType(ir.IntType(8), PIECE)
        target, source = (
            builder.bitcast(
                builder.gep(context.make_array(kind)(context, builder, array).data, [at]), piece.as_pointer()
            )
            for kind, array, at in ((lines, *given[:2]), (text, *given[2:4]))
        )
        builder.store(letters := builder.load(source, align=1), target, align=1)
        first = builder.insert_element(piece(None), given[4], ir.IntType(32)(0))
        ends = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), PIECE)(None))
        found = builder.bitcast(builder.icmp_unsigned("==", letters, ends), ir.IntType(PIECE))
        return builder.zext(builder.cttz(found, ir.IntType(1)(0)), ir.IntType(64))

    return types.int64(lines, types.int64, text, types.int64, types.uint8), emit
