"""Times the standard sweep beside an nvcc loop and a CuPy script. It needs a GPU, nvcc and CuPy.

Usage: python3 bench/sweep.py WARPDIFF
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from service import Json, Service, peak_megabytes, running, standard_sweep

PEERS = Path(__file__).resolve().parent / "peers"
STANDARD = standard_sweep()
# Long enough for the worker to replace the children that a sweep used.
IDLE_SECONDS = 3.5


def unseen_source() -> str:
    """The kernel under a new name, which no cache of source or of PTX can know."""
    return f"#define matmul matmul_{secrets.token_hex(6)}\n{STANDARD['files']['matmul.cu']}"


def nvcc_loop(folder: Path) -> None:
    def build_and_run(arch: str) -> None:
        program = folder / arch
        subprocess.run(["nvcc", f"-arch={arch}", "-I", folder, "-o", program, PEERS / "main.cu"], check=True)
        subprocess.run([program, *STANDARD["block"]], check=True)

    with ThreadPoolExecutor(len(STANDARD["arch"])) as pool:
        list(pool.map(build_and_run, STANDARD["arch"]))


def cupy_script(folder: Path) -> None:
    arguments = [str(folder / "matmul.cu"), ",".join(STANDARD["arch"]), ",".join(STANDARD["block"])]
    environment = os.environ | {"CUPY_CACHE_DIR": str(folder)}
    subprocess.run([sys.executable, PEERS / "with_cupy.py", *arguments], check=True, env=environment)


def time_peer(peer: Callable[[Path], None]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "matmul.cu").write_text(unseen_source())
        start = time.perf_counter()
        peer(Path(folder))
        return time.perf_counter() - start


def time_sweep(service: Service, changes: Json) -> tuple[float, float]:
    """Seconds from the submission until a viewer has the last GPU cell, and until it has the report."""
    repro = STANDARD | changes | {"files": STANDARD["files"] | {"matmul.cu": unseen_source()}}
    time.sleep(IDLE_SECONDS)
    start, seen = time.perf_counter(), []
    for status in service.follow(service.submit(repro)):
        cells = (status["report"] or status["progress"] or {}).get("cells", [])
        seen.append((sum(cell["engine"] == "gpu" for cell in cells), time.perf_counter() - start))
    on_gpu = len(repro["arch"]) * len(repro["block"])
    if seen[-1][0] != on_gpu or any(cell["status"] != "match" for cell in cells):
        sys.exit(f"not every cell matched, on a GPU and emulated: {status['error'] or status['report']['summary']}")
    return next(when for count, when in seen if count == on_gpu), seen[-1][1]


def main() -> None:
    loop, script = (median(time_peer(peer) for _ in range(3)) for peer in (nvcc_loop, cupy_script))
    print(f"nvcc loop {loop:.2f} s, CuPy script {script:.2f} s\n")
    print("| sweep | last GPU cell | full report | worker's peak memory |\n| --- | --- | --- | --- |")
    shapes = [f"{x}x{y}" for x in range(4, 32, 2) for y in (4, 8, 16, 24, 32)]
    sweeps: list[tuple[str, Json, int]] = [
        ("standard", {}, 5),
        ("10x the cells", {"block": shapes}, 3),
        ("10x the data", {"params": {"n": 405}}, 3),
    ]
    for name, changes, runs in sweeps:
        with running(sys.argv[1]) as service:
            time_sweep(service, {})
            gpu, full = map(median, zip(*(time_sweep(service, changes) for _ in range(runs)), strict=True))
            ratios = "" if changes else f", {loop / gpu:.1f}x and {script / gpu:.1f}x faster"
            print(f"| {name} | {gpu:.2f} s{ratios} | {full:.2f} s | {peak_megabytes(service.worker_pid()):.0f} MB |")


if __name__ == "__main__":
    main()
