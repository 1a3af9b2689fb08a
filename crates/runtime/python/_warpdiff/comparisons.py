"""Whether the comparison that a script failed on shows more than rounding.

Where PyTorch's operators or NVIDIA's libraries ran on the CPU, a reference is rounded otherwise than on a card, and a
tight comparison can fail for that alone. So such a failure counts only if its two sides were seen to lie far apart.
"""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import places

# Of the largest value, by the bytes of an element. The first covers bfloat16 and TF32.
ROUNDING = {1: 0.25, 2: 2**-6, 4: 2**-16, 8: 2**-40}
# The difference is often taken a line or two before it is tested.
MAX_LINES_BEFORE = 4

_narrowest = 8
_latest: tuple[str, int, bool] | None = None


def note_rounding(element_size: int) -> None:
    """An operator has rounded to this width."""
    global _narrowest
    _narrowest = min(_narrowest, element_size)


def _as_array(value: Any) -> tuple[Any, int]:
    import numpy

    if type(value).__module__.startswith("torch"):
        wide = value.detach().resolve_conj().resolve_neg()
        if wide.is_floating_point():
            return wide.double().numpy(), value.element_size()
        return wide.numpy(), value.element_size() // 2 if wide.is_complex() else 8
    array = numpy.asarray(value)
    return array, {"f": array.itemsize, "c": array.itemsize // 2}.get(array.dtype.kind, 8)


def observe(first: Any, second: Any) -> None:
    """Both are on the host."""
    import numpy

    global _latest
    place = next(places.users_frames(), None)
    try:
        (one, one_size), (other, other_size) = _as_array(first), _as_array(second)
        with numpy.errstate(all="ignore"):
            differs = (one != other) & ~(numpy.isnan(one) & numpy.isnan(other))
            if place and differs.any():
                largest = numpy.abs(numpy.where(numpy.isfinite(other), other, 0) + 0.0).max()
                allowed = largest * ROUNDING.get(min(one_size, other_size, _narrowest), 0)
                is_near = (numpy.abs(one + 0.0 - other) <= allowed) | ~differs
                _latest = place[0], place[1].f_lineno, not is_near.all()
    except ValueError:
        _latest = place and (place[0], place[1].f_lineno, True)  # Their shapes differ.
    except (TypeError, RuntimeError):
        pass  # They are no arrays of numbers on the host.


def was_gross(failed_at: list[tuple[str, int]]) -> bool:
    """`failed_at` has the lines of the traceback, if there was one."""
    if not _latest:
        return False
    file, line, is_gross = _latest
    return is_gross and (
        not failed_at or any(name == file and 0 <= at - line <= MAX_LINES_BEFORE for name, at in failed_at)
    )


def _watch(owner: object, names: str) -> None:
    def watching(compare: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(compare)
        def passing(*sides: Any, **options: object) -> object:
            # Tensors on the device are seen by the operators that compare them.
            if len(sides) > 1 and not any(getattr(side, "is_cuda", False) for side in sides[:2]):
                observe(*(side.get() if type(side).__module__ == "cupy" else side for side in sides[:2]))
            return compare(*sides, **options)

        return passing

    for name in names.split():
        setattr(owner, name, watching(getattr(owner, name)))


def watch_numpy(numpy: ModuleType) -> None:
    _watch(numpy, "allclose array_equal")


def watch_numpy_testing(testing: ModuleType) -> None:
    _watch(testing, "assert_allclose assert_array_equal assert_almost_equal assert_array_almost_equal assert_equal")


def watch_torch(torch: ModuleType) -> None:
    _watch(sys.modules["torch.testing"], "assert_close")
    _watch(torch, "allclose")
