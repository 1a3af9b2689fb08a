"""PyCUDA, which runs nvcc."""

import inspect
from types import ModuleType

from .sources import FOR_NVCC, with_lines


def keep_ptx(compiler: ModuleType) -> None:
    compile_plain = compiler.compile_plain

    def passing(*arguments: object, **options: object) -> object:
        given = inspect.signature(compile_plain).bind(*arguments, **options).arguments
        given["source"] = with_lines(given["source"], flags=given["options"] or [], folder=FOR_NVCC)
        given["target"] = "ptx"
        # Its own cache does not tell PTX from machine code.
        given["cache_dir"] = False
        return compile_plain(**given)

    compiler.__dict__["compile_plain"] = passing
