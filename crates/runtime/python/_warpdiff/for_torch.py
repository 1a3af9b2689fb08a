"""PyTorch. Its CUDA build runs over the shim, so tensors, streams and extensions are its own. Only its kernels are not."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType

from . import journal, places
from .sources import FOR_NVCC, with_lines


def keep_lines(cpp_extension: ModuleType) -> None:
    load_inline = cpp_extension.load_inline

    @functools.wraps(load_inline)
    def passing(*arguments: object, **options: object) -> object:
        given = inspect.signature(load_inline).bind(*arguments, **options).arguments
        flags = given.get("extra_cuda_cflags") or []
        if sources := given.get("cuda_sources"):
            given["cuda_sources"] = [
                with_lines(it, flags=flags, folder=FOR_NVCC)
                for it in ([sources] if isinstance(sources, str) else sources)
            ]
        return load_inline(**given)

    cpp_extension.__dict__["load_inline"] = passing


def adapt(torch: ModuleType) -> None:
    if not torch.version.cuda:
        journal.obstacle('this PyTorch is a CPU build, which has no device "cuda"')
        journal.note("This PyTorch is a CPU build, so it did not use the emulated device.")
        return
    from . import torch_operators

    torch_operators.replace()
    # These choose operators that have no twin on the CPU.
    torch._C._set_cudnn_enabled(False)
    for backend in ["flash", "mem_efficient", "cudnn"]:
        getattr(torch.backends.cuda, f"enable_{backend}_sdp", lambda _: None)(False)
    torch.cuda.CUDAGraph.capture_begin = lambda *_, **__: journal.give_up(
        "the script captures a CUDA graph of PyTorch's, whose operators the emulator cannot replay"
    )
    torch.cuda._sleep = lambda _: None
    for name in [
        "memory_allocated",
        "max_memory_allocated",
        "memory_reserved",
        "max_memory_reserved",
        "memory_stats",
        "memory_summary",
    ]:
        setattr(torch.cuda, name, _about_the_cache(getattr(torch.cuda, name)))


def _about_the_cache(function: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(function)
    def passing(*arguments: object, **options: object) -> object:
        if places.is_called_by_user():
            journal.incomparable()
            journal.obstacle("the script asks about PyTorch's memory cache, which is not used on the emulator")
        return function(*arguments, **options)

    return passing
