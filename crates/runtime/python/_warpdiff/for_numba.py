"""numba-cuda, which links PTX or LTO-IR into a cubin."""

from types import ModuleType
from typing import Any

from . import shim


def keep_lines(dispatcher: ModuleType) -> None:
    compile_cuda = dispatcher.compile_cuda

    def passing(*arguments: object, **options: object) -> object:
        return compile_cuda(*arguments, **{**options, "lineinfo": not options.get("debug")})

    dispatcher.__dict__["compile_cuda"] = passing


def match_nvrtc(nvvm: ModuleType) -> None:
    """Code with lines links with NVRTC's only if both say alike how this flag of theirs is to be merged."""
    add_module = nvvm.CompilationUnit.add_module
    flag = b'!"Debug Info Version"'

    def passing(unit: object, ir: bytes) -> object:
        return add_module(unit, ir.replace(b"i32 2, " + flag, b"i32 1, " + flag))

    nvvm.CompilationUnit.add_module = passing


def link_as_ptx(codegen: ModuleType) -> None:
    """Even so, optimising the two together can break the lines, and the link with them."""
    link_all = codegen.CUDACodeLibrary._link_all

    def passing(library: Any, linker: Any, *rest: object, **options: object) -> None:
        if library._linking_files and not linker.additional_flags:
            linker.lto = False
        link_all(library, linker, *rest, **options)

    codegen.CUDACodeLibrary._link_all = passing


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
