"""Blames the assembler as a person would, with ptxas's optimiser on and off. The argument is max3.ptx."""

import subprocess
import sys
import tempfile

import cupy
import numpy

offsets, floors = (numpy.arange(64) % 41 - 20).astype("i4"), (numpy.arange(64) % 5).astype("i4")
is_right = []
for level in ("-O3", "-O0"):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        subprocess.run(["ptxas", "-arch=sm_90", level, sys.argv[1], "-o", cubin.name], check=True)
        out = cupy.asarray(numpy.zeros(64, "i4"))
        kernel = cupy.RawModule(path=cubin.name).get_function("distance")
        kernel((1,), (64,), (cupy.asarray(offsets), cupy.asarray(floors), out))
        is_right.append((out.get() == numpy.maximum(abs(offsets), floors)).all())
assert is_right == [False, True]
