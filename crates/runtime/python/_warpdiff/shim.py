"""The emulated driver's library, which is loaded in this process already. Its side of this is `python.h`."""

import ctypes
import os
import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

from . import places

WORD = ctypes.c_uint64
NOT_SUPPORTED = 801

library = ctypes.CDLL(os.environ["WARPDIFF_DRIVER"])


@ctypes.CFUNCTYPE(WORD, ctypes.POINTER(WORD))  # type: ignore[untyped-decorator]
def _callers(into: Any) -> int:
    stack = places.stack()
    for at, word in enumerate(stack):
        into[at] = word
    return len(stack)


_marked = ctypes.create_string_buffer(0)


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)  # type: ignore[untyped-decorator]
def _mark_lines(source: bytes) -> int:
    from .sources import with_lines

    global _marked
    _marked = ctypes.create_string_buffer(os.fsencode(with_lines(os.fsdecode(source))))
    return ctypes.addressof(_marked)


def connect() -> None:
    library.warpdiff_use_python(_callers, _mark_lines)


def disconnect() -> None:
    """Destructors still call CUDA when Python has gone."""
    library.warpdiff_use_python(None, None)


def call(function: str, *arguments: object) -> int:
    """Answers CUDA's code. Whole numbers go as words, whatever their type in C."""
    words = (WORD(it.__index__()) if hasattr(it, "__index__") else it for it in arguments)
    return int(getattr(library, function)(*words))


def address(function: str) -> int | None:
    return ctypes.cast(getattr(library, function, 0), ctypes.c_void_p).value


_entries: list[Callable[[Sequence[int]], int]] = []


def _enter(index: int, words: int) -> int:
    return _entries[index]((WORD * 24).from_address(words)[:])


def entry(function: Callable[[Sequence[int]], int], failure: int) -> int:
    """The address of C code that gives a function its arguments as words, for callers that hold the interpreter's lock.

    Unlike a callback of ctypes, it leaves an exception for the caller to find, and then returns `failure`.
    """
    make = library.warpdiff_python_entry
    make.restype = ctypes.c_void_p
    _entries.append(function)
    return int(make(WORD(len(_entries) - 1), WORD(failure), ctypes.py_object(_enter)))


def capsule_name(capsule: object) -> str:
    """Cython names a function's capsule by its type."""
    return str(
        ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule), "ascii"
    )


def redirect(capsule: object, to: int) -> None:
    """The Cython modules that are imported from now on call that address."""
    prototype = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
    prototype(("PyCapsule_SetPointer", ctypes.pythonapi))(capsule, to)


def with_ptx(cubin: bytes, *units: str) -> bytes:
    """A cubin that carries the PTX it was made of, as `images.rs` reads it."""

    def rename(found: re.Match[str]) -> str:
        path = os.path.join(*re.findall(r'"([^"]*)"', found[2]))
        return f'{found[1]}"{os.path.isabs(path) and places.users_name(path) or path}"'

    texts = (re.sub(r'(\.file\s+\d+\s+)("[^"]*"(?:\s+"[^"]*")?)', rename, unit.rstrip("\0")) for unit in units)
    return cubin[:11] + b"W" + struct.pack("<I", len(cubin)) + cubin[16:] + "\f".join(texts).encode() + b"\0"
