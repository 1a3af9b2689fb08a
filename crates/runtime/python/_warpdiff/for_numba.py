"""numba-cuda, which links PTX or LTO-IR into a cubin."""

from types import ModuleType
from typing import Any

from . import shim


def keep_lines(dispatcher: ModuleType) -> None:
    compile_cuda = dispatcher.compile_cuda

    def passing(*arguments: object, **options: object) -> object:
        return compile_cuda(*arguments, **{**options, "lineinfo": not options.get("debug")})

    dispatcher.__dict__["compile_cuda"] = passing


def keep_ptx(driver: ModuleType) -> None:
    complete = driver._Linker.complete

    def passing(linker: Any) -> object:
        def of_kind(kind: str) -> list[Any]:
            return [it for it in parts if (getattr(it, "code_type", None) or it._code_type) == kind]

        parts, linker.lineinfo = linker._object_codes, True
        units = [part.code for part in of_kind("ptx")]
        if of_kind("ltoir"):
            linker._object_codes = of_kind("ltoir")
            units.append(linker.get_linked_ptx())
            linker._object_codes = parts
        cubin = complete(linker)
        # Machine code that is linked in leaves functions with no body, and the emulator names the one that is called.
        return type(cubin).from_cubin(shim.with_ptx(bytes(cubin.code), *(bytes(it).decode() for it in units)))

    driver._Linker.complete = passing
