"""How the kernel is compiled and cached.

`numba.njit` turns every function into machine code, each with all that it calls, which for a hundred small functions
takes a minute. Here they are only translated, and the whole is optimised once, at the entry. That leans on numba's
`CodeLibrary`, so `pyproject.toml` has an upper bound on its version.
"""

import gc
import hashlib
import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import compiler, event, typed_passes, types, untyped_passes
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing import templates
from numba.extending import lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])

CHECKED = bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]
"""Whether the kernel checks every access against its table's bounds."""
NOT_COMPILED = "engine"
"""The folder of Python code beside the kernel, which can change without a new compilation."""

_entries: list[Any] = []
_callbacks: list[Callable[[], None]] = []


def _keep_loops_rolled(module: Any) -> None:
    """Most loops here turn only a few times, so LLVM's unrolled and vectorised copies cost more than they save."""
    hints = ["llvm.loop.unroll.runtime.disable"], ["llvm.loop.vectorize.enable", ir.IntType(1)(0)]
    loop = module.add_metadata([module.add_metadata(hint) for hint in hints])
    loop.operands = (loop, *loop.operands)  # a loop's hints must begin with a reference to themselves
    for function in module.functions:
        for block in function.blocks:
            if block.terminator.opname == "br":
                block.terminator.set_metadata("llvm.loop", loop)


class _Part(JITCodeLibrary):
    """Code that is only ever linked into other code."""

    def add_ir_module(self, module: Any) -> None:
        _keep_loops_rolled(module)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        return list(dict.fromkeys([self, *self._linking_libraries]))


class _Translator(compiler.CompilerBase):
    """numba's passes, less those for the parts of Python that compiled code here does not use."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("part")
        for name in "TranslateByteCode", "FixupArgs", "IRProcessing", "ReconstructSSA":
            passes.add_pass(getattr(untyped_passes, name))
        for name in "NopythonTypeInference", "PreLowerStripPhis", "IRLegalization", "AnnotateTypes", "NativeLowering":
            passes.add_pass(getattr(typed_passes, name))
        passes.add_pass(typed_passes.NoPythonBackend)
        passes.finalize()
        return [passes]


def _in_large_frame(call: Callable[[Any], Any], argument: Any) -> Any:
    """CPython keeps frames in chunks of 16 KB, and maps and unmaps one whenever calls cross its edge.

    numba's recursion does that all the time. This frame gets a chunk of 512 KB, and leaves half of it to its calls.
    """
    return call(argument)


_in_large_frame.__code__ = _in_large_frame.__code__.replace(co_stacksize=2**15)


def compiled(function: Function, inline: bool = False) -> Function:
    """Let compiled code call this function. It cannot allocate, and division by zero there gives inf or NaN."""

    @cache
    def translate(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        target = cpu_target.target_context
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
        flags.error_model, flags.forceinline = "numpy", inline
        library = _Part(target.codegen(), function.__qualname__)
        translator = _Translator(cpu_target.typing_context, target, library, arguments, None, flags, {})
        return _in_large_frame(translator.compile_extra, function)

    class _Typing(templates.AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return translate(tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def _call(context: Any, builder: Any, call: Any, arguments: Any) -> Any:
        part = translate(call.args)
        context.add_linking_libs(part.library.with_callees())
        return context.call_internal(builder, part.fndesc, call, arguments)

    templates.infer_global(function, types.Function(_Typing))
    return function


def inlined(function: Function) -> Function:
    """As `compiled`, for a step of every healthy record, where a call would cost as much as the work."""
    return compiled(function, inline=True)


class _Files(IndexDataCacheFile):
    """Each ends with a checksum, since LLVM aborts the process on damaged code."""

    def _dump(self, obj: Any) -> bytes:
        content: bytes = super()._dump(obj)
        return content + zlib.crc32(content).to_bytes(4)

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        if zlib.crc32(content[:-4]).to_bytes(4) != content[-4:]:
            raise ValueError("the compiled code is damaged")
        return super()._load_data(name)


class _Cache(FunctionCache):
    """What `cache=True` gives, but quicker to load, and no reason for a run to fail."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """numba would first import its whole compiler and scipy.linalg, which is a third of a short run."""
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # a damaged file can fail in any way, and compiling replaces it
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # such as a full disk
            super().save_overload(sig, data)


def entry(function: Function) -> Function:
    """A way into the kernel from Python, compiled at its first call and cached on disk where that is possible."""
    # numba notices a change to the entry's own file only, so the cache's name carries a digest of its whole folder.
    function.__qualname__ += "_" + _source_digest(Path(inspect.getfile(function)).parent)
    dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True)  # type: ignore[call-overload]
    with suppress(RuntimeError):  # no cache folder is writable
        dispatcher._cache = _Cache(function)
    _entries.append(dispatcher)
    return dispatcher


def on_compile(callback: Callable[[], None]) -> None:
    """Call `callback` whenever an entry is not in the cache and is about to be compiled."""
    _callbacks.append(callback)


class _Listener(event.Listener):
    """Also pauses the garbage collector, which would take a third of the time."""

    def on_start(self, happened: event.Event) -> None:
        if happened.data["dispatcher"] in _entries:
            for callback in _callbacks:
                callback()
            self._collecting = gc.isenabled()
            gc.disable()

    def on_end(self, happened: event.Event) -> None:
        if happened.data["dispatcher"] in _entries and self._collecting:
            gc.enable()


event.register("numba:compile", _Listener())


@cache
def _source_digest(folder: Path) -> str:
    sources = sorted(path for path in folder.rglob("*.py") if path.parent != folder / NOT_COMPILED)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12] + "_checked" * CHECKED
