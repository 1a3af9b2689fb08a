#!/usr/bin/env python3
"""Makes the calls of cases.py on a card, and prints each with its answer: `record.py blas > blas.txt`.

A line is a function, its arguments, `->`, the status, a sum for each buffer that changed, and what it printed.

    7  f=0.5  d=0.5    an integer, a float and a double, by value
    >name  $name       a place for a handle, and that handle
    i32:1,2  f32*20    host memory with these values, or with so many of a pattern; `raw` is not summed
    @f32*20            the same on the device
    [3]@f32*20         a device array of pointers to three such buffers
    &@f32*20           a host pointer to one, which is summed after later calls too
    =5                 the same as argument 5, from 0
"""

import ctypes
import os
import signal
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import cases

FORMATS = {
    "f16": "e",
    "bf16": "H",
    "f32": "f",
    "f64": "d",
    "i8": "b",
    "u8": "B",
    "raw": "B",
    "i32": "i",
    "u32": "I",
    "i64": "q",
}
ARENA = 64 << 20


def pattern(kind, count, salt):
    picks = [((i + 31 * salt + 1) * 2654435761 % 2**32) ** 2 >> 29 & 15 for i in range(count)]
    if "f" in kind:
        return [(pick - 7.5) / 2 for pick in picks]
    return [pick - 8 if kind[0] == "i" else pick + 48 for pick in picks]


def pack(kind, values):
    if kind == "bf16":
        values = [struct.unpack("I", struct.pack("f", value))[0] >> 16 for value in values]
    return struct.pack(f"{len(values)}{FORMATS[kind]}", *values)


def total(kind, data):
    values = [value for (value,) in struct.iter_unpack(FORMATS[kind], data)]
    if kind == "bf16":
        values = [struct.unpack("f", struct.pack("I", value << 16))[0] for value in values]
    result = 0.0
    for i, value in enumerate(values):
        result += (1 + i * 37 % 101) * value
    return f"{result:.{ {'f16': 5, 'bf16': 5, 'f32': 8}.get(kind, 17) }g}"


class Card:
    def __init__(self):
        names = "cudart", "cublasLt", "cublas", "cufft", "curand"
        self.libraries = {name: ctypes.CDLL(f"/usr/local/cuda/lib64/lib{name}.so") for name in names}
        self.runtime, arena = self.libraries["cudart"], ctypes.c_uint64()
        assert self.runtime.cudaMalloc(ctypes.byref(arena), ctypes.c_uint64(ARENA)) == 0
        self.next, self.handles, self.kept = arena.value + 4096, {}, []
        self.printed = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it is stdout to the end
        os.dup2(self.printed.fileno(), 1)

    def copy(self, to, source, size):
        assert self.runtime.cudaMemcpy(ctypes.c_uint64(to), ctypes.c_uint64(source), ctypes.c_uint64(size), 4) == 0

    def place(self, data, on_device):
        host = ctypes.create_string_buffer(data, len(data) + 4096)
        self.alive.append(host)
        if not on_device:
            return ctypes.addressof(host)
        address, self.next = self.next, self.next + len(data) // 256 * 256 + 4096
        self.copy(address, ctypes.addressof(host), len(data))
        return address

    def buffer(self, word, salt, label, into):
        on_device, word = word[0] == "@", word.lstrip("@")
        kind, rest = word.replace("*", ":").split(":")
        number = float if "f" in kind else int
        data = pack(kind, pattern(kind, int(rest), salt) if "*" in word else [number(it) for it in rest.split(",")])
        into.append([label, kind, self.place(data, on_device), data])
        return into[-1][2]

    def argument(self, at, word, earlier, buffers):
        if word[0] == "$":
            return self.handles[word[1:]].value
        if word[0] == ">":
            return ctypes.addressof(self.handles.setdefault(word[1:], ctypes.c_uint64()))
        if word[0] == "=":
            return earlier[int(word[1:])]
        if word[0] == "&":
            return self.place(pack("i64", [self.buffer(word[1:], at, "kept", self.kept)]), False)
        if word[0] == "[":
            count, word = word[1:].split("]")
            return self.place(
                pack("i64", [self.buffer(word, at + 32 * i, at, buffers) for i in range(int(count))]), True
            )
        if word[1:2] == "=":
            return (ctypes.c_float if word[0] == "f" else ctypes.c_double)(float(word[2:]))
        return self.buffer(word, at, at, buffers) if ":" in word or "*" in word else int(word)

    def call(self, line):
        (name, *words), self.alive, values, buffers = line.split(), [], [], []
        for at, word in enumerate(words):
            values.append(self.argument(at, word, values, buffers))
        function = next(getattr(library, name) for prefix, library in self.libraries.items() if name.startswith(prefix))
        start = self.printed.tell()
        answer = [str(function(*(ctypes.c_uint64(it) if isinstance(it, int) else it for it in values)))]
        assert self.runtime.cudaDeviceSynchronize() == 0
        for buffer in buffers + self.kept:
            label, kind, address, before = buffer
            after = ctypes.create_string_buffer(len(before))
            self.copy(ctypes.addressof(after), address, len(before))
            if after.raw != before and kind != "raw":
                answer.append(f"{label}:{total(kind, after.raw)}")
                buffer[3] = after.raw
        ctypes.CDLL(None).fflush(None)
        self.printed.seek(start)
        text = self.printed.read().decode()
        return " ".join(answer) + (" |" + text.replace("\n", "\\n") if text else "")


def record(library, index):
    """Each group has a process of its own. A call that crashes the library or hangs is left out."""
    skipped = []
    while True:
        command = [sys.executable, __file__, library, str(index), *skipped]
        ran = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        if ran.returncode == 0 or len(skipped) == 2:
            return ran.stdout
        skipped.append([line for line in GROUPS[index] if line not in skipped][ran.stdout.count("\n")])
        print("left out:", ran.returncode, skipped[-1], file=sys.stderr)


GROUPS = list(getattr(cases, sys.argv[1])())
if len(sys.argv) == 2:
    for text in ThreadPoolExecutor(16).map(lambda index: record(sys.argv[1], index), range(len(GROUPS))):
        print(text, flush=True)
else:
    out, card = os.fdopen(os.dup(1), "w", 1), Card()
    for line in GROUPS[int(sys.argv[2])]:
        signal.alarm(8)
        out.writelines([] if line in sys.argv[3:] else [f"{line} -> {card.call(line)}\n"])
