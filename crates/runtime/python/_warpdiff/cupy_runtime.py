"""Stands in for the functions of CuPy's runtime module, whose own copy of the CUDA runtime serves only NVIDIA's driver.

Python reaches each by its name, and CuPy's other modules through a capsule that is named by its type in C.
"""

import ctypes
import functools
import os
import re
import struct
from collections.abc import Callable, Sequence
from ctypes import byref, c_float, c_int, c_uint
from types import ModuleType
from typing import Any, NoReturn

from . import journal, shim
from .shim import WORD

Function = Callable[..., Any]

# These pass their arguments on, and answer nothing.
PLAIN = """deviceSynchronize setDevice deviceSetLimit deviceSetMemPool deviceDisablePeerAccess profilerStart profilerStop
    eventDestroy eventRecord eventSynchronize freeArray freeAsync graphDestroy graphExecDestroy graphLaunch graphUpload
    hostRegister hostUnregister memPoolDestroy memPoolTrimTo memcpy memcpyAsync memcpyPeer memcpyPeerAsync memcpy2D
    memcpy2DAsync memcpy2DFromArray memcpy2DFromArrayAsync memcpy2DToArray memcpy2DToArrayAsync memcpy3D memcpy3DAsync
    memset memsetAsync streamDestroy streamSynchronize streamWaitEvent streamBeginCapture deviceEnablePeerAccess
    destroySurfaceObject destroyTextureObject"""
# These answer what CUDA stores at a first argument of this type.
GIVING: dict[Any, str] = {
    c_int: "driverGetVersion runtimeGetVersion getDevice getDeviceCount deviceCanAccessPeer deviceGetAttribute",
    c_float: "eventElapsedTime",
    WORD: """eventCreate eventCreateWithFlags streamCreate streamCreateWithFlags streamCreateWithPriority deviceGetLimit
        deviceGetDefaultMemPool deviceGetMemPool graphInstantiate malloc mallocManaged mallocArray mallocAsync
        mallocFromPoolAsync hostAlloc createSurfaceObject createTextureObject""",
}
# And these, at a last one.
ENDING: dict[Any, str] = {
    c_uint: "streamGetFlags",
    c_int: "streamGetPriority streamIsCapturing",
    WORD: "streamEndCapture",
}
# A last argument that may be left out. Any other is zero.
DEFAULTS = {"mallocManaged": (2, 1), "streamBeginCapture": (2, 2)}
# They make no call of their own.
PURE = "check_status make_Extent make_Pos make_PitchedPtr _getLocalRuntimeVersion"
RETURNING_STRUCTURES = {
    "getChannelDesc": "cudaGetChannelDesc",
    "getTextureObjectResourceDesc": "cudaGetTextureObjectResourceDesc",
    "getTextureObjectTextureDesc": "cudaGetTextureObjectTextureDesc",
}
PEER_ACCESS_ALREADY_ENABLED = 704
DEVICE_LOCATION = 1


class Properties(dict[str, object]):
    def __missing__(self, name: str) -> NoReturn:
        journal.give_up(f"the script reads the device's `{name}`, which the emulator lacks")


class Runtime:
    """Each public method replaces the function that it is named after, in the style of that one's name."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self._callbacks: list[object] = []

    def check(self, function: str, *arguments: object) -> None:
        if code := shim.call(function, *arguments):
            shim.call("cudaGetLastError")
            raise self._module.CUDARuntimeError(code)

    def _give(self, kind: Any, function: str, *arguments: object, is_last: bool = False) -> Any:
        value = kind()
        self.check(function, *((*arguments, byref(value)) if is_last else (byref(value), *arguments, 0, 0)))
        return value.value

    def functions(self) -> dict[str, Function]:
        def regular(name: str, call: Function) -> Function:
            def function(*arguments: object, **named: object) -> Any:
                count, default = DEFAULTS.get(name, (0, 0))
                given = (*arguments, *named.values())
                return call("cuda" + name[0].upper() + name[1:], *given, *[default][: max(0, count - len(given))])

            return function

        def plain(function: str, *arguments: object) -> None:
            self.check(function, *arguments, 0)

        found = {name: regular(name, plain) for name in PLAIN.split()}
        for table, is_last in [(GIVING, False), (ENDING, True)]:
            for kind, names in table.items():
                found |= {it: regular(it, functools.partial(self._give, kind, is_last=is_last)) for it in names.split()}
        own = {name: getattr(self, name) for name in vars(Runtime) if hasattr(self._module, name) and name[1] != "_"}
        return found | own | {"_ensure_context": self.memGetInfo}

    def _getCUDAMajorVersion(self) -> int:
        return int(self._give(c_int, "cudaRuntimeGetVersion")) // 1000

    def free(self, pointer: int) -> None:
        self.check("warpdiffRelease", pointer)

    def freeHost(self, pointer: int) -> None:
        self.check("warpdiffRelease", pointer)

    def memGetInfo(self) -> tuple[int, int]:
        total = WORD()
        return self._give(WORD, "cudaMemGetInfo", byref(total)), total.value

    def streamQuery(self, stream: int) -> int:
        return shim.call("cudaStreamQuery", stream)

    def eventQuery(self, event: int) -> int:
        return shim.call("cudaEventQuery", event)

    def _deviceEnsurePeerAccess(self, peer: int) -> None:
        if shim.call("cudaDeviceEnablePeerAccess", peer, 0) in (0, PEER_ACCESS_ALREADY_ENABLED):
            shim.call("cudaGetLastError")
        else:
            self.check("cudaDeviceEnablePeerAccess", peer, 0)

    def deviceGetPCIBusId(self, device: int) -> str:
        text = ctypes.create_string_buffer(16)
        self.check("cudaDeviceGetPCIBusId", text, len(text), device)
        return text.value.decode()

    def deviceGetByPCIBusId(self, bus: str) -> int:
        return int(self._give(c_int, "cudaDeviceGetByPCIBusId", bus.encode()))

    def getDeviceProperties(self, device: int) -> Properties:
        name = ctypes.create_string_buffer(4096)
        self.check("warpdiff_properties", name, device)
        found = Properties(name=name.value, totalGlobalMem=self.memGetInfo()[1])
        shim.library.warpdiff_property_names.restype = ctypes.c_char_p
        for attribute, field, index in re.findall(r"(\w+)=(\w+)(\[?)", shim.library.warpdiff_property_names().decode()):
            number = getattr(self._module, f"cudaDevAttr{attribute}", None)
            if number is not None:
                value = self._give(c_int, "cudaDeviceGetAttribute", number, device)
                found[field] = (*found.get(field, ()), value) if index else value  # type: ignore[misc]
        return found

    def pointerGetAttributes(self, pointer: int) -> Any:
        attributes = ctypes.create_string_buffer(128)
        self.check("cudaPointerGetAttributes", attributes, pointer)
        kind, device, on_device, on_host = struct.unpack_from("<iiQQ", attributes)
        return self._module.PointerAttributes(device, on_device, on_host, kind)

    def pointerGetMemoryType(self, pointer: int) -> int:
        return int(self.pointerGetAttributes(pointer).type)

    def malloc3DArray(self, channels: int, width: int, height: int, depth: int, flags: int = 0) -> int:
        # The extent is a structure, which goes on the stack.
        return int(self._give(WORD, "cudaMalloc3DArray", channels, flags, 0, 0, 0, width, height, depth))

    def _location(self, device: int) -> tuple[int, ...]:
        return (device << 32 | DEVICE_LOCATION,) if self._getCUDAMajorVersion() >= 13 else (device,)

    def memAdvise(self, pointer: int, size: int, advice: int, device: int) -> None:
        self.check("cudaMemAdvise", pointer, size, advice, *self._location(device))

    def memPrefetchAsync(self, pointer: int, size: int, device: int, stream: int) -> None:
        flags = [0] if self._getCUDAMajorVersion() >= 13 else []
        self.check("cudaMemPrefetchAsync", pointer, size, *self._location(device), *flags, stream)

    def memPoolCreate(self, properties: Any) -> int:
        # Its fields are hidden from Python, but it pickles them in the order of their names.
        kind, device, handles, location = properties.__reduce__()[1][2][:4]
        return int(self._give(WORD, "cudaMemPoolCreate", struct.pack("<4i80x", kind, handles, location, device)))

    def memPoolGetAttribute(self, pool: int, attribute: int) -> int:
        return int(self._give(WORD, "cudaMemPoolGetAttribute", pool, attribute, is_last=True))

    def memPoolSetAttribute(self, pool: int, attribute: int, value: int) -> None:
        self.check("cudaMemPoolSetAttribute", pool, attribute, byref(WORD(value)))

    def launchHostFunc(self, stream: int, callback: Function, argument: object) -> None:
        self._callbacks.append(ctypes.CFUNCTYPE(None, WORD)(lambda _: callback(argument)))
        self.check("cudaLaunchHostFunc", stream, self._callbacks[-1], 0)

    def _launchHostFuncUnmanaged(self, stream: int, call: tuple[Function, object]) -> None:
        self.launchHostFunc(stream, *call)

    def streamAddCallback(self, stream: int, callback: Function, argument: object, flags: int = 0) -> None:
        kind = ctypes.CFUNCTYPE(None, WORD, c_int, WORD)
        self._callbacks.append(kind(lambda stream, status, _: callback(stream, status, argument)))
        self.check("cudaStreamAddCallback", stream, self._callbacks[-1], 0, flags)


def _from_word(kind: str, word: int) -> Sequence[object]:
    if "skip_dispatch" in kind or kind == "void":
        return []
    if "optional_args" in kind:
        count, value = (c_int * 2).from_address(word) if word else (0, 0)
        return [value][:count]
    if kind.endswith("*"):
        return [ctypes.cast(word, ctypes.py_object).value]
    return [word if kind in ("intptr_t", "size_t", "uintmax_t") else c_int(word).value]


def _as_entry(name: str, function: Function, signature: str) -> int:
    result, parameters = signature.rstrip(")").split("(")

    def enter(words: Sequence[int]) -> int:
        value = function(*(it for pair in zip(parameters.split(", "), words, strict=False) for it in _from_word(*pair)))
        if result.endswith("*"):
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
            return id(value)
        return int.from_bytes(struct.pack("<f", value), "little") if result == "float " else int(value)

    # The value by which Cython knows to look for an exception.
    return shim.entry(enter, -1 if result in ("int ", "size_t ") and name != "streamGetPriority" else 0)


def stand_in(module: ModuleType) -> None:
    # Its reductions by CUB are machine code, but it has kernels for them too.
    os.environ["CUPY_ACCELERATORS"] = ""
    runtime = Runtime(module)
    functions = runtime.functions()

    def lacking(name: str) -> Function:
        return lambda *_, **__: journal.give_up(f"the script calls CuPy's `{name}`, which the emulator lacks")

    def returning(function: str) -> int:
        return shim.entry(lambda words: runtime.check(function, *words[:2]) or words[0], 0)  # type: ignore[func-returns-value]

    for name, value in list(vars(module).items()):
        if callable(value) and not isinstance(value, type) and name not in PURE.split() and not name.startswith("__"):
            setattr(module, name, functions.get(name) or lacking(name))
    for name, capsule in module.__pyx_capi__.items():
        signature = shim.capsule_name(capsule)
        if name in RETURNING_STRUCTURES:
            shim.redirect(capsule, returning(RETURNING_STRUCTURES[name]))
        elif "(" in signature and name not in PURE.split():
            shim.redirect(capsule, _as_entry(name, functions.get(name) or lacking(name), signature))

    def describe(error: Any, status: int) -> None:
        shim.library.cudaGetErrorName.restype = shim.library.cudaGetErrorString.restype = ctypes.c_char_p
        words = shim.library.cudaGetErrorName(status), shim.library.cudaGetErrorString(status)
        error.status, error.args = status, (b": ".join(words).decode(),)

    module.CUDARuntimeError.__init__ = describe
