"""How the script ends, and whether that is its own doing."""

import atexit
import ctypes
import errno
import os
import re
import sys
import traceback
from collections.abc import Iterator
from types import ModuleType, TracebackType

from . import journal, places

_OWN_FOLDER = os.path.dirname(__file__)
_STANDARD_LIBRARY = os.path.dirname(os.__file__)
# Our functions that raise, or pass on, what a package itself would.
_PASSING_ON = ("check", "check_devices", "compute", "_copy")
_REFUSALS = (errno.EACCES, errno.EPERM, errno.ENOSYS, errno.EROFS, errno.EAGAIN, errno.ENOSPC, errno.EFBIG)
# How Numba and Triton tell of a name that a kernel uses and nothing defines.
_UNDEFINED = re.compile(r"NameError(?:: name |\()'(\w+)'? is not defined")
# What packages say when the machine lacks something, whatever the type of their exception.
_LACKS = re.compile(
    r"out of memory|can't allocate memory|can't start new thread|invalid device ordinal|INVALID_DEVICE\b"
    r"|InvalidDevice\b|InsufficientDriver|driver version is insufficient|UnsupportedPtxVersion|UNSUPPORTED_PTX_VERSION"
    r"|no kernel image|NoKernelImage|NO_BINARY_FOR_GPU|NoDevice|NO_DEVICE|no NVIDIA driver|not compiled with CUDA"
    r"|cannot open shared object|DynamicLibNotFound|Function \S+ not found|Ninja is required|Failed to find C compiler"
    r"|Python\.h: No such file|Permission denied|Function not implemented|Killed signal|Cannot allocate memory"
    r"|is not defined for option 'gpu-name'|invalid value for --gpu-architecture|Unsupported gpu architecture"
    r"|requires \.target|requires sm_\d+|not supported in this architecture|compute capability|CUDA capability",
    re.IGNORECASE,
)

_failed_at: list[tuple[str, int]] = []


def watch(is_emulated: bool) -> None:
    journal.write("started")
    sys.excepthook = _report
    sys.addaudithook(_audit)
    script = os.getpid()
    atexit.register(lambda: os.getpid() == script and (_finish_emulated if is_emulated else _finish_on_card)())


def _audit(event: str, arguments: tuple[object, ...]) -> None:
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        journal.obstacle("the script uses the network, which the sandbox does not allow")
    elif event in ("os.system", "subprocess.Popen"):
        callers = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe(1)))
        beyond_python = (path for path in callers if "-packages" in path or not path.startswith(_STANDARD_LIBRARY))
        if places.users_name(next(beyond_python, "<none>")):
            journal.incomparable()
            journal.obstacle(f"the script runs `{str(arguments[0])[:80]}`, which may not work in the sandbox")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _summary(error: BaseException) -> str:
    return traceback.format_exception_only(error)[-1 if isinstance(error, SyntaxError) else 0].strip()


def _hindrance(error: BaseException, frames: traceback.StackSummary) -> tuple[str, str] | None:
    """The variant of `End` and the reason, if the exception tells of this machine or of a script that is not whole."""
    text, innermost = _summary(error), frames[-1].filename if frames else ""
    if isinstance(error, ModuleNotFoundError):
        return "Unsupported", f"the script imports `{error.name}`, which the environment lacks"
    if isinstance(error, ImportError) or isinstance(error, AttributeError) and isinstance(error.obj, ModuleType):
        return "Unsupported", f"the environment's packages lack something that is used: {text}"
    if isinstance(error, SyntaxError) or isinstance(error, NameError) and places.users_name(innermost):
        return "NotRun", f"the script is not whole: {text}"
    if type(error).__name__ in ("TypingError", "CompilationError") and (name := _UNDEFINED.search(str(error))):
        return "NotRun", f"the script is not whole: NameError: name '{name[1]}' is not defined"
    if isinstance(error, FileNotFoundError):
        return (
            "Unsupported",
            f"the script could not find `{error.filename or error}`; attach it, and name it in `data_files`",
        )
    if isinstance(error, OSError) and error.errno in _REFUSALS:
        return "Unsupported", f"the sandbox refused the script: {text}"
    if isinstance(error, EOFError) and "reading a line" in text:
        return "Unsupported", "the script reads more input than `stdin` gives it"
    if isinstance(error, KeyError) and innermost in ("<frozen os>", os.__file__):
        return "Unsupported", f"the script reads ${error.args[0]}, and its environment is empty"
    if isinstance(error, IndexError) and frames and "argv" in (frames[-1].line or ""):
        return "Unsupported", "the script wants arguments; give them in `argv`"
    if isinstance(error, MemoryError) or _LACKS.search(text):
        line = next((line for line in text.splitlines() if _LACKS.search(line)), text)
        return "Unsupported", f"the script needs what this machine lacks or the sandbox refuses: {line.strip()[:300]}"
    if innermost.startswith(_OWN_FOLDER) and frames[-1].name not in (*_PASSING_ON, "passing"):
        return "Unsupported", f"warpdiff's own code failed under the script: {text}"
    return None


def _report(_: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    whole = traceback.TracebackException(type(error), error, trace)
    for cause in _chain(error):
        # A script may well handle one of these, and then fail for a reason of its own.
        is_handled = cause is not error and not error.__cause__ and isinstance(error, AssertionError)
        if not is_handled and (end := _hindrance(cause, traceback.extract_tb(cause.__traceback__))):
            journal.end(*end)
            break
    whole.stack[:] = [frame for frame in whole.stack if not frame.filename.startswith(_OWN_FOLDER)]
    _failed_at[:] = [(name, it.lineno or 0) for it in whole.stack if (name := places.users_name(it.filename))]
    text = re.sub(r'File "(/[^"]*)"', lambda found: f'File "{_short(found[1])}"', "".join(whole.format()))
    file, line = _failed_at[-1] if _failed_at else (None, None)
    raised = {"message": _summary(error)[:1000], "traceback": text[-journal.MAX_TEXT :], "file": file, "line": line}
    is_deliberate = any(places.users_name(it.filename) and "raise " in (it.line or "") for it in whole.stack[-1:])
    journal.write({"raised": {**raised, "is_check": is_deliberate or isinstance(error, AssertionError)}})
    sys.stderr.write(text)


def _short(path: str) -> str:
    """A report names no folder of the machine that it was made on."""
    return places.users_name(path) or re.sub(r".*-packages/|.*/lib/python[\d.]+/|^/.*/", "", path)


def _finish_emulated() -> None:
    from . import comparisons, shim

    shim.library.warpdiff_settle()
    if comparisons.was_gross(_failed_at):
        journal.write("beyond_rounding")


def _finish_on_card() -> None:
    """Waits for the card, so that a fault shows even if the script never does."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return
    context, flags, is_active = ctypes.c_void_p(), ctypes.c_uint(), ctypes.c_int()
    if driver.cuCtxGetCurrent(ctypes.byref(context)):
        return
    if not context:
        driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(is_active))
        if not is_active:
            return
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxSetCurrent(context)
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), 0)
    journal.write({"device": name.value.decode()})
    journal.write({"left_card_with": driver.cuCtxSynchronize()})
