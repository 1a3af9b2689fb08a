"""CuPy. Its kernels are compiled as it runs, so its own run on the emulator beside the user's."""

import math
from types import ModuleType
from typing import Any

from . import journal, places, shim
from .sources import FOR_NVCC, GENERATED, with_lines


def keep_ptx(compiler: ModuleType) -> None:
    program = compiler._NVRTCProgram
    real_module, real_program, real_nvcc = (
        compiler._compile_module_with_cache,
        program.compile,
        compiler.compile_using_nvcc,
    )

    # The cache is keyed by the source, which must therefore say where it stands.
    def compile_module(source: str, *rest: Any, **named: Any) -> object:
        flags = [*(rest[0] if rest else named.get("options", ())), "-ftz=true", "--device-as-default-execution-space"]
        return real_module(
            with_lines(source, GENERATED, flags, FOR_NVCC if "nvcc" in (*rest, named.get("backend")) else ""),
            *rest,
            **named,
        )

    def compile_program(self: Any, options: tuple[str, ...] = (), *rest: object, **named: object) -> object:
        is_left = self.method == "lto" or {"-G", "--device-debug"} & set(options)
        code, names = real_program(self, options if is_left else (*options, "-lineinfo"), *rest, **named)
        if code and self.method == "cubin":
            code = shim.with_ptx(code, compiler.nvrtc.getPTX(self.ptr).decode())
        return code, names

    def use_nvcc(*arguments: object, **named: object) -> object:
        return real_nvcc(*arguments, **{**named, "code_type": "ptx"})

    compiler.__dict__.update(_compile_module_with_cache=compile_module, compile_using_nvcc=use_nvcc)
    program.compile = compile_program


def refuse_callbacks(cufft: ModuleType) -> None:
    """CuPy looks this function up in NVIDIA's library itself, which knows nothing of our plans."""
    cufft.__dict__["setJITCallback"] = lambda *_: journal.give_up("the emulator's cuFFT has no callbacks")


def adapt(cupy: ModuleType) -> None:
    _bypass_pools(cupy)
    _sort_on_host(cupy)


def _bypass_pools(cupy: ModuleType) -> None:
    """A pool rounds sizes up and puts arrays side by side, so each array is given an allocation of its own."""
    memory, default = cupy.cuda.memory, cupy.get_default_memory_pool()
    set_allocator = memory.set_allocator
    # What each pool takes its memory from.
    sources: dict[object, object] = {default: None}

    class MemoryPool(memory.MemoryPool):  # type: ignore[name-defined, misc]
        def __init__(self, allocator: object = None) -> None:
            super().__init__(allocator)
            sources[self] = allocator

        def __getattribute__(self, name: str) -> object:
            if (
                name in ("used_bytes", "free_bytes", "total_bytes", "n_free_blocks", "set_limit")
                and places.is_called_by_user()
            ):
                journal.incomparable()
                journal.obstacle("the script asks about CuPy's memory pool, which is not used on the emulator")
            return super().__getattribute__(name)

    def passing(allocator: object = None) -> None:
        pool = getattr(allocator, "__self__", None)
        if isinstance(pool, memory.MemoryPool) and pool not in sources:
            journal.write({"lacks": "overruns inside a memory pool of the script's own are not seen"})
        set_allocator(sources.get(pool, allocator))

    # CuPy's own modules must still find the real class where it is defined.
    cupy.cuda.MemoryPool = MemoryPool
    cupy.cuda.set_allocator = memory.set_allocator = passing
    cupy.__dict__["_default_memory_pool"] = MemoryPool()
    set_allocator(None)
    cupy.cuda.set_pinned_memory_allocator(None)


def _sort_on_host(cupy: ModuleType) -> None:
    """CuPy sorts with Thrust, of which its wheel has only machine code."""
    import numpy

    from .host_work import Operand, fetch, perform

    def rows(dtype: object, address: int, shape: list[int]) -> tuple[Operand, Any]:
        journal.note("CuPy's sorts ran on the CPU.")
        array = numpy.empty(shape, dtype)
        operand = Operand(address, array.itemsize, [(math.prod(shape), 1)])
        fetch(array.ctypes.data, address, array.nbytes)
        return operand, array

    def store(name: str, read: Operand, address: int, result: Any) -> None:
        written = Operand(address, result.itemsize, [(result.size, 1)], result.ctypes.data)
        cupy.cuda.runtime.check_status(perform(name, cupy.cuda.get_current_stream().ptr, [read, written]))

    def sort(dtype: object, data: int, _: int, shape: list[int]) -> None:
        operand, array = rows(dtype, data, shape)
        store("cupy.sort", operand, data, numpy.sort(array, kind="stable"))

    def argsort(dtype: object, indices: int, data: int, _: int, shape: list[int]) -> None:
        operand, array = rows(dtype, data, shape)
        store("cupy.argsort", operand, indices, numpy.argsort(array, kind="stable"))

    def lexsort(dtype: object, indices: int, keys: int, count: int, length: int) -> None:
        operand, array = rows(dtype, keys, [count, length])
        store("cupy.lexsort", operand, indices, numpy.lexsort(array))

    cupy.cuda.thrust.__dict__.update(sort=sort, argsort=argsort, lexsort=lexsort)
