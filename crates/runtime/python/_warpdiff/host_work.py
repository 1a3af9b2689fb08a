"""Work that a package would do in a kernel which is only machine code, and that is computed here instead."""

import ctypes
from typing import NamedTuple

from . import shim


class Operand(NamedTuple):
    """A strided array on the device."""

    address: int
    element: int
    # Each has a count and a stride in elements. The first runs fastest.
    axes: list[tuple[int, int]]
    # Where the host has its new elements, packed; 0 for one that is only read.
    packed: int = 0


def fetch(into: int, address: int, size: int) -> int:
    """Reads device memory without waiting for anything. It is `perform` that puts the read in its stream."""
    return shim.call("warpdiffFetch", into, address, size)


def perform(name: str, stream: int, operands: list[Operand]) -> int:
    """Stores the results, as work in the stream that used these operands."""
    words = [word for it in operands for word in (it.address, it.element, it.packed, len(it.axes), *sum(it.axes, ()))]
    return shim.call("warpdiffPerform", name.encode(), stream, (ctypes.c_int64 * len(words))(*words), len(words))
