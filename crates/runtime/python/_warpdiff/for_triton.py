"""Triton, which hands PTX to ptxas."""

import re
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from . import journal, shim


def keep_ptx(compiler: ModuleType) -> None:
    # It is a static method in some versions.
    make_cubin = compiler.CUDABackend.make_cubin
    is_static = isinstance(vars(compiler.CUDABackend)["make_cubin"], staticmethod)

    def passing(backend: object, ptx: str, *rest: object) -> bytes:
        return shim.with_ptx(
            make_cubin(ptx, *rest) if is_static else make_cubin(backend, ptx, *rest), _with_true_lines(ptx)
        )

    compiler.CUDABackend.make_cubin = passing


def _with_true_lines(ptx: str) -> str:
    """LLVM takes each further line of inline assembly for the next line of the source."""

    def first_only(block: re.Match[str]) -> str:
        first = re.match(r".*\n(\s*\.loc\s.*\n)?", block[0])
        assert first
        return first[0] + re.sub(r"(?m)^\s*\.loc\s.*\n", "", block[0][first.end() :])

    return re.sub(r"// begin inline asm\n(?s:.*?)// end inline asm", first_only, ptx)


def tune_once(autotuner: ModuleType) -> None:
    """Each configuration runs under the checkers. The emulator's times say nothing of a card's, so none wins by them."""
    bench = autotuner.Autotuner._bench

    def passing(*arguments: object, **options: object) -> object:
        journal.note("Triton's autotuner ran each configuration once, and kept the first that works.")
        journal.incomparable()
        times = bench(*arguments, **options)
        return [time if time == float("inf") else 1.0 for time in times] if isinstance(times, list) else times

    autotuner.Autotuner._bench = passing


def time_once(testing: ModuleType) -> None:
    def passing(
        fn: Callable[[], object], *_: object, quantiles: Sequence[float] | None = None, **options: object
    ) -> Any:
        import torch

        journal.note("Triton's `do_bench` ran its function once, and the times are the emulator's.")
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        fn()
        end.record()
        torch.cuda.synchronize()
        time = start.elapsed_time(end)
        if quantiles and len(quantiles) > 1:
            return [time] * len(quantiles)
        return [time] if options.get("return_mode") == "all" and not quantiles else time

    testing.__dict__.update(do_bench=passing, do_bench_cudagraph=passing)
