"""Each argument but 9 fails for want of something here."""

import os
import socket
import subprocess
import sys
from pathlib import Path

case = int(sys.argv[1])
if case == 0:
    import no_such_package  # noqa: F401
if case == 1:
    Path("weights.bin").read_bytes()
if case == 2:
    print(Path(sys.argv[2]).read_text())
if case == 3:
    socket.create_connection(("127.0.0.1", int(sys.argv[3])))
if case == 4:
    subprocess.run(["cat", sys.argv[2]], check=True)
if case == 5:
    print(os.environ["RANK"])
if case == 6:
    import cupy

    assert cupy.cuda.runtime.getDeviceCount() > 1
if case == 7:
    import ctypes

    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)
    driver.cuGraphicsUnregisterResource(0)
if case == 8:
    subprocess.run([sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"], check=False)
if case == 10:
    from numba import cuda

    @cuda.jit
    def fill():
        cuda.shared.array(length, "int32")[0] = 1  # noqa: F821

    fill[1, 1]()
print(subprocess.check_output([sys.executable, "-c", "print(6 * 7)"], text=True), end="")
