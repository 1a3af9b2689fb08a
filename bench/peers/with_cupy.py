"""The standard sweep as a CuPy script. Arguments: the source, the targets and the block shapes."""

import sys
from pathlib import Path

import cupy
import numpy
from cupy_backends.cuda.libs import nvrtc

N = 128
source = f'extern "C" {{\n{Path(sys.argv[1]).read_text()}}}'
host_a, host_b = ((numpy.arange(N * N) % period).astype("f4").reshape(N, N) for period in (7, 5))
want, a, b = host_a @ host_b, cupy.asarray(host_a), cupy.asarray(host_b)
for arch in sys.argv[2].split(","):
    # RawKernel builds only for the card's own target.
    program = nvrtc.createProgram(source, "matmul.cu", [], [])
    nvrtc.compileProgram(program, [f"-arch={arch.replace('sm', 'compute')}"])
    module = cupy.cuda.Module()
    module.load(nvrtc.getPTX(program))
    kernel = module.get_function(source.split()[5])
    for shape in sys.argv[3].split(","):
        x, y = map(int, shape.split("x"))
        for _ in range(5):
            c = cupy.asarray(numpy.full((N, N), numpy.nan, "f4"))
            kernel((-(-N // x), -(-N // y), 1), (x, y, 1), (c, a, b, numpy.int32(N)))
            assert (c.get() == want).all()
