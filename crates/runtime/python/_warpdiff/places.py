"""Which files are the user's, and where in them the script is."""

import functools
import os
import sys
import zlib
from collections.abc import Iterator
from types import FrameType

from . import journal

MAX_CALLERS = 8

_root = os.environ.get("WARPDIFF_ROOT", os.getcwd())
_foreign = tuple(os.path.dirname(path) + os.sep for path in [os.__file__, os.path.dirname(__file__)])
_cache = os.environ.get("WARPDIFF_CACHE", os.devnull)


@functools.cache
def users_name(path: str) -> str | None:
    """A file's path from the folder that the run began in, unless the file is a package's."""
    # A package's Cython code names its source by a relative path, and that file is not installed.
    if path.startswith("<") or path.endswith((".pyx", ".pxi", ".pxd")) and not os.path.exists(path):
        return None
    path = os.path.abspath(path)
    # The packages of a project that is tested in place are the user's too, wherever the command began.
    is_installed = "site-packages" in path or "dist-packages" in path or path.startswith((*_foreign, _cache))
    is_launcher = os.path.dirname(path) == os.path.dirname(sys.executable)
    return None if is_installed or is_launcher else os.path.relpath(path, _root)


def users_frames() -> Iterator[tuple[str, FrameType]]:
    """Innermost first, each with its file's name."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if name := users_name(frame.f_code.co_filename):
            yield name, frame
        frame = frame.f_back


def is_called_by_user() -> bool:
    """Whether the caller's own caller is."""
    return users_name(sys._getframe(2).f_code.co_filename) is not None


@functools.cache
def _number(name: str) -> int:
    number = zlib.crc32(os.fsencode(name))
    journal.write({"file": [number, name]})
    return number


def stack() -> list[int]:
    """Each word has a file's number above its line."""
    frames = zip(range(MAX_CALLERS), users_frames(), strict=False)
    return [_number(name) << 32 | (frame.f_lineno or 0) for _, (name, frame) in frames]
