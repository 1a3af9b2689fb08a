"""cuda-python. Its driver half and its NVRTC find the shim by themselves."""

from types import ModuleType

from . import shim


def redirect_runtime(module: ModuleType) -> None:
    """This module holds a copy of the CUDA runtime, and hands its functions to the others under their own types."""
    twins = ["_ptds", "_ptsz", ""] if module.__name__.endswith("_ptds") else [""]
    for name, capsule in module.__pyx_capi__.items():
        addresses = (shim.address(name[1:] + version + twin) for version in ["_v2", ""] for twin in twins)
        if name.startswith("_cuda") and (address := next(filter(None, addresses), None)):
            shim.redirect(capsule, address)
