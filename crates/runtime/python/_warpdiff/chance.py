"""The script's clocks and sources of chance, as `clocks.cpp` keeps a program's.

A generator that the script does not seed gives the same numbers in every run, so that runs can be compared. In a
retimed run the script's clocks leap at each reading, so that every timing changes.
"""

import itertools
import os
import sys
import time
from collections.abc import Callable
from types import ModuleType

from . import imports, places

SEED = 1700000000


def fix() -> None:
    for module in ["random", "numpy.random"]:
        imports.after(module, "chance.seed")
    imports.after("numpy.random.bit_generator", "chance.fix_entropy")
    imports.after("torch", "chance.seed_torch")
    os.environ["CUPY_SEED"] = str(SEED)
    if "random" in sys.modules:
        seed(sys.modules["random"])
    if side := os.environ.get("WARPDIFF_SLOW"):
        _retime(side == "host")


def seed(module: ModuleType) -> None:
    module.seed(SEED)


def fix_entropy(module: ModuleType) -> None:
    seeds = itertools.count(SEED)
    module.__dict__["randbits"] = lambda _: next(seeds)


def seed_torch(torch: ModuleType) -> None:
    torch.default_generator.manual_seed(SEED)
    torch.cuda.manual_seed_all(SEED)


def _retime(is_slow: bool) -> None:
    # The steps are uneven, so that ratios change too.
    steps = (1111111111 + at * 131313131 if is_slow else 7321 - at * 1013 for at in itertools.cycle(range(7)))
    leaps = itertools.accumulate(steps)

    def leaping(real: Callable[[], float], per_second: float) -> Callable[[], float]:
        first = real()

        def read() -> float:
            caller = sys._getframe(1).f_code.co_filename
            # A package may wait for a clock to pass a deadline.
            if places.users_name(caller) or os.path.basename(caller) in ("timeit.py", "_time.py"):
                return first + type(first)(next(leaps) * per_second / 1e9)
            return real()

        return read

    for name in ["time", "perf_counter", "monotonic", "process_time"]:
        setattr(time, name, leaping(getattr(time, name), 1))
        setattr(time, f"{name}_ns", leaping(getattr(time, f"{name}_ns"), 1e9))
